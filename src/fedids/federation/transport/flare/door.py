"""Sites coming and going: the coordinator offers each a run, and seats those that accept."""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from fedids.errors import InputError
from fedids.federation.transport.flare.attendance import Attendance
from fedids.federation.transport.flare.driver import Connection, Rejected
from fedids.federation.transport.flare.kits import Kit
from fedids.federation.transport.flare.link import VERSION, Event, Link, Packet, Topic
from fedids.federation.transport.flare.offer import DECLINES, Offer

log = logging.getLogger("fedids")


@dataclass
class Seat:
    """A site that accepted the offer, for as long as that connection lasts."""

    connection: Connection
    # The number of the task that it has not answered yet, or 0.
    working: int = 0
    due: float = math.inf
    reply: bytes | None = None

    @property
    def late(self) -> bool:
        return bool(self.working) and time.monotonic() >= self.due

    @property
    def ready(self) -> bool:
        return self.connection.open and not self.late

    @property
    def done(self) -> bool:
        return not self.working or not self.ready


class Door:
    """Without an offer it is for cycles: sites stay connected, and each cycle makes its own."""

    def __init__(self, kit: Kit, offer: Offer | None, listen: str):
        self.bytes_up = 0
        self._kit, self._offer = kit, offer
        # The offer's number, which an acceptance repeats.
        self._offers = 0
        self._attendance = Attendance(kit, offer.sites if offer else kit.roster.sites, growing=offer is None)
        self._seats: dict[str, Seat] = {}
        self._news = b""
        self._failure: OSError | None = None
        self._changed = threading.Condition()
        self._link = Link(kit, listen, self._on_event)

    def __enter__(self) -> Self:
        self._link.start()
        self._link.wait_until_listening()
        if self._failure:
            self._link.close()
            raise InputError(
                f"Cannot listen on port {self._kit.roster.port}: {self._failure.strerror}. "
                "Stop what is using it, or name an address of this machine with --listen."
            )
        return self

    def __exit__(self, *_: object) -> None:
        self._link.close()

    def roster(self) -> dict[str, str]:
        """A removal takes effect at once. An addition waits for the next run, since every site must pin it."""
        with self._changed:
            for connection in self._attendance.read_roster():
                self._turn_away(connection)
            return self._attendance.sites

    def roll_call(self) -> dict[str, tuple[bool, str]]:
        """For each site on the roster: whether it is connected, and why it is out, if it is."""
        with self._changed:
            sites = sorted(self.roster())
            connected = self._attendance.connected
            return {site: (site in connected, self._why_out(site)) for site in sites}

    def leave_out(self, site: str, reason: str) -> None:
        """Go on without this site, and tell it why."""
        log.warning(f"{site} is left out, because {reason}.")
        with self._changed:
            self._attendance.note(site, reason)
            if seat := self._seats.pop(site, None):
                self._link.send(seat.connection, "left out", reason.encode())

    def announce(self, news: bytes) -> None:
        """To every site that is connected, and to each that connects."""
        with self._changed:
            if news != self._news:
                self._news = news
                self._tell_all("news", news)

    def finish(self) -> None:
        """Without this, sites take the end of the connection for a fault, and wait for the run to resume."""
        self._withdraw("finished")

    def give_up(self, reason: str) -> None:
        self._withdraw("given up", reason.encode())

    def _withdraw(self, topic: Topic, body: bytes = b"") -> None:
        with self._changed:
            self._offer = None
            self._seats = {}
            self._tell_all(topic, body)

    def _make_offer(self, offer: Offer) -> None:
        with self._changed:
            self._offer = offer
            self._seats = {}
            self._offers += 1
            for site, connection in self._attendance.connected.items():
                self._attendance.note(site, None)
                self._send_offer(site, connection)

    def _invited(self) -> dict[str, str]:
        """The sites of the run that are still on the roster."""
        return dict(sorted(self._offer.sites.items() & self._attendance.sites.items())) if self._offer else {}

    def _why_out(self, site: str) -> str:
        if reason := self._attendance.why_out(site):
            return reason
        if self._offer and site not in self._invited():
            return "it was added after the cycle began"
        return "it has missed a deadline" if site in self._seats and self._seats[site].late else ""

    def _until(self, condition: Callable[[], object]) -> None:
        with self._changed:
            while not condition():
                # Nothing signals a deadline, a lost connection or an edited roster.
                self._changed.wait(0.1)

    def _tell_all(self, topic: Topic, body: bytes) -> None:
        for connection in self._attendance.connected.values():
            self._link.send(connection, topic, body)

    def _send_offer(self, site: str, connection: Connection) -> None:
        if self._offer and site in (sites := self._invited()):
            body = self._offer.replace(sites=sites).model_dump_json().encode()
            self._link.send(connection, "offer", body, self._offers)

    def _turn_away(self, connection: Connection) -> None:
        self._link.send(connection, "stranger")
        connection.close()

    def _on_event(self, event: Event) -> None:
        with self._changed:
            if isinstance(event, OSError):
                self._failure = event
            elif isinstance(event, Rejected):
                self._attendance.reject(event)
            elif isinstance(event, Connection):
                self._greet(event)
            elif site := self._attendance.names.get(event.connection.key):
                self._on_packet(site, event)
            self._changed.notify_all()

    def _greet(self, connection: Connection) -> None:
        self.roster()
        if (site := self._attendance.admit(connection)) is None:
            self._turn_away(connection)
            return
        if self._news:
            self._link.send(connection, "news", self._news)
        self._send_offer(site, connection)

    def _on_packet(self, site: str, packet: Packet) -> None:
        header = packet.header
        seat = self._seats.get(site)
        if not header.same_protocol:
            if self._attendance.note(site, reason := f"it runs {header.version}, and the coordinator {VERSION}"):
                log.warning(f"Refused {site}: {reason}.")
        elif header.topic == "reply":
            if seat and seat.connection is packet.connection and seat.working and header.number == seat.working:
                self.bytes_up += len(packet.body)
                seat.reply = None if seat.late else packet.body
                seat.working = 0
        elif header.number == self._offers and site in self._invited():
            self._on_answer(site, packet)

    def _on_answer(self, site: str, packet: Packet) -> None:
        seated = site in self._seats and self._seats[site].connection is packet.connection
        if packet.header.topic == "accept" and not seated:
            self._seats[site] = Seat(packet.connection)
            self._attendance.note(site, None)
        elif packet.header.topic == "decline":
            self._seats.pop(site, None)
            if self._attendance.note(site, reason := DECLINES.get(packet.body, "its own log says why")):
                log.warning(f"{site} declined: {reason}.")
