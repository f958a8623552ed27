"""The Transport of a real federation: sites dial in, and each task has a deadline."""

import logging
import math
import time
from collections.abc import Collection

from fedids.errors import InputError
from fedids.federation.protocol import wire
from fedids.federation.protocol.messages import Message
from fedids.federation.transport.flare.door import Door, Seat
from fedids.federation.transport.flare.kits import Kit
from fedids.federation.transport.flare.offer import Offer
from fedids.wording import counted, listed

log = logging.getLogger("fedids")


class NoQuorum(InputError):
    """A cycle has waited in vain. A new one may do better, since every site is asked afresh."""


class RosterChanged(Exception):
    """A cycle has no quorum under the roster that it began with, and may have one under the new."""


class CoordinatorEnd(Door):
    def __init__(self, kit: Kit, offer: Offer | None, listen: str, deadline: float, wait: float):
        """`wait` is how long the first round waits for the rest of the roster, once there is a quorum."""
        super().__init__(kit, offer, listen)
        self.bytes_down = self._tasks = 0
        self._deadline, self._wait = deadline, wait
        # How long the run may be without a quorum.
        self._patience = math.inf
        self._asked: dict[str, Seat] = {}
        self._shown: list[str] | None = None

    def sites(self) -> list[str]:
        """A site that is past its deadline is left out until it answers, so it holds up one exchange only."""
        while True:
            self._await_quorum()
            if self._wait:
                self._await_rest()
            if len(present := self._present()) >= self._quorum:
                return present

    def offer_again(self, offer: Offer) -> None:
        """Change the terms before the run starts, and wait for the sites that are here to accept them or leave."""
        self._make_offer(offer)
        self._await_answers()

    def begin_cycle(self, offer: Offer, patience: float) -> None:
        """Make the offer, and give the sites time to read their logs. `patience` is for any wait for a quorum."""
        self._patience = patience
        self._asked = {}
        self._make_offer(offer)
        self.sites()
        self._await_answers()

    def send(self, site: str, task: Message) -> None:
        body = wire.encode(task)
        with self._changed:
            seat = self._seats.get(site)
            if seat is None or seat.working or not seat.connection.open:
                return
            self._tasks += 1
            seat.working = self._tasks
            seat.due = time.monotonic() + self._deadline
            seat.reply = None
            self._asked[site] = seat
            self.bytes_down += len(body)
            self._link.send(seat.connection, "task", body, seat.working)

    def receive(self, site: str) -> Message | None:
        self.first([site])
        seat = self._asked.pop(site, None)
        if seat is None or seat.reply is None:
            return None
        body = seat.reply
        seat.reply = None
        try:
            return wire.decode(body)
        except ValueError:
            log.warning(f"{site} sent a malformed reply.")
            return None

    def first(self, sites: Collection[str]) -> str:
        def done() -> list[str]:
            return [site for site in sites if site not in self._asked or self._asked[site].done]

        self._until(done)
        return min(done(), key=lambda site: self._asked[site].due if site in self._asked else 0)

    def clock(self) -> float:
        return time.monotonic()

    @property
    def _quorum(self) -> int:
        assert self._offer
        return self._offer.quorum

    def _await_quorum(self) -> None:
        due = time.monotonic() + self._patience

        def reached() -> bool:
            if (present := len(self._present())) >= self._quorum:
                return True
            if self._offer and self._offer.cycle and self._offer.sites != self._attendance.sites:
                raise RosterChanged
            if time.monotonic() > due:
                raise NoQuorum(f"It needed {counted(self._quorum, 'site')} and had {present}.")
            return False

        self._until(reached)

    def _await_rest(self) -> None:
        due = time.monotonic() + self._wait
        wait = self._wait
        self._wait = 0
        if len(self._present()) < len(self._invited()):
            log.info(f"There is a quorum. The others have {wait:g} s before the run starts without them.")
        self._until(lambda: len(self._present()) == len(self._invited()) or time.monotonic() > due)

    def _await_answers(self) -> None:
        def undecided() -> list[str]:
            present = self._present()
            return [site for site in self._invited() if site not in present and not self._why_out(site)]

        due = time.monotonic() + self._deadline
        self._until(lambda: not undecided() or time.monotonic() > due)

    def _present(self) -> list[str]:
        with self._changed:
            self.roster()
            invited = self._invited()
            present = [site for site in invited if site in self._seats and self._seats[site].ready]
        if present != self._shown:
            self._shown = present
            away = [site for site in invited if site not in present]
            waiting = f" Waiting for a quorum of {self._quorum}." if len(present) < self._quorum else ""
            log.info(f"Here: {listed(present, 12) or 'nobody'}. Away: {listed(away, 12) or 'nobody'}.{waiting}")
        return present
