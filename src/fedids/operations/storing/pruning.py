"""What `--keep` deletes: old alerts that nobody has marked, and the old copies that `adapt` keeps of a run."""

import logging
import shutil
import time
from contextlib import suppress
from pathlib import Path

from fedids.detection import runs
from fedids.errors import InputError
from fedids.files import locked
from fedids.operations.alerts import tables
from fedids.operations.storing import ledger
from fedids.operations.storing.store import Store

_DAY = 86_400
log = logging.getLogger("fedids")


def prune_store(store: Store, days: float) -> None:
    """An alert's age counts from when fedids last added a flow, so that an old log's alerts are kept as long."""
    before, db = time.time() - days * _DAY, store.db
    with store.writing():
        db.execute("DELETE FROM health WHERE heartbeat < ?", (before,))
        if not (removed := tables.prune(db, before)):
            return
        ledger.prune(db)
        db.execute("DELETE FROM told WHERE alert NOT IN (SELECT id FROM alerts)")
        # Followers then drop what they remember of these alerts.
        db.execute("UPDATE streams SET version = version + 1")
    log.info("Deleted %s alerts that were over %g days old.", f"{removed:,}", days)


def prune_copies(run: Path, days: float) -> None:
    """The newest copy stays, so that there is always a detector to go back to."""
    before = time.time() - days * _DAY
    copies = [manifest.parent for manifest in run.glob(f"previous/*/{runs.MANIFEST}")]
    copies.sort(key=lambda copy: (copy.stat().st_mtime, copy.name))
    if not (old := [copy for copy in copies[:-1] if copy.stat().st_mtime < before]):
        return
    # A run that is being adapted is pruned another time.
    with suppress(InputError), locked(run, "in use"):
        for copy in old:
            try:
                shutil.rmtree(copy)
            except OSError as error:
                log.warning("The old copy %s cannot be deleted: %s.", copy, error.strerror or error)
