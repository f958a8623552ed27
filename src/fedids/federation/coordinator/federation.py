"""The one round loop. It serves every learner, over any transport and any way of summing."""

import logging
import time
from collections.abc import Iterator

from fedids.detection.consensus import Consensus
from fedids.detection.detector import Detector
from fedids.detection.metrics import ratio
from fedids.detection.tally import empty_tally
from fedids.errors import InputError
from fedids.federation.coordinator.asking import Line, RoundSites
from fedids.federation.coordinator.calibrating import calibrated
from fedids.federation.coordinator.review import review_if_due
from fedids.federation.coordinator.setup import Compared, Earlier, first_state, make_plan
from fedids.federation.coordinator.state import RoundRecord, State
from fedids.federation.coordinator.sums import Summer
from fedids.federation.protocol.messages import Evaluate, Personalise
from fedids.federation.protocol.transport import Transport
from fedids.learners.catalogue import learner_named
from fedids.learners.interface import CoordinatorHalf, Plan
from fedids.learners.scores import accuracy, macro_f1, mean_loss
from fedids.learners.sums import Expected
from fedids.packing import Arrays
from fedids.recipes.schema import Recipe

log = logging.getLogger("fedids")


class Coordinator:
    """Call `start` (or load a checkpoint), go through `train`, then `finish` and `personalise`."""

    def __init__(self, transport: Transport, summer: Summer) -> None:
        self.transport = transport
        self._line = Line(transport, summer)
        self._consensus: Consensus | None = None

    def start(self, recipe: Recipe, seed: int, earlier: Earlier | None = None) -> State:
        return first_state(self._line, make_plan(self.transport, recipe, seed, earlier), earlier)

    def start_baseline(self, recipe: Recipe, compared: Compared) -> State:
        """With the fields and classes of another run, so that only the rows differ."""
        return first_state(self._line, compared.state.plan.replace(recipe=recipe), compared=compared)

    def train(self, state: State) -> Iterator[State]:
        """The state after each round. Save it before asking for the next."""
        half = _half(state.plan)
        transport = self.transport
        while not state.finished:
            review_if_due(self._line, state)
            sites = RoundSites(self._line, state.plan, state.round + 1, state.standings, state.suspects)
            began = time.perf_counter()
            up = transport.bytes_up
            down = transport.bytes_down
            result = half.round(sites, state.learnt)
            if result.rolled_back:
                log.warning("Round %d: the model was wrecked, so it is back at the last good one.", sites.round)
            self._line.report(result.total, f"Round {sites.round}")
            sums = result.total.sums
            chosen = sums.get("chosen") if state.plan.recipe.needs_labels else None
            record = RoundRecord(
                round=sites.round,
                seconds=time.perf_counter() - began,
                clock=transport.clock(),
                rows_trained=int(sums.get("rows", 0)),
                bytes_up=transport.bytes_up - up,
                bytes_down=transport.bytes_down - down,
                sites=len(result.total.counted),
                left_out=result.total.left_out,
                validation_accuracy=accuracy(sums),
                validation_class_accuracy=None if chosen is None else ratio(chosen.trace(), chosen.sum()),
                validation_macro_f1=None if chosen is None else macro_f1(chosen),
                validation_loss=mean_loss(sums),
                rolled_back=result.rolled_back,
            )
            state = state.after(result, record)
            yield state

    def finish(self, state: State) -> Detector:
        """The global detector: the last good model, with its thresholds."""
        sites = RoundSites(self._line, state.plan, state.round + 1, state.standings, state.suspects, finishing=True)
        model, notes = _half(state.plan).finish(sites, state.learnt)
        if model is None:
            causes = {why for record in state.history for why in record.left_out.values()}
            cause = "; ".join(sorted(causes)) or "every round was rolled back"
            raise InputError(f"No round improved on the first model: {cause}. If training diverges, lower its rate.")
        calibration, self._consensus, more = calibrated(self._line, state, model)
        return Detector.of(state.plan, model, calibration).replace(notes=(*notes, *more))

    def test(self, state: State, shared: Detector) -> Arrays:
        """The global detector's tally on the sites' test rows. Private sites send none."""
        if state.plan.recipe.private:
            return {}
        task = Evaluate(plan=state.plan, model=shared.model, part="test", calibration=shared.calibration)
        return self._line.insist(task, _tally_expected(state.plan), state.suspects).sums

    def personalise(self, state: State, shared: Detector) -> Arrays:
        """Each site builds its hybrid. The sum is of their tallies on their own test rows."""
        task = Personalise(
            plan=state.plan,
            model=shared.model,
            calibration=shared.calibration,
            consensus=self._consensus,
            class_counts=state.class_counts,
        )
        return self._line.insist(task, _tally_expected(state.plan)).sums


def _half(plan: Plan) -> CoordinatorHalf:
    return learner_named(plan.recipe.learner_name).coordinator(plan)


def _tally_expected(plan: Plan) -> Expected:
    return Expected({} if plan.recipe.private else empty_tally(len(plan.classes)))
