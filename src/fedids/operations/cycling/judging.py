"""What becomes of a cycle's detector at a site: it learns the verdicts, faces the gate, and may go live."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedids import starter
from fedids.detection import runs
from fedids.detection.detector import Detector
from fedids.federation.deployment.member import Result
from fedids.federation.site.unlabelled.holding import PlantedHolding
from fedids.learners.rows import MOST_ROWS
from fedids.operations.adapting import gate
from fedids.operations.adapting.planted import to_keep
from fedids.operations.adapting.teaching import lessons_for, reads_behaviour, taught
from fedids.operations.alerts.verdicts import Verdict
from fedids.operations.cycling import history

_STAND_IN = "This is the starter detector. It stands in until the site's first cycle."


class Decision(NamedTuple):
    taken: bool
    words: str


def install_starter(out: Path, site: str) -> None:
    """So that a follower can start at once."""
    shared, metrics = runs.load_global(starter.RUN), runs.read_metrics(starter.RUN)
    own = shared.replace(site=site, notes=(_STAND_IN,))
    runs.write_run(out, runs.read_recipe(starter.RUN), shared, [own], metrics, lambda *_: None, own_site=site)


@dataclass(frozen=True)
class Judging:
    out: Path
    result: Result
    marked: Sequence[Verdict]
    # How many earlier detectors are kept.
    history: int
    rng: np.random.Generator

    def decide(self) -> Decision:
        with history.changing(self.out):
            decision = self._decide(runs.load_detector(self.out))
            history.prune(self.out, self.history)
        return decision

    def _decide(self, old: Detector) -> Decision:
        new = self._taught(self.result.hybrid)
        if not self._comparable(old, new):
            # Either it has never been this site's choice, or the site's sensor has changed and it can score nothing.
            if _STAND_IN in old.notes or reads_behaviour(old) == reads_behaviour(new):
                return self._take(new, [])
            return self._refuse(new, [], "One of the two learnt from labels and the other from planted attacks.")
        checks = self._checks(old, new)
        if not checks:
            return self._refuse(new, checks, "There are no held-back flows to compare the two on.")
        if all(check.passed for check in checks):
            return self._take(new, checks)
        worse = "; ".join(
            f"{check.name}: {check.old:,} then, {check.new:,} now" for check in checks if not check.passed
        )
        refusal = self._refuse(new, checks, f"{worse}.")
        # The operator's verdicts should not wait for a better cycle.
        if (mended := self._taught(old)) is not old and all(check.passed for check in self._checks(old, mended)):
            history.keep_copy(self.out)
            mended.save(runs.detector_path(self.out))
            return Decision(False, f"{refusal.words} The old one has learnt the verdicts.")
        return refusal

    def _comparable(self, old: Detector, new: Detector) -> bool:
        flows = self.result.holding.flows
        own = {field.key for field in (*flows.fields, *flows.aside)}
        return reads_behaviour(old) == reads_behaviour(new) and all(field.key in own for field in old.fields)

    def _taught(self, detector: Detector) -> Detector:
        holding = self.result.holding
        if not self.marked:
            return detector
        if isinstance(holding, PlantedHolding):
            usual = to_keep(holding)
        else:
            usual = holding.flows.matrix(detector.fields, self._at_most(holding.train))
        return taught(detector, self.marked, usual, self.rng)

    def _checks(self, old: Detector, new: Detector) -> list[gate.Check]:
        holding = self.result.holding
        held = holding.test if len(holding.test) else holding.validation
        if isinstance(holding, PlantedHolding):
            checks = gate.compare_planted(old, new, holding, held)
        else:
            checks = gate.compare(old, new, self.result.recipe, holding.flows, self._at_most(held), held[:0])
        if old.fields == new.fields:
            checks += gate.on_verdicts(old, new, new.fields, lessons_for(new, self.marked))
        return gate.weighed(checks)

    def _take(self, new: Detector, checks: list[gate.Check]) -> Decision:
        history.keep_copy(self.out)
        self._write(self.out, new, checks, taken=True)
        shutil.rmtree(self.out / history.REFUSED, ignore_errors=True)
        return Decision(True, "The new detector is live.")

    def _refuse(self, new: Detector, checks: list[gate.Check], why: str) -> Decision:
        self._write(self.out / history.REFUSED, new, checks, taken=False)
        return Decision(
            False, f"The old detector stays. {why} `fedids rollback {self.out} --to refused` takes the new."
        )

    def _write(self, folder: Path, new: Detector, checks: list[gate.Check], taken: bool) -> None:
        self.result.metrics["gate"] = gate.figures(checks, passed=taken, taken=taken)
        self.result._replace(hybrid=new).write(folder)

    def _at_most(self, rows: np.ndarray) -> np.ndarray:
        return np.sort(self.rng.permutation(rows)[:MOST_ROWS])
