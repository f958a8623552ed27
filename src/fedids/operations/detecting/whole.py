"""Scoring files, or standard input, to their end. Their alerts go out afterwards, highest priority first."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from fedids.flows.pipeline import Pipeline
from fedids.flows.values import Batches, read_values
from fedids.operations.alerts.alert import Alert
from fedids.operations.alerts.silences import UNKNOWN_SITE
from fedids.operations.detecting.monitor import Monitor
from fedids.operations.detecting.options import STDIN
from fedids.operations.storing import contexts

# Flows above the threshold, and their values.
Flagged = tuple[pl.DataFrame, np.ndarray]
_PAGE = 1024
# Grouping a batch has a cost of its own, and saves every alert that it touches. So it waits for this many flows.
_GATHERED = 32_768
log = logging.getLogger("fedids")


def read_whole(monitor: Monitor) -> None:
    options, screen = monitor.options, monitor.screen
    monitor.prune()
    found = _read(monitor)
    monitor.warn_of_drift()
    shown = monitor.keeper.ranked(found, monitor.least_priority)
    # All that lasts comes before the printing, which a slow reader can hold up for ever.
    if monitor.goes_elsewhere:
        _keep_and_send(monitor, monitor.keeper.ranked(found) if options.store else shown)
    for page in _pages(monitor, [] if options.all else shown[: screen.top or None]):
        if screen.closed:
            break
        monitor.keeper.explain(page)
        monitor.show(page)
    total = len(shown) if monitor.makes_alerts else None
    with screen.printing() as printer:
        printer.finish(total)
    if monitor.goes_elsewhere or not screen.closed:
        _sum_up(monitor, total, len(found))


def _read(monitor: Monitor) -> set[str]:
    """Gives the ids of the alerts that hold these flows."""
    options, fields = monitor.options, monitor.judge.detector.fields
    piped = options.data == (STDIN,)
    # Rows are counted through all the data, so they can be looked up again only if it has one name.
    name = str(Path(options.data[0]).absolute()) if len(options.data) == 1 and not piped else None
    pipeline = Pipeline(fields, options.reading.home)
    # One file an hour, from cron, must show a slow beacon as the whole day does. So a store keeps the host context.
    key = f"whole files of {options.sensor or 'this machine'}"
    _restore(monitor, pipeline, key)
    reached = pipeline.reached
    if piped:
        from fedids.operations.following.pipe import standard_input

        batches = standard_input(fields, options.reading, pipeline, patient=not options.all)
    else:
        batches = read_values(options.data, fields, options.reading, pipeline)
    found: set[str] = set()
    with closing(batches):
        for flagged, values in _gathered(_flagged(monitor, batches), 1 if piped else _GATHERED):
            with monitor.store.writing():
                grown, holding = monitor.keeper.take(flagged.with_columns(log=pl.lit(name, pl.String)), values)
            found.update(holding, (alert.id for alert in grown))
    if options.store and pipeline.reached > reached:
        with monitor.store.writing():
            contexts.replace(monitor.store.db, key, pipeline.state())
    return found


def _restore(monitor: Monitor, pipeline: Pipeline, key: str) -> None:
    # In a transaction, since another command may be replacing the pieces.
    with monitor.store.writing():
        state, _ = contexts.read(monitor.store.db, key)
    if state:
        pipeline.restore(state)


def _flagged(monitor: Monitor, batches: Batches) -> Iterator[Flagged]:
    for flows, values in batches:
        flagged = monitor.score(flows, values)
        if monitor.screen.closed and not monitor.goes_elsewhere:
            return
        if not flagged.is_empty() and monitor.makes_alerts:
            yield flagged, values[flagged["index"].to_numpy()]


def _gathered(parts: Iterable[Flagged], least: int) -> Iterator[Flagged]:
    """At least so many flows at a time, but for the last. Their `index` is into the values that come with them."""

    def joined() -> Flagged:
        frames, values = zip(*held, strict=True)
        flows = pl.concat(frames, how="diagonal_relaxed", rechunk=True)
        return flows.with_columns(index=pl.int_range(pl.len())), np.concatenate(values)

    held: list[Flagged] = []
    for part in parts:
        held.append(part)
        if sum(len(flows) for flows, _ in held) >= least:
            yield joined()
            held.clear()
    if held:
        yield joined()


def _keep_and_send(monitor: Monitor, ids: list[str]) -> None:
    monitor.outlets.block(monitor.store)
    for page in _pages(monitor, ids):
        # Outside the transaction, since this takes long enough to hold up a follower.
        explained = monitor.keeper.explain(page)
        with monitor.store.writing():
            monitor.keeper.save_reasons(explained)
            monitor.outlets.queue(monitor.store, [alert for alert in page if alert.priority >= monitor.least_priority])


def _pages(monitor: Monitor, ids: list[str]) -> Iterator[list[Alert]]:
    for start in range(0, len(ids), _PAGE):
        yield monitor.keeper.alerts(ids[start : start + _PAGE])


def _sum_up(monitor: Monitor, shown: int | None, found: int) -> None:
    parts = [f"{monitor.flows:,} flows", f"{monitor.flagged:,} above the threshold"]
    if monitor.silenced:
        parts.append(f"{monitor.silenced:,} silenced")
    if shown is not None:
        parts.append(f"{shown:,} alert{'' if shown == 1 else 's'}")
    if shown is not None and found > shown:
        parts.append(f"{found - shown:,} more below {monitor.options.min_severity}")
    log.info("%s.", ", ".join(parts))
    if shown == 0 and not monitor.flagged and monitor.judge.detector.calibration.alert_rates is not None:
        log.info("A larger --budget, such as %g, also shows weaker evidence.", 4 * (monitor.options.budget or 0.5))
    keeper = monitor.keeper
    if keeper.known:
        log.info("The store had %s of those above the threshold already, and counts them once.", f"{keeper.known:,}")
    if others := keeper.known_sites - {monitor.judge.detector.site, UNKNOWN_SITE}:
        names = " and ".join(sorted(site or "the global detector" for site in others))
        log.warning("They keep the alerts that %s gave them. To compare detectors, name another --store.", names)
