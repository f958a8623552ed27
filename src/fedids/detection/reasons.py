"""Why a flow scored as it did: each field's part in the rise from the usual flow's margin to this one's."""

import re
from typing import NamedTuple

import numpy as np

from fedids.detection.detector import Detector
from fedids.fields import Field

Shown = float | str | None
_OTHER = "other"
# How the unit of a share begins, as in "of flows".
_SHARE = "of "
# Orders of the fields, each also walked backwards, which makes the weights exact for effects of up to two fields.
_ORDERS = 4
# Enough for the detector to score them on several threads.
_MOST_ROWS = 65_536


class Reason(NamedTuple):
    field: str
    unit: str
    value: Shown
    usual: Shown
    # What the field adds to the log-odds of attack.
    weight: float

    def __str__(self) -> str:
        return f"{self.field} = {words(self.value, self.unit)} (usual: {usual_words(self.usual, self.unit)})"


def reasons(detector: Detector, values: np.ndarray, top: int = 3) -> list[list[Reason]]:
    """For each flow, the fields that raise its score most. A flow has fewer than `top` if fewer raise it."""
    usual, found = detector.profile.usual, []
    for flow, weights in zip(values, contributions(detector, values), strict=True):
        ranked = [i for i in np.argsort(-weights, kind="stable")[:top] if weights[i] > 1e-3]
        found.append([reason(detector.fields[i], flow[i], usual[i], weights[i]) for i in ranked])
    return found


def contributions(detector: Detector, values: np.ndarray, orders: int = _ORDERS) -> np.ndarray:
    """Shapley values against the usual flow, which add up to the difference between the two margins.

    The usual flow is turned into each flow one field at a time, and a field is credited with the step that it causes.
    A gradient would be zero for a category, and for a number beyond the last piece of its encoding.
    """
    usual, count = detector.profile.usual, len(detector.fields)
    # The orders are fixed, so a flow's reasons do not depend on the flows that come with it.
    turns = np.random.default_rng(0).permuted(np.tile(np.arange(count), (orders, 1)), axis=1)
    turns = np.concatenate([turns, count - 1 - turns])
    changed = turns[:, None, :] < np.arange(count + 1)[:, None]
    weights, size = np.empty(values.shape, np.float32), max(1, _MOST_ROWS // (len(turns) * (count + 1)))
    for start in range(0, len(values), size):
        flows = values[start : start + size]
        steps = np.diff(_margins_along(detector, flows, turns, np.where(changed, flows[:, None, None], usual)))
        weights[start : start + size] = np.take_along_axis(steps, turns[None], axis=2).mean(axis=1)
    return weights


def _margins_along(detector: Detector, flows: np.ndarray, turns: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """At each point of the paths. Where a flow has the usual value its path stands still, and is not scored again."""
    usual = detector.profile.usual
    is_usual = (flows == usual) | (np.isnan(flows) & np.isnan(usual))
    is_new = np.ones(paths.shape[:3], bool)
    is_new[:, :, 1:] = ~is_usual[:, turns.argsort(axis=1)]
    margins = detector.score(paths[is_new]).margins
    return margins[is_new.cumsum() - 1].reshape(is_new.shape)


def reason(field: Field, value: float, usual: float, weight: float) -> Reason:
    return Reason(field.name, field.unit, shown(field, value), shown(field, usual), round(float(weight), 4))


def shown(field: Field, value: float) -> Shown:
    if np.isnan(value):
        return None
    if field.vocabulary is None:
        # The shortest decimal that gives the same 32-bit number.
        return float(str(np.float32(value)))
    return (*field.vocabulary, _OTHER)[min(int(value), len(field.vocabulary))]


def words(value: Shown, unit: str = "") -> str:
    if value is None or isinstance(value, str):
        return "missing" if value is None else value
    if unit.startswith(_SHARE):
        return f"{_percent(value)} {unit}"
    if value == 1:
        unit = re.sub(r"^(flow|host|port|byte|packet)s\b", r"\1", unit)
    return f"{value:.0f} {unit}".strip() if abs(value) >= 1000 else f"{value:.4g} {unit}".strip()


def usual_words(value: Shown, unit: str) -> str:
    """Beside the flow's own value, which names the unit."""
    return _percent(value) if isinstance(value, float) and unit.startswith(_SHARE) else words(value)


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
