import gc
import io
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from fedids.cli import options
from fedids.cli.output import print_table, printable
from fedids.errors import InputError

if TYPE_CHECKING:
    from fedids.monitoring.alerts import Alert
    from fedids.monitoring.scoring import Scored

Format = Literal["table", "csv", "eve", "ocsf"]
_HEADER = ("First seen (UTC)", "Severity", "Source", "Class", "Example", "Why", "Flows", "Score")
_FLOW_WIDTHS = (8, 18, 16, 9, 16, 9, 6, 16, 9, 0)
log = logging.getLogger("fedids")


def detect(
    run: options.Run,
    data: Annotated[list[str], Argument(metavar="DATA...|-", help="Files or folders of flows, or - for stdin.")],
    site: options.Site = None,
    follow: Annotated[bool, Option("--follow", help="Keep reading a growing log, and alert at once.")] = False,
    every_flow: Annotated[bool, Option("--all", help="Print every flow's score instead of alerts.")] = False,
    format: Annotated[Format, Option("--format", help="eve and ocsf are one JSON object a line.")] = "table",
    max_fpr: Annotated[float | None, Option(metavar="RATE", help="Share of benign flows that may alert.")] = None,
    window: Annotated[int, Option(metavar="SECONDS", min=1, max=10**9, help="The time that one alert spans.")] = 3600,
    top: Annotated[int, Option(metavar="N", min=1, help="How many alerts the table shows.")] = 20,
    store: Annotated[Path | None, Option(metavar="FILE", help="Keep alerts here. With --follow: in RUN.")] = None,
    response: Annotated[Path | None, Option(metavar="FILE", help="Rules that silence alerts or list sources.")] = None,
    block_list: Annotated[list[Path] | None, Option(metavar="FILE", help="Write it here; .nft for nftables.")] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="POST each alert as JSON.")] = None,
    syslog: Annotated[str | None, Option(metavar="HOST:PORT|PATH", help="Send each alert to syslog.")] = None,
) -> None:
    """Score flows and raise alerts."""
    _check(data, follow, every_flow, format)
    # Libraries make many objects and no garbage. Searching them would slow the start, and later delay alerts.
    gc.disable()
    from tempfile import TemporaryDirectory

    from fedids.monitoring import delivery, formats
    from fedids.monitoring.monitor import Monitor, Outlets
    from fedids.monitoring.response import Response, load_response
    from fedids.monitoring.scoring import Judge
    from fedids.monitoring.store import open_store

    gc.freeze()
    gc.enable()
    judge = Judge(run, site, max_fpr)
    rules = load_response(response, judge.detector.classes) if response else Response()
    if bool(rules.block) != bool(block_list):
        raise InputError("A block list takes both --block-list FILE and a [[block]] rule in --response FILE.")
    shown: list[Alert] = []
    table = format == "table" and not follow and not every_flow
    header = _once(
        ",".join(formats.FLOW_COLUMNS if every_flow else formats.ALERT_COLUMNS) + "\n" if format == "csv" else ""
    )

    def show(alerts: list["Alert"]) -> None:
        if table:
            shown.extend(alerts[: top - len(shown)])
        else:
            header()
            _print_alerts(alerts, format)

    def show_flows(scored: "Scored") -> None:
        header()
        _print_flows(scored, format)

    outlets = Outlets(
        show_flows if every_flow else None,
        None if every_flow else show,
        delivery.Webhook(webhook) if webhook else None,
        formats.as_ocsf if format == "ocsf" else formats.as_eve,
        delivery.Syslog(syslog) if syslog else None,
        block_list or (),
    )
    kept = store or (run if follow else None)
    sent = bool(kept or webhook or syslog)
    with ExitStack() as stack:
        opened = None
        if sent or block_list or not every_flow:
            opened = stack.enter_context(open_store(kept or Path(stack.enter_context(TemporaryDirectory())), True))
        monitor = Monitor(judge, opened, outlets, rules, window)
        if outlets.webhook and opened:
            outlets.webhook.start(opened.path)
            stack.callback(outlets.webhook.stop)
        if follow:
            for number in (signal.SIGINT, signal.SIGTERM):
                earlier = signal.signal(number, lambda *_: setattr(monitor, "stopping", True))
                stack.callback(signal.signal, number, earlier)
            header()
            monitor.watch(data[0])
        else:
            monitor.read(data)
            total = monitor.publish(None if sent else top if table else 0 if every_flow else None) if opened else None
            header()
            if shown:
                more = f" Use --top or --format csv for all {total:,}." if len(shown) != total else ""
                print_table(f"Alerts, highest priority first.{more}", _HEADER, map(_cells, shown), text_columns=6)
            elif table:
                print("No alerts.")
            parts = [f"{judge.rows:,} flows", f"{monitor.flagged:,} above the threshold"]
            parts += [f"{monitor.silenced:,} silenced"] * bool(monitor.silenced)
            log.info("%s.", ", ".join(parts if total is None else [*parts, f"{total:,} alert{'s' * (total != 1)}"]))
        if outlets.webhook and opened and not monitor.stopping:
            outlets.webhook.finish(opened)


def _check(data: list[str], follow: bool, every_flow: bool, format: Format) -> None:
    if every_flow and format in ("eve", "ocsf"):
        raise InputError(f"--format {format} holds alerts, not every flow. Use --all with --format csv.")
    if len(data) > 1 and (follow or "-" in data):
        raise InputError("Standard input and --follow take one log at a time. Run one `fedids detect` for each.")
    if data == ["-"]:
        return
    for path in map(Path, data):
        if not path.exists() and not (follow and path.parent.is_dir()):
            raise InputError(f"{path} does not exist. Check the path.")
        if follow and not path.exists():
            log.warning("Waiting for %s, which does not exist yet.", path)
        elif follow and (not path.is_file() or path.suffix in (".gz", ".zst", ".bz2", ".xz", ".zip", ".parquet")):
            raise InputError(f"{path} is not a log that grows. Give --follow the sensor's current file, or -.")


def _once(text: str) -> Callable[[], None]:
    """A header waits for the first result, so that bad input prints nothing."""
    pending = [text]
    return lambda: print(pending.pop(), end="", flush=True) if pending else None


def _cells(alert: "Alert") -> tuple[str, ...]:
    from fedids.monitoring.formats import example, when

    head = when(alert.first), alert.severity, alert.src or "", alert.kind, example(alert)
    return *(cell.replace("\n", " ") for cell in head), alert.reasons or "", f"{alert.flows:,}", f"{alert.score:.3f}"


def _print_alerts(alerts: list["Alert"], format: Format) -> None:
    from fedids.monitoring import formats

    def line(alert: "Alert") -> str:
        first, severity, src, kind, example, why, flows, score = _cells(alert)
        text = f"{first}  {severity:6}  {src:15}  {kind}  flows {flows}  score {score}  {example}  {why}"
        return printable(text.replace("\n", "; "))

    if format == "csv":
        print(formats.as_csv(alerts), end="", flush=True)
    else:
        each = {"eve": formats.as_eve, "ocsf": formats.as_ocsf, "table": line}[format]
        print("\n".join(map(each, alerts)), flush=True)


def _print_flows(scored: "Scored", format: Format) -> None:
    import polars as pl

    from fedids.monitoring.formats import FLOW_COLUMNS, flow_table

    table = flow_table(scored)
    if format == "table":
        table = table.with_columns(pl.col("score").round(4)).cast(pl.String).fill_null("-")
        if scored.about["row"][0] == 0:
            table = pl.concat([pl.DataFrame({name: [name] for name in FLOW_COLUMNS}), table])
        cells = (pl.col(name).str.pad_end(width) for name, width in zip(FLOW_COLUMNS, _FLOW_WIDTHS, strict=True))
        table = table.select(pl.concat_str(cells, separator=" "))
    # Polars would hide a closed pipe behind an error of its own.
    text = io.BytesIO()
    table.write_csv(text, include_header=False, quote_style="never" if format == "table" else "necessary")
    sys.stdout.buffer.write(text.getbuffer())
    sys.stdout.buffer.flush()
