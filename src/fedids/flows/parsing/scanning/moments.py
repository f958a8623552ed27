"""A compiled loop that reads times such as 2024-01-31T09:00:00.123456+0100, as Suricata and others write them."""

from typing import Any

import numpy as np

from fedids.compiling import compiled
from fedids.flows.parsing.scanning.spans import FLAWED, UNSET
from fedids.flows.parsing.scanning.wide import Text, byte_at, fetch_cell, text_of

_ZERO, _POINT, _PLUS, _MINUS, _COLON, _UTC = b"0.+-:Z"
# A zero stands for any digit.
_SHAPE = np.frombuffer(b"0000-00-00T00:00:00", np.uint8).copy()
_FIRST_YEAR, _YEARS = 1971, 200
# When each month begins, in days since 1970.
_MONTHS = (np.datetime64(f"{_FIRST_YEAR}-01") + np.arange(12 * _YEARS + 1)).astype("datetime64[D]").astype(np.int64)


@compiled
def _two_digits(text: Text, at: int) -> int:
    """Too large for any part of a time, if they are not digits."""
    tens, ones = np.uint8(byte_at(text, at) - _ZERO), np.uint8(byte_at(text, at + 1) - _ZERO)
    return 10 * np.int64(tens) + ones if tens <= 9 and ones <= 9 else 100


@compiled
def read_times(content: np.ndarray, spans: np.ndarray, seconds: np.ndarray) -> int:
    """As seconds since 1970, or NaN where unset. Each must name its offset from UTC, and have up to six decimals."""
    text = text_of(content)
    for row in range(len(spans)):
        fetch_cell(text, spans, row)
        start, stop = np.int64(spans[row, 0]), np.int64(spans[row, 1])
        if stop == UNSET:
            seconds[row] = np.nan
            continue
        if stop - start <= len(_SHAPE):
            return FLAWED
        fits: Any = True
        for place in range(len(_SHAPE)):
            fits &= np.uint8(byte_at(text, start + place) - _SHAPE[place]) <= (9 if _SHAPE[place] == _ZERO else 0)
        year = 100 * _two_digits(text, start) + _two_digits(text, start + 2) - _FIRST_YEAR
        month, day = _two_digits(text, start + 5), _two_digits(text, start + 8)
        hour, minute = _two_digits(text, start + 11), _two_digits(text, start + 14)
        second = _two_digits(text, start + 17)
        if not (fits and 0 <= year < _YEARS and 1 <= month <= 12 and hour < 24 and minute < 60 and second < 60):
            return FLAWED
        days = _MONTHS[12 * year + month - 1] + day - 1
        if day < 1 or days >= _MONTHS[12 * year + month]:
            return FLAWED

        at, micros, worth = start + len(_SHAPE), 0, 1_000_000
        if byte_at(text, at) == _POINT:
            at += 1
            while worth > 1 and np.uint8(byte_at(text, at) - _ZERO) <= 9:
                worth //= 10
                micros += worth * (byte_at(text, at) - _ZERO)
                at += 1
        ahead = _minutes_ahead(text, at, stop)
        if np.isnan(ahead) or byte_at(text, at - 1) == _POINT:
            return FLAWED
        whole = ((24 * days + hour) * 60 + minute - np.int64(ahead)) * 60 + second
        seconds[row] = (whole * 1_000_000 + micros) / 1e6
    return len(spans)


@compiled
def _minutes_ahead(text: Text, at: int, stop: int) -> float:
    """From Z, +0100 or -01:00. Anything else gives NaN."""
    sign = byte_at(text, at)
    if stop - at == 1 and sign == _UTC:
        return 0.0
    if not (stop - at == 5 or (stop - at == 6 and byte_at(text, at + 3) == _COLON)):
        return np.nan
    hours, minutes = _two_digits(text, at + 1), _two_digits(text, stop - 2)
    if (sign != _PLUS) & (sign != _MINUS) or hours >= 20 or minutes >= 60:
        return np.nan
    return (60.0 if sign == _PLUS else -60.0) * hours + (minutes if sign == _PLUS else -minutes)
