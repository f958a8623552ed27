"""Sites in this process, side by side on threads."""

import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial

from fedids.federation.protocol.messages import Answer, Ask, Message
from fedids.federation.protocol.wire import payload

# Handing a task to another thread costs more than it gains if the task takes less than this many seconds.
_QUICK = 400e-6


@dataclass
class _Job:
    # When it ends, on the virtual clock.
    due: float
    work: Callable[[], Message | None]
    # Set while another thread has it, or may take it.
    future: Future[Message | None] | None = None
    reply: Message | None = None
    done: bool = False

    @property
    def ready(self) -> bool:
        return self.done or (self.future is not None and self.future.done())

    def run_here(self) -> None:
        """Unless another thread has begun it."""
        if self.future is None or self.future.cancel():
            self.reply = self.work()
            self.done = True
            self.future = None

    def result(self) -> Message | None:
        return self.future.result() if self.future else self.reply


class Threads:
    """Time is virtual, so that asynchronous runs repeat: training takes a site its `slowness`, or 1.

    The coordinator's thread answers tasks while it waits, so `pool` should have one thread fewer than there are cores.
    A thread that only woke for each reply would take the interpreter from the others as often.
    """

    def __init__(
        self, answers: Mapping[str, Answer], pool: Executor | None, slowness: Mapping[str, float] | None = None
    ):
        self.answers = dict(answers)
        self.bytes_up = self.bytes_down = 0
        self._pool = pool
        self._slowness = slowness or {}
        self._busy: dict[str, _Job] = {}
        # Those that may not have begun, oldest first.
        self._waiting: OrderedDict[str, _Job] = OrderedDict()
        self._now = 0.0
        self._last_trained: dict[str, int] = {}
        # The questions that a site answered quickly last time, and the last task sent with its size.
        self._quick: dict[tuple[str, str], bool] = {}
        self._measured: tuple[Message | None, int] = (None, 0)

    def sites(self) -> list[str]:
        return list(self.answers)

    def send(self, site: str, task: Message) -> None:
        if task is not self._measured[0]:
            self._measured = task, payload(task)
        self.bytes_down += self._measured[1]
        key = site, task.question.name if type(task) is Ask else type(task).__name__
        job = self._busy[site] = _Job(self._now + self._duration(site, task), partial(self._timed, key, task))
        if self._quick.get(key):
            job.run_here()
            return
        self._waiting[site] = job
        if self._pool:
            job.future = self._pool.submit(job.work)

    def receive(self, site: str) -> Message | None:
        job = self._busy.pop(site)
        while self._waiting and not job.ready:
            _, oldest = self._waiting.popitem(last=False)
            oldest.run_here()
        self._waiting.pop(site, None)
        self._now = max(self._now, job.due)
        reply = job.result()
        self.bytes_up += payload(reply)
        return reply

    def first(self, sites: Collection[str]) -> str:
        return min(sites, key=lambda site: self._busy[site].due)

    def clock(self) -> float:
        return self._now

    def _timed(self, key: tuple[str, str], task: Message) -> Message | None:
        began = time.thread_time()
        reply = self.answers[key[0]](task)
        self._quick[key] = time.thread_time() - began < _QUICK
        return reply

    def _duration(self, site: str, task: Message) -> float:
        """A round's time goes to its first question, unless that one only asks who takes part."""
        task = vars(task).get("task", task)
        if type(task) is not Ask or task.question.name in ("members", "check"):
            return 0
        if task.question.round <= self._last_trained.get(site, 0):
            return 0
        self._last_trained[site] = task.question.round
        return self._slowness.get(site, 1.0)
