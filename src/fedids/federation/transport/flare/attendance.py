"""The coordinator's record of who may connect, who is connected, and why a site is out."""

import logging
import ssl
import time
from contextlib import suppress
from datetime import UTC, datetime

from fedids.errors import InputError
from fedids.federation.transport.flare.driver import Connection, Rejected
from fedids.federation.transport.flare.kits import Kit, expired, read_roster

# A refused caller tries again every few seconds.
_REPEAT_SECONDS = 3600
log = logging.getLogger("fedids")


class Attendance:
    """Not safe for threads by itself."""

    def __init__(self, kit: Kit, sites: dict[str, str], growing: bool):
        """If `growing`, a site that is added to the roster may connect, and wait for the next cycle."""
        self._folder = kit.folder
        self._growing = growing
        # Name to public key, and back.
        self.sites = dict(sites)
        self.names = {key: site for site, key in sites.items()}
        self._connections: dict[str, Connection] = {}
        self._reasons: dict[str, str] = {}
        self._said: set[str] = set()
        self._forget_at = 0.0

    @property
    def connected(self) -> dict[str, Connection]:
        return {site: connection for site, connection in self._connections.items() if connection.open}

    def read_roster(self) -> list[Connection]:
        """Gives the connections of the sites that have been removed."""
        sites = self.sites
        with suppress(InputError):  # The file may be half copied.
            sites = read_roster(self._folder).sites
        if not self._growing:
            sites = {site: key for site, key in self.sites.items() if sites.get(site) == key}
        removed = []
        for site, _ in self.sites.items() - sites.items():
            log.warning(f"{site} was removed from the roster.")
            self._reasons.pop(site, None)
            if connection := self._connections.pop(site, None):
                removed.append(connection)
        for site, _ in sites.items() - self.sites.items():
            log.info(f"{site} was added to the roster. It can take part from the next cycle on.")
        self.sites = sites
        self.names = {key: site for site, key in sites.items()}
        return removed

    def admit(self, connection: Connection) -> str | None:
        """The site's name, or None for a stranger."""
        if site := self.names.get(connection.key):
            self._connections[site] = connection
            self._reasons.pop(site, None)
        else:
            self._warn(f"Refused the key {connection.key[:16]}, which is not on this run's roster.")
        return site

    def reject(self, caller: Rejected) -> None:
        """Port scans and health checks fail the handshake too, and are not worth a word."""
        if own := expired(self._folder):
            self._warn(f"No site can connect: {own}")
        elif isinstance(caller.error, ssl.SSLCertVerificationError):
            self._warn(f"Refused a site that calls from {caller.address}: {caller.error.verify_message}.")
            for site in filter(self._has_expired, self.sites):
                self._warn(f"{site} is out, because {self.why_out(site)}.")

    def note(self, site: str, reason: str | None) -> bool:
        """Record why a site is out, or with None that it is in. Gives whether that is new."""
        earlier = self._reasons.pop(site, None)
        if reason:
            self._reasons[site] = reason
        return reason != earlier

    def why_out(self, site: str) -> str:
        """Empty for a site that is connected, and against which nothing is known."""
        if self._has_expired(site):
            ended = datetime.fromtimestamp(self._connections[site].expiry, UTC)
            return f"its certificate expired on {ended:%F %R} UTC; send it one from `fedids federation renew`"
        here = site in self._connections and self._connections[site].open
        return self._reasons.get(site, "" if here else "it is not connected")

    def _has_expired(self, site: str) -> bool:
        return site in self._connections and self._connections[site].expiry < time.time()

    def _warn(self, text: str) -> None:
        if time.monotonic() > self._forget_at:
            self._said = set()
            self._forget_at = time.monotonic() + _REPEAT_SECONDS
        if text not in self._said:
            self._said.add(text)
            log.warning(text)
