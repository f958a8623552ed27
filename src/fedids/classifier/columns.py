"""The columns of an array or a frame, as fields. Every column is one, whatever it is called or looks like."""

import logging
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.utils import check_array

from fedids.errors import InputError
from fedids.fields import Field

# Trees tell no more categories than this apart.
_MOST_WORDS = 254
# Sites count values on one fixed grid, whose cells are 1.6% wide. It suits spreads between these sizes.
_LEAST_SPREAD, _MOST_SPREAD = 1e-3, 1e7

log = logging.getLogger("fedids")


def split_up(table: Any) -> list[pl.Series]:
    """Each column as Float64, String or Categorical, with null for a missing value."""
    if isinstance(table, pl.DataFrame):
        columns = [_from_polars(column) for column in table]
    elif hasattr(table, "iloc") and table.ndim == 2:
        columns = [_from_pandas(column) for _, column in table.items()]
    else:
        array = check_array(table, accept_sparse=True, dtype=None, ensure_all_finite=False)
        columns = [_from_numpy(column) for column in (array.toarray() if sparse.issparse(array) else array).T]
    if not columns or not len(columns[0]):
        raise InputError("X is empty. Give at least one row and one column.")
    return columns


def is_missing(cell: Any) -> bool:
    """Told by how it prints, so that pandas' own missing values need no pandas."""
    return not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>", "NaT")


@dataclass(frozen=True)
class Column:
    """How one column becomes a field's values. It is fitted once, and applied as it is from then on."""

    field: Field
    # A number is measured from `origin`, in units of `scale`.
    origin: float = 0.0
    scale: float = 1.0
    # Its numbers were given as text, so a word among them is no mistake of the caller's.
    spelt: bool = False

    @classmethod
    def fitted(cls, name: str, cells: pl.Series, private: bool) -> Self:
        """Under privacy nothing may be taken from the rows, since no noise would cover it."""
        numbers = _numbers(cells)
        if cells.dtype == pl.Categorical or numbers.null_count() > cells.null_count():
            if private:
                raise InputError(f"{name} holds text, and its words would not be private. Encode it as numbers first.")
            return cls(Field(name, "table", vocabulary=_commonest_words(name, cells), collected=True))
        origin, scale = (0.0, 1.0) if private else _origin_and_scale(numbers.to_numpy())
        return cls(Field(name, "table"), origin, scale, spelt=cells.dtype == pl.String)

    def values(self, cells: pl.Series) -> np.ndarray:
        """NaN stands for a missing or infinite value."""
        if (words := self.field.vocabulary) is not None:
            codes = _as_words(cells).cast(pl.Enum(words), strict=False).to_physical().fill_null(len(words))
            return np.where(cells.is_null(), np.nan, codes)
        numbers = _numbers(cells)
        strays = cells.filter(numbers.is_null() & cells.is_not_null())
        if len(strays) and not self.spelt:
            raise InputError(f"{self.field.name} held numbers in fit, and now holds {strays[0]!r}.")
        values = (numbers.to_numpy() - self.origin) / self.scale
        largest = np.finfo(np.float32).max
        return np.where(np.isinf(values), np.nan, values.clip(-largest, largest))


def _from_polars(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_temporal():
        return _from_numpy(cells.cast(pl.Duration).to_numpy() if cells.dtype == pl.Time else cells.to_numpy())
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.Float64).fill_nan(None)
    if cells.dtype in (pl.Categorical, pl.Enum):
        return cells.cast(pl.String).cast(pl.Categorical)
    return cells if cells.dtype == pl.String else _text(cells.to_list())


def _from_pandas(cells: Any) -> pl.Series:
    if cells.dtype.kind in "biuf":
        return _from_numpy(cells.to_numpy(np.float64, na_value=np.nan))
    if cells.dtype.kind in "mM":
        return _from_numpy(cells.to_numpy(f"{cells.dtype.kind}8[us]"))
    text = _text(cells.tolist())
    return text.cast(pl.Categorical) if cells.dtype.name == "category" else text


def _from_numpy(cells: np.ndarray) -> pl.Series:
    if cells.dtype.kind in "mM":
        start = np.datetime64(0, "s") if cells.dtype.kind == "M" else np.timedelta64(0, "s")
        cells = (cells - start) / np.timedelta64(1, "s")
    if cells.dtype.kind in "biuf":
        return pl.Series(cells.astype(np.float64), nan_to_null=True)
    return _text(cells)


def _text(cells: Any) -> pl.Series:
    return pl.Series([None if is_missing(cell) else _word(cell) for cell in cells], dtype=pl.String)


def _word(cell: Any) -> str:
    """True and 1.0 are spelt as 1, since a column's type may differ from one table to the next."""
    is_whole = isinstance(cell, float | np.floating) and cell.is_integer()
    return str(int(cell) if is_whole or isinstance(cell, bool | np.bool_) else cell)


def _as_words(cells: pl.Series) -> pl.Series:
    return _text(cells.to_list()) if cells.dtype == pl.Float64 else cells.cast(pl.String)


def _numbers(cells: pl.Series) -> pl.Series:
    return cells if cells.dtype == pl.Float64 else cells.cast(pl.String).cast(pl.Float64, strict=False)


def _commonest_words(name: str, cells: pl.Series) -> tuple[str, ...]:
    counts = cells.cast(pl.String).drop_nulls().alias("word").value_counts()
    counts = counts.sort("count", "word", descending=[True, False])
    if len(counts) > _MOST_WORDS:
        log.warning("%s has over %d different words. The rarest count as one.", name, _MOST_WORDS)
        # Words that are equally rare fare alike.
        counts = counts.filter(pl.col("count") > counts["count"][_MOST_WORDS])
    return tuple(counts["word"])


def _origin_and_scale(numbers: np.ndarray) -> tuple[float, float]:
    """Most columns stay as they are. One that the grid would blur, such as a time or a tiny share, is moved onto it."""
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if len(distinct) < 2:
        return 0.0, 1.0
    low, high = np.quantile(distinct, [0.05, 0.95])
    spread = high - low
    narrow = spread < 0.1 * max(abs(low), abs(high))
    if narrow or not _LEAST_SPREAD < spread < _MOST_SPREAD**2 or low < -_MOST_SPREAD:
        return float(low), float(spread / 1000)
    return 0.0, 1.0
