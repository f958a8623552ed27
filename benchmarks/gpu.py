"""The networks on a GPU beside the same machine's processor: python benchmarks/gpu.py

It needs a JAX that can use the GPU. The jobs are those of training.py and models.py, on synthetic rows, and one with a
wide network and large batches. Each is trained once on each kind of device.
"""

import argparse
import os
import tempfile

from contender import print_table, run

# Rows, sites, rounds, and the job's name in ours.py.
JOBS = (
    (176_000, 10, 4, "fedavg"),
    (176_000, 10, 4, "network"),
    (32_768, 4, 4, "cnn"),
    (32_768, 4, 4, "lstm"),
    (32_768, 4, 4, "transformer"),
    (32_768, 4, 4, "autoencoder"),
    (400_000, 4, 4, "wide"),
)
DEVICES = {"cuda": "GPU", "cpu": f"{len(os.sched_getaffinity(0))} cores"}


def main():
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    # The driver's libraries are found through these.
    inherited = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    table = []
    with tempfile.TemporaryDirectory() as home:
        for job in JOBS:
            results = [run("ours", job, home, environment=inherited | {"JAX_PLATFORMS": each}) for each in DEVICES]
            speeds = [f"{result['speed']:,.0f}" for result in results]
            table.append([job[-1], *speeds, *(f"{result['seconds']:.1f}" for result in results)])
    names = DEVICES.values()
    print_table(["Job", *(f"Rows a second: {name}" for name in names), *(f"Seconds: {name}" for name in names)], table)


if __name__ == "__main__":
    main()
