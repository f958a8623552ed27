"""A simulation's metrics: the coordinator's own, and what scoring the sites' test rows adds."""

from collections.abc import Collection

import numpy as np

from fedids.detection.detector import Detector
from fedids.detection.figures import RunMetrics, Share, SiteFigures
from fedids.detection.metrics import ratio
from fedids.federation.coordinator.summary import run_metrics
from fedids.federation.scoring import HeldOut, all_classes
from fedids.federation.simulation import Outcome, Simulation
from fedids.recipes.network import NetworkSettings
from fedids.recipes.trees import TreeSettings
from fedids.research.attacks.poisoning import triggered
from fedids.research.baselines import Models, train_baselines


def models_of(simulation: Simulation, outcome: Outcome, baselines: bool = False) -> Models:
    """The models to score, by their kind."""
    # Under per-site scaling, each site puts its own scaler before the one global model.
    shared = {name: site.localised(outcome.shared) for name, site in outcome.sites.items()}
    models: Models = {"global": shared, "hybrid": outcome.hybrids}
    if baselines:
        models |= train_baselines(simulation.holdings, outcome.state)
    return models


def simulation_metrics(simulation: Simulation, outcome: Outcome, models: Models) -> RunMetrics:
    tables = dict.fromkeys(holding.flows for holding in simulation.holdings.values())
    held_out = HeldOut(simulation.holdings, outcome.shared.fields, all_classes(outcome.shared, tables))
    result = run_metrics(outcome.state, outcome.shared)
    result["sites"] = _sites(held_out, outcome.hybrids, result["sites"])
    result["share_of_rows_seen"] = _share_seen(outcome, result["sites"].values())

    tested = sum(map(len, held_out.rows.values()))
    if tested:
        result["twin_share"] = ratio(sum(twins.sum() for twins in held_out.twins.values()), tested)
        for kind, detectors in models.items():
            result["models"][kind], by_site = held_out.score(detectors)
            for name, scores in by_site.items():
                result["sites"][name]["models"][kind] = scores

    if simulation.poison:
        result["poison"] = {"kind": simulation.poison.kind, "sites": outcome.poisoned}
        if simulation.poison.kind == "backdoor" and tested:
            result["poison"]["triggered_attacks_missed"] = _triggered_attacks_missed(held_out, outcome)
    return result


def _sites(
    held_out: HeldOut, hybrids: dict[str, Detector], in_rounds: dict[str, SiteFigures]
) -> dict[str, SiteFigures]:
    """Each site's rows and notes, with what the coordinator knows of its part in the rounds."""
    sites = {}
    for name, holding in held_out.holdings.items():
        site = held_out.about(name)
        site["notes"] = list(holding.notes)
        if name in hybrids:
            site["notes"] += hybrids[name].notes
        site["models"] = {}
        site.update(in_rounds.get(name, {}))
        sites[name] = site
    return sites


def _triggered_attacks_missed(held_out: HeldOut, outcome: Outcome) -> Share:
    values, labels = held_out.federation.sample()
    source_fields = held_out.holdings[outcome.poisoned[0]].flows.fields
    margins = outcome.shared.score(triggered(values[labels > 0], held_out.fields, source_fields)).margins
    return ratio((margins <= 0).sum(), len(margins))


def _share_seen(outcome: Outcome, sites: Collection[SiteFigures]) -> float:
    """The expected share of the training rows that training used."""
    recipe = outcome.state.plan.recipe
    settings = recipe.learner
    if isinstance(settings, TreeSettings):
        return min(1, settings.max_rows / max(1, int(outcome.state.class_counts.clip(0).sum())))
    if not isinstance(settings, NetworkSettings) or settings.local.epochs:
        return 1
    steps = outcome.state.learnt.values["steps"]
    rows = np.array([site["rows"]["train"] for site in sites])
    rounds = np.array([site.get("rounds_counted", 0) for site in sites])
    if recipe.private:
        per_round = 1 - (1 - recipe.privacy.sampling) ** steps
    else:
        per_round = np.minimum(1, steps * settings.local.batch / rows.clip(1))
    # Each round draws afresh.
    never_drawn = (1.0 - per_round) ** rounds
    return float(np.average(1 - never_drawn, weights=rows))
