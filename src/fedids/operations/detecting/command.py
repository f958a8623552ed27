"""One `fedids detect`, from its options to its end: what it opens, owns and closes, and how it answers signals."""

import logging
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from fedids import starter
from fedids.errors import InputError
from fedids.operations.detecting.monitor import Monitor
from fedids.operations.detecting.options import FIXED, STDIN, Options
from fedids.operations.detecting.scoring import Judge
from fedids.operations.detecting.screen import Printer, Screen
from fedids.operations.detecting.whole import read_whole
from fedids.operations.following.listing import Listing
from fedids.operations.responding.outlets import Outlets
from fedids.operations.storing.store import Taken, open_store

if TYPE_CHECKING:
    from fedids.operations.following.feed import Feed

log = logging.getLogger("fedids")


def detect(options: Options, printer: Printer, reread: Callable[[], Options]) -> None:
    """`reread` gives the options anew, for a follower that gets SIGHUP."""
    listing = Listing(options.data[0]) if options.follow and options.data != (STDIN,) else None
    if listing:
        listing.check()
    if options.run is None:
        log.info("Scoring with the starter detector.")
    judge = _judge(options)
    outlets = Outlets(options, judge.detector.classes)
    with ExitStack() as stack:
        path = options.lasting_store or Path(stack.enter_context(TemporaryDirectory()))
        store = stack.enter_context(open_store(path, create=True))
        sensor = listing.name if listing else socket.gethostname()
        monitor = Monitor(options, judge, outlets, Screen(printer), store, sensor)
        if listing:
            _own(stack, monitor, listing)
        outlets.claim_lists(store)
        outlets.start(store, listing.name if listing else None)
        # By then a reload may have replaced the outlets.
        stack.callback(lambda: monitor.outlets.stop())
        if not options.follow:
            read_whole(monitor)
        elif _follow(monitor, listing, reread):
            return
        monitor.outlets.finish(store)


def _judge(options: Options) -> Judge:
    return Judge(options.run or starter.RUN, options.site, options.max_fpr, options.budget)


def _own(stack: ExitStack, monitor: Monitor, listing: Listing) -> None:
    try:
        stack.enter_context(monitor.store.owning(f"log {listing.name}"))
    except Taken:
        raise InputError(
            f"Another `fedids detect` is already following {listing.name} into {monitor.store.path}. "
            "Stop that one first, or name another --store."
        ) from None


def _follow(monitor: Monitor, listing: Listing | None, reread: Callable[[], Options]) -> bool:
    """Gives whether it was told to stop, so that what is undelivered waits for the next start."""
    # Scoring a small file would otherwise wait for these.
    from fedids.operations.following.feed import Feed
    from fedids.operations.following.live import Watch

    watch = Watch(monitor, Feed(monitor, listing), partial(_reload, reread))
    with ExitStack() as stack:
        for number, flag in ((signal.SIGINT, "stopping"), (signal.SIGTERM, "stopping"), (signal.SIGHUP, "reloading")):
            earlier = signal.signal(number, lambda *_, flag=flag: setattr(watch, flag, True))
            stack.callback(signal.signal, number, earlier)
        watch.pulse.beat()
        stack.callback(watch.pulse.beat, stopped=True)
        if monitor.options.metrics_port is not None:
            from fedids.operations.metrics import Probe, serving

            port = stack.enter_context(serving(monitor.options.metrics_port, Probe(watch.pulse.health, monitor)))
            log.info("Serving /healthz and /metrics at http://127.0.0.1:%d.", port)
        if not monitor.options.store and not monitor.options.run:
            log.info("Alerts are kept in %s.", monitor.store.path.absolute())
        if listing and not listing.files(0, -1):
            log.warning("Waiting for %s, which does not exist yet or is empty.", listing.name)
        with monitor.screen.printing() as printer:
            printer.start()
        watch.run()
    return watch.stopping


def _reload(reread: Callable[[], Options], monitor: Monitor, feed: "Feed") -> None:
    """Take up the options and response rules as they are now, or keep the old ones whole."""
    old = monitor.options
    try:
        options = reread()
        fixed = [name for name in FIXED if getattr(options, name) != getattr(old, name)]
        options = options.replace(**{name: getattr(old, name) for name in fixed})
        if options.lasting_store != old.lasting_store:
            raise InputError("The store is in the run, so another run takes a restart.")
        judge = _judge(options)
        outlets = Outlets(options, judge.detector.classes)
        outlets.claim_lists(monitor.store)
        feed.stream.use(judge.detector.fields)
    except (InputError, OSError) as error:
        log.warning("Keeping the old options and rules. %s", error)
        return
    monitor.outlets.stop()
    outlets.start(monitor.store, None if feed.is_piped else feed.name)
    monitor.options, monitor.judge, monitor.outlets = options, judge, outlets
    monitor.keeper.judge, monitor.keeper.window = judge, options.window
    log.info("Reloaded the options and rules.")
    if fixed:
        log.warning("A change to %s takes a restart.", ", ".join(fixed))
