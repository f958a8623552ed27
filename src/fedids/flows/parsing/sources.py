"""Paths to files, and files to streams of whole lines or of frames."""

import math
import os
import shutil
import zipfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import polars as pl

from fedids.errors import InputError
from fedids.flows.formats.routers import NFDUMP
from fedids.flows.parsing import capture, documents, unpacking
from fedids.flows.parsing.faults import NotFlows
from fedids.flows.parsing.frames import parquet_frames
from fedids.flows.parsing.layouts import count_bytes
from fedids.wording import shown

CHUNK_BYTES = 8 << 20
LONGEST_LINE = 16 << 20
# A year of five-minute files is 105,120.
MOST_FILES = 200_000
_FEW_MEMBERS = 50
_PARQUET = b"PAR1"
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_NFCAPD = (b"\x0c\xa5\x01\x00", b"\x0c\xa5\x02\x00")
_HIDDEN = (".", "__MACOSX", "_SUCCESS")
Piece = bytes | pl.DataFrame


@dataclass(frozen=True)
class File:
    path: Path
    # Its name within the zip archive at `path`.
    member: str | None = None
    # How large a member may grow.
    allowance: float = field(default=0, compare=False)
    # Opening an archive takes time for each member, so those of a large one share it.
    archive: zipfile.ZipFile | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return shown(f"{self.path}/{self.member}" if self.member else self.path)

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """Its content as a binary stream, through any compression."""
        with _named_errors(self), ExitStack() as stack:
            if self.member:
                packed = (self.archive or stack.enter_context(zipfile.ZipFile(self.path))).open(self.member)
            else:
                packed = self.path.open("rb")
            stream = unpacking.unpacked(str(self), stack.enter_context(packed), stack)
            if self.member or stream is not packed:
                stream = unpacking.limited(str(self), stream, self._most_bytes())
            yield stream

    def pieces(self, size: int | None = None) -> Generator[Piece, None, None]:
        """Chunks of whole lines, or frames, of about `size` bytes."""
        with self.opened() as stream:
            head = stream.peek(4096)[:4096]
            # JSON takes more bytes for a flow, and each batch has a fixed cost.
            size = size or (2 * CHUNK_BYTES if head.startswith(b"{") else CHUNK_BYTES)
            if head.startswith(_NFCAPD):
                raise InputError(f"{self} is in nfcapd's own binary format. {NFDUMP.export}")
            if head.startswith(_ZIP):
                raise NotFlows(f"{self} is a workbook or an archive within another. Unpack it, or save it as CSV.")
            if head.startswith((_PARQUET, *capture.MAGIC)):
                yield from self._frames(stream, head.startswith(_PARQUET))
            elif documents.is_document(head):
                yield from documents.as_lines(str(self), stream, size, documents.is_answer(head))
            else:
                yield from _lines(str(self), stream, size)

    def _frames(self, stream: Any, parquet: bool) -> Iterator[pl.DataFrame]:
        with TemporaryDirectory() as folder:
            path = Path(folder, "input")
            if not stream.seekable():
                with path.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
            else:
                # Polars and NFStream open a file by its name, which must be UTF-8.
                path.symlink_to(self.path.resolve())
            if parquet:
                yield from parquet_frames(str(self), path, self._most_bytes())
            else:
                yield from parquet_frames(str(self), capture.meter(str(self), path, Path(folder)), math.inf)

    def _most_bytes(self) -> float:
        if self.member:
            return self.allowance
        if not self.path.is_file():
            # A pipe has no size to go by.
            return math.inf
        return unpacking.FREE_BYTES + unpacking.MOST_GROWTH * self.path.stat().st_size


def list_files(path: Path) -> list[File]:
    """The file itself, or all those in a folder or a zip archive, by name and without hidden ones."""
    files: list[File] = []
    with _named_errors(shown(path)):
        for found in _walk(path) if path.is_dir() else [path]:
            files += _members(found) or [File(found)]
            if len(files) > MOST_FILES:
                raise InputError(f"{shown(path)} holds over {MOST_FILES:,} files. Give a part of it, or join them.")
    return sorted(files, key=lambda file: file.path)


def _walk(folder: Path) -> Iterator[Path]:
    """Links to folders are not followed, and a folder that cannot be opened is an error."""
    folders = [folder]
    while folders:
        with os.scandir(folders.pop()) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(_HIDDEN)]
        folders += [Path(entry) for entry in visible if entry.is_dir(follow_symlinks=False)]
        yield from (Path(entry) for entry in visible if entry.is_file())


def _members(path: Path) -> list[File]:
    """Those of a zip archive. Any other file has none, and nor has a workbook."""
    if not path.is_file():
        return []
    with path.open("rb") as stream:
        if stream.read(4) not in _ZIP:
            return []
    with _named_errors(shown(path)), zipfile.ZipFile(path) as archive:
        sizes = {member.filename: member.compress_size for member in archive.filelist if not member.is_dir()}
    if "[Content_Types].xml" in sizes or "mimetype" in sizes:
        return []
    # Members that share their bytes could each stay within the limit, and be vast together.
    if sum(sizes.values()) > path.stat().st_size:
        raise unpacking.too_large(shown(path))
    shared = zipfile.ZipFile(path) if len(sizes) > _FEW_MEMBERS else None
    return [
        File(path, name, unpacking.FREE_BYTES / len(sizes) + unpacking.MOST_GROWTH * sizes[name], shared)
        for name in sorted(sizes)
        if not any(part.startswith(_HIDDEN) for part in Path(name).parts)
    ]


def _lines(name: str, stream: IO[bytes], size: int) -> Iterator[bytes]:
    rest = b""
    while block := _to_line_end(stream, size):
        if len(block) < size:
            rest += block
            break
        block = rest + block
        # `copytruncate` can leave a hole of any size, which reads as zeros.
        end = len(block) if block[0] == 0 and not block.strip(b"\0") else _last_row_end(block)
        if end:
            yield block[:end]
        rest = block[end:]
        if len(rest) > LONGEST_LINE:
            raise NotFlows(f"{name} has a line of over {LONGEST_LINE >> 20} MB. Give a file with one flow a line.")
    if rest:
        yield rest if rest.endswith(b"\n") else rest + b"\n"


def _to_line_end(stream: IO[bytes], size: int) -> bytes:
    """So many bytes, and the rest of their last line if that is short."""
    if not stream.seekable():
        block = stream.read(size)
        return block + stream.readline(1 << 16) if len(block) == size else block
    # Looking ahead for the line's end spares a copy of the block.
    start = stream.tell()
    stream.seek(start + size)
    size += len(stream.readline(1 << 16))
    stream.seek(start)
    return stream.read(size)


def _last_row_end(block: bytes) -> int:
    end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
    if not block.startswith(b"{") and b'"' in block and count_bytes(block[:end], '"') % 2:
        # A quoted cell may hold line ends: cut before the line that opened it, if that is near.
        opened = block.rfind(b"\n", 0, block.rfind(b'"', 0, end)) + 1
        return opened if end - opened < 1 << 16 else end
    return end


@contextmanager
def _named_errors(name: object) -> Iterator[None]:
    try:
        yield
    except unpacking.ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{name} cannot be read: {cause}. Check the path, and that the file is whole.") from error
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{name} cannot be read: {str(error).splitlines()[0]}. Save it again.") from error
