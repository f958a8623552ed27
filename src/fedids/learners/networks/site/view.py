"""A site's rows under one encoder, prepared once and kept between questions."""

from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from fedids.learners.interface import Local, Plan
from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.networks.encoding.fitting import align, inside_fences
from fedids.learners.networks.encoding.resampling import smote
from fedids.learners.networks.encoding.statistics import Sample
from fedids.learners.networks.loop import Trainer
from fedids.learners.networks.network import Network
from fedids.learners.networks.objectives import Given
from fedids.learners.networks.scoring import Scorer
from fedids.learners.networks.stored import network_of
from fedids.learners.rows import CHECK_ROWS, MOST_ROWS, Labelled, Rows
from fedids.learners.scores import Scores, check, empty_check
from fedids.packing import Arrays


@dataclass(eq=False)
class View:
    plan: Plan
    local: Local
    shared_encoder: Arrays

    def suits(self, encoder: Arrays) -> bool:
        held = self.shared_encoder
        return encoder.keys() == held.keys() and all(
            array is held[name] or np.array_equal(array, held[name]) for name, array in encoder.items()
        )

    @cached_property
    def train(self) -> Rows:
        rows = self.local.train
        fences = self.shared_encoder.get("fences")
        return rows if fences is None else rows.where(inside_fences(*rows.sample(), fences))

    @cached_property
    def resampled(self) -> Rows:
        share = self.plan.recipe.network.inputs.smote
        if not share or not len(self.train):
            return self.train
        return Rows.in_memory(*smote(*self.train.sample(), self.plan.fields, share, self.local.secret % 2**32))

    @cached_property
    def encoder(self) -> Encoder:
        """The federation's encoder, with this site's own scaling if the recipe asks for that."""
        encoder = Encoder(**self.shared_encoder)
        # A hybrid keeps the scaling that it was tuned under.
        if encoder.reference is None or encoder.alignment is not None:
            return encoder
        own = self.train if len(self.train) else self.local.every()
        return align(encoder, self.plan.recipe.network.inputs, self.plan.fields, own.sample(MOST_ROWS)[0])

    @cached_property
    def device_encoder(self) -> Encoder:
        # With the encoder already on the device, a round copies nothing but the weights.
        return jax.device_put(self.encoder)

    @cached_property
    def network(self) -> Network:
        return network_of(self.plan, Encoder(**self.shared_encoder))

    @cached_property
    def trainer(self) -> Trainer:
        return Trainer.of(self.plan.recipe, self.network)

    @property
    def base_weight(self) -> float:
        """How much this site's update counts."""
        combining = self.plan.recipe.network.combining
        rows = self.local.privacy.rows if self.local.privacy else len(self.train)
        return min(rows, 1 if combining.weighting == "equal" else combining.weight_limit)

    def given(self, shared: np.ndarray, class_counts: np.ndarray, round: int, previous: np.ndarray | None) -> Given:
        """What the loss knows, in training that starts from the `shared` weights."""
        settings = self.plan.recipe.network.loss
        balances = settings.logit_adjustment or settings.class_weights or min(class_counts.tolist()) < 0
        if self.trainer.objective.built_in and not balances:
            return Given()
        # Through a site's exact counts, one row would change the loss of all the others.
        own = class_counts.clip(0) if self.plan.recipe.private else self.resampled.class_counts(len(class_counts))
        given = Given() if self.network.reconstructs else Given.balancing(settings, class_counts, own)
        if self.trainer.objective.built_in:
            return given
        if settings.function.remembers:
            given = given._replace(previous=shared if previous is None else previous)
        return given._replace(
            shared=shared,
            site_counts=own.astype(np.float32),
            class_counts=class_counts.clip(0).astype(np.float32),
            round=np.int32(round),
        )

    def sample(self) -> Sample:
        classes = len(self.plan.classes)
        return Sample(
            fields=self.plan.fields,
            classes=classes,
            encoder=self.encoder,
            seed=self.local.secret % 2**32,
            train=self.train.sample(MOST_ROWS),
            validation=self._checked,
            class_counts=self.train.class_counts(classes),
            rows=len(self.train),
        )

    def check(self, weights: np.ndarray) -> Arrays:
        """Exact, so under `epsilon` it must not leave the site as it is."""
        values, labels = self._checked
        if not len(labels):
            return empty_check(len(self.plan.classes))
        probabilities = Scorer(self.device_encoder, weights).predict(self.network, values)
        return check(Scores.of(probabilities), labels, self.network.reconstructs)

    @cached_property
    def _checked(self) -> Labelled:
        # In a sample of fixed size, one row would push another out, which privacy does not allow.
        return self.local.validation.sample(None if self.plan.recipe.private else CHECK_ROWS)
