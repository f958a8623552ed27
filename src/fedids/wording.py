"""Names and users' text in messages."""

import re
from collections.abc import Iterable, Mapping, Sequence

# Kinds of model, where reports call them otherwise than metrics do.
KINDS = {"local": "local-only", "ensemble": "ensemble of local", "trees": "pooled trees"}
CONTROL = r"[\x00-\x1f\x7f-\x9f]"


def listed(names: Iterable[str], most: int = 8) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if len(every) > most else "")


def grouped(notes: Mapping[str, Sequence[str]], most: int = 20) -> list[str]:
    """Each note once, after the names that it holds for."""
    names: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in dict.fromkeys(own):
            names.setdefault(note, []).append(name)
    lines = [f"{listed(holders)}: {note}" for note, holders in names.items()]
    return lines[:most] + [f"{len(lines) - most:,} more notes are in the JSON file."] * (len(lines) > most)


def printable(text: str) -> str:
    """Control characters, other than line ends, could drive the terminal, and others turn its text round."""
    return re.sub(rf"(?!\n){CONTROL}|[\u202a-\u202e\u2066-\u2069]", "\N{REPLACEMENT CHARACTER}", text)
