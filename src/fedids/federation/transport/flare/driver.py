"""TCP and mutual TLS beneath FLARE's communicator. Only this module and link.py import FLARE."""

import asyncio
import socket
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nvflare.fuel.f3.connection import ConnState
from nvflare.fuel.f3.drivers import aio_conn
from nvflare.fuel.f3.drivers.aio_tcp_driver import AioTcpDriver
from nvflare.fuel.f3.drivers.connector_info import Mode

from fedids.errors import InputError
from fedids.federation.transport.flare.kits import Kit, expiry_of

# A peer that loses power closes nothing. These give its connection up after 30 s of silence.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4, "TCP_USER_TIMEOUT": 30_000}
# A proxy answers those probes for a peer that is long gone. So the peers ping each other too, and wait this long.
PING_SECONDS, SILENT_SECONDS = 10, 90
_HANDSHAKE_SECONDS = 20


class Connection(aio_conn.AioConnection):
    def __init__(self, *arguments: Any, own_expiry: float) -> None:
        super().__init__(*arguments, secure=True)
        # When the peer's certificate ends, in seconds since 1970.
        self.expiry = ssl.cert_time_to_seconds(self.writer.get_extra_info("peercert")["notAfter"])
        self._ends = min(self.expiry, own_expiry)
        self._heard = time.monotonic()

    @property
    def key(self) -> str:
        """The peer's public key, from the certificate that it showed."""
        return self.conn_props["peer_cn"]

    @property
    def open(self) -> bool:
        return self.state == ConnState.CONNECTED and not self.closing

    def process_frame(self, frame: bytes) -> None:
        self._heard = time.monotonic()
        super().process_frame(frame)

    def close(self) -> None:
        """From any thread, and after what was sent before."""
        self.closing = True
        self.aio_ctx.run_coro(self.finish())

    async def watch(self) -> None:
        """TLS looks at a certificate's dates only once, and a connection may last for months."""
        while time.monotonic() - self._heard < SILENT_SECONDS and time.time() < self._ends + 1:
            await asyncio.sleep(1)
        self.close()

    async def finish(self) -> None:
        if not self.writer.is_closing():
            self.writer.close()
        try:
            await asyncio.wait_for(asyncio.shield(self.writer.wait_closed()), 3)
        except OSError:
            self.writer.transport.abort()


@dataclass(frozen=True)
class Rejected:
    """A caller with whom no TLS connection came about."""

    address: str
    error: OSError


class Driver(AioTcpDriver):
    """FLARE's TCP driver with our TLS settings. Its own also trusts the system's authorities, and hides failures.

    The kit's files are read for each connection, so a renewed certificate needs no restart.
    """

    def __init__(self, kit: Kit, failed: Callable[[OSError | Rejected], None]):
        super().__init__()
        self._kit, self._failed = kit, failed
        self._stop = asyncio.Event()
        self.tried = threading.Event()

    async def _async_run(self, mode: Mode) -> None:
        params = self.connector.params
        run = self._listen if mode == Mode.PASSIVE else self._dial
        work = asyncio.create_task(run(params["host"], params["port"]))
        stop = asyncio.create_task(self._stop.wait())
        await asyncio.wait((work, stop), return_when=asyncio.FIRST_COMPLETED)
        if work.done() and isinstance(error := work.exception(), OSError):
            self._failed(error)
        self.tried.set()
        await asyncio.gather(*(connection.finish() for connection in list(self.connections.values())))
        work.cancel()
        stop.cancel()

    async def _listen(self, host: str, port: int) -> None:
        server = await asyncio.start_server(self._answer, host or None, port, backlog=1024)
        self.tried.set()
        try:
            await self._stop.wait()
        finally:
            server.close()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The handshake is made here, since asyncio's server keeps to itself why one failed."""
        address, *_ = writer.get_extra_info("peername") or ("",)
        try:
            tls, expiry = self._credentials()
            await writer.start_tls(tls, ssl_handshake_timeout=_HANDSHAKE_SECONDS)
        except OSError as error:
            self._failed(Rejected(address, error))
            writer.transport.abort()
        else:
            await self._serve(reader, writer, expiry)

    async def _dial(self, host: str, port: int) -> None:
        tls, expiry = self._credentials()
        reader, writer = await asyncio.wait_for(asyncio.open_connection(host, port, ssl=tls), 10)
        await self._serve(reader, writer, expiry)
        # In TLS 1.3 the caller has finished before its certificate is looked at, so it hears of no refusal.
        if expiry < time.time():
            raise ConnectionAbortedError

    def _credentials(self) -> tuple[ssl.SSLContext, float]:
        try:
            return self._kit.tls(), expiry_of(self._kit.folder).timestamp()
        except (InputError, OSError) as error:
            raise OSError(f"the keys and certificates in {self._kit.folder} cannot be used ({error})") from None

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, own_expiry: float) -> None:
        raw: Any = writer.get_extra_info("socket")
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option in _KEEPALIVE.keys() & vars(socket).keys():
            raw.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), _KEEPALIVE[option])
        connection = Connection(self.connector, self.aio_ctx, reader, writer, own_expiry=own_expiry)
        self.add_connection(connection)
        watch = asyncio.create_task(connection.watch())
        await connection.read_loop()
        watch.cancel()
        self.close_connection(connection)
        await connection.finish()

    def shutdown(self) -> None:
        self.aio_ctx.run_coro(self._end())

    async def _end(self) -> None:
        self._stop.set()
