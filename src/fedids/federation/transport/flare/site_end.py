"""A site's end of a real federation. It only dials out, and it hears only the coordinator that its kit pins."""

import logging
import ssl
import time
import traceback
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Self

from fedids.errors import InputError
from fedids.federation.protocol import wire
from fedids.federation.protocol.messages import Answer, Refusal
from fedids.federation.site.policy import Policy, SentLog
from fedids.federation.transport.flare.driver import Connection
from fedids.federation.transport.flare.kits import ROSTER, Kit, expired
from fedids.federation.transport.flare.link import VERSION, Event, Link, Packet
from fedids.federation.transport.flare.offer import Declining, Interrupted, Leaving, LeftOut, Offer
from fedids.federation.transport.flare.terms import check_terms
from fedids.wording import shown

# An offer that was declined is looked at again after a pause, which doubles from the one to the other.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2, 300
_LONGEST_REASON = 1000
log = logging.getLogger("fedids")


class SiteEnd:
    def __init__(self, kit: Kit, on_news: Callable[[bytes], None] = lambda news: None):
        self.bytes_up = self.bytes_down = 0
        # Why the coordinator cannot be reached, if it cannot.
        self.trouble = ""
        self._kit, self._on_news = kit, on_news
        self._where = f"{kit.roster.host} port {kit.roster.port}"
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._link = Link(kit, kit.roster.host, self._events.put)
        # A packet to take up again, and when.
        self._put_off: tuple[Packet, float] | None = None
        self._pause = _SHORTEST_PAUSE
        self._reached = False

    def __enter__(self) -> Self:
        self._link.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._link.close()

    def check(self, policy: Policy) -> None:
        """Try the connection once, so that a refusal comes before the data is read. The offer stays open."""
        if packet := self._next():
            self._put_off = packet, 0
            if packet.header.topic == "offer":
                self._consider(packet, lambda offer: check_terms(offer, self._kit, policy))

    def serve(self, start: Callable[[Offer], Answer], sent: SentLog) -> None:
        """Answer tasks one at a time until the run is finished. `start` gives the answers to each offer's tasks.

        Raises Interrupted if this site's part ends sooner. It may then be called again.
        """
        accepted: Packet | None = None
        answer = None
        while True:
            if (packet := self._next()) is None:
                continue
            connection, topic = packet.connection, packet.header.topic
            if topic in ("offer", "finished", "given up"):
                self._put_off = None
            if topic == "offer" and connection.open:
                # The last run's rows are let go before the next one's are read.
                accepted = answer = None
                answer = self._consider(packet, start)
                accepted = packet
                self._link.send(connection, "accept", number=packet.header.number)
                log.info(f"Joined the run at {self._where} as {self._kit.name}.")
            elif topic == "finished":
                return
            elif topic == "given up":
                raise Interrupted(f"The coordinator has given the run up. It says: {_reason(packet)}")
            elif topic == "left out":
                raise LeftOut(f"The coordinator goes on without {self._kit.name}, because {_reason(packet)}.")
            elif topic == "task" and accepted and answer and connection is accepted.connection and connection.open:
                self._reply(packet, answer, sent, accepted.header.number)

    def _consider(self, packet: Packet, start: Callable[[Offer], Answer | None]) -> Answer | None:
        try:
            answer = start(self._offer_in(packet))
        except InputError as error:
            reason = error.reason if isinstance(error, Declining) else b""
            self._link.send(packet.connection, "decline", reason, packet.header.number)
            # Its operator may mend the cause while the run waits.
            self._put_off = packet, time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
            raise Declining(reason, str(error)) from None
        self._pause = _SHORTEST_PAUSE
        return answer

    def _offer_in(self, packet: Packet) -> Offer:
        try:
            return Offer.model_validate_json(packet.body)
        except ValueError:
            raise Declining(
                b"offer",
                f"This site runs {VERSION}, and cannot read the offer of the coordinator, which runs "
                f"{packet.header.version}. Its recipe may have a newer setting. Upgrade fedids here.",
            ) from None

    def _reply(self, packet: Packet, answer: Answer, sent: SentLog, offer_number: int) -> None:
        task, leaving = None, None
        try:
            task = wire.decode(packet.body)
            reply = answer(task) or Refusal(reason="error")
        except Leaving as error:
            reply = error.refusal
            leaving = error
        except Exception:
            log.error("A task failed. The coordinator is told only that.\n%s", traceback.format_exc())
            reply = Refusal(reason="error")
        encoded = wire.encode(reply)
        sent.record(task, reply, encoded)
        self._link.send(packet.connection, "reply", encoded, packet.header.number)
        self.bytes_up += len(encoded)
        self.bytes_down += len(packet.body)
        if leaving:
            self._link.send(packet.connection, "decline", leaving.refusal.reason.encode(), offer_number)
            raise leaving

    def _next(self) -> Packet | None:
        """The coordinator's next packet, or None after news or a failed attempt to connect."""
        while isinstance(event := self._event(), Connection):
            pass
        if isinstance(event, OSError):
            self._report(event)
            return None
        assert isinstance(event, Packet)
        if event.connection.key != self._kit.roster.coordinator:
            raise InputError(f"{self._where} is not the coordinator that {self._kit.folder / ROSTER} names.")
        self._reached, self.trouble = True, ""
        if not event.header.same_protocol:
            self._link.send(event.connection, "decline")
            self.trouble = f"This site runs {VERSION}, and the coordinator {event.header.version}."
            raise Interrupted(f"{self.trouble} Upgrade the one with the older protocol.")
        if event.header.topic == "stranger":
            raise InputError(
                f"The coordinator at {self._where} refused {self._kit.folder}: {self._kit.name} was removed from "
                "the federation, or the coordinator has yet to take up the roster that adds it. Ask its operator."
            )
        if event.header.topic == "news":
            self._on_news(event.body)
            return None
        return event

    def _event(self) -> Event:
        if self._put_off is None:
            return self._events.get()
        packet, due = self._put_off
        if due:
            try:
                return self._events.get(timeout=max(due - time.monotonic(), 0))
            except Empty:
                pass
        self._put_off = None
        return packet

    def _report(self, error: OSError) -> None:
        if own := expired(self._kit.folder):
            self.trouble = own
            raise Interrupted(own)
        if isinstance(error, ssl.SSLCertVerificationError):
            whose = f"the certificate of the coordinator at {self._where}"
            if "expired" in error.verify_message:
                self.trouble = f"This site does not connect, because {whose} has expired. Ask its operator to renew it."
                raise Interrupted(self.trouble)
            if not self._reached:
                raise InputError(
                    f"{self._kit.folder} is refused: {whose} is from another federation ({error.verify_message}). "
                    "Check the kit with the coordinator's operator."
                )
        cause = "nothing listens there" if isinstance(error, ConnectionRefusedError) else str(error) or "no answer"
        if (trouble := f"Cannot reach the coordinator at {self._where}: {cause}.") != self.trouble:
            self.trouble = trouble
            log.warning(f"{trouble} Trying until it is there.")


def _reason(packet: Packet) -> str:
    return shown(packet.body[:_LONGEST_REASON].decode(errors="replace"))
