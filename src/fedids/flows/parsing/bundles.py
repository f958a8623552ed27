"""Many small files of a sensor, parsed as one. Parsing a file costs as much as parsing a few thousand rows does."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, groupby

from fedids.errors import InputError
from fedids.flows.parsing import headers
from fedids.flows.parsing.faults import Notes
from fedids.flows.parsing.logs import Log, beginning, clock_of, ends_of, parse
from fedids.flows.parsing.parser import Parser
from fedids.flows.parsing.planning import Planner
from fedids.flows.parsing.sources import File

_SMALL_BYTES = 1 << 18
_FILES_AT_ONCE = 128
_LEAST_FILES = 4
# A file, what says how its rows are read, and those rows.
Small = tuple[File, bytes, bytes]


def looks_at_small(files: Sequence[File], planner: Planner) -> Iterator[Log | None]:
    """For each file what `look_at` would give, or None for one that needs a look of its own.

    So does every file of a bundle in which anything is amiss, since a note must name its file and line.
    """
    for first in range(0, len(files), _FILES_AT_ONCE):
        some = files[first : first + _FILES_AT_ONCE]
        small = sorted(filter(None, map(_small, some)), key=lambda each: each[1]) if len(files) >= _LEAST_FILES else []
        found: dict[File, Log] = {}
        for header, alike in groupby(small, lambda each: each[1]):
            with suppress(InputError):
                found |= _looks(header, list(alike), planner)
        yield from map(found.get, some)


def _small(file: File) -> Small | None:
    """Only Zeek's logs of connections, which it rotates by the clock however little they hold."""
    try:
        with file.opened() as stream:
            content = stream.read(_SMALL_BYTES)
    except InputError:
        return None
    if len(content) == _SMALL_BYTES or not content.endswith(b"\n") or b"conn_state" not in content or b"\r" in content:
        return None
    if content.startswith(b"{"):
        return file, b"", content
    marks = headers.zeek_headers(content)
    fields = [mark for mark in marks if mark[1] == b"fields"]
    edges = [0, *(edge for mark in marks for edge in mark.span()), len(content)]
    runs = [(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if stop > start]
    if len(fields) != 1 or len(runs) != 1 or runs[0][0] < fields[0].end():
        return None
    return file, fields[0][0], content[slice(*runs[0])]


def _looks(header: bytes, files: list[Small], planner: Planner) -> dict[File, Log]:
    notes, counts = Notes(), [rows.count(b"\n") for _, _, rows in files]
    parser = Parser(str(files[0][0]), planner, notes)
    found = list(parse(parser, [b"".join([header, *(rows for _, _, rows in files)])]))
    if notes.sentences() or [len(records.cells) for records in found] != [sum(counts)]:
        return {}
    extraction, cells = found[0].extraction, found[0].cells
    if not extraction.format.sensor or "end" not in extraction.about:
        return {}
    ends, logs = ends_of(found[0]), {}
    for (file, _, _), count, stop in zip(files, counts, accumulate(counts), strict=True):
        records = replace(found[0], file=str(file), cells=cells.slice(stop - count, count))
        begins = beginning(clock_of(ends[stop - count : stop]))
        logs[file] = Log(file, extraction, True, begins, ([records], Notes()))
    return logs
