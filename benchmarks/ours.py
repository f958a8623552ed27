"""The fedids side of training.py and models.py, through the public API. Arguments: rows, sites, rounds, recipe."""

import sys
import time

import numpy as np
import polars as pl
import workload

import fedids

NAMES = np.array(["benign", *(f"class-{i}" for i in range(1, workload.CLASSES))])
# The peers neither validate nor build a detector for each site.
BARE = {"validation_fraction": 0, "hybrid_steps": 0}
MODELS = {
    "cnn": ("fedavg", BARE | {"model": "cnn"}),
    "lstm": ("iot-lstm", BARE),
    "transformer": ("iot-transformer", BARE | {"epochs": 1}),
    # These must hold some rows back for their threshold. They train on the 72 columns, as the PyTorch loop does.
    **{
        model: ("autoencoder", {"model": model, "encoding": "zscore", "epochs": 5, "hybrid_steps": 0})
        for model in ("autoencoder", "vae")
    },
}


def frame(values):
    return pl.DataFrame(values, schema=[f"x{i}" for i in range(workload.INPUTS)], orient="row")


def train(data, recipe, settings, sites, rounds):
    """The run, and its steady rows a second by the wall clock."""
    ends = []
    run = fedids.train(
        data,
        recipe=recipe,
        settings=settings | {"rounds": rounds},
        sites=sites,
        split="iid",
        test_fraction=0,
        on_round=lambda _: ends.append(time.perf_counter()),
    )
    return run, workload.steady(ends, run.metrics["rounds"][-1]["rows_trained"])


def main():
    (rows, sites, rounds), name = workload.arguments(), sys.argv[4]
    values, labels = workload.make_rows(rows)
    data = frame(values)
    if name not in ("autoencoder", "vae"):
        data = data.with_columns(label=pl.Series(NAMES).gather(labels))
    run, speed = train(data, *MODELS.get(name, (name, BARE if name == "fedavg" else {})), sites, rounds)
    # The classes are stored in the order of NAMES.
    accuracy = workload.accuracy(lambda values: run.detector().predict_proba(frame(values)).argmax(axis=1))
    workload.report(speed=speed, accuracy=accuracy)


if __name__ == "__main__":
    main()
