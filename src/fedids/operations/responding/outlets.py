"""Where alerts go besides the store and the screen: receivers and block lists, under the response rules."""

import logging
import math
import time
from collections.abc import Sequence

from fedids.errors import InputError
from fedids.operations.alerts import formats
from fedids.operations.alerts.alert import Alert
from fedids.operations.delivery import outbox
from fedids.operations.delivery.receiver import Receiver, tls_context
from fedids.operations.delivery.sender import Sender
from fedids.operations.delivery.syslog import Syslog
from fedids.operations.detecting.options import Options
from fedids.operations.responding.blocking import NOBODY, BlockList
from fedids.operations.responding.response import Response, load_response
from fedids.operations.storing.store import Store

log = logging.getLogger("fedids")


class Outlets:
    """Making one checks its options and files, and sends nothing."""

    def __init__(self, options: Options, classes: Sequence[str]) -> None:
        self._options = options
        self.response = load_response(options.response, classes) if options.response else Response()
        if bool(self.response.block) != bool(options.block_list):
            raise InputError("A block list takes both --block-list FILE and a [[block]] rule in --response FILE.")
        self._receivers = _receivers(options)
        self.senders: list[Sender] = []
        # Why a block list could not be written, by its path.
        self.faults: dict[str, str] = {}
        self._lists: list[BlockList] = []
        self._listed: dict[str, float] | None = None
        self._next_expiry = math.inf

    def __bool__(self) -> bool:
        return bool(self._receivers or self._options.block_list)

    def claim_lists(self, store: Store) -> None:
        """Refuse a block list that is somebody else's."""
        inherited = {src for (src,) in store.db.execute("SELECT DISTINCT src FROM inherited")}
        self._lists = [BlockList(path, inherited) for path in self._options.block_list]
        for each in self._lists:
            each.check()

    def start(self, store: Store, followed: str | None) -> None:
        """`followed` names the log, if one is followed."""
        for receiver in self._receivers:
            with store.writing():
                moved = outbox.redirect(store.db, followed, receiver) if followed else 0
            if moved:
                log.info("%s gets the %s alerts that waited for its earlier address.", receiver.name, f"{moved:,}")
        self.senders = [Sender(receiver, store.path) for receiver in self._receivers]

    def stop(self) -> None:
        for sender in self.senders:
            sender.stop()

    def finish(self, store: Store) -> None:
        """Send what is left, or say how much could not be sent."""
        faults = list(self.faults.values())
        remedy = "Check it, and run this again."
        if not self._options.lasting_store:
            remedy += " With --store, a second run sends only what is missing."
        for sender in self.senders:
            if (fault := sender.finish(store)) and sender.receiver.confirms:
                faults.append(f"{fault} {remedy}")
            elif fault:
                log.warning("%s", fault)
        if faults:
            raise InputError(" ".join(faults))

    def queue(self, store: Store, alerts: Sequence[Alert]) -> None:
        """Put in each outbox what is news to its receiver. Part of the caller's transaction."""
        for receiver in self._receivers:
            outbox.add(store.db, receiver, alerts)

    def block(self, store: Store) -> None:
        """Bring the block lists up to date. One that cannot be written is warned of, and holds up nothing else."""
        if not self._lists:
            return
        now, options = time.time(), self._options
        entries = self.response.blocked(store.db, now)
        # To the minute, or a source that goes on attacking would have the files written every second.
        minutes = {host: until // 60 for host, until in entries.items()}
        present = all(each.name.exists() for each in self._lists)
        if minutes == self._listed and now < self._next_expiry and present and not self.faults:
            return
        self._listed, self._next_expiry = minutes, math.inf
        rules = options.response and options.response.resolve()
        owner = f"{store.path.resolve()} {rules}" if options.lasting_store else NOBODY
        earlier, faults = self.faults, {}
        for each in self._lists:
            try:
                self._next_expiry = min(self._next_expiry, each.update(owner, entries, self.response.may_block))
            except InputError as error:
                faults[str(each.name)] = str(error)
            except OSError as error:
                faults[str(each.name)] = f"The block list {each.name} cannot be written: {error.strerror}."
        self.faults = faults
        for name in faults.keys() - earlier.keys() if options.follow else ():
            log.warning("%s", faults[name])


def _receivers(options: Options) -> list[Receiver]:
    receivers: list[Receiver] = []
    if options.webhook:
        # httpx takes a while to import.
        from fedids.operations.delivery.webhook import Webhook, read_headers

        body = formats.as_ocsf if options.format == "ocsf" else formats.as_eve
        headers = read_headers(options.webhook_header, options.webhook_token_file)
        receivers.append(Webhook(options.webhook, body, headers, tls_context(options.tls_ca, options.tls_cert)))
    if options.syslog:
        receivers.append(Syslog(options.syslog, lambda: tls_context(options.tls_ca, options.tls_cert)))
    return receivers
