"""A plain PyTorch training loop for each model named, with one thread or one a core, whichever is faster."""

import os
import sys
import time
from functools import partial

import torch
import workload
from peers import torch_models as models

STEPS = 50
# The model, optimiser and batch size of each fedids recipe.
SETUPS = {
    "cnn": (models.cnn, models.sgd, 32),
    "lstm": (models.lstm, partial(torch.optim.Adam, lr=0.001, weight_decay=1e-4), 128),
    "transformer": (models.transformer, partial(torch.optim.Adam, lr=0.0005, weight_decay=1e-4), 128),
    "autoencoder": (models.Autoencoder, partial(torch.optim.Adam, lr=0.003), 128),
    "vae": (partial(models.Autoencoder, variational=True), partial(torch.optim.Adam, lr=0.003), 128),
}


def speed(name, threads):
    torch.set_num_threads(threads)
    build, optimise, batch = SETUPS[name]
    model, (x, y), ends = build(), map(torch.from_numpy, workload.make_rows(STEPS * batch)), []
    optimiser = optimise(model.parameters())
    for _ in range(8):
        models.epoch(model, optimiser, x, y, batch)
        ends.append(time.perf_counter())
    return workload.steady(ends, len(x))


if __name__ == "__main__":
    choices = {1, len(os.sched_getaffinity(0))}
    workload.report(**{name: max(speed(name, threads) for threads in choices) for name in sys.argv[1:]})
