"""Plant episodes among a site's own flows, and give the behaviour fields that their flows would have there."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from fedids.flows.context.behaviour.addresses import Place
from fedids.flows.context.behaviour.enricher import Behaviour
from fedids.flows.hashing import mixed
from fedids.flows.planting import classes
from fedids.flows.planting.episodes import DAY, HOST, HOUR, Episode, wide
from fedids.flows.planting.repertoire import REPERTOIRE

_ROWS_PER_EPISODE = 12
# An episode of one or two flows would otherwise count for little.
_MOST_COPIES = 4
# Of the host's own flows in an episode's hours. More would cost time and change little.
_MOST_BACKGROUND = 300
_EPISODES_AT_ONCE = 250
# Addresses of the other inside hosts that use an episode's destinations.
_COMPANY = 1 << 32


class Planted(NamedTuple):
    """Some rows from each episode."""

    values: np.ndarray
    # Indices into CLASSES.
    labels: np.ndarray
    episodes: np.ndarray


class Hosts:
    """The flows that a site's inside hosts began, as EVENTs."""

    def __init__(self, events: np.ndarray) -> None:
        self._events = events.take(np.lexsort((events["end"], events["src"])))
        self._events["src_place"] = Place.INSIDE
        self._ends = np.ascontiguousarray(self._events["end"])
        self._bounds = np.append(np.unique(self._events["src"], return_index=True)[1], len(events))

    def background(self, rng: Generator, seconds: float) -> np.ndarray:
        """What some host did, from an hour before a moment at which it was active, timed from that moment."""
        if not len(self._events):
            return self._events
        host = rng.integers(len(self._bounds) - 1)
        first, stop = self._bounds[host : host + 2]
        ends = self._ends[first:stop]
        moment = ends[rng.integers(len(ends))]
        low, high = first + np.searchsorted(ends, [moment - HOUR, moment + seconds])
        events = self._events.take(np.arange(low, high, (high - low) // _MOST_BACKGROUND + 1))
        events["src"] = HOST
        events["start"] -= moment
        events["end"] -= moment
        return events


def plant(hosts: Hosts, episodes: int, rng: Generator) -> Planted:
    kinds = [(classes.CLASSES.index(name), *kind) for name, own in REPERTOIRE.items() for kind in own.items()]
    odds = np.array([weight for _, _, weight in kinds])
    # Every kind gets its share exactly, in random order.
    chosen = rng.permutation(np.searchsorted(odds.cumsum() / odds.sum(), (np.arange(episodes) + 0.5) / episodes))
    labels = np.array([label for label, _, _ in kinds], np.int16)[chosen]
    values, sizes = [], []
    for first in range(0, episodes, _EPISODES_AT_ONCE):
        worlds = [_world(rng, kinds[kind][1](rng), hosts) for kind in chosen[first : first + _EPISODES_AT_ONCE]]
        values.append(_values(worlds))
        sizes += [int(shown.sum()) for _, shown in worlds]
    return Planted(np.concatenate(values), labels.repeat(sizes), np.arange(episodes).repeat(sizes))


def _world(rng: Generator, episode: Episode, hosts: Hosts) -> tuple[np.ndarray, np.ndarray]:
    """An episode among its host's own flows and its destinations' other users, and how often to learn each."""
    own = episode.flows
    shown = np.zeros(len(own), np.int8)
    if episode.evident < len(own):
        # A behaviour's tenth flow is as much a chance to notice it as its hundredth, or its thousandth.
        low, high = episode.evident + 1, len(own) + 1
        np.add.at(shown, (low * (high / low) ** rng.random(_ROWS_PER_EPISODE)).astype(int) - 1, 1)
    others = [hosts.background(rng, own["end"][-1]), _company(rng, episode)]
    events = np.concatenate([own, *others], dtype=own.dtype)
    order = np.argsort(events["end"], kind="stable")
    return events.take(order), np.pad(shown.clip(max=_MOST_COPIES), (0, len(events) - len(own)))[order]


def _company(rng: Generator, episode: Episode) -> np.ndarray:
    _, firsts = np.unique(episode.flows["dst"], return_index=True)
    events = episode.flows.take(firsts[:8].repeat(episode.company))
    events["src"] = _COMPANY + np.resize(np.arange(episode.company), len(events))
    events["src_place"] = Place.INSIDE
    events["start"] = events["end"] = -rng.uniform(0, wide(rng, 60, DAY), len(events))
    return events


def _values(worlds: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Each world gets addresses of its own, so that no episode changes another's fields."""
    events = np.concatenate([events for events, _ in worlds], dtype=worlds[0][0].dtype)
    world = np.arange(len(worlds)).repeat([len(shown) for _, shown in worlds])
    for side in ("src", "dst"):
        events[side] = mixed(mixed(events[side], 0), world)
    for time in ("start", "end"):
        events[time] += 30 * DAY
    rows = np.arange(len(events)).repeat(np.concatenate([shown for _, shown in worlds]))
    return Behaviour().follow(events)[rows]
