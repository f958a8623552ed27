"""One run as the coordinator leads it, whether it is the only one or a cycle."""

import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fedids.detection import runs
from fedids.detection.detector import Detector
from fedids.detection.figures import ModelFigures, RunMetrics
from fedids.detection.metrics import metrics
from fedids.errors import InputError
from fedids.federation import fingerprints
from fedids.federation.coordinator.admission import descriptions, unlearnt_classes
from fedids.federation.coordinator.federation import Coordinator
from fedids.federation.coordinator.masked import MaskedSums
from fedids.federation.coordinator.setup import Earlier
from fedids.federation.coordinator.state import Progress, State
from fedids.federation.coordinator.summary import run_metrics
from fedids.federation.coordinator.sums import PlainSums, Summer
from fedids.federation.protocol.masking import FEWEST, floor
from fedids.federation.site.policy import simulation_only
from fedids.federation.site.unlabelled.choice import calls_for_planting
from fedids.federation.training import (
    BEHAVIOUR_RECIPE,
    Checkpoint,
    conduct,
    leaves_choice,
    named_recipe,
    resumed_recipe,
    started_otherwise,
)
from fedids.federation.transport.flare.coordinator_end import CoordinatorEnd
from fedids.federation.transport.flare.kits import Roster
from fedids.federation.transport.flare.offer import Offer
from fedids.recipes.load import Settings, load_recipe
from fedids.recipes.schema import Recipe
from fedids.wording import counted

log = logging.getLogger("fedids")


class Conducted(NamedTuple):
    state: State
    shared: Detector
    metrics: RunMetrics


@dataclass(frozen=True)
class Training:
    """What the coordinator's command asks of a run."""

    out: Path
    recipe: str | None = None
    settings: Settings = field(default_factory=dict)
    seed: int = 0
    earlier: Earlier | None = None
    quorum: int | None = None
    on_round: Callable[[Progress], None] = lambda progress: None

    @property
    def leaves_choice(self) -> bool:
        return leaves_choice(self.recipe, self.settings, self.earlier)

    def recipe_for(self, saved: Checkpoint | None) -> Recipe:
        """A resumed command may leave its options out, but not change them."""
        if saved is None:
            return deployed_recipe(named_recipe(self.recipe, self.settings, self.earlier), self.settings)
        recipe = resumed_recipe(saved, self.out, self.recipe, self.settings)
        if self.seed not in (0, saved.state.plan.seed):
            raise started_otherwise(self.out, "another seed")
        if self.earlier and saved.fingerprint not in ("", fingerprints.of_earlier(self.earlier.detector)):
            raise started_otherwise(self.out, "another --start-from, or none")
        return recipe

    def offer(self, roster: Roster, saved: Checkpoint | None, cycle: int = 0) -> Offer:
        recipe = self.recipe_for(saved)
        sites = len(roster.sites)
        masked = recipe.summing.hidden
        # The roster may grow between cycles, and the floor with it.
        quorum = max(self.quorum or min(sites, FEWEST), floor(recipe, sites) if masked else 1)
        if sites < quorum:
            log.warning(
                f"The roster has {counted(sites, 'site')} and the run needs {quorum}, so it cannot start. Add sites"
                + (", or agree with them on --set aggregation=plain." if masked and sites < FEWEST else ".")
            )
        run = saved.run if saved else secrets.token_hex(16)
        return Offer(run=run, recipe=recipe, quorum=quorum, sites=roster.sites, cycle=cycle)

    def check(self, roster: Roster, saved: Checkpoint | None) -> None:
        """Raise now what would otherwise come out once the sites have read their logs."""
        recipe = self.recipe_for(saved)
        sites = len(roster.sites)
        if not recipe.summing.hidden:
            log.warning("This run is not masked, so the coordinator sees each site's update. All must allow that.")
        elif self.quorum is not None and self.quorum < (least := floor(recipe, sites)):
            raise InputError(
                f"--quorum {self.quorum}: with {sites} sites on the roster, they unmask no sum over fewer than "
                f"{least}. Raise it, or remove the sites that have left."
            )

    def conduct(self, transport: CoordinatorEnd, roster: Roster, offer: Offer, saved: Checkpoint | None) -> Conducted:
        """From an offer that has been made, to the point where every site has its detector."""
        recipe = offer.recipe
        if saved:
            log.info("Resuming after round %d.", saved.state.round)
        elif self.leaves_choice and _lack_labels(transport, recipe):
            log.info("The sites have few labels or none, so they will plant attacks (--recipe behaviour).")
            recipe = deployed_recipe(BEHAVIOUR_RECIPE, self.settings)
            transport.offer_again(offer.replace(recipe=recipe))
        summer: Summer = PlainSums(transport)
        if recipe.summing.hidden:
            summer = MaskedSums(transport, recipe, len(roster.sites), roster.keys)
        coordinator = Coordinator(transport, summer)
        if saved is None:
            fingerprint = fingerprints.of_earlier(self.earlier.detector if self.earlier else None)
            first = coordinator.start(recipe, self.seed, self.earlier)
            saved = Checkpoint(run=offer.run, fingerprint=fingerprint, state=first)
            self._keep(saved)
        state, shared = conduct(coordinator, saved, self._keep, lambda state: self.on_round(state.progress))
        result = run_metrics(state, shared)
        result["notes"] += unlearnt_classes(transport, state.plan)
        result["models"] = _test(coordinator, state, shared)
        return Conducted(state, shared, result)

    def _keep(self, checkpoint: Checkpoint) -> None:
        checkpoint.save(self.out / runs.CHECKPOINT)


def deployed_recipe(name: str | Path | Recipe, settings: Settings) -> Recipe:
    """Masked, unless a setting says otherwise. A file does not count, since a simulation's spells out `plain`."""
    # Alone, mask_threshold would be refused as doing nothing.
    recipe = load_recipe(name, {key: value for key, value in settings.items() if key != "mask_threshold"})
    if part := simulation_only(recipe):
        remedy = "aggregation=masked" if recipe.summing.aggregation == "encrypted" else "hybrid=own"
        raise InputError(f"{part} is for simulations only. Add --set {remedy}.")
    try:
        return load_recipe(name, {"aggregation": "masked", **settings})
    except InputError as error:
        if "aggregation" in settings or "mask_threshold" in str(error):
            raise
        raise InputError(
            f"{error} A federation is masked by default. To go without, add --set aggregation=plain, "
            "and have every site set masking = false in its policy."
        ) from None


def _lack_labels(transport: CoordinatorEnd, recipe: Recipe) -> bool:
    sites = descriptions(transport, recipe).values()
    return calls_for_planting([(site.plantable, site.labelled, site.classes) for site in sites])


def _test(coordinator: Coordinator, state: State, shared: Detector) -> dict[str, ModelFigures]:
    """Sites build their hybrids, and both models are scored on all their test rows. Private sites send no scores."""
    tallies = {"global": coordinator.test(state, shared), "hybrid": coordinator.personalise(state, shared)}
    return {kind: metrics(sums, shared.classes) for kind, sums in tallies.items() if sums and sums["margins"].any()}
