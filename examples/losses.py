"""Three losses. Try: fedids train DATA --out RUN --module losses.py --recipe fedavg --set loss=calibrated"""

import jax
import jax.numpy as jnp
import optax

import fedids
from fedids.parts import Loss, setting


class Proximal(Loss):
    """FedProx: stay near the global weights. It equals the built-in `algorithm=fedprox`."""

    between_sites = True
    pull: float = setting(0.01, "Strength of the pull toward the global weights.", ge=0)

    def rows(self, batch):
        distance = jnp.square(batch.local.weights - batch.shared.weights).sum()
        return batch.standard() + self.pull / 2 * distance


class Calibrated(Loss):
    """After FedLC: a class that is rare at this site must win by a wider margin."""

    calibration: float = setting(1, "How much the site's class counts shift the logits.", ge=0)

    def rows(self, batch):
        margins = jnp.maximum(batch.site_counts, 1e-8) ** -0.25
        return batch.standard(batch.local.outputs - self.calibration * margins)


class Contrastive(Loss):
    """After MOON: a row's features should be more like the global model's than like this site's last model's."""

    remembers = True
    between_sites = True
    contrast: float = setting(1, "Weight of the contrastive term.", ge=0)
    temperature: float = setting(0.5, "Lower makes the contrast sharper.", gt=0)

    def rows(self, batch):
        toward = optax.cosine_similarity(batch.local.features, batch.shared.features, epsilon=1e-8)
        away = optax.cosine_similarity(batch.local.features, batch.previous.features, epsilon=1e-8)
        return batch.standard() + self.contrast * jax.nn.softplus((away - toward) / self.temperature)


fedids.register_loss("proximal", Proximal)
fedids.register_loss("calibrated", Calibrated)
fedids.register_loss("contrastive", Contrastive)
