"""Running the cells that a study's folder does not have yet."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from fedids.errors import InputError
from fedids.federation.training import OnRound
from fedids.files import write_atomically
from fedids.research.studies.cells import Cell
from fedids.research.studies.training import run_cell
from fedids.runtime import cores

log = logging.getLogger("fedids")

# Each running cell holds its own copy of the rows, so further cores go to the sites within a cell.
_SIDE_BY_SIDE = 4


@dataclass(frozen=True)
class Attempt:
    """What came of a cell: its files, or why it failed."""

    files: dict[str, bytes] = field(default_factory=dict)
    seconds: float = 0
    failure: str = ""


# It is told of each cell as soon as that ends, on any thread.
Keep = Callable[[Cell, Attempt], None]
# Runs the cells somewhere: `on_threads`, or a cluster's `run`.
Executor = Callable[[Sequence[Cell], Keep], None]


def attempt(cell: Cell, threads: int, on_round: OnRound | None = None) -> Attempt:
    began = time.perf_counter()
    try:
        return Attempt(run_cell(cell, threads, on_round), time.perf_counter() - began)
    except InputError as error:
        return Attempt(failure=str(error))


def on_threads(cells: Sequence[Cell], keep: Keep) -> None:
    """Side by side in this process. After Ctrl-C, each cell stops at the end of its round."""
    at_once = min(cores(), _SIDE_BY_SIDE, len(cells))
    stopped = threading.Event()

    def raise_if_stopped(_: object) -> None:
        if stopped.is_set():
            raise CancelledError

    def run(cell: Cell) -> None:
        keep(cell, attempt(cell, cores() // at_once, raise_if_stopped))

    workers = ThreadPoolExecutor(at_once)
    try:
        for job in as_completed([workers.submit(run, cell) for cell in cells]):
            job.result()
    finally:
        stopped.set()
        workers.shutdown(cancel_futures=True)


@dataclass
class Runner:
    """Only this writes to the folder, so a cluster's workers need not see it."""

    out: Path
    execute: Executor
    # By the cell's key. One that fails, say by diverging, is reported and does not stop the others.
    failures: dict[str, str] = field(default_factory=dict)

    def run(self, noun: str, cells: Iterable[Cell]) -> None:
        """Run those that have no file yet. `noun` is what the messages call one."""
        distinct = {cell.key: cell for cell in cells}
        due = [cell for cell in distinct.values() if not (self.out / cell.file).exists()]
        if distinct:
            log.info("%ss: %d to run, %d already finished.", noun, len(due), len(distinct) - len(due))
        numbers = count(1)
        # Cells that end together may have the same split file.
        writing = threading.Lock()

        def keep(cell: Cell, attempt: Attempt) -> None:
            with writing:
                log.info("%s %d/%d: %s", noun, next(numbers), len(due), self._keep(cell, attempt))

        if due:
            self.execute(due, keep)

    def _keep(self, cell: Cell, attempt: Attempt) -> str:
        """Gives the line to log."""
        if attempt.failure:
            self.failures[cell.key] = f"{cell.name} failed: {attempt.failure}"
            return self.failures[cell.key]
        for name, content in attempt.files.items():
            if not (self.out / name).exists():
                write_atomically(self.out / name, content)
        return f"{cell.name} ({attempt.seconds:.1f} s)"
