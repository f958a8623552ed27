"""Block lists: files of addresses that several commands may fill, and that are never written over someone else's.

A hidden record beside the list has each command's entries, and a checksum of what was written. A file that does not
fit its record has been made or changed by somebody else.
"""

import fcntl
import hashlib
import json
import math
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from fedids.errors import InputError
from fedids.files import write_atomically

# Each address, and until when it is listed.
Entries = dict[str, float]
_TABLE = "add table inet fedids"
_ELEMENT = re.compile(r"add element inet fedids blocked[46] \{ (\S+) timeout (\d+)s \}")
# The owner of the entries of commands without a store. They can only expire.
NOBODY = ""


@dataclass
class _Record:
    # Of the content that is being written and the one before, so that a kill between the two files does no harm.
    checksums: list[str] = field(default_factory=list)
    entries: dict[str, Entries] = field(default_factory=dict)


class BlockList:
    """One address a line or, for a name that ends in .nft, two nftables sets whose elements time out."""

    def __init__(self, path: Path, inherited: Collection[str] = ()) -> None:
        """A plain list without a record is taken over only if all its lines are among `inherited`."""
        self.name, self._path, self._inherited = path, path.resolve(), inherited
        self._nft = path.suffix == ".nft"
        self._record_path = self._path.with_name(f".{self._path.name}.fedids")

    def check(self) -> None:
        if self._path.exists():
            with self._turn():
                self._read()

    def update(self, owner: str, entries: Entries, may_block: Callable[[str], bool]) -> float:
        """Put `entries` in the place of this owner's earlier ones. Gives the time at which the next one expires."""
        with self._turn():
            record, content = self._read()
            now = time.time()
            record.entries[owner] = _merged(record.entries.get(owner, {}), entries) if owner == NOBODY else entries
            for name, own in list(record.entries.items()):
                record.entries[name] = {host: until for host, until in own.items() if until > now and may_block(host)}
            record.entries = {name: own for name, own in record.entries.items() if own}
            listed = _merged(*record.entries.values())
            text = self._text(listed, now)
            record.checksums = [_checksum(text), _checksum(content)]
            write_atomically(self._record_path, json.dumps(asdict(record)))
            # A firewall that reloads the list whenever it changes is spared.
            if text != content or not self._path.exists():
                write_atomically(self._path, text)
        return min(listed.values(), default=math.inf)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.with_name(f".{self._path.name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _read(self) -> tuple[_Record, bytes]:
        """The record and the list's content. Deleting or emptying the list drops the entries that nobody owns."""
        try:
            record = _Record(**json.loads(self._record_path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            record = _Record()
        content = self._path.read_bytes() if self._path.is_file() else b""
        if not content and (self._path.is_file() or not self._path.exists()):
            record.entries.pop(NOBODY, None)
        elif not content or _checksum(content) not in record.checksums:
            entries = None if record.checksums or not content else self._of_format_1(content)
            if entries is None:
                raise InputError(
                    f"{self.name} exists and is not a block list as fedids left it, so it is not replaced. "
                    "Give --block-list another name, or delete the file if it holds nothing of yours."
                )
            record.entries[NOBODY] = entries
        return record, content

    def _of_format_1(self, content: bytes) -> Entries | None:
        """The entries to carry over from a list that was written before lists had records, or None if it is not one."""
        lines = content.decode(errors="replace").splitlines()
        if not self._nft:
            return {} if all(line in self._inherited for line in lines) else None
        frame = [line for line in lines if not _ELEMENT.fullmatch(line)]
        if frame != self._text({}, 0).decode().splitlines():
            return None
        written = self._path.stat().st_mtime
        return {found[1]: written + int(found[2]) for found in map(_ELEMENT.fullmatch, lines) if found}

    def _text(self, listed: Entries, now: float) -> bytes:
        lines = list(listed)
        if self._nft:
            lines = [_TABLE]
            for version in (4, 6):
                name = f"inet fedids blocked{version}"
                lines += [f"add set {name} {{ type ipv{version}_addr; flags timeout; }}", f"flush set {name}"]
                lines += [
                    f"add element {name} {{ {host} timeout {math.ceil(until - now)}s }}"
                    for host, until in listed.items()
                    if (":" in host) == (version == 6)
                ]
        return "".join(f"{line}\n" for line in lines).encode()


def _merged(*parts: Entries) -> Entries:
    """By address, each with its latest time."""
    return dict(sorted(entry for part in parts for entry in part.items()))


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
