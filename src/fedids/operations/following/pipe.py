"""The whole lines of standard input, as they come."""

import os
import queue
import shutil
import sys
import threading
from collections.abc import Generator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from fedids.errors import InputError
from fedids.fields import Field
from fedids.flows.options import Reading
from fedids.flows.stream import FlowStream
from fedids.flows.values import Batches, read_values
from fedids.operations.following.lines import READ_BYTES, Lines, pause

NAME = "standard input"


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


def standard_input(fields: Sequence[Field], reading: Reading) -> Batches:
    """Its flows, to its end."""
    start = os.read(sys.stdin.fileno(), 64)
    if start and not start.startswith((b"#", b'{"')):
        # Not a sensor's lines: it may be compressed, or Parquet.
        with TemporaryDirectory() as folder:
            copy = Path(folder, "stdin")
            with copy.open("wb") as file:
                file.write(start)
                shutil.copyfileobj(sys.stdin.buffer, file)
            yield from read_values([copy], fields, reading)
        return
    stream, empty = FlowStream(NAME, fields, reading), True
    for lines in piped(sys.stdin.fileno(), start):
        if lines.text and (batch := stream.feed(lines.text)):
            yield batch
            empty = False
    if batch := stream.flush():
        yield batch
    elif empty:
        raise InputError("Standard input has no flows. Give a log with at least one.")
