"""A site's detector from a finished run, the site's recent flows and its verdicts, with no coordinator."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fedids.detection.detector import Detector
from fedids.errors import InputError
from fedids.fields import BENIGN
from fedids.flows.table import Flows
from fedids.monitoring.correction import Verdicts, corrected
from fedids.monitoring.gate import SURE, Check, alerts, compare, kept
from fedids.protocol.messages import Plan
from fedids.site.holding import Holding, hold_out
from fedids.site.hybrid import calibrated, personalise
from fedids.site.rows import Rows
from fedids.site.view import MOST_ROWS, View

_HELD_BACK, _LEAST_FLOWS, _BLOCK = 0.2, 100, 1 << 18
# A source is suspect if at least this many of its flows alert, and at least this share.
_SOURCE_ALERTS, _SOURCE_SHARE = 10, 0.1


@dataclass(frozen=True)
class Candidate:
    detector: Detector
    holding: Holding
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def candidate(
    start: Detector, old: Detector, site: str, flows: Flows, verdicts: Verdicts, class_counts: np.ndarray, seed: int
) -> Candidate:
    """Adapt `start`, and compare the result with `old`."""
    if len(flows) < _LEAST_FLOWS:
        raise InputError(f"{flows.source} has {len(flows)} flows, too few to adapt to. Give at least {_LEAST_FLOWS}.")
    recipe, rng, notes = start.recipe, np.random.default_rng(seed), []
    # As much is set aside for the threshold as for the comparison.
    holding = hold_out(flows, recipe.changed(validation_fraction=0.25), _HELD_BACK, seed)
    labels = Rows.of(flows, np.arange(len(flows)), (), start.classes).labels
    if unknown := [flows.classes[i] for i in np.unique(flows.labels[(labels < 0) & (flows.labels >= 0)])]:
        notes.append(f"The run has no class {', '.join(unknown)}. To learn one, use `fedids train --start-from`.")
    sample = flows.matrix(start.fields, np.sort(rng.permutation(holding.train)[:MOST_ROWS]))
    new = corrected(start, verdicts, sample, rng).replace(notes=())
    suspect = _suspects(new, flows)
    guessing = not (labels == 0).any()
    normal = (flows.labels < 0) & ~suspect if guessing else labels == 0
    if suspect.any():
        notes.append(f"{suspect.sum():,} unlabelled flows may be attacks, and are not taken as normal.")
    view = _view(new, holding.where(normal if guessing else labels >= 0), seed)
    new = new.replace(site=site, encoder=new.encoder | view.encoder.arrays())
    # Normal flows alone would teach a classifier that there are no attacks, so they only set its threshold.
    if len(view.train) and (not recipe.needs_labels or (labels > 0).any()):
        new = personalise(view, new.replace(own=None, mix=None), class_counts, site)
        new = corrected(new, verdicts, sample, rng).replace(notes=())
    threshold, new = new.calibration.threshold, calibrated(view, new)
    if guessing and suspect.any() and recipe.needs_labels:
        # Without its highest scores a sample can show no reason to lower the threshold. Nor may it rise past them.
        margins = _margins(new, flows, np.flatnonzero(suspect))
        alerting = margins[margins > threshold]
        most = max(threshold, np.quantile(alerting, 0.005, method="lower") - 0.01 if len(alerting) else 0)
        bounded = float(np.clip(new.calibration.threshold, threshold, most))
        new = new.replace(calibration=new.calibration.replace(threshold=bounded))
    held, suspects = (_at_most(rows, rng) for rows in (holding.where(~suspect).test, np.flatnonzero(suspect)))
    checks = compare(old, new, flows, held, suspects) if len(held) else [Check("Flows held back", 0, 0, 0, False)]
    if len(verdicts.true):
        judged = Flows("the verdicts", "", start.fields, verdicts.values, np.empty(0))
        was, now = (alerts(each, judged.matrix(each.fields)) == verdicts.true for each in (old, new))
        groups = {"True alerts still raised": verdicts.true, "False alerts silenced": ~verdicts.true}
        checks += [kept(name, was[rows], now[rows]) for name, rows in groups.items() if rows.any()]
    return Candidate(new.replace(notes=(*notes, *new.notes)), holding, checks)


def all_normal(flows: Flows) -> Flows:
    """Every unlabelled flow as benign."""
    classes = tuple(dict.fromkeys((BENIGN, *flows.classes)))
    return replace(flows, classes=classes, labels=flows.labels_as(classes).clip(0))


def _suspects(detector: Detector, flows: Flows) -> np.ndarray:
    """Unlabelled flows that the detector is sure of, and those of sources that alert often."""
    margins, threshold = _margins(detector, flows, np.arange(len(flows))), detector.calibration.threshold
    # An autoencoder's margin is not a probability, so it is given no benefit of the doubt.
    suspect = margins > max(threshold, SURE if detector.recipe.needs_labels else 0)
    if "src" in flows.about.columns:
        table, alert = pl.DataFrame({"src": flows.about["src"], "alert": margins > threshold}), pl.col("alert")
        often = ((alert.sum() >= _SOURCE_ALERTS) & (alert.mean() >= _SOURCE_SHARE)).over("src")
        suspect |= table.select(often).to_series().to_numpy()
    return suspect & (flows.labels < 0)


def _margins(detector: Detector, flows: Flows, rows: np.ndarray) -> np.ndarray:
    blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
    return np.concatenate([detector.score(flows.matrix(detector.fields, block)).margins for block in blocks])


def _at_most(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(rows)[:MOST_ROWS])


def _view(start: Detector, holding: Holding, seed: int) -> View:
    plan = Plan(recipe=start.recipe, seed=seed, fields=start.fields, classes=start.classes, families=start.families)
    # A site that has its own scaling keeps it, since its model was tuned under it.
    encoder = {name: array for name, array in start.encoder.items() if not (start.site and name == "reference")}
    return View(holding, plan, encoder, seed)
