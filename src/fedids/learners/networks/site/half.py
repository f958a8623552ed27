"""A site's answers to a network's questions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedids.learners.interface import Local, Model, Plan, Question
from fedids.learners.memory import Carried
from fedids.learners.networks.encoding.statistics import STATISTICS
from fedids.learners.networks.questions import Check, Content, Members, Train
from fedids.learners.networks.site import form
from fedids.learners.networks.site.hybrid import fine_tune, mix_in
from fedids.learners.networks.site.local import LocalRound
from fedids.learners.networks.site.view import View
from fedids.learners.networks.stored import Trained
from fedids.learners.scores import accuracy
from fedids.packing import Array, Arrays, Parcel, Record

# A site judges a global model only on at least this many validation rows.
_JUDGING_ROWS = 30


class Kept(Record):
    # The last global model that did well on this site's validation rows.
    good_version: int = 0
    good_accuracy: float = 0
    good_weights: Array | None = None
    # The weight that its variate has in the coordinator's mean.
    member_weight: float = 0


@dataclass(eq=False)
class NetworkSite:
    plan: Plan
    local: Local
    _view: View | None = None
    # The question that was checked last, and what it holds, until it is answered.
    _checked: tuple[Question, Content] | None = None

    def check(self, question: Question) -> None:
        self._checked = question, form.checked_content(self.plan, question)

    def answer(self, question: Question) -> Arrays:
        checked = self._checked
        self._checked = None
        content = checked[1] if checked and checked[0] is question else form.checked_content(self.plan, question)
        view = self._view_for(content.encoder)
        if isinstance(content, Train):
            return self._train(view, content, question)
        if isinstance(content, Members):
            return self._membership(view, question.counted)
        if isinstance(content, Check):
            return self._released(view.check(content.weights))
        return STATISTICS[question.name](view.sample(), **content.arguments)

    def localise(self, model: Model) -> Model:
        trained = model.open(Trained)
        form.check_model(self.plan, trained)
        if "reference" not in trained.encoder:
            return model
        return trained.replace(encoder=self._view_for(trained.encoder).encoder.arrays()).model

    def personalise(self, model: Model, shift: float, class_counts: np.ndarray) -> tuple[Model, Sequence[str]]:
        shared = model.open(Trained).replace(own=None, mix=None)
        view = self._view_for(shared.encoder)
        kept = self._kept
        notes = []
        if self._falls_back(view, shared.weights):
            shared = shared.replace(weights=kept.good_weights)
            notes.append(f"The last global model is much worse here, so it keeps that of round {kept.good_version}.")
        if self.plan.recipe.network.own.hybrid_steps and len(view.train):
            shared = mix_in(view, shared, shift, fine_tune(view, shared.weights, class_counts)[None])
        return shared.model, notes

    def with_ensemble(self, hybrid: Model, shift: float, hybrids: Sequence[Model]) -> Model:
        """AnomLocal's form of the hybrid: the mean of every site's network takes the place of this site's own."""
        owns = [own[0] for each in hybrids if (own := each.open(Trained).own) is not None]
        trained = hybrid.open(Trained)
        return mix_in(self._view_for(trained.encoder), trained, shift, np.stack(owns)).model if owns else hybrid

    @property
    def _kept(self) -> Kept:
        return self.local.memory.kept.open(Kept)

    def _view_for(self, encoder: Arrays) -> View:
        if self._view is None or not self._view.suits(encoder):
            self._view = View(self.plan, self.local, encoder)
        return self._view

    def _train(self, view: View, task: Train, question: Question) -> Arrays:
        memory = self.local.memory
        checked = view.check(task.weights)
        # A site that restarted on a longer log weighs more than the coordinator's variate allows for.
        lost = task.variate is not None and (
            not memory.knows(question.counted) or self._kept.member_weight != view.base_weight
        )
        rng = np.random.default_rng([self.local.secret, question.round])
        answer, carried = LocalRound(view, task, question.round, memory.arrays_after(question.counted), rng).run()
        answer |= self._released(checked)
        answer["lost"] = np.asarray(lost, np.int64)

        # Plain FedAvg carries nothing, and then there is nothing to save.
        if carried or memory.pending or task.variate is not None:
            memory = memory.settled(question.counted).replace(pending=Carried(round=question.round, arrays=carried))
        if len(self.local.validation) >= _JUDGING_ROWS and not self._much_worse(checked, kept := self._kept):
            good = kept.replace(good_version=task.version, good_accuracy=accuracy(checked), good_weights=task.weights)
            memory = memory.replace(kept=Parcel.of(good))
        self.local.memory = memory
        return answer

    def _membership(self, view: View, counted: int) -> Arrays:
        """This site's weight and, under plain sums only, its weighted variate.

        A variate is an update in other units. In a hidden sum it could be set beside the zeros of sites that were
        told to start afresh, so there every site starts afresh and none sends one.
        """
        hidden = self.plan.recipe.summing.hidden
        kept = self._kept.replace(member_weight=view.base_weight)
        self.local.memory = self.local.memory.settled(0 if hidden else counted).replace(kept=Parcel.of(kept))
        weight = np.asarray(kept.member_weight, np.float32)
        if hidden:
            return {"weight": weight}
        variate = self.local.memory.committed.arrays.get("variate", np.zeros(view.network.trained, np.float32))
        return {"weight": weight, "variate": variate * weight}

    def _released(self, checked: Arrays) -> Arrays:
        privacy = self.local.privacy
        return {"verdicts": privacy.verdicts(checked["verdicts"])} if privacy else checked

    def _falls_back(self, view: View, weights: np.ndarray) -> bool:
        kept = self._kept
        if kept.good_weights is None or kept.good_weights.shape != weights.shape:
            return False
        if not self._much_worse(view.check(weights), kept):
            return False
        # The untrained model may suit a site by chance, such as by calling everything benign.
        return not np.array_equal(kept.good_weights, view.network.initial(self.plan.seed))

    def _much_worse(self, checked: Arrays, kept: Kept) -> bool:
        # An early model that calls everything an attack is perfect at a site with only attacks, so a fall alone
        # is not enough: the new model must also be wrong more often than right.
        bar = kept.good_accuracy - self.plan.recipe.network.combining.rollback
        return (accuracy(checked) or 0) < min(0.5, bar)
