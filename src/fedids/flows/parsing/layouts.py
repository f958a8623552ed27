"""How a file's lines divide into named cells. What the columns mean is not known here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.wording import shown

MOST_COLUMNS = 4096


@dataclass(frozen=True)
class Parsed:
    cells: pl.DataFrame
    # Counted from the start of the chunk: the line of each row, and the lines that gave no row.
    lines: np.ndarray
    unreadable: list[int] = field(default_factory=list)


class Layout(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...

    def parse(self, chunk: bytes, wanted: Collection[str], numbers: Collection[str] = ()) -> Parsed:
        """The `wanted` columns. Those in `numbers` come as floats if all their cells allow it; the rest is text."""


def check_width(file: str, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{file} has over {MOST_COLUMNS} columns. Keep those that describe a flow.")


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """Names that are safe to show and that Polars takes literally. Blank and repeated ones are named as in pandas."""
    seen: dict[str, None] = {}
    copies: dict[str, int] = {}
    for i, spelt in enumerate(names):
        # A name that begins with = could be mistaken for one of the columns that `Records` adds.
        name = stem = shown(spelt.strip().lstrip("^*=")) or f"Unnamed: {i}"
        while name in seen:
            copies[stem] = copies.get(stem, 0) + 1
            name = f"{stem}.{copies[stem]}"
        seen[name] = None
    return tuple(seen)


def count_bytes(chunk: bytes, character: str) -> int:
    """As `bytes.count`, but several times as fast."""
    codes, step = np.frombuffer(chunk, np.uint8), 1 << 18
    return sum(int(np.count_nonzero(codes[i : i + step] == ord(character))) for i in range(0, len(codes), step))
