"""What a format's declaration comes to for the columns that one file has."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fedids.fields import SHARED, Field
from fedids.flows.formats.declare import NUMBER, SHARED_COLUMNS, Column, Format, key


def inputs(expression: pl.Expr) -> set[str]:
    return set(expression.meta.root_names())


@dataclass(frozen=True, eq=False)
class Plan:
    format: Format
    # The file's name for each column that the format knows, to the format's name.
    names: dict[str, str]
    fill: dict[str, pl.Expr]
    features: dict[Field, pl.Expr]
    about: dict[str, pl.Expr]
    only: pl.Expr | None
    # The format's columns that these expressions read from the file.
    needs: set[str]
    dropped: dict[str, str]

    def values(self, cells: pl.DataFrame, fields: Sequence[Field], spare: int) -> np.ndarray:
        """The features as float32, then `spare` columns left to fill. `fields` brings the collected vocabularies."""
        columns = [
            _code(expression, field.vocabulary).cast(pl.Float32).alias(str(i))
            for i, (field, expression) in enumerate(zip(fields, self.features.values(), strict=True))
        ]
        columns += [pl.lit(0, pl.Float32).alias(f"spare {i}") for i in range(spare)]
        values = cells.lazy().select(columns).collect().to_numpy(order="c", writable=True)
        # Infinity, and with it whatever was too large for float32, is a missing value.
        if (infinite := np.isinf(values)).any():
            values[infinite] = np.nan
        return values


def _code(expression: pl.Expr, vocabulary: tuple[str, ...] | None) -> pl.Expr:
    if vocabulary is None:
        return expression
    index = expression.cast(pl.Enum(vocabulary), strict=False).to_physical().cast(pl.Float32)
    return pl.when(expression.is_not_null()).then(index.fill_null(len(vocabulary)))


def make_plan(format: Format, columns: Sequence[str], withheld: dict[str, str]) -> Plan:
    """`withheld` gives the file's columns that must not be features, each with the reason."""
    names = {name: format.spellings[key(name)] for name in columns if key(name) in format.spellings}
    names = {name: own for name, own in names.items() if name not in withheld}
    have = set(names.values())
    fill = {name: value for name, value in format.fill.items() if name not in have and inputs(value) <= have}
    have |= fill.keys()

    def possible(expressions: dict[str, pl.Expr]) -> dict[str, pl.Expr]:
        return {name: value for name, value in expressions.items() if inputs(value) <= have}

    own = {name: pl.col(name) for name, column in format.named.items() if _is_feature(column)}
    shared = possible(format.shared)
    features = {
        _field(name, format.group, format.named.get(name, NUMBER)): value
        for name, value in possible(own | format.derived).items()
    }
    features |= {_field(name, SHARED, SHARED_COLUMNS[name]): value for name, value in shared.items()}
    about = _about(possible(format.about), shared)
    only = format.only if format.only is not None and inputs(format.only) <= have else None

    described = _needs(features.values(), fill)
    dropped = {}
    for name in columns:
        if name not in names:
            dropped[name] = withheld.get(name, f"not a field of {format.name}")
        elif reason := format.named[names[name]].reason:
            dropped[name] = reason
        elif names[name] not in described and (only is None or names[name] not in inputs(only)):
            dropped[name] = "has no meaning without columns that the file lacks"
    needs = described | _needs([*about.values(), *fill.values(), *([] if only is None else [only])], fill)
    return Plan(format, names, fill, features, about, only, needs - fill.keys(), dropped)


def _is_feature(column: Column) -> bool:
    return not column.reason and (column.kind == "number" or column.vocabulary is not None)


def _field(name: str, group: str, column: Column) -> Field:
    return Field(name, group, column.unit, column.vocabulary, collected=column.vocabulary == ())


def _needs(expressions: Collection[pl.Expr], fill: dict[str, pl.Expr]) -> set[str]:
    direct = {name for expression in expressions for name in inputs(expression)}
    return direct.union(*(inputs(fill[name]) for name in direct & fill.keys()))


def _about(about: dict[str, pl.Expr], shared: dict[str, pl.Expr]) -> dict[str, pl.Expr]:
    if "start" in about:
        about["end"] = about["start"] + shared.get("duration", pl.lit(0.0)).fill_nan(0).fill_null(0).clip(0, 1e9)
    if "protocol" in shared:
        about["proto"] = shared["protocol"]
    if "dst_packets" in shared:
        about.setdefault("answered", shared["dst_packets"] > 0)
    for name in about.keys() & {"src_port", "dst_port"}:
        about[name] = about[name].cast(pl.Int32, strict=False)
    for name in about.keys() & {"src", "dst"}:
        about[name] = about[name].str.strip_chars()
    return about
