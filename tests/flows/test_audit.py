import json
from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids.fields import CONTEXT, SHARED, Field
from fedids.flows import audit as module
from fedids.flows.audit import audit
from fedids.flows.table import Flows

ROWS = 4000
LABELS = np.random.default_rng(0).integers(4, size=ROWS)


def table(labels=LABELS, groups=(), about=None, **columns):
    groups = dict(groups)
    return Flows(
        source="table",
        format="table",
        fields=tuple(Field(name, groups.get(name, "table")) for name in columns),
        values=np.array(list(columns.values()), np.float32).T,
        labels=np.array(labels, np.int16),
        classes=("benign", "scan", "flood", "guessing"),
        about=pl.DataFrame(about),
        dropped=dict.fromkeys(about or (), "an id"),
    )


def noisy(spread, seed):
    return LABELS + np.random.default_rng(seed).normal(0, spread, ROWS)


def kinds(flows):
    return {shortcut["column"]: shortcut["kind"] for shortcut in audit(flows)["shortcuts"]}


@given(st.lists(st.tuples(st.integers(-1, 3), st.sampled_from([0, -0.0, 1, np.nan]), st.integers(0, 3)), min_size=1))
def test_duplicates_and_conflicts_match_a_plain_count(rows):
    labels, a, b = zip(*rows, strict=True)
    groups = defaultdict(Counter)
    for label, *values in rows:
        groups[str([value + 0.0 for value in values])][label] += 1
    known = [[count for label, count in group.items() if label >= 0] for group in groups.values()]
    report = audit(table(labels, {"count": CONTEXT}, a=a, b=b, count=range(len(rows))))
    assert report["duplicates"] == len(rows) - len(groups)
    assert report["conflicts"] == sum(sum(counts) for counts in known if len(counts) > 1)
    json.dumps(report, allow_nan=False)


def test_copies_of_the_label_are_named_at_either_depth():
    flows = table(flag=LABELS > 0, code=np.where(LABELS, 7 - LABELS, np.nan), same=LABELS * 0, honest=noisy(1, 1))
    assert kinds(flows) == {"flag": "copy", "code": "copy"}


def test_shortcuts_are_named_even_beside_a_twin():
    flows = table(groups={"shared": SHARED}, a=noisy(0.1, 1), b=noisy(0.1, 2), honest=noisy(1, 3), shared=noisy(0.1, 1))
    assert kinds(flows) == {"a": "class", "b": "class"}
    assert "the next feature, honest, reaches" in audit(flows)["findings"][0]


def test_a_nearly_exact_copy_of_the_binary_label_is_a_shortcut():
    assert kinds(table(flag=(LABELS > 0) ^ (np.arange(ROWS) < 8), honest=noisy(1, 1))) == {"flag": "binary"}


def test_easy_data_and_unique_values_are_no_shortcut():
    assert kinds(table(**{f"good{i}": noisy(0.1, i) for i in range(6)})) == {}
    assert kinds(table(unique=np.arange(ROWS), honest=noisy(1, 1))) == {}
    assert kinds(table([0, 0, 1, 1], tiny=[0, 0, 1, 1])) == {}


def test_dropped_columns_are_scored_and_hide_no_feature():
    labels = np.sort(LABELS)
    noise = np.random.default_rng(1).normal(size=(2, ROWS))
    about = {"id": np.arange(ROWS).astype(str), "who": np.where(labels, "attacker", "user")}
    flows = table(labels, about=about, clock=labels + noise[0] / 10, honest=labels + noise[1])
    assert kinds(flows) == {"who": "copy", "id": "class", "clock": "class"}


def test_the_quick_audit_samples_and_says_so(monkeypatch):
    monkeypatch.setattr(module, "_QUICK_COMPARED", 500)
    monkeypatch.setattr(module, "_QUICK_SCORED", 400)
    report = audit(table(flag=LABELS > 0), thorough=False)
    assert (report["rows"], report["rows_compared"], report["rows_scored"]) == (ROWS, 500, 400)
    assert "a sample of 500 rows" in report["findings"][1]


@pytest.mark.parametrize("labels", [[], [-1, -1], [0, 0]])
def test_no_rows_no_labels_or_one_class(labels):
    assert audit(table(labels, a=range(len(labels))))["findings"] == []
