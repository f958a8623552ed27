"""All that the coordinator knows between two rounds."""

from typing import NamedTuple

from fedids.learners.interface import Plan, RoundResult
from fedids.learners.sums import SCREENED
from fedids.packing import Array, Arrays, Parcel, Record


class RoundRecord(Record):
    round: int
    seconds: float
    # The transport's clock, which in a simulation is virtual.
    clock: float
    rows_trained: int
    bytes_up: int
    bytes_down: int
    sites: int
    left_out: dict[str, str] = {}
    # Of the model that the round started from, on the validation rows of the sites that were counted.
    validation_accuracy: float | None = None
    validation_class_accuracy: float | None = None
    validation_macro_f1: float | None = None
    validation_loss: float | None = None
    rolled_back: bool = False


class Progress(NamedTuple):
    """How far a run is, for a progress bar."""

    round: int
    rounds: int
    last: RoundRecord


class Standing(Record):
    """One site's part in the run so far."""

    # The last round in which its reply was counted.
    counted: int = 0
    rounds: int = 0
    # Rounds in a row in which it was asked and not counted.
    missed: int = 0
    screened: int = 0
    # Sums over the rounds, of its share of the weight and of the length of the weighted updates.
    weight: float = 0
    influence: float = 0


class State(Record):
    plan: Plan
    # The usual values of normal training flows.
    profile: Arrays
    class_counts: Array
    notes: tuple[str, ...] = ()
    # The learner's own state.
    learnt: Parcel

    round: int = 0
    stopped_early: bool = False
    standings: dict[str, Standing] = {}
    history: tuple[RoundRecord, ...] = ()

    def standing(self, site: str) -> Standing:
        return self.standings.get(site) or Standing()

    @property
    def suspects(self) -> list[str]:
        """The sites that were screened out again and again, in over a fifth of their rounds."""
        return sorted(
            site for site, standing in self.standings.items() if standing.screened > max(4, standing.rounds / 4)
        )

    @property
    def finished(self) -> bool:
        return self.stopped_early or self.round >= self.plan.recipe.rounds

    @property
    def progress(self) -> Progress:
        return Progress(self.round, self.plan.recipe.rounds, self.history[-1])

    def after(self, result: RoundResult, record: RoundRecord) -> "State":
        total = result.total
        standings = dict(self.standings)
        weights = sum(weight for weight, _ in total.sizes.values()) or 1
        lengths = sum(length for _, length in total.sizes.values()) or 1
        for site in total.counted:
            old = self.standing(site)
            weight, length = total.sizes.get(site, (0, 0))
            standings[site] = Standing(
                counted=result.late.get(site, record.round),
                rounds=old.rounds + 1,
                screened=old.screened,
                weight=old.weight + weight / weights,
                influence=old.influence + length / lengths,
            )
        for site, reason in total.left_out.items():
            old = self.standing(site)
            standings[site] = old.replace(missed=old.missed + 1, screened=old.screened + (reason == SCREENED))
        return self.replace(
            learnt=result.state,
            round=record.round,
            stopped_early=result.last,
            standings=standings,
            history=(*self.history, record),
        )
