"""Each model against a plain PyTorch loop on the same cores: python benchmarks/models.py

Both train the same architecture with the same optimiser and batch size on the same synthetic rows. fedids runs whole
rounds of a federation of four sites; PyTorch runs only its steps. One loop gains little from a second core, whereas
sites run side by side, so the first table gives each a single core.
"""

import argparse
import os
import tempfile

from contender import print_table, run

MODELS = ("cnn", "lstm", "transformer", "autoencoder", "vae")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=32_768)
    parser.add_argument("--rounds", type=int, default=4, help="at least 2")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS)
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as home:
        for count in sorted({1, len(cores)}):
            pinned = ["taskset", "-c", ",".join(map(str, cores[:count]))]
            theirs = run("peers.torch_loop", options.only, home, wrapper=pinned)
            rows = []
            for model in options.only:
                ours = run("ours", [options.rows, 4, options.rounds, model], home, wrapper=pinned)["speed"]
                rows.append([model, f"{ours:,.0f}", f"{theirs[model]:,.0f}", f"{ours / theirs[model]:.1f}"])
            print(f"Synthetic rows a second; cores: {count}\n")
            print_table(["Model", "fedids", "PyTorch", "Times as fast"], rows)


if __name__ == "__main__":
    main()
