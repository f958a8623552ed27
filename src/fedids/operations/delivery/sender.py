"""The thread that empties one receiver's outbox, in order. Of all the processes on a store, one at a time does so."""

import logging
import threading
import time
from contextlib import closing
from pathlib import Path

from fedids.errors import InputError
from fedids.operations.delivery import outbox
from fedids.operations.delivery.receiver import Failure, Receiver, Refusal
from fedids.operations.storing.store import Store, Taken, open_store

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
POLL_SECONDS = 0.05
# The longest Retry-After that is obeyed.
LONGEST_WAIT = 3600.0
# Once there are no more flows to read, a command gives up after so many failures in a row. A receiver that asks for
# a pause, or another process that is sending, gets so many seconds for its next delivery.
LAST_TRIES, LAST_SECONDS = 4, 120.0
log = logging.getLogger("fedids")


class Sender:
    def __init__(self, receiver: Receiver, store: Path) -> None:
        self.receiver, self._store = receiver, store
        self.sent = self.refused = self.failures = 0
        # Why the last try failed. None if it did not.
        self.fault: str | None = None
        self._refused: set[str] = set()
        self._stop = threading.Event()
        self._failures_in_a_row, self._next_try = 0, 0.0
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        """How many alerts are in the outbox. Any thread may ask."""
        with open_store(self._store) as store:
            return outbox.waiting(store.db, self.receiver.target)

    def stop(self) -> None:
        """A delivery that is under way is finished and noted, so that it is not repeated."""
        self._stop.set()
        self._thread.join()

    def finish(self, store: Store) -> str | None:
        """Wait until all is sent or the receiver is given up on. Gives what went wrong, if anything did."""
        left, deadline = None, 0.0
        while now_left := outbox.waiting(store.db, self.receiver.target):
            if now_left != left:
                left, deadline = now_left, time.monotonic() + LAST_SECONDS
            tries = LAST_TRIES if self.receiver.confirms else 1
            if self._failures_in_a_row >= tries or max(self._next_try, time.monotonic()) > deadline:
                break
            time.sleep(POLL_SECONDS)
        self.stop()
        # So that the same command sends them again, once the receiver has been put right.
        with store.writing():
            outbox.forget_told(store.db, self.receiver.target, list(self._refused))
        if not (count := outbox.waiting(store.db, self.receiver.target) + self.refused):
            return None
        cause = f": {self.fault}" if self.fault else ""
        return f"{self.receiver.name} did not take {count:,} alert{'' if count == 1 else 's'}{cause}."

    def _serve(self) -> None:
        with closing(self.receiver):
            while not self._stop.is_set():
                try:
                    with open_store(self._store, create=True) as store:
                        while not self._stop.wait(POLL_SECONDS):
                            self._take_turn(store)
                except (InputError, OSError) as error:
                    self._stop.wait(self._pause_after(Failure(str(error).rstrip("."))))

    def _take_turn(self, store: Store) -> None:
        target = self.receiver.target
        if not outbox.oldest(store.db, target, 1):
            self.fault, self._failures_in_a_row = None, 0
            return
        try:
            # Pauses are taken with the queue held, so that no other process sends during a Retry-After.
            with store.owning(f"outbox {target}"):
                while not self._stop.is_set() and (bodies := outbox.oldest(store.db, target, self.receiver.burst)):
                    self._deliver(store, bodies)
        except Taken:
            return

    def _deliver(self, store: Store, bodies: dict[int, str]) -> None:
        taken = True
        try:
            self.receiver.send(list(bodies.values()))
            self.sent += len(bodies)
        except Refusal as refusal:
            taken = False
            log.warning("%s refused an alert with %s.", self.receiver.name, refusal)
        except Failure as failure:
            self._stop.wait(self._pause_after(failure))
            return
        with store.writing():
            alerts = outbox.remove(store.db, list(bodies))
        if not taken:
            self._refused.update(alerts)
            self.refused += len(bodies)
        if self.fault:
            log.info("%s takes alerts again.", self.receiver.name)
        self.fault, self._failures_in_a_row = None, 0

    def _pause_after(self, failure: Failure) -> float:
        if self.fault is None:
            log.warning("%s failed: %s. Trying again.", self.receiver.name, failure)
        self.fault = str(failure)
        self.failures += 1
        if failure.wait is None:
            pause = min(FIRST_PAUSE * 2 ** min(self._failures_in_a_row, 16), LONGEST_PAUSE)
            self._failures_in_a_row += 1
        else:
            pause = min(max(failure.wait, FIRST_PAUSE), LONGEST_WAIT)
        self._next_try = time.monotonic() + pause
        return pause
