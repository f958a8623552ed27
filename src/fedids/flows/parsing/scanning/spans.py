"""Compiled loops that find where cells lie in a chunk of whole lines."""

import numpy as np

from fedids.compiling import compiled
from fedids.compiling.steps import WIDE, lowest_bit
from fedids.flows.parsing.scanning.wide import Text, byte_at, hashed, places_of, text_of, word_at

_LINE_END, _SPACE, _QUOTE, _BACKSLASH, _COMMA, _COLON, _DASH = b'\n "\\,:-'
_OBJECT, _END_OBJECT, _ARRAY, _END_ARRAY = b"{}[]"
_NULL, _TRUE, _FALSE = (np.uint64(int.from_bytes(word, "little")) for word in (b"null", b"true", b"false"))
_IN_NUMBER = np.isin(np.arange(256), list(b"0123456789+-.eE"))
# The byte that closes it, its key, its column and its start.
OPEN = np.dtype([("closer", np.int64), ("key", np.uint64), ("column", np.int64), ("start", np.int64)])
# What a loop gives for lines that it cannot take, and the stop of a cell without a value.
FLAWED = UNSET = -1


@compiled
def cut_delimited(content: np.ndarray, separator: int, columns: np.ndarray, spans: np.ndarray) -> int:
    """`spans[row, columns[i]]` gets the start and stop of a line's cell i. There must be a row for each line."""
    text = text_of(content)
    row, cell, start, last = np.uint64(0), np.uint64(0), 0, np.uint64(len(columns) - 1)
    for block in range(0, text[1], WIDE):
        ends = places_of(text, block, separator) | places_of(text, block, _LINE_END)
        while ends:
            stop = block + lowest_bit(ends)
            ends &= ends - np.uint64(1)
            is_unset = (start == stop) | ((start + 1 == stop) & (byte_at(text, start) == _DASH))
            column = np.uint64(columns[cell])
            spans[row, column, 0] = start
            spans[row, column, 1] = UNSET if is_unset else stop
            start = stop + 1
            if (byte_at(text, stop) == _LINE_END) != (cell == last):
                return FLAWED
            row += np.uint64(cell == last)
            cell = np.uint64(0) if cell == last else cell + np.uint64(1)
    return len(spans)


@compiled
def cut_json(
    content: np.ndarray, seed: np.uint64, keys: np.ndarray, columns: np.ndarray, stack: np.ndarray, spans: np.ndarray
) -> int:
    """The same for one JSON object a line. `spans` comes filled with UNSET.

    A key is known by its hash, seeded with that of the key above it. Those wanted stand in `keys`, each at the place
    that its upper bits give or in the next free one, and `columns` has their columns at the same places. `stack`
    has room for an OPEN for each object or array that is open at once.
    """
    text = text_of(content)
    places = np.uint64(len(keys) - 1)
    at = 0
    for row in range(len(spans)):
        if byte_at(text, at) != _OBJECT:
            return FLAWED
        depth, key, column = 0, seed, UNSET
        while True:
            # A value begins here.
            start, first = at, byte_at(text, at)
            is_open = (first == _OBJECT) | (first == _ARRAY)
            if is_open:
                if depth == len(stack):
                    return FLAWED
                opened = stack[np.uint64(depth)]
                opened.closer = _END_OBJECT if first == _OBJECT else _END_ARRAY
                opened.key, opened.column, opened.start = key, column, start
                depth += 1
                at = _after_spaces(text, at + 1)
            else:
                at = _after_string(text, at) if first == _QUOTE else _after_bare(text, at)
                if at == FLAWED:
                    return FLAWED
                if column != UNSET and word_at(text, start, at) != _NULL:
                    quoted = int(first == _QUOTE)
                    spans[row, np.uint64(column), 0], spans[row, np.uint64(column), 1] = start + quoted, at - quoted
                at = _after_spaces(text, at)

            while depth and byte_at(text, at) == stack[np.uint64(depth - 1)].closer:
                depth -= 1
                is_open = False
                closed = stack[np.uint64(depth)]
                if closed.column != UNSET:
                    spans[row, closed.column, 0], spans[row, closed.column, 1] = closed.start, at + 1
                at = _after_spaces(text, at + 1)
            if not depth:
                break
            if not is_open:
                if byte_at(text, at) != _COMMA:
                    return FLAWED
                at = _after_spaces(text, at + 1)

            # Nothing within an array is wanted.
            key, column = ~seed, UNSET
            if stack[np.uint64(depth - 1)].closer == _END_OBJECT:
                stop = _after_string(text, at) if byte_at(text, at) == _QUOTE else FLAWED
                if stop == FLAWED:
                    return FLAWED
                key = hashed(text, at + 1, stop - 1, stack[np.uint64(depth - 1)].key)
                place = key >> np.uint64(32) & places
                while columns[place] != UNSET and keys[place] != key:
                    place = place + np.uint64(1) & places
                column = columns[place]
                at = _after_spaces(text, stop)
                if byte_at(text, at) != _COLON:
                    return FLAWED
                at = _after_spaces(text, at + 1)
        if byte_at(text, at) != _LINE_END:
            return FLAWED
        at += 1
    return len(spans)


@compiled
def _after_spaces(text: Text, at: int) -> int:
    while byte_at(text, at) == _SPACE:
        at += 1
    return at


@compiled
def _after_string(text: Text, at: int) -> int:
    while True:
        at += 1
        byte = byte_at(text, at)
        if byte == _QUOTE:
            return at + 1
        if byte == _BACKSLASH:
            at += 1
            byte = byte_at(text, at)
        if byte < _SPACE:
            return FLAWED


@compiled
def _after_bare(text: Text, at: int) -> int:
    """After a number, or true, false or null."""
    stop = at
    while _IN_NUMBER[byte_at(text, stop)]:
        stop += 1
    if stop > at:
        return stop
    four = word_at(text, at, at + 4)
    if (four == _NULL) | (four == _TRUE):
        return at + 4
    return at + 5 if word_at(text, at, at + 5) == _FALSE else FLAWED
