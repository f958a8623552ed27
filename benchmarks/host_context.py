"""What host context gains on a labelled Zeek log that was left out of training. The other six logs are the sites."""

import logging
import os
from pathlib import Path

from contender import print_table
from figures import get, mean_and_spread

import fedids
from fedids.federation.scoring import score_flows

LEFT_OUT = ("ctu-botnet-4", "iot23-34-1", "ctu-normal-43", "ctu-2023-02-20")
COLUMNS = {"Recall": "binary.recall", "FPR": "binary.fpr", "Alert recall": "alerts.recall", "Alert FPR": "alerts.fpr"}
SEEDS = 3


def scores(logs, left_out, context, seed):
    others = {name: flows for name, flows in logs.items() if name != left_out}
    settings = {"host_context": context, "rounds": 40, "hybrid_trees": 0}
    run = fedids.train(others, recipe="default", settings=settings, seed=seed, test_fraction=0)
    return score_flows(run.shared, [logs[left_out]])


def main():
    logging.disable()
    paths = sorted(Path(os.environ["FEDIDS_DATA"], "zeek/labelled").iterdir())
    logs = {path.name.split(".")[0]: fedids.read_flows(path, classes="binary") for path in paths}
    rows = []
    for left_out in LEFT_OUT:
        for context in (False, True):
            runs = [scores(logs, left_out, context, seed) for seed in range(SEEDS)]
            figures = [mean_and_spread(get(runs, path)) for path in COLUMNS.values()]
            rows.append([left_out, "yes" if context else "no", *figures])
    print_table(["Left out", "Context", *COLUMNS], rows)


if __name__ == "__main__":
    main()
