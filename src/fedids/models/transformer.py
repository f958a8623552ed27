"""A Transformer encoder over a flow's inputs, cut into four tokens."""

from collections.abc import Sequence
from functools import reduce

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from fedids.models.layers import Dense, Mode, Perceptron
from fedids.recipes.layers import Layers

TOKENS, WIDTH, HEADS = 4, 64, 4

# A product with this sums each head's columns, and one with its transpose spreads a head's value over them.
_HEAD_OF = np.repeat(np.eye(HEADS, dtype=np.float32), WIDTH // HEADS, axis=0)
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
        # XLA is slow at tiny batched products and at sums along short axes, so the 16 pairs of tokens are spelt out.
        queries, keys, values = (jnp.split(part(x, mode), TOKENS) for part in (self.query, self.key, self.value))
        pairs = jnp.concatenate([query * key for key in keys for query in queries])
        scores = jnp.split(pairs @ (_HEAD_OF * (WIDTH // HEADS) ** -0.5), TOKENS)
        shares = jnp.split(jnp.concatenate(_softmax(scores)) @ _HEAD_OF.T, TOKENS**2)
        mixed = [reduce(jnp.add, map(jnp.multiply, shares[query::TOKENS], values)) for query in range(TOKENS)]
        return self.output(jnp.concatenate(mixed), mode)


def _softmax(scores: Sequence[jax.Array]) -> list[jax.Array]:
    top = jax.lax.stop_gradient(reduce(jnp.maximum, scores))
    powers = [jnp.exp(score - top) for score in scores]
    scale = 1 / reduce(jnp.add, powers)
    return [power * scale for power in powers]


class LayerNorm(eqx.Module):
    gain: np.ndarray
    bias: np.ndarray

    def __init__(self) -> None:
        self.gain = np.ones(WIDTH, np.float32)
        self.bias = np.zeros(WIDTH, np.float32)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = x - x.mean(axis=1, keepdims=True)
        return x * jax.lax.rsqrt(jnp.square(x).mean(axis=1, keepdims=True) + 1e-5) * self.gain + self.bias


class Block(eqx.Module):
    attention: Attention
    feed_forward: Perceptron
    norms: tuple[LayerNorm, LayerNorm]

    def __init__(self, hidden: int, layers: Layers, rng: np.random.Generator):
        self.attention = Attention(rng)
        self.feed_forward = Perceptron((WIDTH, hidden, WIDTH), layers, rng)
        self.norms = LayerNorm(), LayerNorm()

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        x = self.norms[0](x + self.attention(x, mode))
        return self.norms[1](x + self.feed_forward(x, mode))


class Transformer(eqx.Module):
    embedding: Dense
    blocks: list[Block]
    head: Dense

    def __init__(self, inputs: int, outputs: int, layers: Layers, rng: np.random.Generator):
        self.embedding = Dense(-(-inputs // TOKENS), WIDTH, rng)
        self.blocks = [Block(hidden, layers, rng) for hidden in layers.hidden]
        self.head = Dense(WIDTH, outputs, rng)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        rows, inputs = x.shape
        tokens = jnp.pad(x, ((0, 0), (0, -inputs % TOKENS))).reshape(rows, TOKENS, -1).swapaxes(0, 1)
        x = self.embedding(tokens.reshape(TOKENS * rows, -1), mode)
        x = (x.reshape(TOKENS, rows, WIDTH) + POSITIONS).reshape(-1, WIDTH)
        for block in self.blocks:
            x = block(x, mode)
        return self.head(x.reshape(TOKENS, rows, WIDTH).mean(axis=0), mode)
