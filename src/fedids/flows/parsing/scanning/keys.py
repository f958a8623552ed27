"""Which lines of JSON have which keys, at any depth and within strings too. A quick way to pick lines to parse."""

from collections.abc import Sequence

import numpy as np

from fedids.compiling import compiled
from fedids.compiling.steps import WIDE, lowest_bit
from fedids.flows.parsing.layouts import count_bytes
from fedids.flows.parsing.scanning.wide import byte_at, places_of, text_of, word_at

_LINE_END, _COLON, _SPACE, _QUOTE, _BACKSLASH = b'\n: "\\'


def keys_in_lines(chunk: bytes, keys: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """For each whole line: the offset after it, and bit i set if it has a key that ends as `keys[i]` does.

    No more than the last eight letters are compared.
    """
    endings = [key.encode()[-8:] for key in keys]
    words = np.array([(int.from_bytes(ending, "little"), 64 - 8 * len(ending)) for ending in endings], np.uint64)
    lasts = np.isin(np.arange(256), [ending[-1] for ending in endings])
    stops, found = np.zeros((2, count_bytes(chunk, "\n")), np.int64)
    _find(np.frombuffer(chunk.ljust(WIDE), np.uint8), words, lasts, stops, found)
    return stops, found


@compiled
def _find(content: np.ndarray, words: np.ndarray, lasts: np.ndarray, stops: np.ndarray, found: np.ndarray) -> None:
    """`words` has each ending as a number, and the bits of a word that it leaves over. `lasts` marks last letters."""
    text = text_of(content)
    line, bits = 0, np.int64(0)
    for block in range(0, len(content), WIDE):
        marks = places_of(text, block, _COLON) | places_of(text, block, _LINE_END)
        while marks:
            at = block + lowest_bit(marks)
            marks &= marks - np.uint64(1)
            if byte_at(text, at) == _LINE_END:
                stops[line], found[line] = at + 1, bits
                line, bits = line + 1, np.int64(0)
                continue
            at -= 2 if at > 1 and byte_at(text, at - 1) == _SPACE else 1
            if at < 0 or byte_at(text, at) != _QUOTE:
                continue
            while at and byte_at(text, at - 1) == _BACKSLASH:
                at -= 1
            if at and lasts[byte_at(text, at - 1)]:
                word = word_at(text, at - 8, at) if at >= 8 else word_at(text, 0, at) << np.uint64(8 * (8 - at))
                for key in range(len(words)):
                    bits |= np.int64(word >> words[key, 1] == words[key, 0]) << key
