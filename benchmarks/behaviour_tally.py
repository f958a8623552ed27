"""Alerts as `fedids detect` raises them, and which of them are right."""

import numpy as np
import polars as pl
from scipy.stats import chi2

from fedids.flows.context.enrichers import Context
from fedids.flows.context.order import needs_sorting
from fedids.operations.alerts.grouper import Grouper


def alerts_of(detector, flows, threshold=None, since=-np.inf):
    """The highest priority first. Flows that end before `since` raise none, but later ones know of them."""
    threshold = detector.calibration.threshold if threshold is None else threshold
    context, about = Context(detector.fields), flows.about
    values = context.as_if_sorted(about) if needs_sorting(about, for_behaviour=True) else context.step(about)
    scores = detector.score(values)
    rows = np.flatnonzero((scores.margins > threshold) & (about["end"].to_numpy() >= since))
    kinds = pl.Series(detector.classes).gather(1 + scores.probabilities[rows, 1:].argmax(axis=1))
    above = about[rows].with_columns(row=rows, index=rows, kind=kinds, margin=scores.margins[rows])
    grouper = Grouper(None, None)
    grouper.add(above, values, detector.fields, threshold)
    return sorted(grouper.changed.values(), key=lambda alert: -alert.priority)


def caught(log, alerts):
    return [alert for alert in alerts if log.is_its_attack(alert.src, alert.dst, alert.dst_port)]


def is_first(log, alerts):
    return bool(caught(log, alerts[:1]))


def false_alerts(log, alerts):
    return [alert for alert in alerts if log.role == "benign" and alert.src in log.hosts]


def rate(alerts, host_days):
    """With a Poisson interval. Hosts differ more than that allows for, so the truth may lie outside it."""
    low, high = np.nan_to_num(chi2.ppf([0.025, 0.975], [2 * alerts, 2 * alerts + 2]) / 2 / host_days)
    return f"{alerts / host_days:.2f} ({low:.2f} to {high:.2f})"
