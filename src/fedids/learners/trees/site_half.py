"""A site's half of the learner: it answers the questions that its recipe allows, and builds the hybrid."""

from collections.abc import Sequence

import numpy as np

from fedids.learners.interface import Local, Model, Plan, Question
from fedids.learners.trees import form
from fedids.learners.trees.hybrid import own_trees
from fedids.learners.trees.questions import fingerprint, settings_of
from fedids.learners.trees.site import TreeSite
from fedids.learners.trees.stored import shared_and_own, store
from fedids.packing import Arrays


class TreesAtSite:
    def __init__(self, plan: Plan, local: Local) -> None:
        self._plan = plan
        self._local = local
        self._settings = settings_of(plan)
        self._fields = len(plan.fields)
        self._classes = len(plan.classes)
        self._site = TreeSite(plan.fields, self._classes, local.train, local.validation)
        # The round whose root it answered last, with that question's fingerprint, and its trees so far.
        self._begun: tuple[int, object] | None = None
        self._trees: form.TreeForm | None = None

    def check(self, question: Question) -> None:
        try:
            self._check(question)
        except KeyError as error:
            raise ValueError(f"the question lacks {error}") from None

    def answer(self, question: Question) -> Arrays:
        if question.name == "root":
            # If this fails halfway, no tree is begun.
            self._begun = None
        answer = self._site.answer(question.name, question.arrays)
        if question.name == "root":
            self._trees = form.TreeForm(question.arrays, self._settings, self._fields)
            self._begun = question.round, fingerprint(self._plan, question.arrays)
        elif question.round and self._trees:
            self._trees.note(question.arrays)
        if question.name == "leaves" and self._local.tamper:
            rng = np.random.default_rng([self._local.secret, question.round])
            for sums in answer.values():
                sums[:, 0] = self._local.tamper(sums[:, 0].ravel().astype(np.float32), rng).reshape(len(sums), -1)
        return answer

    def localise(self, model: Model) -> Model:
        form.check_model(model.arrays, self._fields, self._classes, self._settings.rounds)
        return model

    def personalise(self, model: Model, shift: float, class_counts: np.ndarray) -> tuple[Model, Sequence[str]]:
        shared, _ = shared_and_own(model)
        own = own_trees(self._plan, self._local, self._site, shared, shift, class_counts)
        # The run is over, so the binned rows can go.
        self._site = TreeSite(self._plan.fields, self._classes, self._local.train, self._local.validation)
        self._begun = None
        return store(shared, own), ()

    def _check(self, question: Question) -> None:
        name = question.name
        arrays = question.arrays
        depth = self._settings.tree_depth
        if name == "values" and question.round == 0:
            form.check_values(arrays, self._classes)
            return
        if name == "slices" and question.round == 0:
            form.check_slices(arrays, self._fields, self._classes)
            return
        steps = {"root": range(1), "level": range(1, depth), "leaves": range(depth, depth + 1)}
        if question.step not in steps.get(name, ()) or not 1 <= question.round <= self._settings.rounds:
            raise ValueError(f"the recipe has no question '{name}' at step {question.step} of round {question.round}")
        if name == "root":
            form.check_root(arrays, self._settings, self._fields, self._classes, question.round)
            return
        # Sites that were shown different roots could be made to add zeros, and leave one site's part alone in a sum.
        if not self._trees or self._begun != (question.round, question.values.get("root")):
            raise ValueError("this site has not answered the first question of the round")
        self._trees.check(arrays, question.step, histograms=name == "level")
