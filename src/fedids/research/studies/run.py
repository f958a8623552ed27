"""Running a study: first the trials of its searches, then every arm for each seed and fold."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from fedids.errors import InputError
from fedids.files import locked, write_atomically
from fedids.flows.audit import audit
from fedids.packing import FORMAT
from fedids.parts.fingerprint import fingerprints
from fedids.parts.modules import importing_afresh
from fedids.research.studies.arms import described
from fedids.research.studies.cluster.client import Cluster
from fedids.research.studies.data import Library
from fedids.research.studies.load import load_study
from fedids.research.studies.planning import Planned, plan
from fedids.research.studies.reporting.report import write_study_report
from fedids.research.studies.result import Search, StudyResult
from fedids.research.studies.runner import Executor, Runner, on_threads
from fedids.research.studies.schema import Study
from fedids.research.studies.search import choose
from fedids.research.studies.summary.finished import Finished
from fedids.research.studies.summary.groups import groups
from fedids.research.studies.summary.transfers import transfers
from fedids.research.studies.summary.unseen import unseen_groups
from fedids.research.studies.summary.variants import variants
from fedids.research.studies.tracking import Tracking

log = logging.getLogger("fedids")


def run_study(
    file: Path,
    out: Path,
    full: bool = False,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    mlflow: str | None = None,
) -> StudyResult:
    """Run the cells that `out` does not have yet, and write study.json and the report."""
    executor = _executor(jobs, cluster)
    with importing_afresh():
        study, arms = load_study(file, full, settings)
        _check_folder(out)
        # The data is read first, so that a fault in it leaves no folder behind.
        library = Library(study.data)
        planned = plan(arms, study.seeds, library)
    tracking = None if mlflow is None else Tracking.open(mlflow, study.title)

    out.mkdir(parents=True, exist_ok=True)
    with locked(out, f"Another command is writing {out}. Wait for it, or choose a new folder for --out."):
        # Another command may have filled the folder while the data was being read.
        _check_folder(out)
        (out / "cells").mkdir(exist_ok=True)
        with executor as execute:
            runner = Runner(out, execute)
            finished, searches = _run_arms(study, planned, runner)
        _warn_of_shared_state(planned)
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
            "failures": sorted(runner.failures.values()),
            "variants": variants([each.arm for each in planned]),
            "groups": groups(study, finished),
            "transfers": carried,
            "transfer_contests": transfer_contests,
            "unseen": unseen_groups(finished, study.detector),
            "searches": searches,
            "data": {name: audit(flows, thorough=False) for name, flows in library.as_read().items()},
        }
        write_atomically(out / "study.json", json.dumps(result, allow_nan=False))
        write_study_report(out, result)
        if tracking:
            tracking.log(finished)
    return result


def _executor(jobs: int | None, cluster: str | None) -> AbstractContextManager[Executor]:
    return nullcontext(on_threads) if jobs is None and cluster is None else Cluster(jobs, cluster)


def _check_folder(out: Path) -> None:
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / "cells").is_dir()):
        raise InputError(f"{out} already exists and is not a study. Choose a new folder for --out.")


def _warn_of_shared_state(planned: Sequence[Planned]) -> None:
    cells = [cell for each in planned for cell in each.repeats[0].values()]
    changed = {part for cell in cells for part, _ in fingerprints(cell.recipe).items() - cell.code.items()}
    for part in sorted(changed):
        log.warning(
            "The code of %s changed a global or class variable as it ran. Cells share those, so one may have swayed "
            "another. Keep a combiner's state in `updates.memory`, and a learner's in its model.",
            part,
        )


def _full_form(study: Study) -> str:
    """What --full would change."""
    if not study.full:
        return ""
    return described({key: value for key, value in study.full.items() if key not in ("about", "data")}) or "other data"


def _run_arms(study: Study, planned: Sequence[Planned], runner: Runner) -> tuple[list[Finished], list[Search]]:
    runner.run("Trial", (cell for each in planned for cell in each.cells if cell.trial))
    searches = []
    chosen = []
    for each in planned:
        cells = each.cells
        if len(each.arm.recipes) > 1:
            search, cells = choose(study, each, runner)
            searches.append(search)
        chosen.append((each.arm, cells))

    runner.run("Cell", (cell for _, cells in chosen for cell in cells))
    finished = []
    for arm, cells in chosen:
        if done := [cell for cell in cells if cell.key not in runner.failures]:
            finished.append(Finished(arm, done, {(cell.seed, cell.fold): cell.load(runner.out) for cell in done}))
    return finished, searches
