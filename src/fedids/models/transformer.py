"""A Transformer encoder over a flow's inputs, cut into four tokens."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from fedids.models.layers import Dense, Mode, Perceptron
from fedids.recipes.schema import Recipe

TOKENS, WIDTH, HEADS = 4, 64, 4

_ANGLES = np.arange(TOKENS)[:, None] / 10_000 ** (np.arange(0, WIDTH, 2) / WIDTH)
POSITIONS = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], axis=2).reshape(TOKENS, 1, WIDTH).astype(np.float32)


class Attention(eqx.Module):
    """Takes all rows' first tokens, then all their second tokens, and so on, as one matrix."""

    query: Dense
    key: Dense
    value: Dense
    output: Dense

    def __init__(self, rng: np.random.Generator):
        self.query, self.key, self.value, self.output = (Dense(WIDTH, WIDTH, rng) for _ in range(4))

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        # With four tokens, products of elements beat thousands of 4 by 4 matrix products.
        q, k, v = (part(x, mode).reshape(TOKENS, -1, WIDTH // HEADS) for part in (self.query, self.key, self.value))
        shares = jax.nn.softmax((q[None] * k[:, None]).sum(axis=3) * (WIDTH // HEADS) ** -0.5, axis=0)
        mixed = sum(shares[token, :, :, None] * v[token] for token in range(TOKENS))
        return self.output(jnp.reshape(mixed, x.shape), mode)


class LayerNorm(eqx.Module):
    gain: np.ndarray
    bias: np.ndarray

    def __init__(self) -> None:
        self.gain, self.bias = np.ones(WIDTH, np.float32), np.zeros(WIDTH, np.float32)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = x - x.mean(axis=1, keepdims=True)
        return x * jax.lax.rsqrt(jnp.square(x).mean(axis=1, keepdims=True) + 1e-5) * self.gain + self.bias


class Block(eqx.Module):
    attention: Attention
    feed_forward: Perceptron
    norms: tuple[LayerNorm, LayerNorm]

    def __init__(self, hidden: int, recipe: Recipe, rng: np.random.Generator):
        self.attention = Attention(rng)
        self.feed_forward = Perceptron((WIDTH, hidden, WIDTH), recipe, rng)
        self.norms = LayerNorm(), LayerNorm()

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        x = self.norms[0](x + self.attention(x, mode))
        return self.norms[1](x + self.feed_forward(x, mode))


class Transformer(eqx.Module):
    embedding: Dense
    blocks: list[Block]
    head: Dense

    def __init__(self, inputs: int, outputs: int, recipe: Recipe, rng: np.random.Generator):
        self.embedding = Dense(-(-inputs // TOKENS), WIDTH, rng)
        self.blocks = [Block(hidden, recipe, rng) for hidden in recipe.hidden]
        self.head = Dense(WIDTH, outputs, rng)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        rows, inputs = x.shape
        tokens = jnp.pad(x, ((0, 0), (0, -inputs % TOKENS))).reshape(rows, TOKENS, -1).swapaxes(0, 1)
        x = self.embedding(tokens.reshape(TOKENS * rows, -1), mode)
        x = (x.reshape(TOKENS, rows, WIDTH) + POSITIONS).reshape(-1, WIDTH)
        for block in self.blocks:
            x = block(x, mode)
        return self.head(x.reshape(TOKENS, rows, WIDTH).mean(axis=0), mode)
