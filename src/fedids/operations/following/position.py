"""How far each file of a log has been read. A file is known by its content, so under any name and even compressed."""

import json
import math
import zlib
from dataclasses import dataclass, field

# So many bytes before a mark must be unchanged for the mark to hold.
TAIL_BYTES = 4096
HEAD_BYTES, HEAD_LINES = 1 << 16, 8
# The offset of a file that is not to be read at all.
PAST_THE_END = 1 << 60
MOST_MARKS = 250

Head = tuple[int, ...]


def head_of(start: bytes) -> Head:
    """Checksums of a file's first lines. Comments are left out, since Zeek's are alike in every file."""
    lines = [line for line in start.split(b"\n") if line.strip() and not line.startswith(b"#")]
    return tuple(map(zlib.crc32, lines[:HEAD_LINES]))


def alike(one: Head, other: Head) -> bool:
    """Whether these could be the heads of one file at two times."""
    return bool(one and other) and one[: len(other)] == other[: len(one)]


@dataclass(eq=False)
class Mark:
    """How far one file has been read."""

    head: Head
    # Where the file was last seen, and once it is `gone` some words that tell it from others of that name.
    name: str = ""
    offset: int = 0
    # The checksum of the bytes just before `offset`.
    tail: int = 0
    # The flows before `offset`. Format 1 did not record them.
    rows: int | None = 0
    inode: int = 0
    modified: float = 0
    # The size of a compressed copy that has nothing more, which spares unpacking it again.
    packed_size: int = 0
    gone: bool = False
    # Unlike its name, a file keeps this for good. It is 0 until the file has had a turn.
    number: int = 0


@dataclass
class Position:
    # The last mark is that of the file which was read last.
    marks: list[Mark] = field(default_factory=list)
    # Files that were last changed before this time are done with. None until the log has been looked at.
    floor: float | None = None
    # In a folder: the names of the files that have held flows, without their dates and numbers.
    families: list[str] = field(default_factory=list)
    # How many files have been given a number.
    numbered: int = 0

    def text(self) -> str:
        return json.dumps(vars(self) | {"marks": [vars(mark) for mark in self.marks]})

    @classmethod
    def parse(cls, text: str) -> "Position":
        stored = json.loads(text)
        marks = [Mark(**mark | {"head": tuple(mark["head"])}) for mark in stored["marks"]]
        return cls(**stored | {"marks": marks})

    def matching(self, head: Head) -> list[Mark]:
        """The marks that may be of a file with this head, the likeliest first."""
        found = [mark for mark in reversed(self.marks) if alike(mark.head, head)]
        return sorted(found, key=lambda mark: len(mark.head), reverse=True)

    def turn_to(self, mark: Mark) -> None:
        """Make `mark` the last."""
        if self.marks and self.marks[-1] is mark:
            return
        self.marks = [*(other for other in self.marks if other is not mark), mark]
        if not mark.number:
            self.numbered += 1
            mark.number = self.numbered

    def forget_oldest(self, before: float) -> None:
        """Raise the floor, but not past `before`, when the oldest file with unread lines was changed."""
        surplus = sorted(mark.modified for mark in self.marks[:-1])[: max(len(self.marks) - MOST_MARKS, 0)]
        if dropped := [modified for modified in surplus if modified < before]:
            self.floor = max(math.nextafter(dropped[-1], math.inf), self.floor or 0)
            self.marks = [*(mark for mark in self.marks[:-1] if mark.modified > dropped[-1]), self.marks[-1]]
