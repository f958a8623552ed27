"""Handing cells to a Dask cluster, and collecting each as soon as it ends."""

import logging
import uuid
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from typing import Any

from fedids.errors import InputError, import_extra
from fedids.research.studies.cells import Cell
from fedids.research.studies.cluster.local import local_cluster
from fedids.research.studies.cluster.orders import Order
from fedids.research.studies.cluster.own_code import packed_parts
from fedids.research.studies.cluster.worker import carry_out
from fedids.research.studies.runner import Attempt, Executor, Keep
from fedids.runtime import cores

log = logging.getLogger("fedids")

_MOST_JOBS = 1024
_CONNECTING_SECONDS = 10


class Cluster:
    """One of `jobs` workers on this machine, or the one at `address`. It is reached only once a cell is due."""

    def __init__(self, jobs: int | None, address: str | None) -> None:
        if jobs is not None and address is not None:
            raise InputError("--jobs starts a cluster, and --cluster names one that runs. Give only one of them.")
        if jobs is not None and not 1 <= jobs <= _MOST_JOBS:
            raise InputError(f"--jobs {jobs}: give the number of worker processes, from 1 to {_MOST_JOBS}.")
        if address is not None and not address.strip():
            raise InputError("--cluster needs the address of a Dask scheduler, such as tcp://HOST:8786.")
        self._dask = import_extra("distributed", "cluster")
        self._jobs = jobs
        self._address = address
        self._client: Any = None
        self._open = ExitStack()
        # Workers keep what they have read for as long as the orders have the same token.
        self._token = uuid.uuid4().hex

    def __enter__(self) -> Executor:
        return self.run

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def run(self, cells: Sequence[Cell], keep: Keep) -> None:
        if self._client is None:
            self._client = self._connect()
        client = self._client
        parts = packed_parts(cell.recipe for cell in cells)
        # How a cluster's machines are shared out is for its owner to say, so there a cell takes one thread.
        threads = max(1, cores() // min(self._jobs, len(cells))) if self._jobs else 1
        waiting = self._dask.as_completed(loop=client.loop)
        by_task = {}
        for cell in cells:
            order = Order.of(cell, self._token, parts, threads)
            by_task[order.task] = cell
            waiting.add(client.submit(carry_out, order, key=order.task))
        for future in waiting:
            attempt = self._collected(future)
            future.release()
            keep(by_task[future.key], attempt)
            # The worker's copy with the scheduler is no longer needed.
            with suppress(OSError):
                client.set_metadata(future.key, None)

    def _connect(self) -> Any:
        address, keys = self._open.enter_context(local_cluster(self._jobs)) if self._jobs else (self._address, None)
        try:
            client = self._dask.Client(address, timeout=_CONNECTING_SECONDS, security=keys, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {str(error).rstrip('.')}. Give the address that "
                "`dask scheduler` prints, or use --jobs."
            ) from None
        self._open.callback(_close, client)
        if not client.nthreads():
            log.warning("The cluster has no worker yet. The cells wait for one.")
        return client

    def _collected(self, future: Any) -> Attempt:
        """A fault in a user's own code is raised here, as it would be without a cluster."""
        try:
            return future.result()
        except self._dask.KilledWorker:
            return Attempt(failure="Every worker that took it died. If memory ran out, use fewer workers or rows.")
        except ModuleNotFoundError as error:
            raise InputError(
                f"The cluster lacks the module {error.name}. Give its scheduler and workers the packages that are here."
            ) from None
        except (CancelledError, OSError):
            if self._client.status == "running" and future.status == "error":
                raise
            raise InputError("The cluster was lost. Finished cells are kept, so repeat the command to go on.") from None


def _close(client: Any) -> None:
    """Without the traceback that Dask logs if it was trying to reach a lost scheduler."""
    logger = logging.getLogger("distributed.client")
    was_disabled = logger.disabled
    logger.disabled = True
    try:
        client.close()
    finally:
        logger.disabled = was_disabled
