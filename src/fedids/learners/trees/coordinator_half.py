"""The coordinator's half of the learner: it puts the booster's questions to the sites."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fedids.errors import InputError
from fedids.learners.interface import Beginning, Model, Plan, RoundResult, Sites
from fedids.learners.sums import Expected, Total
from fedids.learners.trees.boosting import Answer, Booster
from fedids.learners.trees.form import MOST_INHERITED
from fedids.learners.trees.progress import Progress
from fedids.learners.trees.questions import empty_answer, fingerprint, settings_of
from fedids.learners.trees.stored import shared_and_own, store
from fedids.packing import Arrays, Parcel
from fedids.wording import listed


class _Asking:
    """The questions of one round. A site that misses one is not asked the rest, since it has lost its place."""

    def __init__(self, plan: Plan, sites: Sites) -> None:
        self._plan = plan
        self._sites = sites
        self._root: Arrays = {}
        self._values: dict[str, str] = {}
        self._levels = 0
        # The sums of the round's first question, with the sites that stayed to its last.
        self.total = Total({})

    def __call__(self, name: str, question: Arrays) -> Answer:
        if name == "root":
            self._root = question
            self._values = {"root": fingerprint(self._plan, question)}
        if name == "level":
            self._levels += 1
        step = {"root": 0, "level": self._levels, "leaves": settings_of(self._plan).tree_depth}.get(name)
        among = dict.fromkeys(self.total.counted, 0) if name in ("level", "leaves") else None
        expected = Expected(empty_answer(self._plan, name, question, self._root))
        total = self._sites.ask(name, Parcel(arrays=question, values=self._values), expected, among, step)
        if among is None:
            self.total = total
        else:
            self.total = replace(self.total, counted=total.counted, left_out=self.total.left_out | total.left_out)
        return Answer(total.sums, frozenset(total.counted))


class TreesAtCoordinator:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._settings = settings_of(plan)
        self._booster = Booster(self._settings, plan.fields, plan.seed)

    def start(self, sites: Sites, beginning: Beginning) -> tuple[Parcel, Sequence[str]]:
        self._check_monotone()
        counts = beginning.class_counts.clip(0).astype(np.int64)
        if beginning.earlier:
            earlier, _ = shared_and_own(beginning.earlier)
            if max(earlier.margin.trees, earlier.kind.trees) > MOST_INHERITED:
                raise InputError(f"The earlier run has over {MOST_INHERITED:,} trees. Train without --start-from.")
            progress = self._booster.start_from(earlier, counts, _Asking(self._plan, sites))
        else:
            progress = self._booster.start(counts, _Asking(self._plan, sites))
        state = Parcel(arrays=progress.arrays(), values={"answered": False})
        return state, tuple(self._notes(progress, counts))

    def round(self, sites: Sites, state: Parcel) -> RoundResult:
        asking = _Asking(self._plan, sites)
        progress = self._booster.round(Progress.of(state.arrays), sites.round, asking)
        answered = state.values["answered"] or bool(asking.total.counted)
        after = Parcel(arrays=progress.arrays(), values={"answered": answered})
        return RoundResult(after, asking.total, last=answered and not progress.growing)

    def finish(self, sites: Sites, state: Parcel) -> tuple[Model | None, Sequence[str]]:
        if not state.values["answered"]:
            return None, ()
        model = Progress.of(state.arrays).best()
        if len(model.margin.splits):
            return store(model), ()
        return store(model), ["No tree told attacks from benign flows, so every flow gets the same score."]

    def _check_monotone(self) -> None:
        numbers = [field.name for field in self._plan.fields if field.vocabulary is None]
        if unknown := sorted(self._settings.directions.keys() - set(numbers)):
            raise InputError(f"monotone names {listed(unknown)}, but the numeric fields are {', '.join(numbers)}.")

    def _notes(self, progress: Progress, counts: np.ndarray) -> Iterator[str]:
        shares = zip(self._plan.classes, progress.shares, strict=True)
        if sampled := [f"{share:.1%} of {name}" for name, share in shares if share < 1]:
            yield (
                f"The sites hold {counts.sum():,} training rows, more than max_rows={self._settings.max_rows:,}. "
                f"The trees grow on a sample: {', '.join(sampled)}, and every row of any other class."
            )
        if not progress.growing:
            yield f"A split needs {2 * self._settings.min_rows} training rows. Train on more flows, or lower min_rows."
