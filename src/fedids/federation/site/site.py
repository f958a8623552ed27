"""The privacy boundary. A site owns its flows, and all that leaves it is what `answer` returns.

A task goes through three stages: its form is checked without a row, it is answered, and the site's state is saved.
Under `epsilon` every figure passes through `Releases`, which charges for it and adds noise.
"""

import hashlib
import logging
import secrets
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fedids import migrations
from fedids.detection.detector import Detector
from fedids.federation.privacy.accounting import BudgetSpent, Ledger
from fedids.federation.protocol.messages import (
    PROTOCOL,
    Ask,
    Describe,
    Description,
    Evaluate,
    Judging,
    Message,
    Personalise,
    Planned,
    Refusal,
    Review,
    Summarise,
    Sums,
    Vote,
)
from fedids.federation.site import form, review
from fedids.federation.site.calibrating import calibrated, doubted
from fedids.federation.site.holding import Holding
from fedids.federation.site.privacy import Releases, check_private_plan, private_fields
from fedids.federation.site.rows import local_for
from fedids.federation.site.summaries import budget_vote, summary, tallied, threshold_vote
from fedids.federation.site.unlabelled.choice import is_labelled
from fedids.flows.context.enrichers import can_enrich
from fedids.learners.catalogue import learner_named
from fedids.learners.interface import Local, Plan, SiteHalf, Tamper
from fedids.learners.memory import Memory
from fedids.packing import Array, Stored

log = logging.getLogger("fedids")


class SiteState(Stored):
    memory: Memory = Memory()
    # Under differential privacy: its row count as released, so that a restart does not pay for it again.
    noised_rows: float = 0
    # Once its labels have been reviewed: the rows that the federation does not learn from.
    set_aside: Array | None = None

    from_format_1 = migrations.site_state


@dataclass(frozen=True)
class Prepared:
    """A site's rows under one plan, and the learner's half that holds them."""

    plan: Plan
    holding: Holding
    local: Local
    half: SiteHalf


@dataclass(eq=False)
class Site:
    name: str
    holding: Holding
    # Batches come from this, so that a coordinator cannot replay a round. It should also be the seed of `holding`.
    secret: int
    # Where the site keeps its state between rounds, so that it is still in step after a restart.
    folder: Path | None = None
    # Under differential privacy. Without one, the budget is the recipe's and lasts for this run.
    ledger: Ledger | None = None
    tamper: Tamper | None = None
    state: SiteState = field(default_factory=SiteState)
    # Its hybrid, once it has been told to personalise.
    detector: Detector | None = None
    prepared: Prepared | None = None
    # A changed log or option moves rows between the parts, so each start is charged as a new split.
    _split: str = field(default_factory=lambda: secrets.token_hex(8))

    def __post_init__(self) -> None:
        if self.folder and (self.folder / "site.safetensors").exists():
            self.state = SiteState.load(self.folder / "site.safetensors")

    def answer(self, task: Message) -> Message:
        if isinstance(task, Describe):
            return self._describe(task)
        if not isinstance(task, Summarise | Ask | Judging):
            return Refusal(reason="policy")
        if self._is_new(task.plan) and not self._has_fields(task.plan):
            return Refusal(reason="fields")
        try:
            prepared = self._checked(task)
        except ValueError as error:
            log.warning("%s refuses a task: %s", self.name, error)
            return Refusal(reason="policy")
        try:
            reply = self._answer(task, prepared)
        except BudgetSpent:
            return Refusal(reason="budget")
        if prepared.local.memory is not self.state.memory:
            self.remember(self.state.replace(memory=prepared.local.memory))
        # Whether a site has rows is itself a fact about them.
        return reply.replace(blank=False) if reply.blank and task.plan.recipe.private else reply

    def remember(self, state: SiteState) -> None:
        if self.folder:
            state.save(self.folder / "site.safetensors", mode=0o600)
        self.state = state
        if self.prepared:
            self.prepared.local.memory = state.memory

    def localised(self, shared: Detector) -> Detector:
        """The global detector as this site scores with it."""
        model = self.prepared.half.localise(shared.model) if self.prepared else shared.model
        return shared if model is shared.model else shared.replace(model=model)

    def _describe(self, task: Describe) -> Description:
        flows, private = self.holding.flows, task.recipe.private
        # Which classes and words a site has seen depends on single rows, so a private site tells neither.
        held = np.unique(flows.labels[self.holding.train])
        classes = () if private else tuple(flows.classes[label] for label in held if label >= 0)
        return Description(
            protocol=PROTOCOL,
            format=flows.format,
            fields=private_fields(flows.fields) if private else flows.fields,
            classes=classes,
            families={name: family for name, family in flows.families.items() if name in classes},
            plantable=can_enrich(flows.about),
            labelled=private or is_labelled(flows),
        )

    def _is_new(self, plan: Plan) -> bool:
        return self.prepared is None or (plan is not self.prepared.plan and plan != self.prepared.plan)

    def _has_fields(self, plan: Plan) -> bool:
        own = {item.key for item in (*self.holding.flows.fields, *self.holding.flows.aside)}
        return all(item.key in own for item in plan.fields)

    def _checked(self, task: Planned) -> Prepared:
        """Raises ValueError for a task that is malformed, or that the recipe does not allow."""
        plan = task.plan
        if self.prepared is None or self._is_new(plan):
            form.check_plan(plan)
            if plan.recipe.private:
                check_private_plan(plan, self.holding.flows.fields)
            self.prepared = self._prepare(plan, review.without(self.holding, self.state.set_aside))
        if isinstance(task, Ask):
            form.check_position(plan, task.question)
            self.prepared.half.check(task.question)
        elif isinstance(task, Judging):
            self.prepared.half.localise(task.model)
            form.check_judging(task)
        return self.prepared

    def _prepare(self, plan: Plan, holding: Holding) -> Prepared:
        local = replace(local_for(plan, holding, self.secret), memory=self.state.memory, tamper=self.tamper)
        return Prepared(plan, holding, local, learner_named(plan.recipe.learner_name).site(plan, local))

    def _answer(self, task: Summarise | Ask | Judging, prepared: Prepared) -> Sums:
        local = prepared.local
        releases = self._releases(prepared)
        local.privacy = releases
        if isinstance(task, Summarise):
            return summary(task, local, releases)
        if isinstance(task, Ask):
            return Sums(sums=prepared.half.answer(task.question), blank=not len(local.train))
        shared = self.localised(Detector.of(task.plan, task.model, task.calibration))
        if isinstance(task, Vote) and task.plan.recipe.data.planted:
            return budget_vote(task, shared, self.holding)
        if isinstance(task, Vote):
            return threshold_vote(task, shared, local, releases)
        if isinstance(task, Review):
            self._review(task, shared, prepared)
            return Sums(sums={})
        if isinstance(task, Evaluate):
            return tallied(task, shared, prepared.holding, task.part)
        assert isinstance(task, Personalise)
        self.detector = self._hybrid(task, shared, prepared)
        return Sums(sums={}) if releases else tallied(task, self.detector, self.holding, "test")

    def _review(self, task: Review, shared: Detector, prepared: Prepared) -> None:
        """Once in a run, so that a coordinator cannot whittle the rows down."""
        if self.state.set_aside is None and task.consensus:
            rows = review.disbelieved(task.consensus, shared, self.holding, prepared.local.validation)
            self.remember(self.state.replace(set_aside=rows))
            if len(rows):
                self.prepared = None

    def _hybrid(self, task: Personalise, shared: Detector, prepared: Prepared) -> Detector:
        warnings = review.note_on(self.state.set_aside) or doubted(task.consensus, shared, prepared.local.validation)
        if prepared.holding is not self.holding:
            # The labels may be right after all, and then this site's own detector must learn them.
            prepared = self._prepare(task.plan, self.holding)
        model, notes = prepared.half.personalise(shared.model, shared.calibration.shift, task.class_counts)
        hybrid = shared.replace(model=model, site=self.name, notes=(*notes, *warnings))
        return calibrated(task.plan, self.holding, hybrid)

    def _releases(self, prepared: Prepared) -> Releases | None:
        recipe = prepared.plan.recipe
        if not recipe.private:
            return None
        self.ledger = self.ledger or Ledger(recipe.privacy.epsilon, recipe.privacy.delta)
        releases = Releases(recipe, self.ledger, self._split, self.state.noised_rows)
        if not releases.rows:
            self.remember(self.state.replace(noised_rows=releases.count(len(prepared.local.train))))
        return replace(releases, rows=self.state.noised_rows)


def site_secret(seed: int, name: str) -> int:
    """In a simulation, sites' secret seeds follow from the run's, so that it repeats."""
    return int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:16])
