"""Models that learn to reproduce normal flows, and so need no labels. The last hidden width is that of the code."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from fedids.models.layers import Mode, Perceptron
from fedids.recipes.layers import Layers

# The variance of the VAE's Gaussian likelihood. Encoded inputs vary by about 0.1, so at 1 it would ignore its code.
NOISE = 0.01


class Autoencoder(eqx.Module):
    encoder: Perceptron
    decoder: Perceptron

    def __init__(self, inputs: int, outputs: int, layers: Layers, rng: np.random.Generator):
        self.encoder, self.decoder = _halves(inputs, 1, layers, rng)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        return self.decoder(self.encoder(x, mode), mode)


class Vae(eqx.Module):
    """Kingma and Welling 2014. Scoring decodes the code's mean, so a flow always gets the same score."""

    encoder: Perceptron
    decoder: Perceptron

    def __init__(self, inputs: int, outputs: int, layers: Layers, rng: np.random.Generator):
        self.encoder, self.decoder = _halves(inputs, 2, layers, rng)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        code, raw = jnp.split(self.encoder(x, mode), 2, axis=1)
        if mode.training:
            # An extreme flow must not overflow the variance.
            log_deviation = jnp.clip(raw, -10, 3)
            deviation = jnp.exp(log_deviation)
            divergence = ((code**2 + deviation**2 - 1) / 2 - log_deviation).sum(axis=1)
            # The negative evidence lower bound, on the scale of the mean squared error.
            mode.penalty = divergence * (2 * NOISE / x.shape[1])
            code += deviation * mode.normal(code.shape)
        return self.decoder(code, mode)


def _halves(inputs: int, per_code: int, layers: Layers, rng: np.random.Generator) -> tuple[Perceptron, Perceptron]:
    *outer, code = layers.hidden
    outer = outer or [code]
    encoder = Perceptron((inputs, *outer, per_code * code), layers, rng)
    return encoder, Perceptron((code, *outer[::-1], inputs), layers, rng)
