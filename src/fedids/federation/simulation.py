"""A whole federation in this process."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from fedids.detection.detector import Detector
from fedids.errors import InputError
from fedids.federation import fingerprints
from fedids.federation.coordinator.federation import Coordinator
from fedids.federation.coordinator.setup import Compared, Earlier
from fedids.federation.coordinator.state import State
from fedids.federation.hidden_sums import hide
from fedids.federation.site.calibrating import calibrated
from fedids.federation.site.holding import Holding
from fedids.federation.site.site import Site, site_secret
from fedids.federation.training import Checkpoint, OnRound, conduct, started_otherwise
from fedids.federation.transport.threads import Threads
from fedids.recipes.schema import Recipe
from fedids.runtime import cores

# Every site stores every other's model under hybrid=ensemble.
_MAX_ENSEMBLE = 50


class Attack(Protocol):
    """Makes some simulated sites hostile."""

    @property
    def kind(self) -> str: ...

    def choose(self, sites: list[str], seed: int) -> list[str]: ...

    def corrupt(self, site: Site) -> Site: ...


@dataclass(frozen=True)
class Outcome:
    state: State
    shared: Detector
    sites: dict[str, Site]
    poisoned: list[str]

    @property
    def hybrids(self) -> dict[str, Detector]:
        return {name: site.detector for name, site in self.sites.items() if site.detector}


@dataclass(frozen=True)
class Simulation:
    holdings: Mapping[str, Holding]
    recipe: Recipe
    seed: int = 0
    poison: Attack | None = None
    # How many times as long as the others a site takes to train, on the virtual clock.
    slowness: Mapping[str, float] = field(default_factory=dict)
    earlier: Earlier | None = None
    compared: Compared | None = None
    threads: int | None = None

    def run(self, checkpoint: Path | None = None, on_round: OnRound | None = None) -> Outcome:
        """Goes on from the checkpoint, if that file exists."""
        ensemble = self.recipe.flat().get("hybrid") == "ensemble"
        if ensemble and len(self.holdings) > _MAX_ENSEMBLE:
            raise InputError(f"hybrid=ensemble takes at most {_MAX_ENSEMBLE} sites. Use hybrid=own.")
        sites = {name: Site(name, holding, site_secret(self.seed, name)) for name, holding in self.holdings.items()}
        poisoned = []
        if self.poison:
            poisoned = self.poison.choose(list(sites), self.seed)
            sites |= {name: self.poison.corrupt(sites[name]) for name in poisoned}
        fingerprint = self._fingerprint() if checkpoint else ""
        saved = self._resume(checkpoint, fingerprint, sites) if checkpoint and checkpoint.exists() else None

        answers, summer = hide({name: site.answer for name, site in sites.items()}, self.recipe)
        helpers = (self.threads or cores()) - 1
        pool = ThreadPoolExecutor(helpers) if helpers else None
        keeper = _Keeper(checkpoint, sites)
        try:
            transport = Threads(answers, pool, self.slowness)
            coordinator = Coordinator(transport, summer(transport))
            saved = saved or Checkpoint(state=self._start(coordinator), fingerprint=fingerprint)
            state, shared = conduct(coordinator, saved, keeper.keep, on_round or (lambda state: None))
            for site in sites.values():
                # With many sites, what they carry between rounds takes as much memory as the hybrids are about to.
                site.remember(site.state.replace(memory=site.state.memory.settled(0)))
            coordinator.personalise(state, shared)
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)
            keeper.close()
        if ensemble:
            _share_models(list(sites.values()), shared)
        return Outcome(state, shared, sites, poisoned)

    def _start(self, coordinator: Coordinator) -> State:
        if self.compared:
            return coordinator.start_baseline(self.recipe, self.compared)
        return coordinator.start(self.recipe, self.seed, self.earlier)

    def _fingerprint(self) -> str:
        earlier = fingerprints.of_earlier(self.earlier.detector if self.earlier else None)
        return fingerprints.of_sites(self.holdings, earlier, repr(self.poison), repr(self.slowness))

    def _resume(self, path: Path, fingerprint: str, sites: Mapping[str, Site]) -> Checkpoint:
        saved = Checkpoint.load(path)
        plan = saved.state.plan
        # A checkpoint of format 1 has no fingerprint.
        same_data = saved.fingerprint in (fingerprint, "") and saved.sites.keys() == sites.keys()
        if not same_data or (plan.recipe, plan.seed) != (self.recipe, self.seed):
            raise started_otherwise(path.parent, "other data, settings, seed, sites, split or --start-from")
        for name, site in sites.items():
            site.remember(saved.sites[name])
        return saved.replace(fingerprint=fingerprint, shared=None)


class _Keeper:
    """Writes each checkpoint while the next round trains, which is safe since records never change."""

    def __init__(self, path: Path | None, sites: Mapping[str, Site]) -> None:
        self._path, self._sites = path, sites
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def keep(self, checkpoint: Checkpoint) -> None:
        if self._writing:
            self._writing.result()
        # Simulated sites forget what they unmasked when the process ends, so the detector can be made again.
        if self._path is None or checkpoint.shared:
            return
        states = {}
        for name, site in self._sites.items():
            state = site.state
            states[name] = state.replace(memory=state.memory.settled(checkpoint.state.standing(name).counted))
        self._writing = self._writer.submit(checkpoint.replace(sites=states).save, self._path)

    def close(self) -> None:
        self._writer.shutdown()


def _share_models(sites: list[Site], shared: Detector) -> None:
    """AnomLocal's form of the hybrid, which only networks have."""
    from fedids.learners.networks.site.half import NetworkSite

    models = [site.detector.model for site in sites if site.detector]
    for site in sites:
        if site.detector and site.prepared and isinstance(half := site.prepared.half, NetworkSite):
            model = half.with_ensemble(site.detector.model, shared.calibration.shift, models)
            uncalibrated = site.detector.replace(model=model, calibration=shared.calibration, notes=())
            site.detector = calibrated(site.prepared.plan, site.holding, uncalibrated)
