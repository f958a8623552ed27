"""What would make a score on these flows look better or worse than it is. The audit names things and drops nothing."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import Literal

import numpy as np
import polars as pl

from fedids.facts import Audit, Repeats, Summary
from fedids.fields import SHARED, UNLABELLED
from fedids.flows.labels.shortcuts import AboutAt, own_columns, sample, score_columns, shortcut_finding
from fedids.flows.table import Flows
from fedids.wording import counted

# Rows on which columns are scored, and on which duplicates are counted, when the audit is not thorough.
_QUICK_SCORED, _QUICK_COMPARED = 16_000, 200_000
_THOROUGH_SCORED = 200_000
_CHUNK = 250_000
_COMPARED_AT_ONCE = 2_000_000
_HELD_BYTES = 32 << 20
_HASHED = np.dtype([("hash", np.uint64), ("label", np.int16)])
_WORTH_SAYING = 0.01
log = logging.getLogger("fedids")


def audit(flows: Flows, thorough: bool = True, about_at: AboutAt | None = None) -> Audit:
    """Facts about `flows`, ready for JSON, with the ones that matter as sentences under "findings".

    Dropped columns are scored too where `flows.about` carries them.
    """
    repeats = _repeats(flows, None if thorough else sample(len(flows), _QUICK_COMPARED))
    scored = score_columns(flows, _THOROUGH_SCORED if thorough else _QUICK_SCORED, about_at)
    findings = [*map(shortcut_finding, scored["shortcuts"]), *_repeat_findings(repeats, len(flows))]
    return {**summary(flows), **repeats, **scored, "findings": findings}


def announce(name: str, flows: Flows, planted: bool) -> Audit:
    """A quick audit of a site's flows, which is also logged. `planted` is the recipe's setting."""
    facts = audit(flows, thorough=False)
    if planted:
        # Such a detector learns from what hosts do over time, and from none of the log's columns as they are.
        facts |= {"dropped": {}, "shortcuts": []}
    if planted or not facts["classes"]:
        facts["findings"] = []
    labels = counted(len(facts["classes"]), "class") if facts["classes"] else "no labels"
    log.info("%s: %s, %s, %s.", name, counted(len(flows), "flow"), flows.format, labels)
    if facts["dropped"]:
        log.info("  Not features: %s.", "; ".join(dropped_by_reason(flows.dropped)))
    for note in dict.fromkeys((*flows.notes, *facts["findings"])):
        log.warning("  %s: %s", name, note)
    return facts


def dropped_by_reason(dropped: Mapping[str, str]) -> list[str]:
    """Such as "src, dst: an address"."""
    columns: dict[str, list[str]] = {}
    for column, reason in dropped.items():
        columns.setdefault(reason, []).append(column)
    return [f"{', '.join(names)}: {reason}" for reason, names in columns.items()]


def summary(flows: Flows) -> Summary:
    start, end = _period(flows)
    classes = flows.class_counts()
    return {
        "source": flows.source,
        "format": flows.format,
        "rows": len(flows),
        "classes": classes,
        "unlabelled": len(flows) - sum(classes.values()),
        "features": [field.name for field in flows.fields if field.group != SHARED],
        "shared_features": [field.name for field in flows.fields if field.group == SHARED],
        "dropped": dict(flows.dropped),
        "start": start,
        "end": end,
        "notes": list(flows.notes),
    }


def _period(flows: Flows) -> tuple[float | None, float | None]:
    if "end" not in flows.about.columns:
        return None, None
    return flows.about.select(pl.min("start"), pl.max("end")).row(0)


def _repeats(flows: Flows, rows: np.ndarray | None) -> Repeats:
    """Among these rows, or all. Equal rows have equal hashes, so each part of the hashes can be compared by itself."""
    count, columns = len(flows) if rows is None else len(rows), own_columns(flows)
    parts = count // _COMPARED_AT_ONCE + 1
    repeats: Repeats = {"rows_compared": count, "duplicates": 0, "conflicts": 0}
    with ExitStack() as stack:
        files = [stack.enter_context(SpooledTemporaryFile(_HELD_BYTES // parts)) for _ in range(parts)]
        for first in range(0, count, _CHUNK):
            own = np.arange(first, min(first + _CHUNK, count)) if rows is None else rows[first : first + _CHUNK]
            hashed = np.empty(len(own), _HASHED)
            hashed["hash"] = pl.from_numpy(flows.take(own), orient="row")[:, columns].hash_rows().to_numpy()
            hashed["label"] = flows.labels[own]
            places = hashed["hash"] % np.uint64(parts)
            for part, file in enumerate(files):
                file.write(hashed[places == part].tobytes())
        for file in files:
            file.seek(0)
            hashed = np.frombuffer(file.read(), _HASHED)
            repeats["duplicates"] += int(np.count_nonzero(np.diff(np.sort(hashed["hash"])) == 0))
            repeats["conflicts"] += _conflicts(hashed[hashed["label"] != UNLABELLED], len(flows.classes))
    return repeats


def _conflicts(hashed: np.ndarray, classes: int) -> int:
    """How many of these rows have the values of a row of another class."""
    # With the class in the low bits, one sort puts each group of equal rows together, in order of class.
    bits = classes.bit_length()
    pairs, counts = np.unique(hashed["hash"] << bits | hashed["label"].astype(np.uint64), return_counts=True)
    same = np.diff(pairs >> bits) == 0
    conflicting = np.zeros(len(pairs), bool)
    conflicting[1:] |= same
    conflicting[:-1] |= same
    return int(counts[conflicting].sum())


def _repeat_findings(repeats: Repeats, rows: int) -> list[str]:
    compared = repeats["rows_compared"]
    among = "the rows" if compared == rows else f"a sample of {compared:,} rows"
    meanings: dict[Literal["duplicates", "conflicts"], str] = {
        "duplicates": "repeat another row's values, so some test rows will have a twin in training",
        "conflicts": "have the same values as a row of another class, so these columns alone cannot tell them apart",
    }
    return [
        f"{repeats[key] / compared:.1%} of {among} {meaning}."
        for key, meaning in meanings.items()
        if repeats[key] > _WORTH_SAYING * compared
    ]
