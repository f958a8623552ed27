"""A cell: one arm with one recipe, seed and fold. It is trained, scored and kept as one JSON file."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from fedids.errors import InputError
from fedids.federation.coordinator.setup import Earlier
from fedids.federation.protocol.agreement import check_classes
from fedids.federation.simulation import Outcome, Simulation
from fedids.federation.site.holding import Holding
from fedids.federation.training import OnRound
from fedids.packing import FORMAT, read_json
from fedids.recipes.schema import Recipe
from fedids.research import results
from fedids.research.attacks.poisoning import Poison
from fedids.research.splits import pool
from fedids.research.studies import transfer
from fedids.research.studies.arms import Arm, described
from fedids.research.studies.costs import BATCH, latency
from fedids.research.studies.data import DataSet, Library
from fedids.research.studies.division import Division, in_four_families, thinned
from fedids.research.studies.figures import CellMetrics, FamilyScores
from fedids.research.studies.rivals import train_rivals
from fedids.research.studies.split_files import TARGET, SavedSplit, split_file


@dataclass(frozen=True, eq=False)
class Cell:
    arm: Arm
    recipe: Recipe
    # A digest of the code of each part that is not built in.
    code: Mapping[str, str]
    seed: int
    fold: int
    library: Library
    # A search's trial is scored on validation rows and never sees a test row.
    trial: bool = False

    @cached_property
    def data(self) -> dict[str, DataSet]:
        return self.library.data(self.arm, self.recipe)

    @cached_property
    def saved_splits(self) -> dict[str, SavedSplit]:
        files = self.arm.split_files
        return {name: self.library.split(files[name][self.fold], name, self.data[name]) for name in files}

    @cached_property
    def definition(self) -> dict[str, Any]:
        """All that its result depends on. Files count by their content, and not by their paths."""
        where_used = {
            "code": dict(self.code),
            "splits": {name: split.digest for name, split in self.saved_splits.items()},
            "attack": self.arm.attack,
        }
        return {
            "fedids": version("fedids"),
            "sources": {name: self.data[name].digest for name in self.arm.sources},
            "targets": {name: self.data[name].digest for name in self.arm.targets},
            "protocol": self.arm.protocol.model_dump(exclude={"split_file", "attacks"}),
            "recipe": self.recipe.model_dump(mode="json"),
            "seed": self.seed,
            "fold": self.fold,
            "trial": self.trial,
            **{key: value for key, value in where_used.items() if value},
        }

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.definition).encode()).hexdigest()[:16]

    @property
    def file(self) -> str:
        return f"cells/{self.key}.json"

    @property
    def name(self) -> str:
        name = self.arm.label
        if searched := {key: value for key, value in self.recipe.flat().items() if key in self.arm.searched}:
            name += f" ({described(searched)})"
        name += f" on {self.arm.source_names}"
        if self.arm.attack:
            name += f" without {self.arm.attack}"
        name += f", seed {self.seed}"
        if self.arm.protocol.folds > 1:
            name += f", fold {self.fold + 1}"
        return name

    def load(self, folder: Path) -> CellMetrics:
        return read_json(folder / self.file, ("metrics",), "Delete it, and the study runs it again.")["metrics"]

    def run(self, threads: int, on_round: OnRound | None = None) -> dict[str, bytes]:
        """Train and score. It gives the files to keep, by their names in the study's folder, with its own last."""
        protocol = self.arm.protocol
        whole = self._sites()
        sites = {name: thinned(self._trainable(held), protocol.train_share, self.seed) for name, held in whole.items()}
        if self.trial:
            sites = {name: replace(holding, test=holding.validation) for name, holding in sites.items()}
        poison = Poison.parse(protocol.poison) if protocol.poison else None
        simulation = Simulation(sites, self.recipe, self.seed, poison, self._slowness(list(sites)), threads=threads)
        outcome = simulation.run(on_round=on_round)

        models = results.models_of(simulation, outcome)
        if not self.trial:
            models |= train_rivals(protocol.baselines, sites, outcome)
        metrics: CellMetrics = {**results.simulation_metrics(simulation, outcome, models)}
        if not metrics["models"]:
            raise InputError("No labelled flow is left to score on. Use more data.")

        files = {}
        if not self.trial:
            # Families that are not trained on are still tested.
            tested = {name: replace(holding, test=whole[name].test) for name, holding in sites.items()}
            targets = {name: self._target(name) for name in self.arm.targets}
            if targets or protocol.classes == "four-families":
                at_home = [(site.localised(outcome.shared), tested[name]) for name, site in outcome.sites.items()]
                metrics["home"] = transfer.family_scores(outcome.shared, at_home)
            site, hybrid = next(iter(outcome.hybrids.items()))
            metrics["latency"] = latency(hybrid, sites[site].flows.matrix(hybrid.fields, slice(BATCH)))
            metrics["threads"] = threads
            metrics["away"] = self._carry(outcome, sites, targets)
            metrics["split"], content = self._split_file(tested, targets)
            files[metrics["split"]] = content
        saved = {"format": FORMAT, "cell": self.definition, "metrics": metrics}
        return files | {self.file: json.dumps(saved, allow_nan=False).encode()}

    def _slowness(self, sites: list[str]) -> dict[str, float]:
        protocol = self.arm.protocol
        shuffled = np.random.default_rng([self.seed, 6]).permutation(sites).tolist()
        return dict.fromkeys(shuffled[: round(protocol.slow_fraction * len(sites))], protocol.slowness)

    def _division(self, name: str) -> Division:
        saved = self.saved_splits.get(name)
        return Division(self.data[name], self.arm.protocol, self.recipe, self.seed, self.fold, saved, self.arm.attack)

    def _sites(self) -> dict[str, Holding]:
        if self.recipe.private:
            # Private sites do not name their classes, so the coordinator cannot check this.
            check_classes({label for name in self.arm.sources for label in self.data[name].flows.class_counts()})
        if self.arm.protocol.deals:
            return self._division(self.arm.sources[0]).dealt()
        return {name: self._division(name).whole() for name in self.arm.sources}

    def _target(self, name: str) -> Holding:
        whole = self._division(name).whole()
        return replace(self._trainable(whole), test=whole.test)

    def _trainable(self, holding: Holding) -> Holding:
        four = self.arm.protocol.classes == "four-families"
        return holding.where(in_four_families(holding.flows)) if four else holding

    def _carry(
        self, outcome: Outcome, sites: Mapping[str, Holding], targets: Mapping[str, Holding]
    ) -> dict[str, dict[str, FamilyScores]]:
        if not targets:
            return {}
        run = Earlier(outcome.shared, self.recipe)
        source = pool(sites, self.recipe, outcome.shared.fields)
        shares = self.arm.protocol.fine_tune
        return {name: transfer.carry(run, source, target, shares, self.seed) for name, target in targets.items()}

    def _split_file(self, sites: Mapping[str, Holding], targets: Mapping[str, Holding]) -> tuple[str, bytes]:
        stamps = {"" if self.arm.protocol.deals else name: self.data[name].stamp for name in self.arm.sources}
        stamps |= {TARGET + name: self.data[name].stamp for name in targets}
        return split_file({**sites, **{TARGET + name: holding for name, holding in targets.items()}}, stamps)
