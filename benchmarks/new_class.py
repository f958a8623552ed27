"""What `train --start-from` costs the old classes. Each named class in turn is unknown to the earlier run.

FEDIDS_DATA=... python benchmarks/new_class.py unsw-nb15/UNSW_NB15_training-set.zip Reconnaissance Generic
"""

import argparse
import os
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

import fedids
from fedids.federation.coordinator.setup import Earlier
from fedids.federation.simulation import Simulation
from fedids.recipes.load import load_recipe
from fedids.research.sources import make_sites


class Experiment:
    """One split for every run, so that no run has trained on a row that is scored."""

    def __init__(self, flows, recipe, part):
        self.recipe = recipe
        self.sites = make_sites({"all": flows}, recipe, seed=0, sites=4, split="dirichlet:0.5")
        self.flows = self.sites["site-1"].flows
        self.names = np.array(self.flows.classes)[self.flows.labels]
        self.scored = np.concatenate([getattr(holding, part) for holding in self.sites.values()])

    def train(self, without, earlier=None):
        kept = ~np.isin(self.names, without)
        sites = {name: holding.where(kept) for name, holding in self.sites.items()}
        return Simulation(sites, self.recipe, earlier=earlier, threads=1).run().shared

    def f1(self, detector, rows, classes):
        scores = detector.score(self.flows.matrix(detector.fields, rows))
        chosen = np.array(detector.classes)[scores.classes]
        return f"{100 * f1_score(self.names[rows], chosen, labels=classes, average='macro', zero_division=0):.1f}"


def report(experiment, new, lacking, afresh):
    before = experiment.train([new])
    after = experiment.train(lacking, Earlier(before, experiment.recipe))
    f1 = experiment.f1
    old = list(before.classes)
    all_rows = experiment.scored
    old_rows = all_rows[experiment.names[all_rows] != new]
    print(f"{new}: F1 {f1(after, all_rows, [new])}")
    print(f"  macro-F1 of the old classes: {f1(before, old_rows, old)} -> {f1(after, old_rows, old)}")
    print(f"  the same, with the new class's rows: {f1(after, all_rows, old)}")
    print(f"  a run trained afresh on every class: {f1(afresh, old_rows, old)}")
    for name in lacking:
        print(f"  {name}: F1 {f1(before, old_rows, [name])} -> {f1(after, old_rows, [name])}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("new", nargs="+")
    parser.add_argument("--lacking", nargs="*", default=[], help="Old classes that the later data does not hold.")
    parser.add_argument("--part", choices=["validation", "test"], default="test")
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--recipe", choices=["network", "default"], default="network")
    arguments = parser.parse_args()

    no_hybrid = {"hybrid_steps": 0} if arguments.recipe == "network" else {"hybrid_trees": 0}
    recipe = load_recipe(arguments.recipe, {"rounds": arguments.rounds} | no_hybrid)
    flows = fedids.read_flows(Path(os.environ["FEDIDS_DATA"], arguments.data))
    experiment = Experiment(flows, recipe, arguments.part)
    afresh = experiment.train([])
    for new in arguments.new:
        report(experiment, new, arguments.lacking, afresh)


if __name__ == "__main__":
    main()
