"""Whether a log shows several inside hosts. In the log of one, every destination is used by that host alone."""

import numpy as np
import polars as pl

# One machine may have a few addresses, and its router speaks too.
_SEVERAL = 5


class Company:
    def __init__(self) -> None:
        self._sources: set[str] = set()

    def see(self, about: pl.DataFrame) -> np.ndarray:
        """For each flow, whether several inside addresses have been sources by then."""
        several = np.ones(len(about), bool)
        if len(self._sources) >= _SEVERAL or "src_inside" not in about:
            return several
        inside = about.select("src", "src_inside").with_row_index().filter("src_inside")
        for row, src, _ in inside.filter(pl.col("src").is_first_distinct()).head(2 * _SEVERAL).rows():
            self._sources.add(src)
            if len(self._sources) == _SEVERAL:
                several[:row] = False
                return several
        return ~several
