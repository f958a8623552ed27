"""Splits as files of `row`, `site` and `part`: those that a study writes, and those that it is given."""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fedids.detection.runs import check_site_name
from fedids.errors import InputError
from fedids.federation.site.holding import PARTS, Holding
from fedids.research.splits import MAX_SITES
from fedids.research.studies.stamps import Stamp, other_data
from fedids.wording import listed

# It stands before a data set's name, as the site of the rows that a detector was carried to.
TARGET = "target "
_UNUSED = "unused"
# The key in a Parquet file's metadata of the stamps of the data that it was made for.
_STAMPS = "fedids"
_REMEDY = "Give a Parquet or CSV file with the columns row, part and, if it deals the rows, site."


@dataclass(frozen=True, eq=False)
class SavedSplit:
    """One data set's share of a split file."""

    file: str
    # Sorted by row, without the unused rows. `site` is there only if the file deals the rows.
    table: pl.DataFrame
    # In the file's order.
    sites: tuple[str, ...]
    digest: str

    def rows(self, part: str) -> np.ndarray:
        return self.table.filter(part=part)["row"].to_numpy()


def split_file(holdings: Mapping[str, Holding], stamps: Mapping[str, Stamp]) -> tuple[str, bytes]:
    """Its name in a study's folder, and its content. `stamps` are by site, with "" for all the sites of one dealing."""
    table = pl.concat(
        pl.DataFrame({"row": rows}).select("row", site=pl.lit(site), part=pl.lit(part))
        for site, holding in holdings.items()
        for part, rows in zip(PARTS, holding.parts, strict=True)
    )
    content = io.BytesIO()
    table.write_parquet(content, metadata={_STAMPS: json.dumps(stamps)})
    return f"splits/{_hash(content.getvalue())}.parquet", content.getvalue()


def read_split(path: Path, name: str, stamp: Stamp) -> SavedSplit:
    """The split of the data set with this name and stamp. One that does not fit is refused."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read as a split: {error.strerror}. Check split_file.") from None
    table, stamps = _parsed(path, content)
    table, site = _share_of(_checked(path, table), name)
    # A study leaves out the rows that it does not use. Its files are named by their content.
    by_a_study = bool(stamps) or path.stem == _hash(content)
    misfit = other_data(stamps.get(site), stamp) or _wrong_rows(table["row"], stamp["rows"], whole=not by_a_study)
    if misfit:
        raise InputError(f"{path} does not fit the data set {name}: {misfit}")

    table = table.filter(pl.col("part") != _UNUSED)
    for part in ("train", "test"):
        if part not in table["part"]:
            raise InputError(f"{path} has no {part} rows for {name}. Give some rows the part `{part}`.")
    sites = _sites(path, table)
    table = table.with_columns(pl.col("row").cast(pl.Int32)).sort("row")
    return SavedSplit(path.name, table, sites, _hash(f"{sites}{table.write_csv()}".encode()))


def _parsed(path: Path, content: bytes) -> tuple[pl.DataFrame, dict[str, Stamp]]:
    try:
        if content.startswith(b"PAR1"):
            table = pl.read_parquet(content)
            stamps = json.loads(pl.read_parquet_metadata(io.BytesIO(content)).get(_STAMPS, "{}"))
        else:
            separator = max(",;\t", key=lambda mark: content[:100].count(mark.encode()))
            table, stamps = pl.read_csv(content, separator=separator, infer_schema=False), {}
        return table.rename(lambda column: column.strip().lower()), stamps
    except (pl.exceptions.PolarsError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a split: {str(error).splitlines()[0]}. {_REMEDY}") from None


def _checked(path: Path, table: pl.DataFrame) -> pl.DataFrame:
    """Its filled lines, with whole numbers as rows, and parts in lower case."""
    if not {"row", "part"} <= set(table.columns):
        raise InputError(f"{path} has the columns {listed(table.columns)}. {_REMEDY}")

    columns = [name for name in ("row", "site", "part") if name in table.columns]
    if any(table[name].dtype.is_nested() for name in columns):
        raise InputError(f"{path} holds lists, where each line must be one row. {_REMEDY}")
    text = table.select(pl.col(columns).cast(pl.String).fill_null("").str.strip_chars())
    text = text.filter(pl.any_horizontal(pl.all() != ""))
    # As floats, since pandas writes a column that once had a gap as 7.0.
    rows = text["row"].cast(pl.Float64, strict=False)
    not_whole = text["row"].filter((rows % 1 != 0).fill_null(True))
    if len(not_whole):
        raise InputError(f"{path} has '{not_whole[0]}' as a row. Give whole numbers that count from 0.")
    parts = text["part"].str.to_lowercase()
    unknown = parts.filter(~parts.is_in([*PARTS, _UNUSED]))
    if len(unknown):
        raise InputError(f"{path} has '{unknown[0]}' as a part. Give {', '.join(PARTS)} or {_UNUSED}.")
    return text.with_columns(rows, parts)


def _share_of(table: pl.DataFrame, name: str) -> tuple[pl.DataFrame, str]:
    """The data set's lines, and the site that they are all at, or "" if they are dealt."""
    if "site" not in table.columns:
        return table, ""
    # Rows count within their data set, so they repeat only in a file of several.
    if table["row"].is_duplicated().any():
        for site in (name, TARGET + name):
            if site in table["site"]:
                return table.filter(site=site).drop("site"), site
    return table.filter(~pl.col("site").str.starts_with(TARGET)), ""


def _wrong_rows(rows: pl.Series, count: int, whole: bool) -> str:
    outside = rows.filter((rows < 0) | (rows >= count))
    if len(outside):
        return f"it has row {outside[0]:,.0f}, and the rows count from 0 to {count - 1:,}. Give the split of this data."
    repeated = rows.filter(rows.is_duplicated())
    if len(repeated):
        return f"it has row {repeated[0]:,.0f} twice. Give each row one site and one part."
    if whole and len(rows) < count:
        return f"it has {len(rows):,} of the {count:,} rows. To leave a row out, give it the part `{_UNUSED}`."
    return ""


def _sites(path: Path, table: pl.DataFrame) -> tuple[str, ...]:
    if "site" not in table.columns:
        return ()
    sites = tuple(table["site"].unique(maintain_order=True))
    if len(sites) > MAX_SITES:
        raise InputError(f"{path} has {len(sites):,} sites. Give at most {MAX_SITES:,}.")
    if "" in sites:
        raise InputError(f"{path} has rows without a site. Give one to each, or leave out the column.")
    try:
        return tuple(map(check_site_name, sites))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
