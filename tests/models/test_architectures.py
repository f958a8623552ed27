"""Our hand-written layers against Equinox's and JAX's own."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fedids.models import cnn, lstm, transformer
from fedids.models.autoencoder import NOISE, Vae
from fedids.models.catalogue import MODELS
from fedids.models.layers import Hidden, Mode
from fedids.recipes.layers import Layers
from fedids.recipes.load import NAMED, load_recipe
from tests.learners.networks.toys import network, plain

KEY = jax.random.key(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def shaken(module, rng):
    """Biases start at zero and gains at one, which would hide a mistake in their use."""
    return jax.tree.map(lambda array: array + rng.normal(0, 0.1, array.shape).astype(np.float32), module)


def ours(layer, x):
    return jax.jit(lambda x: layer(x, Mode()))(x)


def test_lstm_is_a_full_cell_from_a_zero_state(rng):
    cell, x = shaken(lstm.Cell(6, 5, rng), rng), rng.normal(size=(7, 6)).astype(np.float32)
    full = eqx.nn.LSTMCell(6, 5, key=KEY)
    # The reference keeps its own forget gate and recurrent weights.
    weight = np.vstack([cell.entry.weight.T, full.weight_ih[5:10], cell.candidate.weight.T, cell.exit.weight.T])
    bias = np.hstack([cell.entry.bias, full.bias[5:10], cell.candidate.bias, cell.exit.bias])
    full = eqx.tree_at(lambda c: (c.weight_ih, c.bias), full, (weight, bias))
    expected = jax.jit(jax.vmap(lambda row: full(row, (jnp.zeros(5), jnp.zeros(5)))[0]))(x)
    np.testing.assert_allclose(ours(cell, x), expected, atol=1e-6)


def test_transformer_is_a_stack_of_reference_layers(rng):
    model = shaken(transformer.Transformer(10, 3, Layers(hidden=(8, 12)), rng), rng)
    x = rng.normal(size=(5, 10)).astype(np.float32)
    biases = {f"use_{name}_bias": True for name in ("query", "key", "value", "output")}
    attention, norm = eqx.nn.MultiheadAttention(4, 64, **biases, key=KEY), eqx.nn.LayerNorm(64)
    angles = [[place / 10_000 ** (2 * (i // 2) / 64) for i in range(64)] for place in range(4)]
    positions = np.where(np.arange(64) % 2, np.cos(angles), np.sin(angles)).astype(np.float32)

    def loaded(reference, where, layers):
        arrays = [array.T for layer in layers for array in jax.tree.leaves(layer)]
        return eqx.tree_at(lambda m: [a for part in where(m) for a in (part.weight, part.bias)], reference, arrays)

    def reference(row):
        tokens = jnp.pad(row, (0, 2)).reshape(4, 3) @ model.embedding.weight + model.embedding.bias + positions
        for block in model.blocks:
            own = block.attention
            attend = loaded(
                attention,
                lambda a: (a.query_proj, a.key_proj, a.value_proj, a.output_proj),
                (own.query, own.key, own.value, own.output),
            )
            first, second = (jax.vmap(loaded(norm, lambda n: [n], [layer])) for layer in block.norms)
            tokens = first(tokens + attend(tokens, tokens, tokens))
            tokens = second(tokens + block.feed_forward(tokens, Mode()))
        return tokens.mean(axis=0) @ model.head.weight + model.head.bias

    np.testing.assert_allclose(ours(model, x), jax.jit(jax.vmap(reference))(x), atol=1e-4)


@pytest.mark.parametrize("length", [1, 8, 13])
def test_convolution_is_xlas(rng, length):
    layer, x = shaken(Hidden(8 * 3, 5, Layers(), rng), rng), rng.normal(size=(2, length, 3)).astype(np.float32)
    kernel, padding = layer.dense.weight.reshape(8, 3, 5), [(0, 4 + -length % 4)]
    expected = jax.lax.conv_general_dilated(x, kernel, [4], padding, dimension_numbers=("NWC", "WIO", "NWC"))
    found = ours(lambda x, mode: cnn.convolve(layer, x, mode), x)
    np.testing.assert_allclose(found, np.maximum(np.asarray(expected) + layer.dense.bias, 0), atol=1e-5)


def test_vae_adds_the_divergence_of_its_code(rng):
    model, x = Vae(6, 2, Layers(hidden=(8, 3)), rng), rng.normal(size=(4, 6)).astype(np.float32)
    mean, log_deviation = np.split(np.asarray(ours(model.encoder, x), np.float64), 2, axis=1)
    codes = mean + np.exp(log_deviation) * (noise := rng.normal(size=(100_000, 4, 3)))
    sampled = (codes**2 / 2 - noise**2 / 2 - log_deviation).sum(axis=2).mean(axis=0)
    penalty = jax.jit(lambda seed: (model(x, mode := Mode(seed)), mode.penalty)[1])(np.uint32(0))
    np.testing.assert_allclose(np.asarray(penalty) * 6 / (2 * NOISE), sampled, rtol=0.03, atol=0.01)


def test_hashed_randomness_has_the_right_moments_and_does_not_repeat():
    @jax.jit
    def draw(seed):
        mode, ones = Mode(seed), jnp.ones((200, 200))
        return jnp.stack([mode.dropout(ones, 0.3), mode.dropout(ones, 0.3), mode.normal(ones.shape)]).reshape(3, -1)

    draws = np.vstack([draw(np.uint32(seed)) for seed in (0, 1)])
    np.testing.assert_allclose(draws.mean(axis=1), [1, 1, 0] * 2, atol=0.02)
    np.testing.assert_allclose(draws.var(axis=1), [0.3 / 0.7, 0.3 / 0.7, 1] * 2, rtol=0.03)
    np.testing.assert_allclose(np.corrcoef(draws), np.eye(6), atol=0.025)


@pytest.mark.parametrize("name", list(MODELS))
def test_every_model_honours_its_settings(name):
    def traced(**settings):
        built, mode = network(plain(model=name, **settings), 5, 3), Mode(np.uint32(0))
        model = built.model(built.split(built.initial(0))[0])
        jax.eval_shape(lambda x: model(x, mode), np.zeros((2, 5), np.float32))
        return built.trained, mode.draws, len(mode.batch_statistics)

    (size, draws, norms), (_, more_draws, more_norms) = traced(), traced(dropout=0.5, batch_norm=True)
    assert size < traced(hidden=(9, 8))[0]
    assert draws < more_draws
    assert norms == 0 < more_norms


@pytest.mark.parametrize("name", NAMED)
def test_named_recipes_are_valid(name):
    assert load_recipe(name).model in ("trees", *MODELS)


def test_the_anomlocal_network_is_the_size_of_the_papers():
    assert network(load_recipe("anomlocal"), 72, 10).trained == pytest.approx(18_912, rel=0.03)
