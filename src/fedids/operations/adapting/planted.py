"""Adapting a detector of behaviour: the site trains alone on its own flows, with attacks planted among them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedids.detection.detector import Detector
from fedids.federation.coordinator.setup import Earlier
from fedids.federation.simulation import Simulation
from fedids.federation.site.unlabelled.holding import PlantedHolding, Planting, planted_holding
from fedids.flows.context.behaviour.fields import FIELDS
from fedids.flows.context.enrichers import Context
from fedids.flows.table import Flows
from fedids.learners.rows import MOST_ROWS
from fedids.operations.adapting.adapt import Candidate, Start, check_size
from fedids.operations.adapting.conversations import with_logged_flows
from fedids.operations.adapting.gate import compare_planted, on_verdicts
from fedids.operations.adapting.teaching import lessons_for, taught
from fedids.operations.alerts.verdicts import Verdict

_HELD_BACK = 0.2


def planted_candidate(
    start: Start, old: Detector, site: str, flows: Flows, marked: Sequence[Verdict], planting: Planting, seed: int
) -> Candidate:
    """Adapt `start`, and compare the result with `old`."""
    check_size(flows)
    rng, recipe = np.random.default_rng(seed), start.recipe.alone()
    marked = with_logged_flows(marked, flows, start.detector, planting.home)
    planting = screened_by(old, marked, flows, planting, rng)
    holding = planted_holding(flows, recipe, _HELD_BACK, seed, planting)
    new = Simulation({site: holding}, recipe, seed, earlier=Earlier(start.detector, recipe)).run().hybrids[site]
    new = taught(new, marked, to_keep(holding), rng).replace(notes=holding.notes)
    checks = compare_planted(old, new, holding, holding.test)
    return Candidate(new, holding, [*checks, *on_verdicts(old, new, new.fields, lessons_for(new, marked))])


def to_keep(holding: PlantedHolding) -> np.ndarray:
    """The flows whose scores a correction should leave alone: normal ones, planted attacks and suspect ones."""
    return np.concatenate([holding.flows.take(holding.train), holding.suspect_values])


def screened_by(
    screen: Detector, marked: Sequence[Verdict], flows: Flows, planting: Planting, rng: np.random.Generator
) -> Planting:
    """Verdicts come first, so that a behaviour which was marked false is learnt as normal and not set aside."""
    if not marked:
        return replace(planting, screen=screen)
    usual = Context(FIELDS, planting.home).as_if_sorted(flows.about.head(MOST_ROWS))
    return replace(planting, screen=screen, corrected=taught(screen, marked, usual, rng))
