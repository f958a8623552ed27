"""A small study on two synthetic tables."""

import json

import numpy as np
import polars as pl

from fedids import api

CENTRES = {"benign": (0, 0), "DDoS": (5, 0), "PortScan": (0, 5), "Backdoor": (5, 5)}
HEAD = """
[data]
north = "north.csv"
south = "south.csv"
[settings]
rounds = 4
sites = 2
classes = "family"
"""
# Lines that follow HEAD, to make every variant a small network.
NETWORK = """
recipe = "network"
steps = 120
hidden = [8]
edges = 4
hybrid_steps = 0
"""


def write_flows(path, sizes, seed, shift=0):
    labels = np.repeat(list(CENTRES), sizes)
    values = np.random.default_rng(seed).normal([CENTRES[label] for label in labels]) + 20 + shift
    pl.DataFrame({"x": values[:, 0], "y": values[:, 1], "label": labels}).write_csv(path)
    return labels


def written(folder, variants, top=""):
    (folder / "s.toml").write_text(top + HEAD + variants)
    return folder / "s.toml"


def run(folder, variants, top="", **options):
    return api.study(written(folder, variants, top), folder / "out", **options)


def cell(folder, file):
    return json.loads((folder / "out" / file).read_text())


def rows(folder, file, part):
    split = pl.read_parquet(folder / "out" / cell(folder, file)["metrics"]["split"])
    return split.filter(part=part)["row"].to_list()
