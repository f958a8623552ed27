"""What kind of thing a column holds, and cells as words."""

import re
import secrets
import unicodedata
from functools import lru_cache

import numpy as np
import polars as pl

from fedids.wording import shown

MISSING = ("", "-", "(empty)", "?", "na", "n/a", "#n/a", "nan", "null", "<na>")
# The cells by which a column's kind is judged.
_JUDGED = 2000
# So few cells cost less one by one than a call to Polars does.
_FEW = 200
# Nobody can craft two words with one hash.
_SEED = secrets.randbits(63)
_PROTOCOLS = {"6": "tcp", "17": "udp"} | dict.fromkeys(("1", "58", "ipv6-icmp", "icmp6", "icmpv6"), "icmp")
_ADDRESS = r"(?i)^(\d{1,3}(\.\d{1,3}){3}|[\da-f:]*::[\da-f:.]*|([\da-f]{1,4}[:-]){5,7}[\da-f]{1,4})$"
_TIME = r"^\d{1,4}[-/]\w{1,3}[-/]\d{2,4}|^\d\d?\.\d\d?\.\d{4}|\d:\d\d(:\d\d|$| [AP]M)"
_NUMBER = "(?i)^([-+\u2212]?([\\d.,\\s'\u2019]+(e[-+]?\\d+)?%?|inf|infinity)|0x[\\da-f]+|true|false)$"
# Some of an address and nothing else. Argus ends one that it cut short with a star.
_PART_OF_ADDRESS = r"(?i)^(\d+\.[\d.]*|[\d.]*\.\d+|[\da-f]*:[\da-f:]*|[\da-f.:]+\*)$"


def present(cells: pl.Series) -> pl.Series:
    """The cells that hold something, as trimmed text."""
    text = cells.cast(pl.String).str.strip_chars().drop_nulls()
    return text.filter(~text.str.to_lowercase().is_in(MISSING))


def blank(cells: pl.Series) -> np.ndarray:
    return cells.cast(pl.String).fill_null("").str.strip_chars().str.to_lowercase().is_in(MISSING).to_numpy()


def looks_like_addresses(cells: pl.Series) -> bool:
    return _mostly(cells, _ADDRESS)


def looks_like_lists(cells: pl.Series) -> bool:
    return _mostly(cells, r"^(\[.*\]|\{.*\})$")


def looks_like_times(cells: pl.Series) -> bool:
    return _mostly(cells, _TIME)


def looks_like_numbers(cells: pl.Series) -> bool:
    if cells.dtype.is_numeric():
        return True
    first = present(cells.head(2 * _JUDGED))
    text = first if len(first) >= _JUDGED else present(cells)
    return text.is_empty() or _mostly(text, _NUMBER)


def _mostly(cells: pl.Series, pattern: str) -> bool:
    if cells.dtype.is_numeric():
        return False
    text = present(cells.drop_nulls().head(_JUDGED))
    return text.str.contains(pattern).sum() > 0.7 * len(text)


def broken_addresses(cells: pl.Series) -> list[str]:
    """Such as 192.0. A host's name, or an address that was replaced by a code, is not broken."""
    if len(cells) < _FEW:
        odd = (cell for cell in set(cells.to_list()) if cell and not re.search(_ADDRESS, cell))
        return [cell for cell in odd if re.search(_PART_OF_ADDRESS, cell)]
    distinct = cells.unique()
    others = distinct.filter(~distinct.str.contains(_ADDRESS))
    return [] if others.is_empty() else others.filter(others.str.contains(_PART_OF_ADDRESS)).to_list()


def distinct_rows(cells: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """Each row once, and every row's index among those. Words repeat, so work on them is done for these alone."""
    hashes = row_hashes(cells)
    firsts = hashes.arg_unique()
    return cells[firsts], hashes.replace_strict(hashes[firsts], np.arange(len(firsts))).to_numpy()


def row_hashes(cells: pl.DataFrame) -> pl.Series:
    """They differ from one process to the next, so none may be stored."""
    return cells.hash_rows(_SEED)


@lru_cache(maxsize=4096)
def clean_word(cell: str, protocol: bool = False) -> str | None:
    word = shown(unicodedata.normalize("NFKC", cell).strip().lower())
    # A code that passed through a column of floats, such as 6.0.
    word = re.sub(r"^(\d+)[.,]0+$", r"\1", word)
    if word in MISSING:
        return None
    return _PROTOCOLS.get(word, word) if protocol else word


def to_words(cells: pl.Series, protocol: bool) -> pl.Series:
    cells = cells if cells.dtype == pl.String else cells.cast(pl.String)
    if len(cells) < _FEW:
        return pl.Series(cells.name, [clean_word(cell or "", protocol) for cell in cells.to_list()], pl.String)
    spelt = [cell for cell in cells.unique().to_list() if cell is not None]
    cleaned = [clean_word(cell, protocol) for cell in spelt]
    if cleaned == spelt:
        return cells
    return pl.Series(cells.name, cleaned, pl.String).gather(cells.cast(pl.Enum(spelt)).to_physical())
