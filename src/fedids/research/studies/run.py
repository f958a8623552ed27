"""Running a study: first the trials of its searches, then every arm for each seed and fold."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedids.errors import InputError
from fedids.files import locked, write_atomically
from fedids.flows.audit import audit
from fedids.packing import FORMAT
from fedids.research.studies.arms import Arm, described
from fedids.research.studies.cells import Cell
from fedids.research.studies.data import Library
from fedids.research.studies.load import load_study
from fedids.research.studies.reporting.report import write_study_report
from fedids.research.studies.result import Search, StudyResult
from fedids.research.studies.runner import Runner
from fedids.research.studies.schema import Study
from fedids.research.studies.significance import estimates
from fedids.research.studies.summary.finished import Finished, flat
from fedids.research.studies.summary.groups import groups
from fedids.research.studies.summary.transfers import transfers
from fedids.research.studies.summary.unseen import unseen_groups
from fedids.research.studies.summary.variants import variants

# For each seed and fold of an arm: a cell for each of its recipes, by the recipe's label.
Repeats = list[dict[str, Cell]]


def run_study(file: Path, out: Path, full: bool = False, settings: Mapping[str, Any] | None = None) -> StudyResult:
    """Run the cells that `out` does not have yet, and write study.json and the report."""
    study, arms = load_study(file, full, settings)
    _check_folder(out)
    # The data is read first, so that a fault in it leaves no folder behind.
    library = Library(study.data)
    planned = [(arm, _repeats(study, arm, library)) for arm in arms]

    out.mkdir(parents=True, exist_ok=True)
    with locked(out, f"Another command is writing {out}. Wait for it, or choose a new folder for --out."):
        # Another command may have filled the folder while the data was being read.
        _check_folder(out)
        (out / "cells").mkdir(exist_ok=True)
        runner = Runner(out)
        finished, searches = _run_arms(study, planned, runner)
        if not finished:
            raise InputError(f"{file}: no cell could be run. {next(iter(runner.failures.values()))}")
        carried, transfer_contests = transfers(finished)
        result: StudyResult = {
            "format": FORMAT,
            "title": study.title,
            "about": study.about,
            "seeds": study.seeds,
            "metric": study.metric,
            "detector": study.detector,
            "target": study.target,
            "target_on": study.target_on,
            "full_form": _full_form(study),
            "forced": described(settings or {}),
            "failures": list(runner.failures.values()),
            "variants": variants(arms),
            "groups": groups(study, finished),
            "transfers": carried,
            "transfer_contests": transfer_contests,
            "unseen": unseen_groups(finished, study.detector),
            "searches": searches,
            "data": {name: audit(flows, thorough=False) for name, flows in library.as_read().items()},
        }
        write_atomically(out / "study.json", json.dumps(result, allow_nan=False))
        write_study_report(out, result)
    return result


def _check_folder(out: Path) -> None:
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / "cells").is_dir()):
        raise InputError(f"{out} already exists and is not a study. Choose a new folder for --out.")


def _full_form(study: Study) -> str:
    """What --full would change."""
    if not study.full:
        return ""
    return described({key: value for key, value in study.full.items() if key not in ("about", "data")}) or "other data"


def _repeats(study: Study, arm: Arm, library: Library) -> Repeats:
    trial = len(arm.recipes) > 1
    return [
        {
            label: Cell(arm, recipe, seed, fold, library.tables(arm, recipe), library.digest, trial)
            for label, recipe in arm.recipes.items()
        }
        for seed in study.seeds
        for fold in range(arm.protocol.folds)
    ]


def _cells(repeats: Repeats) -> list[Cell]:
    return [cell for cells in repeats for cell in cells.values()]


def _run_arms(study: Study, planned: list[tuple[Arm, Repeats]], runner: Runner) -> tuple[list[Finished], list[Search]]:
    runner.run("Trial", (cell for _, repeats in planned for cell in _cells(repeats) if cell.trial))
    searches = []
    chosen = []
    for arm, repeats in planned:
        if len(arm.recipes) > 1:
            search, winners = _choose(study, arm, repeats, runner)
            searches.append(search)
            chosen.append((arm, winners))
        else:
            chosen.append((arm, _cells(repeats)))

    runner.run("Cell", (cell for _, cells in chosen for cell in cells))
    finished = []
    for arm, cells in chosen:
        done = [cell for cell in cells if cell.file not in runner.failures]
        if done:
            runs = {(cell.seed, cell.fold): cell.load(runner.out) for cell in done}
            finished.append(Finished(arm, runs, [cell.file for cell in done]))
    return finished, searches


def _choose(study: Study, arm: Arm, repeats: Repeats, runner: Runner) -> tuple[Search, list[Cell]]:
    """The best trial of each repeat. Each chooses for itself, since its validation rows may be another's test rows."""
    all_scores = []
    labels = []
    winners = []
    for trials in repeats:
        scores = {
            label: flat(cell.load(runner.out)["models"][study.detector]).get(study.metric) or 0
            for label, cell in trials.items()
            if cell.file not in runner.failures
        }
        if scores:
            best = max(scores, key=lambda label: scores[label])
            all_scores.append(scores)
            labels.append(best)
            winners.append(replace(trials[best], trial=False))
    search: Search = {
        "label": arm.label,
        "data": list(arm.sources),
        "validation": estimates(all_scores),
        "chosen": labels,
    }
    return search, winners
