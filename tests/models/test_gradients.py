"""The gradients that are written out equal those that JAX derives from the plain formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fedids.models.gradients import batch_standardised, product, rectified


def plain(x, weight, gain, bias, kept):
    x = jax.nn.standardize(x @ weight, tuple(range(x.ndim - 1)), epsilon=1e-5) * gain + bias
    return jnp.where(kept, jax.nn.relu(x) / 0.7, 0)


def written_out(x, weight, gain, bias, kept):
    return rectified(batch_standardised(product(x, weight), gain, bias)[0], kept, 1 / 0.7)


@pytest.mark.parametrize("rows", [(16,), (4, 3)])
def test_values_and_gradients_are_those_of_the_plain_formulas(rows):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(1, size=shape).astype(np.float32) for shape in [(*rows, 5), (5, 7), (7,), (7,)]]
    kept = rng.random((*rows, 7)) < 0.7

    def results(layer):
        return jax.jit(jax.value_and_grad(lambda arrays: jnp.sin(layer(*arrays, kept)).sum()))(arrays)

    for ours, reference in zip(*map(jax.tree.leaves, (results(written_out), results(plain))), strict=True):
        np.testing.assert_allclose(ours, reference, rtol=1e-3, atol=1e-4)
