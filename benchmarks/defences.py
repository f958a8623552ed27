"""What each protection costs and buys a network on UNSW-NB15: 10 sites, Dirichlet 0.5, test rows."""

import argparse
import logging
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from contender import print_table
from figures import get, mean_and_spread

import fedids
from fedids.federation.scoring import HeldOut
from fedids.federation.simulation import Simulation
from fedids.recipes.load import load_recipe
from fedids.research.attacks.evasion import Evasion
from fedids.research.attacks.poisoning import KINDS, Poison
from fedids.research.results import models_of, simulation_metrics
from fedids.research.sources import make_sites


@dataclass(frozen=True)
class Variant:
    recipe: str = "network"
    settings: dict = field(default_factory=dict)
    sites: int = 10
    split: str = "dirichlet:0.5"
    # Each site trains on one in so many of its rows.
    thinning: int = 1
    poison: str = ""
    # Two sites take five times as long. In a synchronous run, that changes only the virtual clock.
    slow: bool = False
    evade: bool = False


VARIANTS = {
    "network": Variant(slow=True, evade=True),
    "masked": Variant(settings={"aggregation": "masked"}),
    "private": Variant("private"),
    "robust": Variant("robust"),
    **{f"robust, {kind}": Variant("robust", poison=kind) for kind in KINDS},
    "network, label-flip": Variant(poison="label-flip"),
    "adversarial": Variant(settings={"adversarial": 0.02}, evade=True),
    "low-bandwidth": Variant("low-bandwidth"),
    "asynchronous": Variant(settings={"buffer": 8, "rounds": 350}, slow=True),
    # A site has 300 rows, so 40 steps would be 17 passes over them in each round.
    "200 sites": Variant(settings={"rounds": 60, "steps": 10}, sites=200),
    # About the rows and sites of studies/paper2-protections.toml.
    "anomlocal, adversarial": Variant("anomlocal", {"adversarial": 0.02}, split="iid", thinning=6, evade=True),
}
EVASIONS = [Evasion(method, strength) for method in ("fgsm", "pgd") for strength in (0.005, 0.01, 0.02)]
COLUMNS = {"Binary accuracy": "binary.accuracy", "Macro-F1": "macro_f1", "Alert recall": "alerts.recall"}


def run(flows, variant, seed, forced):
    recipe = load_recipe(variant.recipe, variant.settings | forced)
    dealt = make_sites({"unsw": flows}, recipe, seed, variant.sites, variant.split)
    holdings = {name: replace(site, train=site.train[:: variant.thinning]) for name, site in dealt.items()}
    poison = Poison(variant.poison, 0.2) if variant.poison else None
    slowness = {"site-1": 5, "site-2": 5} if variant.slow else {}
    simulation = Simulation(holdings, recipe, seed, poison, slowness)
    outcome = simulation.run()
    metrics = simulation_metrics(simulation, outcome, {"global": models_of(simulation, outcome)["global"]})
    if variant.evade:
        metrics["evaded"] = accuracies_under_evasion(holdings, outcome.shared)
    return metrics


def accuracies_under_evasion(holdings, detector):
    values, labels = HeldOut(holdings, detector.fields, detector.classes).federation.sample()
    verdicts = [evasion.score(detector, values, labels).margins > 0 for evasion in EVASIONS]
    return [np.mean(attack == (labels > 0)) for attack in verdicts]


def row(name, runs):
    hostile = honest = 0
    for metrics in runs:
        named = set(metrics["suspects"])
        poisoned = set(metrics.get("poison", {}).get("sites", ()))
        hostile += len(named & poisoned)
        honest += len(named - poisoned)
    uploads = [sum(get(metrics["rounds"], "bytes_up")) for metrics in runs]
    clocks = [metrics["rounds"][-1]["clock"] for metrics in runs]
    scores = [mean_and_spread(get(runs, f"models.global.{path}")) for path in COLUMNS.values()]
    return [name, *scores, f"{np.mean(uploads) / 1e6:.0f}", f"{np.mean(clocks):.0f}", f"{hostile}, {honest}"]


def print_results(results):
    header = ["Variant", *COLUMNS, "MB up", "Virtual time", "Named: hostile, honest"]
    print_table(header, [row(name, runs) for name, runs in results.items()])
    evaded = []
    for name, runs in results.items():
        if VARIANTS[name].evade:
            by_attack = np.transpose(get(runs, "evaded"))
            evaded.append([name, *map(mean_and_spread, by_attack)])
    if evaded:
        print_table(["Binary accuracy", *(f"{each.method.upper()} {each.strength}" for each in EVASIONS)], evaded)
    if backdoor := results.get("robust, backdoor"):
        print("Marked attacks missed:", mean_and_spread(get(backdoor, "poison.triggered_attacks_missed")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", help=f"Any of: {'; '.join(VARIANTS)}. By default, all.")
    parser.add_argument("--seeds", type=int, default=3, help="at least 2")
    parser.add_argument("--rounds", type=int, help="By default, each variant's own.")
    arguments = parser.parse_args()
    forced = {"hybrid_steps": 0}
    if arguments.rounds:
        forced["rounds"] = arguments.rounds

    logging.disable()
    flows = fedids.read_flows(Path(os.environ["FEDIDS_DATA"]) / "unsw-nb15/UNSW_NB15_training-set.zip")
    results = {}
    for name in arguments.variants or VARIANTS:
        results[name] = [run(flows, VARIANTS[name], seed, forced) for seed in range(arguments.seeds)]
    print_results(results)


if __name__ == "__main__":
    main()
