"""Packets between parties, over FLARE's communicator.

FLARE's server and client programs are never started. Jobs, the admin API, log streaming, relaying between sites
and object serialisation all live in those, so none of them is there to be reached.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal

from nvflare.fuel.f3.communicator import Communicator
from nvflare.fuel.f3.drivers import aio_conn
from nvflare.fuel.f3.drivers.connector_info import Mode
from nvflare.fuel.f3.endpoint import Endpoint
from nvflare.fuel.f3.message import Message
from nvflare.fuel.f3.sfm import conn_manager
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedids.federation.protocol.messages import PROTOCOL
from fedids.federation.protocol.wire import MAX_BYTES
from fedids.federation.transport.flare.driver import PING_SECONDS, Connection, Driver, Rejected
from fedids.federation.transport.flare.kits import COORDINATOR, Kit

VERSION = f"fedids {version('fedids')} with protocol {PROTOCOL}"
_APP = 77

# FLARE has no settings for these three, which is why its version is pinned.
# A longer frame closes the connection before it is read. FLARE allows 2 GB.
aio_conn.MAX_FRAME_SIZE = MAX_BYTES + 1024
# With more threads, a packet can overtake the handshake before it and be lost.
conn_manager.FRAME_THREAD_POOL_SIZE = 1
# The most seconds between a site's attempts to connect.
conn_manager.MAX_WAIT = 3
# Both ends report what matters in their own words.
logging.getLogger("nvflare").setLevel(logging.CRITICAL)

FromCoordinator = Literal["offer", "task", "finished", "given up", "left out", "news", "stranger"]
FromSite = Literal["accept", "decline", "reply"]
Topic = FromCoordinator | FromSite


class Header(BaseModel):
    """Every version keeps this form, so that any two can tell each other apart."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    version: str = Field(pattern=r"^[A-Za-z0-9 .+!-]{1,80}$")
    topic: Topic
    # Pairs a reply with its task, and an acceptance with its offer.
    number: int

    @property
    def same_protocol(self) -> bool:
        """The package's own version is there only for messages."""
        return self.version.endswith(f" protocol {PROTOCOL}")


@dataclass(frozen=True)
class Packet:
    connection: Connection
    header: Header
    body: bytes


# A new connection, a packet on one, a caller that was not let in, or why listening or connecting failed.
Event = Connection | Packet | Rejected | OSError


class Link:
    """The coordinator listens, and a site dials until it is closed. `notify` must not block."""

    def __init__(self, kit: Kit, host: str, notify: Callable[[Event], None]):
        self._notify = notify
        self._driver = Driver(kit, notify)
        self._flare = Communicator(Endpoint(kit.public_key))
        self._flare.register_message_receiver(_APP, self)
        manager = self._flare.conn_manager
        manager.heartbeat_monitor.interval = PING_SECONDS
        # FLARE's monitors hear only of a change in a peer's state. A peer that redials while its old socket is still
        # held, as behind NAT, is ready before and after. So each handshake is watched instead.
        self._shake_hands = manager.update_endpoint
        manager.update_endpoint = self._on_handshake
        mode = Mode.PASSIVE if kit.name == COORDINATOR else Mode.ACTIVE
        address = {"scheme": "satcp", "host": host, "port": kit.roster.port, "path": ""}
        self._flare.add_connector_advanced(self._driver, mode, address, secure=True)

    def start(self) -> None:
        self._flare.start()

    def wait_until_listening(self) -> None:
        """Or until `notify` has been told why not."""
        self._driver.tried.wait()

    def send(self, connection: Connection, topic: Topic, body: bytes = b"", number: int = 0) -> None:
        """Never waits. What is sent on a closed connection is lost, and never goes to a later one."""
        framed = self._flare.conn_manager.sfm_conns.get(connection.name)
        if framed and connection.open:
            framed.send_data(_APP, 0, {"version": VERSION, "topic": topic, "number": number}, body)

    def close(self) -> None:
        self._flare.stop()

    # FLARE calls these two.

    def _on_handshake(self, framed: Any, greeting: dict) -> None:
        # This raises if the peer's name is not that in its certificate. It also closes the peer's older connection.
        self._shake_hands(framed, greeting)
        self._notify(framed.conn)

    def process_message(self, endpoint: Endpoint, connection: Connection, app_id: int, message: Message) -> None:
        with suppress(ValidationError):
            self._notify(Packet(connection, Header.model_validate(message.headers), bytes(message.payload or b"")))
