"""A Dask cluster on this machine, for `--jobs`.

It has a process of its own. Dask's workers import the main module of the process that starts them, and if that were
the user's script, each would run the script again.
"""

import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from fedids.errors import InputError

# Without a host, Dask finds this machine's address by turning to an outside one, and listens on that.
_LOOPBACK = "127.0.0.1"


@contextmanager
def local_cluster(workers: int) -> Iterator[tuple[str, Any]]:
    """Its address, and the keys without which it lets nobody in. It ends with this process, even a killed one."""
    reading, writing = os.pipe()
    with (
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(workers), str(writing)],
            stdin=subprocess.PIPE,
            pass_fds=[writing],
            # So that the workers can import what this process can.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(path or os.curdir for path in sys.path)},
            # Ctrl-C is for this process, which then closes the pipe.
            start_new_session=True,
        ),
        os.fdopen(reading, "rb") as answer,
    ):
        os.close(writing)
        try:
            address, keys = pickle.load(answer)
        except EOFError:
            raise InputError("The workers of --jobs did not start. See the error above, or leave it out.") from None
        yield address, keys


def _serve(workers: int, answer: int) -> None:
    import dask
    from distributed import LocalCluster, Security

    keys = Security.temporary()
    settings: dict[str, Any] = {
        # Dask always opens an HTTP port. With these it serves nothing there.
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        # These two cost time: one samples every thread, and the other hands back each array's memory at once.
        "distributed.worker.profile.enabled": False,
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    }
    with (
        dask.config.set(settings),
        TemporaryDirectory() as scratch,
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            scheduler_port=0,
            security=keys,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            # Dask would pause or kill a worker at its even share of the memory.
            memory_limit=0,
            local_directory=scratch,
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        with os.fdopen(answer, "wb") as pipe:
            pickle.dump((cluster.scheduler_address, keys), pipe)
        sys.stdin.buffer.read()


if __name__ == "__main__":
    _serve(int(sys.argv[1]), int(sys.argv[2]))
