"""One round at a site: train, then turn the change in weights into an answer."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedids.learners import noise
from fedids.learners.interface import Privacy
from fedids.learners.networks import batches
from fedids.learners.networks.compression import pack, unpack
from fedids.learners.networks.loop import Guide, Position
from fedids.learners.networks.questions import Train, measured
from fedids.learners.networks.site.view import View
from fedids.learners.scores import accuracy
from fedids.packing import Arrays
from fedids.recipes.network import NetworkSettings


class _Result(NamedTuple):
    weights: np.ndarray
    steps: int
    rows: int


@dataclass(frozen=True)
class LocalRound:
    view: View
    task: Train
    round: int
    # From the last counted round: SCAFFOLD's `variate`, the `residue` that compression held back, and the
    # `previous` weights if the loss wants them.
    carried: Arrays
    rng: np.random.Generator

    @property
    def _settings(self) -> NetworkSettings:
        return self.view.plan.recipe.network

    def run(self) -> tuple[Arrays, Arrays]:
        """The answer, and the arrays to carry on."""
        task, upload, trained = self.task, self._settings.upload, self.view.network.trained
        privacy = self.view.local.privacy
        result = self._train_privately(privacy) if privacy else self._train()
        update = self._protect(result.weights[:trained] - task.weights[:trained])
        weight = np.float32(self._weight(result.weights))
        per_step = self._settings.combining.sends_change_per_step
        span = self.view.trainer.effective_steps(max(result.steps, 1)) if per_step else 1

        carried = dict(self.carried)
        if upload.compressed:
            owed = update + carried["residue"] if "residue" in carried else update
            sent = pack(owed * (weight / span), upload.top_k, upload.quantise)
            update = unpack(sent, trained) * np.float32(span / weight if weight else 0)
            carried["residue"] = owed - update
        else:
            sent = {"update": update * np.float32(weight / span)}
        if task.variate is not None and weight:
            # It follows what was really sent, which is all that the coordinator's variate can follow.
            change = update * np.float32(-1 / (task.rate * span)) - task.variate
            carried["variate"] = change + carried["variate"] if "variate" in carried else change
        if self._settings.loss.function.remembers:
            # Weights that diverged would spoil every later round.
            carried["previous"] = result.weights if np.isfinite(result.weights).all() else task.weights
        answer = {
            "weight": np.asarray(weight),
            "span": np.asarray(weight * span, np.float32),
            "statistics": result.weights[trained:] * weight,
            "rows": np.asarray(result.rows, np.int64),
        }
        return answer | sent | measured(self._settings.defence.combiner, update, float(weight)), carried

    def _train(self) -> _Result:
        view, local, rows = self.view, self._settings.local, self.view.resampled
        if not len(rows):
            return _Result(self.task.weights, 0, 0)
        epochs = int(self.rng.integers(local.min_epochs, local.epochs + 1)) if local.min_epochs else local.epochs
        steps = -(-len(rows) // local.batch) if epochs else self.task.steps
        passes = max(epochs, 1)
        guide = self._guide(steps * passes)
        position = Position(self.task.weights)
        losses = []
        for done in range(1, passes + 1):
            position = view.trainer.train(position, guide, batches.shuffled(rows, steps, local.batch, self.rng))
            if local.patience and len(view.local.validation):
                losses.append(view.check(position.weights)["loss"])
                if done - 1 - np.argmin(losses) >= local.patience:
                    break
        return _Result(position.weights, done * steps, done * (len(rows) if epochs else steps * local.batch))

    def _train_privately(self, privacy: Privacy) -> _Result:
        view, steps, settings = self.view, self.task.steps, self.view.plan.recipe.privacy
        deviation = privacy.pay_for_steps(steps) * settings.row_clip
        drawn = (
            batches.sampled(view.train, settings.sampling, privacy.rows, view.network.trained, deviation)
            for _ in range(steps)
        )
        weights = view.trainer.train(Position(self.task.weights), self._guide(steps), drawn).weights
        return _Result(weights, steps, round(steps * settings.sampling * privacy.rows))

    def _guide(self, steps: int) -> Guide:
        view, task = self.view, self.task
        given = view.given(task.weights, task.class_counts, self.round, self.carried.get("previous"))
        guide = Guide(view.device_encoder, np.float32(task.rate), given)
        if self._settings.combining.algorithm == "fedprox":
            guide = guide._replace(anchor=task.weights, mu=np.float32(self._settings.combining.mu))
        if task.variate is not None:
            drift = task.variate - self.carried["variate"] if "variate" in self.carried else task.variate
            guide = guide._replace(correction=drift * np.float32(view.trainer.effective_steps(steps) / steps))
        return guide

    def _protect(self, update: np.ndarray) -> np.ndarray:
        upload, tamper = self._settings.upload, self.view.local.tamper
        if upload.update_clip:
            update *= upload.update_clip / max(float(np.linalg.norm(update)), upload.update_clip)
        if upload.update_noise:
            update += noise.gaussian(update.shape, upload.update_noise * upload.update_clip)
        return tamper(update, self.rng) if tamper else update

    def _weight(self, weights: np.ndarray) -> float:
        weight, combining = self.view.base_weight, self._settings.combining
        if combining.weighting != "dswa" or not weight:
            return weight
        # DSWA: up to a tenth more for accuracy, and early in the run up to half more for holding rare classes.
        counts = self.task.class_counts
        rare = (counts > 0) & (counts < counts.sum() / (4 * len(counts)))
        held = (self.view.train.class_counts(len(counts))[rare] / counts[rare]).clip(max=1).max(initial=0)
        boost = 1 + 0.5 * held * (1 - (self.round - 1) / self._settings.rounds)
        merit = 1 + 0.1 * (accuracy(self.view.check(weights)) or 0)
        return min(weight * boost * merit, combining.weight_limit)
