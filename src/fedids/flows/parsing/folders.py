"""Which of a source's files are read, and in what order."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from fedids.errors import InputError
from fedids.flows.formats import generic
from fedids.flows.options import DEFAULTS, Reading, for_scoring
from fedids.flows.parsing import capture
from fedids.flows.parsing.bundles import looks_at_small
from fedids.flows.parsing.extraction import check_alike
from fedids.flows.parsing.faults import Notes, NotFlows
from fedids.flows.parsing.logs import Log, look_at
from fedids.flows.parsing.planning import Planner
from fedids.flows.parsing.sources import File
from fedids.wording import listed

# Zeek's own look-alikes repeat the flows of conn.log, and documents may quote some.
_BESIDE_FLOWS = re.compile(
    r"(?i)^(json_streaming_)?(conn[-_](summary|long)|open_conn|readme|licen[cs]e)(?![a-z])|\.(md|pdf|html|png|ya?ml)$"
)
_NAMED_LIKE_FLOWS = re.compile(
    r"(?i)^(json_streaming_)?(conn|eve|nfcapd|(net)?flows?)(?!_?[a-z])(?!.*\.(idx|pos|lock|pid|md5|sha\d+|tmp)$)"
    r"|\.(conn\.log|eve\.json|binetflow|pcap(ng)?|parquet)\b"
)
_WORDS_OF_FLOWS = re.compile(rb"conn_state|pkts_toserver|srcaddr|SrcAddr|src4_addr|ipkt|\t(SF|S0)\t|^\x0c\xa5")
# Small files are parsed once, by the first look, until so many records are held.
_MOST_HELD = 500_000


def choose_logs(files: Sequence[File], named: Collection[File], planner: Planner, notes: Notes) -> list[Log]:
    """The files that hold flows, in time order if all have times. One that the user `named` is never passed over."""
    logs, errors, held = [], {}, 0
    # A sensor may keep the packets that its logs describe, so captures count only where there are no such logs.
    captures = {file for file in files if file not in named and _is_capture(file)}
    has_logs = False
    in_turn = sorted(files, key=captures.__contains__)
    for file, small in zip(in_turn, looks_at_small(in_turn, planner), strict=True):
        if (file not in named and _BESIDE_FLOWS.search(file.name)) or (has_logs and file in captures):
            continue
        try:
            log = small or look_at(file, planner)
        except InputError as error:
            if file in named or _looks_like_flows(file):
                raise
            errors[file] = error
            continue
        held += sum(len(records.cells) for records in log.whole[0]) if log.whole else 0
        if held > _MOST_HELD or (log.extraction and log.extraction.format.group == generic.GROUP):
            log.whole = None
        logs.append(log)
        has_logs |= log.is_of_sensor and file not in captures
    planner.forget_tables()

    # A sensor keeps all sorts of files beside its flows. Among tables, one that cannot be read is most likely data.
    if any(log.is_of_sensor for log in logs):
        logs = [log for log in logs if log.file in named or not _is_stray_table(log)]
    elif unreadable := [error for error in errors.values() if not isinstance(error, NotFlows)]:
        raise unreadable[0]
    logs = _with_flows(logs)
    chosen = {log.file for log in logs}
    if skipped := [file.name for file in files if file not in chosen]:
        notes.remark("passed over", f"Passed over, as holding no flows of their own: {listed(skipped)}.")
    return _in_order(logs, keep_order=bool(named))


def first_time(path: Path, reading: Reading = DEFAULTS) -> float | None:
    """When the flows of one file begin, or None if it has none yet or they have no times.

    Raises NotFlows for a file that would be passed over in a sensor's folder.
    """
    file = File(path)
    if _BESIDE_FLOWS.search(file.name):
        raise NotFlows(f"{file} holds no flows of its own.")
    try:
        log = look_at(file, Planner(for_scoring(reading, reading.schema)))
    except InputError as error:
        raise (InputError if _looks_like_flows(file) else NotFlows)(str(error)) from error
    if not reading.schema and _is_stray_table(log):
        raise NotFlows(f"{file} is not a sensor's log of flows.")
    return log.begins


def _looks_like_flows(file: File) -> bool:
    return bool(_NAMED_LIKE_FLOWS.search(file.name) or _WORDS_OF_FLOWS.search(_head(file).replace(b"\0", b"")))


def _is_capture(file: File) -> bool:
    return _head(file).startswith(capture.MAGIC)


def _head(file: File) -> bytes:
    try:
        with file.opened() as stream:
            return stream.read(4096)
    except InputError:
        return b""


def _is_stray_table(log: Log) -> bool:
    extraction = log.extraction
    if extraction is None or extraction.format.group != generic.GROUP:
        return False
    return not {"src", "dst", "end"} <= extraction.about.keys() and not _looks_like_flows(log.file)


def _with_flows(logs: list[Log]) -> list[Log]:
    """Those with flows, which must be alike, and those of the same format: they have alerts, or rows to be counted."""
    flows = [(str(log.file), log.extraction) for log in logs if log.has_flows and log.extraction]
    for other in flows[1:]:
        # Tables are compared once they have been declared from all their first rows.
        if flows[0][1].format.group != generic.GROUP or other[1].format.group != generic.GROUP:
            check_alike(flows[0], other)
    groups = {extraction.format.group for _, extraction in flows}
    return [log for log in logs if log.extraction and (log.extraction.format.group in groups or not groups)]


def _in_order(logs: list[Log], keep_order: bool) -> list[Log]:
    """A file without flows comes first, so that its alerts are known when their flows come."""
    sensors = all(log.extraction and log.extraction.format.sensor for log in logs)
    if any(log.has_flows and log.begins is None for log in logs) or (keep_order and not sensors):
        return logs
    return sorted(logs, key=lambda log: (log.has_flows, log.begins or 0.0))
