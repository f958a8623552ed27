"""Compiled loops that read cells from their spans. They go row by row, so that the text is fetched in its order."""

import numpy as np

from fedids.compiling import compiled
from fedids.flows.parsing.scanning.spans import UNSET
from fedids.flows.parsing.scanning.wide import Text, byte_at, fetch_cell, hashed, stirred, text_of, word_at

# A cell's span, and its first sixteen bytes.
CELL = np.dtype([("start", np.int32), ("stop", np.int32), ("head", np.uint64), ("tail", np.uint64)])
_ZERO, _POINT, _LINE_END = b"0.\n"
# Whole numbers up to this and these powers of ten are exact as floats, so their quotient is rounded correctly.
_EXACT = 2**53
_POWERS = 10.0 ** np.arange(19)
_ZEROS, _UPPER_HALVES, _SIXES = (np.uint64(int.from_bytes(bytes([byte] * 8))) for byte in (_ZERO, 0xF0, 6))


@compiled
def read_numbers(content: np.ndarray, spans: np.ndarray, numbers: np.ndarray) -> None:
    """Plain decimals, from the first columns of `spans`. A cell that is unset gives NaN, and any other one -1."""
    text = text_of(content)
    for row in range(len(spans)):
        for column in range(len(numbers)):
            start, stop = np.int64(spans[row, column, 0]), np.int64(spans[row, column, 1])
            if stop == UNSET:
                numbers[column, row] = np.nan
                continue
            # Most cells are whole numbers of up to eight digits, which are checked and added up all at once.
            word = (word_at(text, start, stop) ^ _ZEROS) << np.uint64(8 * (start - stop) & 63)
            if 0 < stop - start <= 8 and not (word | word + _SIXES) & _UPPER_HALVES:
                word = (word * np.uint64(10) + (word >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
                word = (word * np.uint64(100) + (word >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
                numbers[column, row] = np.uint32(word * np.uint64(10_000) + (word >> np.uint64(32)))
                continue
            digits, point, others = 0, stop - 1, 0
            for at in range(start, stop):
                byte = byte_at(text, at)
                if np.uint8(byte - _ZERO) <= 9:
                    digits = 10 * digits + byte - _ZERO
                else:
                    others += 1 if byte == _POINT and start < at < stop - 1 else 2
                    point = np.int64(at)
            is_plain = others <= 1 and 0 < stop - start < len(_POWERS) and digits <= _EXACT
            numbers[column, row] = digits / _POWERS[np.uint64(stop - 1 - point)] if is_plain else -1.0


@compiled
def encode(
    content: np.ndarray,
    spans: np.ndarray,
    seed: np.uint64,
    tables: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
    distinct: np.ndarray,
) -> None:
    """Give the equal cells of each of the last columns of `spans` one code, counted from 1, and unset ones 0.

    `distinct[code, column]` gets the first such cell, as a CELL, and `counts` each column's last code. A column's
    table comes as zeros, a power of two of them and more than there are rows.
    """
    text = text_of(content)
    places = np.uint64(tables.shape[1] - 1)
    first = spans.shape[1] - len(codes)
    for row in range(len(spans)):
        for column in range(len(codes)):
            own = np.uint64(first + column)
            start, stop = np.int64(spans[row, own, 0]), np.int64(spans[row, own, 1])
            if stop == UNSET:
                codes[column, row] = 0
                continue
            # Two words hold nearly any cell. Taking both, whatever its size, spares the processor a guess.
            middle = start + 8 if start + 8 < stop else stop
            head, tail = word_at(text, start, middle), word_at(text, middle, stop)
            place = hashed(text, start + 16, stop, stirred(stirred(seed ^ head) ^ tail)) >> np.uint64(32) & places
            while True:
                code = tables[column, place]
                if not code:
                    counts[column] += 1
                    code = tables[column, place] = counts[column]
                    cell = distinct[code, column]
                    cell.start, cell.stop, cell.head, cell.tail = start, stop, head, tail
                    break
                cell = distinct[code, column]
                is_alike = (cell.head == head) & (cell.tail == tail) & (cell.stop - cell.start == stop - start)
                if is_alike and _are_equal(text, start + 16, stop, cell.start - start):
                    break
                place = place + np.uint64(1) & places
            codes[column, row] = code


@compiled
def _are_equal(text: Text, start: int, stop: int, shift: int) -> bool:
    equal = True
    while equal and start < stop:
        equal = word_at(text, start, stop) == word_at(text, start + shift, stop + shift)
        start += 8
    return equal


@compiled
def copy_lines(content: np.ndarray, spans: np.ndarray, lines: np.ndarray) -> None:
    """Each cell, and a line end after it."""
    text = text_of(content)
    size = np.uint64(0)
    for row in range(len(spans)):
        fetch_cell(text, spans, row)
        for at in range(spans[row, 0], spans[row, 1]):
            lines[size] = byte_at(text, at)
            size += np.uint64(1)
        lines[size] = _LINE_END
        size += np.uint64(1)
