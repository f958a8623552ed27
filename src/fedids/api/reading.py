"""Reading flows."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedids.fields import Depth
from fedids.flows import read
from fedids.flows.options import Reading
from fedids.flows.table import Flows

log = logging.getLogger("fedids")


def read_flows(
    data: Any,
    *,
    label: str | None = None,
    benign: str | None = None,
    classes: Depth | None = None,
    rules: str | Path | None = None,
    timezone: str | None = None,
    home: Sequence[str] = (),
    keep_leaks: bool = False,
) -> Flows:
    """Read flows into a table that the other functions take in place of a path.

    Args:
        data: A file, a folder, a list of them, or a frame.
        label: The column that holds the labels, where it cannot be told.
        benign: The label of normal traffic, where it cannot be told.
        classes: How finely to tell attacks apart: `binary`, `family`, `category` (the default) or `attack`.
        rules: A file of rules that label flows by address, port and time.
        timezone: What a time without a zone means, such as `America/New_York`. By default, UTC.
        home: The inside networks, such as `10.0.0.0/8`. By default, private ranges and what the sensor marks local.
        keep_leaks: Make features of the columns that are known to give the class away in a published data set.

    Example:
        flows = fedids.read_flows("runs/demo/synthetic/office.conn.log", classes="binary")
        print(len(flows), flows.class_counts())
    """
    if isinstance(data, Flows):
        return data.at_depth(classes) if classes else data
    flows = read.read_flows(data, reading_of(label, benign, classes, rules, timezone, home, keep_leaks))
    pass_on_notes(flows)
    return flows


def reading_of(
    label: str | None = None,
    benign: str | None = None,
    classes: Depth | None = None,
    rules: str | Path | None = None,
    timezone: str | None = None,
    home: Sequence[str] = (),
    keep_leaks: bool = False,
) -> Reading:
    networks = (home,) if isinstance(home, str) else tuple(home)
    rules = Path(rules) if rules else None
    return Reading(label, benign, classes or "category", rules, timezone=timezone, home=networks, keep_leaks=keep_leaks)


def pass_on_notes(flows: Flows) -> None:
    for note in flows.notes:
        log.warning("%s: %s", flows.source, note)
