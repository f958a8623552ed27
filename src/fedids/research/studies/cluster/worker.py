"""What a Dask worker does with an order. It reads the data itself, and sends back the cell's files."""

import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version

from fedids.errors import InputError
from fedids.parts.modules import tuning_jax
from fedids.research.studies.cluster.orders import Order
from fedids.research.studies.data import Library
from fedids.research.studies.runner import Attempt, attempt


@dataclass
class _Worker:
    """What a worker's process keeps from one cell to the next. It serves one command at a time."""

    token: str = ""
    parts: bytes = b""
    library: Library = field(default_factory=lambda: Library({}))
    running: int = 0
    turn: threading.Condition = field(default_factory=threading.Condition)

    @contextmanager
    def serving(self, order: Order) -> Iterator[None]:
        """Parts are known to the whole process by name, so another command's wait until no cell is running."""
        with self.turn:
            self.turn.wait_for(lambda: not self.running or (self.token, self.parts) == (order.token, order.parts))
            if self.parts != order.parts:
                self.parts = b""
                with tuning_jax():
                    for register in pickle.loads(order.parts):
                        register()
                self.parts = order.parts
            if self.token != order.token:
                self.token = order.token
                self.library = Library(order.sources)
            self.running += 1
        try:
            yield
        finally:
            with self.turn:
                self.running -= 1
                self.turn.notify_all()


_WORKER = _Worker()


def carry_out(order: Order) -> Attempt:
    """Dask keeps a result only on its worker, and computes it again if that dies before it is collected.

    So a copy is left with the scheduler before the worker takes another cell. A stopped command finds it there too.
    """
    from distributed import get_client

    scheduler = get_client()
    if copy := scheduler.get_metadata(order.task, None):
        return pickle.loads(copy)
    result = _attempt(order)
    if not result.failure:
        scheduler.set_metadata(order.task, pickle.dumps(result))
    return result


def _attempt(order: Order) -> Attempt:
    with _WORKER.serving(order):
        cell = order.cell(_WORKER.library)
        try:
            # One thread reads the data, and the others wait for it.
            with _WORKER.turn:
                key = cell.key
        except InputError as error:
            return Attempt(failure=f"A worker must find the data at the same path as this machine does. {error}")
        if key != order.key:
            return Attempt(
                failure=f"A worker, with fedids {version('fedids')}, has other data or other versions than this "
                "machine. Make them the same."
            )
        return attempt(cell, order.threads)
