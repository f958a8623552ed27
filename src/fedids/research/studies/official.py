"""A data set that comes with its own test file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fedids.errors import InputError
from fedids.fields import UNLABELLED
from fedids.flows.options import Reading
from fedids.flows.read import read_labelled
from fedids.flows.table import Flows, Lineage, key


def with_test_files(train: Flows, paths: Sequence[str], reading: Reading) -> Flows:
    """The training flows, followed by those of the test files.

    These are read as `evaluate` would read them, so they have no say in the fields or their words.
    """
    tests = read_labelled(paths, train.fields, reading)
    if not tests or not all(test.class_counts() for test in tests):
        raise InputError(f"{', '.join(paths)} has no labels to score against. Give a labelled file as `test`.")
    tables = [train, *tests]
    rows = sum(map(len, tests))
    notes = [*train.notes, *(f"In the test file: {note}" for test in tests for note in test.notes)]
    notes.append(f"Its test rows are the {rows:,} of {', '.join(test.source for test in tests)}.")
    if rows > len(train):
        notes.append("The test file is the larger one. Check that `path` and `test` are not swapped.")

    # A class keeps the training file's spelling.
    spelling = {key(word): word for lineage in train.lineages for word in lineage}
    numbers: dict[Lineage, int] = {}
    finest = []
    for table in tables:
        lines = (Lineage._make(spelling.get(key(word), word) for word in line) for line in table.lineages)
        renumbered = [*(numbers.setdefault(line, len(numbers)) for line in lines), UNLABELLED]
        finest.append(np.array(renumbered, np.int16)[table.finest])
    joined = replace(
        train,
        values=np.concatenate([train.values, *(test.matrix(train.fields) for test in tests)]),
        about=pl.concat([_about(table, train.about.columns) for table in tables], how="diagonal_relaxed"),
        finest=np.concatenate(finest),
        lineages=tuple(numbers),
        notes=tuple(notes),
        aside={},
    )
    return joined.at_depth(train.depth)


def _about(flows: Flows, columns: Sequence[str]) -> pl.DataFrame:
    """These columns of what is known about the flows, with nulls for those that they lack."""
    if not columns:
        return pl.DataFrame()
    nulls = pl.repeat(None, len(flows), eager=True)
    return pl.DataFrame({name: flows.about.get_column(name, default=nulls) for name in columns})
