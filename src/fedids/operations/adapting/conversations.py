"""A false alert's conversations, as the site's own logs show them.

The store has only the flows that one detector alerted on. The next detector may alert on their neighbours, such as the
first calls of each morning, and the alert would be back.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fedids.detection.detector import Detector
from fedids.flows.context.behaviour.enricher import Behaviour
from fedids.flows.context.behaviour.fields import FIELDS
from fedids.flows.context.enrichers import can_enrich
from fedids.flows.table import Flows
from fedids.operations.adapting.teaching import outermost
from fedids.operations.alerts.verdicts import Verdict

_CONVERSATION = {"src": pl.String, "dst": pl.String, "dst_port": pl.Int64, "proto": pl.String}
_BLOCK = 1 << 18
# Of each block and alert, this many are kept beside the outermost.
_SAMPLE = 1000
# A flow that scores this much higher than any that was judged, in log-odds, may be another matter.
_HIGHER = 1


def with_logged_flows(marked: Sequence[Verdict], flows: Flows, judge: Detector, home: Sequence[str]) -> list[Verdict]:
    """`judge` is a detector of behaviour that has learnt no verdict."""
    false = {i: each for i, each in enumerate(marked) if not each.attack and each.fields == FIELDS}
    talks = [(i, *talk) for i, each in false.items() for talk in each.conversations]
    if not talks or not can_enrich(flows.about):
        return list(marked)
    ceilings = {i: judge.score(each.values).margins.max() + _HIGHER for i, each in false.items()}
    found: dict[int, list[np.ndarray]] = {i: [each.values] for i, each in false.items()}
    wanted = pl.DataFrame(talks, {"verdict": pl.Int64} | _CONVERSATION, orient="row")
    for about, values in _blocks(flows, home):
        rows = about.with_row_index().join(wanted, list(_CONVERSATION), nulls_equal=True)
        for (i,), part in rows.group_by("verdict"):
            own = values[part["index"].to_numpy()]
            if len(own := own[judge.score(own).margins <= ceilings[i]]):
                found[i] += [outermost(own), own[:: len(own) // _SAMPLE + 1]]
    return [replace(each, values=np.concatenate(found[i])) if i in found else each for i, each in enumerate(marked)]


def _blocks(flows: Flows, home: Sequence[str]) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    """The flows' conversations and behaviour fields, in the order of their ends."""
    about, behaviour = flows.about, Behaviour(home)
    columns = [
        (pl.col(name) if name in about else pl.lit(None)).cast(kind).alias(name) for name, kind in _CONVERSATION.items()
    ]
    order = about.select(pl.arg_sort_by("end", maintain_order=True)).to_series()
    for first in range(0, len(about), _BLOCK):
        block = about[order[first : first + _BLOCK]]
        yield block.select(columns), behaviour.step(block)
