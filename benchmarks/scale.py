"""Whole-process time and peak memory as inputs grow, on synthetic flows: python benchmarks/scale.py PART...

The parts are `commands` (Zeek logs of 10,000 to 10 million flows), `rows` (1 and 47 million rows in the CIC-IoT2023
layout; it needs 7 GB in the folder for temporary files) and `sites` (1,000 of them).
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from contender import print_table
from scoring import measure

from fedids.flows.formats.datasets import CIC_IOT2023
from fedids.flows.synthetic import write_log

FEDIDS = [sys.executable, "-m", "fedids"]


def commands(folder, sizes=(10_000, 1_000_000, 10_000_000)):
    rows = {}
    for size in sizes:
        log, run = write_log(folder / "flows.log", seed=4, flows=size, labelled=True), folder / f"run-{size}"
        for name, arguments in {
            "train, 4 sites": ["train", log, "--sites=4", f"--out={run}"],
            "inspect": ["inspect", log],
            "evaluate": ["evaluate", run, log],
            "detect": ["detect", run, log],
            "explain": ["explain", run, log, "--row=5000"],
            "adapt": ["adapt", run, log, "--site=new", f"--out={run}-new", "--force"],
        }.items():
            seconds, peak = measure([*FEDIDS, *arguments], 3 if name == "detect" and size == sizes[0] else 1)
            rows.setdefault(name, []).append(f"{seconds:.1f} s, {peak:,.0f} MB")
    print_table(["Command", *(f"{size:,} flows" for size in sizes)], [[name, *cells] for name, cells in rows.items()])
    print(f"fedids --help: {measure([*FEDIDS, '--help'], 5)[0]:.2f} s\n")


def write_iot(path, count):
    rng, names = np.random.default_rng(0), [names.split(",")[0].split("|")[0] for names in CIC_IOT2023.classes.values()]
    labels, columns = rng.integers(len(names), size=count), list(CIC_IOT2023.named)
    values = np.exp(rng.normal(size=(len(names), len(columns)))[labels] + 3 * rng.normal(size=(count, len(columns))))
    table = pl.DataFrame(values, schema=columns, orient="row").with_columns(label=pl.Series(names).gather(labels))
    table.write_csv(path, float_precision=2)
    return path


def rows(folder):
    """The large input is 47 links to the small one, which fedids reads like any other files."""
    one, table = write_iot(folder / "one.csv", 1_000_000), []
    (folder / "many").mkdir()
    for i in range(47):
        os.link(one, folder / "many" / f"part-{i}.csv")
    for count, data in ((1_000_000, one), (47_000_000, folder / "many")):
        seconds, peak = measure([*FEDIDS, "train", data, "--sites=10", f"--out={folder / str(count)}"])
        rounds = json.loads((folder / str(count) / "metrics.json").read_text())["rounds"]
        training, trained = (sum(record[key] for record in rounds) for key in ("seconds", "rows_trained"))
        per_row = (seconds - training) / count, training / trained
        table.append([f"{count:,}", f"{seconds:.0f}", *(f"{1e6 * time:.2f}" for time in per_row), f"{peak:,.0f}"])
    print_table(["Rows", "Seconds", "µs a row, all but rounds", "µs a row trained", "Peak memory (MB)"], table)


def sites(folder):
    data, table = write_iot(folder / "sites.csv", 200_000), []
    for rounds in (3, 9):
        arguments = ["train", data, "--sites=1000", f"--set=rounds={rounds}", f"--out={folder / f'sites-{rounds}'}"]
        seconds, peak = measure([*FEDIDS, *arguments])
        table.append([str(rounds), f"{seconds:.0f}", f"{peak:,.0f}"])
    print_table(["Rounds with 1,000 sites", "Seconds", "Peak memory (MB)"], table)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("commands", "rows", "sites"):
        with tempfile.TemporaryDirectory() as scratch:
            {"commands": commands, "rows": rows, "sites": sites}[part](Path(scratch))
