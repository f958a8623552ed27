"""`fedids train`: from what the user names to a simulated federation, its metrics and its run."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fedids.detection import runs
from fedids.detection.figures import RunMetrics
from fedids.errors import InputError
from fedids.federation.coordinator.setup import Earlier
from fedids.federation.coordinator.state import Progress, State
from fedids.federation.simulation import Outcome, Simulation
from fedids.federation.site.unlabelled.choice import needs_planting
from fedids.federation.site.unlabelled.holding import Planting
from fedids.federation.training import (
    BEHAVIOUR_RECIPE,
    leaves_choice,
    load_checkpoint,
    load_earlier,
    named_recipe,
    resumed_recipe,
)
from fedids.fields import Depth
from fedids.flows.audit import announce
from fedids.flows.options import Reading
from fedids.flows.table import Flows
from fedids.recipes.load import Settings, load_recipe
from fedids.recipes.schema import Recipe
from fedids.reports.report import write_report
from fedids.research import results, sources
from fedids.research.attacks.poisoning import Poison

log = logging.getLogger("fedids")


@dataclass(frozen=True)
class Training:
    """The arguments of `fedids.train`, which documents them."""

    data: Any
    out: Path | None = None
    recipe: str | Path | Recipe | None = None
    settings: Settings = field(default_factory=dict)
    seed: int = 0
    sites: int | None = None
    split: str | None = None
    test_fraction: float = 0.2
    reading: Reading = field(default_factory=Reading)
    classes: Depth | None = None
    baselines: bool = False
    resume: bool = False
    start_from: Path | None = None
    poison: Poison | None = None
    threads: int | None = None
    on_round: Callable[[Progress], None] | None = None

    def run(self) -> tuple[RunMetrics, Outcome]:
        if self.seed < 0:
            raise InputError(f"seed={self.seed} is negative. Give 0 or more.")
        earlier = load_earlier(self.start_from) if self.start_from else None
        with runs.claimed(self.out, self.resume) if self.out else nullcontext():
            recipe = self._recipe(earlier)
            named = sources.name_sources(self.data, pooled=self.sites is not None or self.split is not None)
            depth = self._depth(named)
            tables = sources.read_sources(named, replace(self.reading, classes=depth), recipe, self.split)
            if self._may_choose_recipe(earlier) and needs_planting(tables.values()):
                log.info("The logs have few labels or none, so attacks will be planted in them (--recipe behaviour).")
                recipe = load_recipe(BEHAVIOUR_RECIPE, self.settings)
            audits = {name: announce(name, flows, recipe.data.planted) for name, flows in tables.items()}
            planting = Planting(self.reading.home, screen=earlier.detector if earlier else None)
            holdings = sources.make_sites(
                tables, recipe, self.seed, self.sites, self.split, self.test_fraction, planting=planting
            )

            simulation = Simulation(holdings, recipe, self.seed, self.poison, earlier=earlier, threads=self.threads)
            outcome = simulation.run(self.out and self.out / runs.CHECKPOINT, self._report)
            models = results.models_of(simulation, outcome, self.baselines)
            metrics = results.simulation_metrics(simulation, outcome, models)
            metrics["data"] = audits
            metrics["depth"] = depth
            if self.sites or self.split:
                metrics["dealt"] = self.split or "iid"
            if self.out:
                runs.write_run(self.out, recipe, outcome.shared, outcome.hybrids.values(), metrics, write_report)
        return metrics, outcome

    def _recipe(self, earlier: Earlier | None) -> Recipe:
        saved = load_checkpoint(self.out)
        if self.out and saved:
            return resumed_recipe(saved, self.out, self.recipe, self.settings)
        return load_recipe(named_recipe(self.recipe, self.settings, earlier), self.settings)

    def _may_choose_recipe(self, earlier: Earlier | None) -> bool:
        """Whether the data may decide the recipe: nothing names one, and no checkpoint holds one."""
        resumed = self.out and (self.out / runs.CHECKPOINT).exists()
        return not resumed and leaves_choice(self.recipe, self.settings, earlier)

    def _depth(self, named: dict[str, Any]) -> Depth:
        """As asked. Otherwise that of the flows that were read already, or else of the earlier run."""
        read = {source.depth for source in named.values() if isinstance(source, Flows)}
        if self.classes is None and len(read) > 1:
            raise InputError(f"The flows were read with different classes: {', '.join(sorted(read))}. Give `classes`.")
        inherited = runs.read_metrics(self.start_from).get("depth") if self.start_from else None
        depth = self.classes or next(iter(read), None) or inherited or "category"
        if inherited and depth != inherited:
            raise InputError(
                f"{self.start_from} was trained with --classes {inherited}. Give the same to start from it."
            )
        return depth

    def _report(self, state: State) -> None:
        if self.on_round:
            self.on_round(state.progress)
