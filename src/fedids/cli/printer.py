"""What `detect` writes to standard output."""

import io
import shutil
import sys
from dataclasses import dataclass, field

import polars as pl

from fedids.cli.options import Format
from fedids.operations.alerts import formats, text
from fedids.operations.alerts.alert import Alert
from fedids.operations.alerts.formats import ALERT_COLUMNS, FLOW_COLUMNS
from fedids.operations.detecting.scoring import Scored

_FLOW_WIDTHS = (8, 18, 16, 9, 16, 9, 6, 16, 9, 0)


@dataclass
class Printer:
    format: Format
    every_flow: bool
    # The alerts that wait for one list at the end. With 0, each is printed as it comes.
    top: int
    _held: list[Alert] = field(default_factory=list)
    _started: bool = False

    def start(self) -> None:
        """A header waits for the first result, so that bad input prints nothing."""
        if self.format == "csv" and not self._started:
            print(",".join(FLOW_COLUMNS if self.every_flow else ALERT_COLUMNS), flush=True)
        self._started = True

    def alerts(self, alerts: list[Alert]) -> None:
        self.start()
        if self.top:
            self._held += alerts[: self.top - len(self._held)]
        elif self.format == "csv":
            print(formats.as_csv(alerts), end="", flush=True)
        else:
            each = {"eve": formats.as_eve, "ocsf": formats.as_ocsf, "table": text.as_line}[self.format]
            print("\n".join(map(each, alerts)), flush=True)

    def flows(self, scored: Scored) -> None:
        self.start()
        table, aligned = formats.flow_table(scored), self.format == "table"
        if aligned:
            table = table.with_columns(pl.col("score").round(4)).cast(pl.String).fill_null("-")
            if scored.about["row"][0] == 0:
                table = pl.concat([pl.DataFrame({name: [name] for name in FLOW_COLUMNS}), table])
            cells = (pl.col(name).str.pad_end(width) for name, width in zip(FLOW_COLUMNS, _FLOW_WIDTHS, strict=True))
            table = table.select(pl.concat_str(cells, separator=" "))
        # Polars would hide a closed pipe behind an error of its own.
        lines = io.BytesIO()
        table.write_csv(lines, include_header=False, quote_style="never" if aligned else "necessary")
        sys.stdout.buffer.write(lines.getbuffer())
        sys.stdout.buffer.flush()

    def finish(self, total: int | None) -> None:
        self.start()
        if self._held:
            more = f" Use --top or --format csv for all {total:,}." if len(self._held) != total else ""
            print(f"Alerts, highest priority first.{more}")
            for alert in self._held:
                print(f"\n{text.as_block(alert, text_width())}")
        elif self.top:
            print("No alerts.")


def text_width() -> int:
    """Off a terminal nothing is wrapped, so that a search for a line finds all of it."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
