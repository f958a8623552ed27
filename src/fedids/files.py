"""Small jobs on files: writing one whole or not at all, locking one, and reading TOML."""

import fcntl
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedids.errors import InputError


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """A file to fill, which then takes the place of `path`. A crash or a full disk leaves the old content whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)
        partial.touch(mode)
        allowed = partial.stat().st_mode
        yield partial
        # A library may have put a file of its own there.
        partial.chmod(allowed)
        _sync(partial)
        partial.replace(path)
        # Otherwise a power cut could undo the rename, and with it a charge to a privacy ledger.
        _sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str, mode: int = 0o666) -> None:
    with replacing(path, mode) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def staged(folder: Path, last: str) -> Iterator[Path]:
    """An empty folder to fill. Once it is whole, its files move into `folder`, and the one named `last` moves last."""
    stage = folder / ".staged"
    shutil.rmtree(stage, ignore_errors=True)
    stage.mkdir(parents=True)
    try:
        yield stage
        moves = {path: folder / path.relative_to(stage) for path in sorted(stage.rglob("*")) if path.is_file()}
        # All that could stop a move is found before the first one.
        for target in moves.values():
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.is_dir() or not os.access(target.parent, os.W_OK):
                raise InputError(f"{target} cannot be written. Check what is there, and its permissions.")
        for source in sorted(moves, key=lambda path: path == stage / last):
            source.replace(moves[source])
        for parent in {target.parent for target in moves.values()}:
            _sync(parent)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


@contextmanager
def pruning_exports(report: Path) -> Iterator[None]:
    """Once the report is replaced, remove the tables and figures that only the old one linked to.

    Files that a user keeps in the same folders were never linked, so they stay.
    """
    before = _exports(report)
    yield
    for name in before - _exports(report):
        (report.parent / name).unlink(missing_ok=True)


@contextmanager
def locked(path: Path, otherwise: str) -> Iterator[None]:
    """`otherwise` is the error if another process holds the file or folder."""
    with _opened(path) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(otherwise) from None
        yield


def read_toml(path: Path, what: str, remedy: str) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or f"it is not valid TOML ({error})"
        raise InputError(f"{path} cannot be read as {what}: {cause}. {remedy}") from None


def _exports(report: Path) -> set[str]:
    page = report.read_text(encoding="utf-8", errors="replace") if report.is_file() else ""
    return set(re.findall(r'<a href="((?:tables|figures)/[^/"]+\.(?:csv|tex|svg))">', page))


def _sync(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
