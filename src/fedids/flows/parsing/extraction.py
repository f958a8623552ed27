"""What a format's declaration comes to for the columns that one file has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.fields import ENRICHED, SHARED, Field
from fedids.flows.formats import FORMATS
from fedids.flows.formats.declare import NUMBER, SHARED_COLUMNS, Column, Format
from fedids.flows.formats.generic import GROUP
from fedids.flows.formats.nfstream import NFSTREAM_IP
from fedids.flows.parsing.about import KEYS, UNSCORED, described_by
from fedids.flows.parsing.cells import distinct_rows
from fedids.flows.table import key

Expressions = dict[str, pl.Expr]


def inputs(*expressions: pl.Expr) -> set[str]:
    return {name for expression in expressions for name in expression.meta.root_names()}


@dataclass(frozen=True, eq=False)
class Extraction:
    """The part of a format that one file can give."""

    format: Format
    # The file's name for each column that the format knows, to the format's name.
    names: dict[str, str]
    # The optional columns that the file lacks, as nulls; then the columns to work out, in order.
    absent: Expressions
    fill: Expressions
    features: dict[Field, pl.Expr]
    about: Expressions
    only: pl.Expr | None
    cautions: Expressions
    # The format's columns that all these expressions read.
    needs: set[str]
    dropped: dict[str, str]

    def state(self) -> dict[str, Any]:
        """Enough for `extraction_from`, if the format is a sensor's and its flows are to be scored."""
        return {"format": self.format.name, "columns": list(self.names), "ip_bytes": self.format is NFSTREAM_IP}

    def narrowed(self, wanted: Sequence[Field]) -> "Extraction":
        """With only what scoring by `wanted` reads. If one is lacking all stay, for the error to go by."""
        keys = {field.key for field in wanted if field.group not in ENRICHED}
        features = {field: value for field, value in self.features.items() if field.key in keys}
        if len(features) != len(keys):
            return self
        about = {name: value for name, value in self.about.items() if name not in UNSCORED}
        tests = [*self.cautions.values(), *([] if self.only is None else [self.only])]
        needs = inputs(*features.values(), *about.values(), *tests, *self.fill.values())
        return replace(self, features=features, about=about, needs=self.needs if self.format.one_way else needs)

    def compute(self, cells: pl.DataFrame, fields: Sequence[Field]) -> tuple[np.ndarray, pl.DataFrame]:
        """The values, stored column by column, and `about`. `fields` brings the collected vocabularies."""
        collected = {str(i): _code(pl.col(f.name), f.vocabulary) for i, f in enumerate(fields) if f.collected}
        results = cells.select(**self._on_each_row, **collected).to_dict()
        of_words: dict[str, pl.Series] = {}
        if self._on_words:
            distinct, index = distinct_rows(cells[self._words])
            of_words = distinct.select(**self._on_words).to_dict()
        values = np.empty((len(fields), len(cells)), np.float32)
        for i, column in enumerate(values):
            if str(i) in of_words:
                of_words[str(i)].to_numpy().take(index, out=column, mode="clip")
            else:
                column[:] = results[str(i)].to_numpy()
        if described := {name: of_words[name] for name in self.about if name in of_words}:
            results |= pl.DataFrame(described)[index].to_dict()
        return values.T, pl.DataFrame({name: results[name] for name in self.about})

    @cached_property
    def _expressions(self) -> Expressions:
        """A feature goes by its number."""
        numbered = enumerate(self.features.items())
        return {str(i): _code(value, f.vocabulary) for i, (f, value) in numbered if not f.collected} | self.about

    @cached_property
    def _on_words(self) -> Expressions:
        """Words repeat, so what reads only words is worked out once for each combination of them."""
        words = {name for name, column in self.format.named.items() if column.kind in ("word", "text")}
        repeating = {name: value for name, value in self._expressions.items() if name not in ("src", "dst", *KEYS)}
        return {name: value for name, value in repeating.items() if inputs(value) <= words}

    @cached_property
    def _on_each_row(self) -> Expressions:
        return {name: value for name, value in self._expressions.items() if name not in self._on_words}

    @cached_property
    def _words(self) -> list[str]:
        return sorted(inputs(*self._on_words.values()))


def extract(format: Format, columns: Sequence[str], withheld: Mapping[str, str], keys: bool) -> Extraction:
    """`withheld` gives the file's columns that must not be features, each with the reason."""
    names = {name: own for name in columns if name not in withheld and (own := format.own(name))}
    given = set(names.values())
    absent = {name: pl.lit(None, format.named[name].dtype) for name in format.optional if name not in given}
    fill: Expressions = {}
    for name, value in format.fill.items():
        if (name not in given or name in inputs(value)) and inputs(value) <= {*given, *absent, *fill}:
            fill[name] = value

    def possible(expressions: Expressions) -> Expressions:
        return {name: value for name, value in expressions.items() if inputs(value) <= {*given, *absent, *fill}}

    plain = {name: pl.col(name) for name, column in format.named.items() if name in given or name in fill}
    plain = {name: value for name, value in plain.items() if format.named[name].is_feature}
    shared = possible(format.shared)
    features = {
        _field(name, format.group, format.named.get(name, NUMBER)): value
        for name, value in (plain | possible(format.derived)).items()
    }
    features |= {_field(name, SHARED, SHARED_COLUMNS[name]): value for name, value in shared.items()}
    about = described_by(possible(format.about), shared, keys)
    only = possible({} if format.only is None else {"only": format.only})
    cautions = possible(format.cautions)

    needs = inputs(*features.values(), *about.values(), *only.values(), *cautions.values(), *fill.values())
    if format.one_way:
        needs |= given & {"pair_id"}
    dropped = {}
    for name in columns:
        if name not in names:
            dropped[name] = withheld.get(name, f"not a field of {format.name}")
        elif reason := format.named[names[name]].reason:
            dropped[name] = reason
        elif names[name] not in needs:
            dropped[name] = "has no meaning without columns that the file lacks"
    return Extraction(format, names, absent, fill, features, about, only.get("only"), cautions, needs, dropped)


def extraction_from(state: Mapping[str, Any]) -> Extraction:
    # Variants of a format share its name. All but NFStream's two ways of counting bytes differ in their columns.
    variants = [format for format in FORMATS if format.name == state["format"]]
    format = max(variants, key=lambda format: sum(bool(format.own(name)) for name in state["columns"]))
    return extract(NFSTREAM_IP if state.get("ip_bytes") else format, state["columns"], {}, keys=True)


def check_alike(first: tuple[str, Extraction], other: tuple[str, Extraction]) -> None:
    """Files of one source must give the same features. Each comes with its name."""
    (one, expected), (two, found) = first, other
    if expected is found:
        return
    ours, theirs = _columns(expected), _columns(found)
    if expected.format.group == found.format.group and ours.keys() != theirs.keys():
        sides = {"first": ours.keys() - theirs.keys(), "second": theirs.keys() - ours.keys()}
        spelt = {side: ", ".join(sorted((ours | theirs)[name] for name in names)) for side, names in sides.items()}
        difference = "; ".join(f"only the {side} has {names}" for side, names in spelt.items() if names)
    elif list(expected.features) != list(found.features):
        difference = f"the first is {expected.format.name} and the second {found.format.name}"
    else:
        return
    raise InputError(f"{one} and {two} differ in columns: {difference}. Give each as a site of its own.")


def _columns(extraction: Extraction) -> dict[str, str]:
    """By key. A sensor's logs may gain or lose the columns that are no features; other files may not."""
    if extraction.format.sensor:
        names = inputs(*extraction.features.values()) - set(extraction.format.optional)
    elif extraction.format.group == GROUP:
        names = {*extraction.names, *extraction.dropped}
    else:
        names = set(extraction.names.values())
    return {key(name): name for name in names}


def _field(name: str, group: str, column: Column) -> Field:
    return Field(name, group, column.unit, column.vocabulary, collected=column.vocabulary == ())


def _code(expression: pl.Expr, vocabulary: tuple[str, ...] | None) -> pl.Expr:
    if vocabulary is None:
        return expression.cast(pl.Float32)
    index = expression.cast(pl.Enum(vocabulary), strict=False).to_physical().cast(pl.Float32)
    return pl.when(expression.is_not_null()).then(index.fill_null(len(vocabulary)))
