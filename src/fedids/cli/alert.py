import json
import logging
import re
import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedids.cli import options
from fedids.cli.dashboard import Store
from fedids.errors import InputError

if TYPE_CHECKING:
    from fedids.operations.alerts.alert import Alert

log = logging.getLogger("fedids")


def alert(
    store: Store,
    name: Annotated[str, Argument(metavar="ID", help="The alert's id, or enough of its start to tell it from others.")],
    flows: Annotated[bool, Option("--flows", help="List its flows, each with the reasons for its score.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show one alert's evidence, or its flows."""
    from fedids.operations.storing.store import open_store

    with open_store(store) as opened:
        # One transaction, so that the parts agree while the alert grows.
        opened.db.execute("BEGIN")
        found = _find(opened.db, name, opened.path)
        (_show_flows if flows else _show_evidence)(opened.db, found, as_json)


def _find(db: sqlite3.Connection, name: str, path: Path) -> "Alert":
    from fedids.operations.alerts import tables

    start = name.strip().lower()
    found = list(tables.select(db, "id GLOB ? LIMIT 2", f"{start}*")) if re.fullmatch("[0-9a-f]+", start) else []
    if not found:
        raise InputError(
            f"{path} has no alert '{name}'. Give an id that `fedids detect` printed as it filled this store."
        )
    if len(found) > 1:
        raise InputError(f"Several alerts in {path} have an id that begins with '{name}'. Give more of it.")
    return found[0]


def _show_evidence(db: sqlite3.Connection, found: "Alert", as_json: bool) -> None:
    from fedids.cli.printer import text_width
    from fedids.operations.alerts import text, verdicts
    from fedids.operations.alerts.evidence import GLOBAL, alert_record

    mark = verdicts.mark_of(db, found.id)
    if as_json:
        print(json.dumps(alert_record(found) | {"log": found.log, "verdict": mark and mark._asdict()}, indent=1))
        return
    width = text_width()
    print(text.as_block(found, width, whole=True))
    if found.row is not None:
        place = f"row {found.row}" + (f" of {found.log}" if found.log else "")
        print(text.fact("Score", f"{found.score:.3f} at most, in {place}", width))
    print(text.fact("Site", (found.site or GLOBAL) + (f", sensor {found.sensor}" if found.sensor else ""), width))
    if mark:
        print(text.fact("Marked", mark.words(found.flows), width))


def _show_flows(db: sqlite3.Connection, found: "Alert", as_json: bool) -> None:
    from fedids.cli.printer import text_width
    from fedids.operations.alerts import text
    from fedids.operations.alerts.archive import kept_flows
    from fedids.operations.alerts.evidence import flow_record
    from fedids.operations.alerts.explaining import explain_kept

    flows = list(zip(kept_flows(db, found.id), explain_kept(db, found.id), strict=True))
    if len(flows) < found.flows:
        log.info("The store keeps %s of this alert's %s flows.", f"{len(flows):,}", f"{found.flows:,}")
    if as_json:
        records = [{"row": flow.row, "log": flow.log, **flow_record(flow), "reasons": why} for flow, why in flows]
        print(json.dumps(records, indent=1))
        return
    width = text_width()
    print(text.headline(found, width))
    for flow, why in flows:
        print(f"\n{text.flow_block(flow, why, width)}")
