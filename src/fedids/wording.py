"""Names and users' text in messages."""

import re
from collections.abc import Iterable, Mapping, Sequence

# Kinds of model, where reports call them otherwise than metrics do.
KINDS = {
    "local": "local-only",
    "matched": "pooled at a site's steps",
    "ensemble": "ensemble of local",
    "trees": "scikit-learn boosting",
}
# Control characters could drive a terminal, and direction marks turn the text around them round.
CONTROL = r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"
# What a spreadsheet would run as a formula.
FORMULA = r"^\s*[=+\-@]"
_FORMULA = re.compile(FORMULA)
# Python keeps the bytes of a file name that are not UTF-8 as surrogates, which cannot be printed or stored.
_UNSAFE = re.compile(rf"{CONTROL}|[\ud800-\udfff]")


def listed(names: Iterable[str], most: int = 8) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if len(every) > most else "")


def counted(number: int, noun: str) -> str:
    """As `1 site`, `3 sites` or `2 classes`."""
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def grouped(notes: Mapping[str, Sequence[str]], most: int = 20) -> list[str]:
    """Each note once, after the names that it holds for."""
    names: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in dict.fromkeys(own):
            names.setdefault(note, []).append(name)
    lines = [f"{listed(holders)}: {note}" for note, holders in names.items()]
    if len(lines) > most:
        return [*lines[:most], f"{len(lines) - most:,} more notes are in the JSON file."]
    return lines


def shown(name: object) -> str:
    """A name or a path as one line of text that is safe to print and to store."""
    return _UNSAFE.sub("\N{REPLACEMENT CHARACTER}", str(name))


def printable(text: str) -> str:
    """The same for text of several lines."""
    return "\n".join(map(shown, text.split("\n")))


def inert(cell: str) -> str:
    """A cell of a CSV file, as text that neither a spreadsheet nor a terminal will act on."""
    text = shown(cell)
    return f"'{text}" if _FORMULA.match(text) else text
