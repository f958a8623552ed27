"""What local training minimises: the recipe's loss, and the batch that it is given."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fedids.errors import InputError
from fedids.learners.networks.network import Network, join
from fedids.models.layers import Mode
from fedids.recipes.losses import Loss, Standard
from fedids.recipes.network import Minimising


class Given(NamedTuple):
    """What a loss knows of the round, beside its rows. None leaves a part out of the compiled step."""

    # Added to the logits. Minus a large number takes a class out of training.
    bias: np.ndarray | None = None
    class_weights: np.ndarray | None = None
    # The built-in loss uses none of the rest.
    shared: np.ndarray | None = None
    previous: np.ndarray | None = None
    site_counts: np.ndarray | None = None
    class_counts: np.ndarray | None = None
    round: np.int32 | None = None

    @classmethod
    def balancing(cls, loss: Minimising, federation_counts: np.ndarray, own_counts: np.ndarray) -> "Given":
        """A negative count marks a class that the model knows from an earlier run and that no site holds now."""
        kept = federation_counts < 0
        bias = weights = None
        if loss.logit_adjustment or kept.any():
            smoothed = federation_counts.clip(0) + 1
            bias = np.where(kept, -1e4, loss.logit_adjustment * np.log(smoothed / smoothed.sum())).astype(np.float32)
        if loss.class_weights:
            weights = np.maximum(own_counts, 1) ** -float(loss.class_weights)
            weights = (weights * max(own_counts.sum(), 1) / max(weights @ own_counts, 1e-30)).astype(np.float32)
        return cls(bias, weights)


@dataclass(frozen=True)
class Objective:
    network: Network
    loss: Loss = field(default_factory=Standard)
    adversarial: float = 0

    @property
    def built_in(self) -> bool:
        return type(self.loss) is Standard

    def rows(self, parameters: list[jax.Array], x: jax.Array, y: jax.Array, given: Given, mode: Mode) -> jax.Array:
        batch = _Batch(self.network, given, x, y, _Pass(self.network, parameters, x, mode, given.bias))
        losses = self.loss.rows(batch)
        if jnp.shape(losses) != y.shape:
            raise InputError(
                f"{type(self.loss).__name__}.rows gave shape {jnp.shape(losses)} for {len(y)} rows. "
                "It must give one loss for each row, and not their mean."
            )
        if given.class_weights is not None:
            losses *= jax.nn.one_hot(y, len(given.class_weights)) @ given.class_weights
        return losses + mode.penalty

    def gradient(
        self, parameters: list[jax.Array], x: jax.Array, y: jax.Array, given: Given, seed: jax.Array
    ) -> tuple[list[jax.Array], list[jax.Array]]:
        """The gradient of the mean loss, and the batch's normalisation statistics."""

        def loss(parameters: list[jax.Array], x: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
            mode = Mode(seed)
            return self.rows(parameters, x, y, given, mode).mean(), mode.batch_statistics

        if not self.adversarial:
            return jax.grad(loss, has_aux=True)(parameters, x)
        # FGSM training (Goodfellow et al. 2015): half the loss is on rows pushed the worst way.
        (clean, push), statistics = jax.grad(loss, (0, 1), has_aux=True)(parameters, x)
        attacked, _ = jax.grad(loss, has_aux=True)(parameters, x + self.adversarial * jnp.sign(push))
        return [(a + b) / 2 for a, b in zip(clean, attacked, strict=True)], statistics


class _Pass:
    """The `Pass` of `fedids.recipes.losses`."""

    def __init__(self, network: Network, parameters: list[jax.Array], x: jax.Array, mode: Mode, bias: Any) -> None:
        self._parameters, self._mode = parameters, mode
        outputs = network.model(parameters)(x, mode)
        self.outputs = outputs if bias is None else outputs + bias

    @property
    def weights(self) -> jax.Array:
        return join(self._parameters)

    @property
    def features(self) -> jax.Array:
        if not self._mode.dense:
            raise InputError("The loss reads `features`, and the model has no fedids.models.layers.Dense. End in one.")
        last_inputs, _ = self._mode.dense[-1]
        return last_inputs


@dataclass
class _Batch:
    """The `Batch` of `fedids.recipes.losses`."""

    _network: Network
    _given: Given
    inputs: jax.Array
    labels: jax.Array
    local: _Pass

    @cached_property
    def shared(self) -> _Pass:
        return self._fixed(self._given.shared)

    @cached_property
    def previous(self) -> _Pass:
        if self._given.previous is None:
            raise InputError("The loss reads `batch.previous`. Add `remembers = True` to its class.")
        return self._fixed(self._given.previous)

    @property
    def site_counts(self) -> Any:
        return self._given.site_counts

    @property
    def class_counts(self) -> Any:
        return self._given.class_counts

    @property
    def round(self) -> Any:
        return self._given.round

    def standard(self, outputs: Any = None) -> jax.Array:
        outputs = self.local.outputs if outputs is None else outputs
        if self._network.reconstructs:
            return jnp.square(outputs - self.inputs).mean(axis=1)
        return -(jax.nn.log_softmax(outputs) * jax.nn.one_hot(self.labels, outputs.shape[1])).sum(axis=1)

    def _fixed(self, weights: Any) -> _Pass:
        """As in scoring: without dropout, and with the running statistics."""
        parameters, statistics = self._network.split(weights)
        inputs = jax.lax.stop_gradient(self.inputs)
        return _Pass(self._network, parameters, inputs, Mode(statistics=statistics), self._given.bias)
