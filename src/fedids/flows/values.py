"""The values of a detector's fields, a batch at a time. `detect`, `explain` and a loaded detector all read so."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from fedids.fields import Field
from fedids.flows.options import DEFAULTS, Reading, for_scoring
from fedids.flows.parsing.ahead import ahead
from fedids.flows.pipeline import Pipeline, as_sources
from fedids.flows.table import Flows

Batches = Generator[tuple[Flows, np.ndarray], None, None]


def read_values(
    sources: Iterable[Any], fields: Sequence[Field], reading: Reading = DEFAULTS, pipeline: Pipeline | None = None
) -> Batches:
    """Batches of flows, each with its values of `fields`, in bounded memory. Labels are not read.

    sources: paths of files or folders, or frames. Host context runs on from one to the next.
    fields: the detector's fields.
    reading: the time zone and the home networks.
    pipeline: one that has read the log's earlier files.

        for flows, values in read_values(["conn.log"], detector.fields):
            scores = detector.score(values)
    """
    pipeline = pipeline or Pipeline(fields, reading.home)
    return ahead(_values(sources, fields, for_scoring(reading, fields), pipeline))


def _values(sources: Iterable[Any], fields: Sequence[Field], reading: Reading, pipeline: Pipeline) -> Batches:
    for source in as_sources(sources, reading):
        with closing(pipeline.run(source)) as batches:
            for flows in batches:
                yield flows, flows.values if flows.fields == tuple(fields) else flows.matrix(fields)
