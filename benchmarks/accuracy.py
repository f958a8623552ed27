"""A recipe, by default `network`, beside its baselines on real data: 10 sites, Dirichlet 0.1, test rows."""

import argparse
import os
from pathlib import Path

from contender import print_table
from figures import get, mean_and_spread

import fedids

SETS = {
    "UNSW-NB15": "unsw-nb15/UNSW_NB15_training-set.zip",
    "TON_IoT": "ton-iot/train_test_network.parquet",
}
# The first four are on all sites' test rows, and the others on each site's own.
COLUMNS = {
    "Binary accuracy": "on_federation.binary.accuracy",
    "FPR": "on_federation.binary.fpr",
    "Macro-F1": "on_federation.macro_f1",
    "Unseen classes detected": "unseen_detected",
    "Mean own-site macro-F1": "site_macro_f1.mean",
    "Own-site binary accuracy, no twins": "without_twins.binary.accuracy",
}


def measure(name, recipe, settings, seeds):
    flows = fedids.read_flows(Path(os.environ["FEDIDS_DATA"], SETS[name]))
    options = {"recipe": recipe, "settings": settings, "sites": 10, "split": "dirichlet:0.1", "baselines": True}
    runs = [fedids.train(flows, seed=seed, **options).metrics for seed in range(seeds)]
    print(f"{name}, {recipe}, {seeds} seeds. Test rows with a twin: {mean_and_spread(get(runs, 'twin_share'))}\n")
    rows = []
    for kind in runs[0]["models"]:
        figures = [mean_and_spread(get(runs, f"models.{kind}.{path}")) for path in COLUMNS.values()]
        rows.append([kind, *figures])
    print_table(["Model", *COLUMNS], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=f"Any of {', '.join(SETS)}. By default, both.")
    parser.add_argument("--recipe", default="network")
    parser.add_argument("--seeds", type=int, default=5, help="at least 2")
    parser.add_argument("--rounds", type=int, help="By default, the recipe's.")
    arguments = parser.parse_args()
    settings = {"rounds": arguments.rounds} if arguments.rounds else {}
    for name in arguments.sets or SETS:
        measure(name, arguments.recipe, settings, arguments.seeds)


if __name__ == "__main__":
    main()
