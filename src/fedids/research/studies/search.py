"""Choosing among the trials of a search."""

from dataclasses import replace

from fedids.research.studies.cells import Cell
from fedids.research.studies.planning import Planned
from fedids.research.studies.result import Search
from fedids.research.studies.runner import Runner
from fedids.research.studies.schema import Study
from fedids.research.studies.significance import estimates
from fedids.research.studies.summary.finished import flat


def choose(study: Study, planned: Planned, runner: Runner) -> tuple[Search, list[Cell]]:
    """The best trial of each repeat. Each chooses for itself, since its validation rows may be another's test rows."""
    all_scores = []
    labels = []
    winners = []
    for trials in planned.repeats:
        scores = {
            label: flat(cell.load(runner.out)["models"][study.detector]).get(study.metric) or 0
            for label, cell in trials.items()
            if cell.key not in runner.failures
        }
        if scores:
            best = max(scores, key=lambda label: scores[label])
            all_scores.append(scores)
            labels.append(best)
            winners.append(replace(trials[best], trial=False))
    arm = planned.arm
    search: Search = {
        "label": f"{arm.label}, without {arm.attack}" if arm.attack else arm.label,
        "data": list(arm.sources),
        "validation": estimates(all_scores),
        "chosen": labels,
    }
    return search, winners
