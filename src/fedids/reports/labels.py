"""Names as a chart's labels. Long ones are wrapped, and the very long are shortened so that they still differ."""

import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fedids.reports.document import one_line

LINE_HEIGHT = 14
_LINE_LETTERS = 44
_MOST_LINES = 3
# Letters that are kept at each end of a shortened name.
_END = 10


@dataclass(frozen=True)
class Label:
    name: str
    lines: Sequence[str]

    @property
    def width(self) -> float:
        return max((sum(map(_letter_width, line)) for line in self.lines), default=0)

    @property
    def height(self) -> float:
        return LINE_HEIGHT * len(self.lines)


def labels(names: Iterable[str], most_lines: int = _MOST_LINES) -> list[Label]:
    """The labels of one axis or legend. No two read alike."""
    whole = [" ".join(one_line(name).split()) for name in names]
    most_letters = (_LINE_LETTERS - 8) * most_lines + 8
    shown = [_shortened(name, whole, most_letters) for name in whole]
    uses = Counter(shown)
    numbered = [text if uses[text] == 1 else f"{text} #{place}" for place, text in enumerate(shown, 1)]
    return [Label(name, _wrapped(text, most_lines)) for name, text in zip(whole, numbered, strict=True)]


def plain(text: str) -> Label:
    """A short text of our own, such as a tick."""
    return Label(text, [text])


def widest(group: Iterable[Label]) -> float:
    return max((label.width for label in group), default=0)


def _shortened(name: str, names: Sequence[str], most: int) -> str:
    """Its two ends, and the place where it parts from the name that is most like it."""
    if len(name) <= most:
        return name
    parting = max((_letters_in_common(name, other) for other in names if other != name), default=0)
    room = most - 2 * _END - 2
    start = parting - room // 2
    if start <= _END:
        return f"{name[: _END + room]}…{name[-_END:]}"
    if start + room >= len(name) - _END:
        return f"{name[:_END]}…{name[-_END - room :]}"
    return f"{name[:_END]}…{name[start : start + room]}…{name[-_END:]}"


def _letters_in_common(name: str, other: str) -> int:
    """At their starts."""
    differing = (place for place, letter in enumerate(name) if letter != other[place : place + 1])
    return next(differing, len(name))


def _wrapped(text: str, most_lines: int) -> list[str]:
    return [text] if most_lines == 1 else textwrap.wrap(text, _LINE_LETTERS) or [""]


def _letter_width(letter: str) -> float:
    """In pixels, at 12 pixels high. The reader's font is unknown, so these are the widths of a wide one."""
    if letter in "iljI.,:;'| ·":
        return 4
    if letter in "ftr-/()[]!":
        return 5
    if unicodedata.east_asian_width(letter) in "WF" or (letter.isupper() and not letter.isascii()):
        return 15
    if letter in "mwMW@%…" or not letter.isascii():
        return 12
    return 7.7 if letter.islower() or letter.isdigit() else 10
