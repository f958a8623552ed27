"""The whole lines of standard input, as they come."""

import os
import queue
import shutil
import sys
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from fedids.errors import InputError
from fedids.fields import Field
from fedids.flows.options import Reading
from fedids.flows.pipeline import Pipeline
from fedids.flows.stream import FlowStream
from fedids.flows.values import Batches, read_values
from fedids.operations.following.lines import READ_BYTES, Lines, pause

NAME = "standard input"
_MOST_SPOOLED = 1 << 30
_SILENT_SECONDS = 1


def piped(descriptor: int, rest: bytes = b"") -> Generator[Lines, None, None]:
    """Whatever has arrived, until the pipe is closed."""
    blocks: queue.Queue[bytes] = queue.Queue(64)

    def pump() -> None:
        try:
            while block := os.read(descriptor, 1 << 16):
                blocks.put(block)
        finally:
            blocks.put(b"")

    threading.Thread(target=pump, daemon=True).start()
    while True:
        arrived = [blocks.get() for _ in range(blocks.qsize())]
        data = b"".join([rest, *arrived])
        if b"" in arrived:
            yield Lines(data)
            return
        end = data.rfind(b"\n") + 1 or (len(data) if len(data) > READ_BYTES else 0)
        rest = data[end:]
        yield Lines(data[:end]) if end else pause()


def standard_input(fields: Sequence[Field], reading: Reading, pipeline: Pipeline, patient: bool) -> Batches:
    """Its flows, to its end. They are read as a file's are, and so sorted if need be, unless there are too many.

    Unless `patient`, the flows also stop waiting for the end when the input falls silent.
    """
    start = os.read(sys.stdin.fileno(), 64)
    with TemporaryDirectory() as folder, Path(folder, NAME).open("w+b") as copy:
        rest: Iterator[Lines] | None = None
        if start.startswith((b"#", b'{"')):
            rest = _spool(piped(sys.stdin.fileno(), start), copy, patient)
        else:
            # Not a sensor's lines: it may be compressed, or Parquet.
            copy.write(start)
            shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.seek(0)
        if not start:
            raise InputError("Standard input has no flows. Give a log with at least one.")
        if rest is None:
            yield from read_values([copy.name], fields, reading, pipeline)
            return
        spooled = iter(lambda: b"".join(copy.readlines(READ_BYTES)), b"")
        yield from _streamed(chain(spooled, (lines.text for lines in rest)), fields, reading)


def _spool(every: Iterator[Lines], copy: IO[bytes], patient: bool) -> Iterator[Lines] | None:
    """Gives the lines that are not in the copy, or None if the input has ended."""
    last = time.monotonic()
    for lines in every:
        copy.write(lines.text)
        if lines.text:
            last = time.monotonic()
        if copy.tell() > _MOST_SPOOLED or (not patient and time.monotonic() - last > _SILENT_SECONDS):
            return every
    return None


def _streamed(texts: Iterable[bytes], fields: Sequence[Field], reading: Reading) -> Batches:
    stream, empty = FlowStream(NAME, fields, reading), True
    for text in filter(None, texts):
        if batch := stream.feed(text):
            yield batch
            empty = False
    if batch := stream.flush():
        yield batch
    elif empty:
        raise InputError("Standard input has no flows. Give a log with at least one.")
