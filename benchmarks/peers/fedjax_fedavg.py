"""FedJAX's own FedAvg, compiled step by step as it ships.

Its FedAvg carries no model state, so it is spared batch normalisation's running statistics.
"""

import time
from itertools import pairwise

import jax
import jax.numpy as jnp
import optax
import workload

# FedJAX 0.0.17 still uses this name, which JAX has dropped.
jax.tree_map = jax.tree.map

import fedjax  # noqa: E402
from fedjax.algorithms import fed_avg  # noqa: E402


def initial():
    pairs, draw = pairwise((workload.INPUTS, *workload.HIDDEN, workload.CLASSES)), jax.nn.initializers.glorot_uniform()
    layers = [[draw(jax.random.key(a), (a, b)), jnp.zeros(b)] for a, b in pairs]
    return [[weight, bias, jnp.ones_like(bias)] for weight, bias in layers[:-1]] + layers[-1:]


def forward(parameters, x, key=None):
    *hidden, (last, last_bias) = parameters
    for i, (weight, bias, gain) in enumerate(hidden):
        x = jax.nn.relu(jax.nn.standardize(x @ weight, axis=0) * gain + bias)
        if key is not None:
            kept = jax.random.bernoulli(jax.random.fold_in(key, i), 1 - workload.DROPOUT, x.shape)
            x = jnp.where(kept, x / (1 - workload.DROPOUT), 0)
    return x @ last + last_bias


def loss(parameters, batch, key):
    return optax.softmax_cross_entropy_with_integer_labels(forward(parameters, batch["x"], key), batch["y"]).mean()


def main():
    rows, sites, rounds = workload.arguments()
    data = [fedjax.ClientDataset({"x": x, "y": y.astype("int32")}) for x, y in workload.site_rows(rows, sites)]
    algorithm = fed_avg.federated_averaging(
        jax.jit(jax.grad(loss)),
        fedjax.optimizers.sgd(workload.RATE, workload.MOMENTUM),
        fedjax.optimizers.sgd(1.0),
        fedjax.ShuffleRepeatBatchHParams(batch_size=workload.BATCH),
    )
    state, ends = algorithm.init(initial()), []
    for number in range(rounds):
        keys = jax.random.split(jax.random.PRNGKey(number), sites)
        state, _ = algorithm.apply(state, list(zip(range(sites), data, keys, strict=True)))
        jax.block_until_ready(state.params)
        ends.append(time.perf_counter())
    accuracy = workload.accuracy(lambda values: forward(state.params, values).argmax(1))
    workload.report(speed=workload.steady(ends, rows), accuracy=accuracy)


if __name__ == "__main__":
    main()
