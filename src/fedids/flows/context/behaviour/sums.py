"""Compiled loops that add each flow to its records, and read its behaviour fields off them.

A sum over an hour fades by the factor e in an hour, so one number stands for the whole window. `fading` has, for each
flow, the share of its key's sums that is left over a minute, an hour and a day. What has faded of a key is its novelty,
and the sum of the novelties counts distinct keys.

All arithmetic is in float32, so constants are too.
"""

from typing import Any

import numpy as np

from fedids.compiling import compiled
from fedids.flows.context.behaviour.kernels import GAPS

SPANS = np.array([60, 3600, 86400], np.float32)
MINUTE, HOUR, DAY = range(3)
_ZERO, _ONE, _UNKNOWN = np.float32(0), np.float32(1), np.float32(np.nan)
_SECONDS_IN_MINUTE, _SECONDS_IN_DAY = SPANS[MINUTE], SPANS[DAY]
# A mean that keeps this share at each flow covers about the last GAPS flows, however far apart they lie.
_RECENT = np.float32(1 - 1 / GAPS)
# A gap this many times the longest of the last ones breaks a rhythm.
_BREAK = np.float32(3)
# Two flows whose sizes differ by less than this share, each way, are of one size.
_SAME_SIZE = np.float32(0.1)
# A short flow's packets are spread over this many seconds.
_LEAST_SECONDS = 10.0


@compiled
def _mean(mean: Any, value: np.float32, kept: np.float32) -> np.float32:
    """Of the values that are known, and NaN where none is."""
    known = value == value
    mean.total = mean.total * kept + (value if known else _ZERO)
    mean.count = mean.count * kept + (_ONE if known else _ZERO)
    return mean.total / mean.count


@compiled
def _change(size: np.float32, before: np.float32) -> np.float32:
    larger = size if size > before else before
    return abs(size - before) / (larger if larger > _ONE else _ONE)


@compiled
def add_conversations(
    table: np.ndarray,
    records: np.ndarray,
    silences: np.ndarray,
    fading: np.ndarray,
    gaps: np.ndarray,
    calls: np.ndarray,
    values: np.ndarray,
) -> None:
    """`gaps` comes from `kernels.time_calls`. The age is not yet cut off at a day."""
    for i in range(len(calls)):
        talk, call, out = table[records[i]], calls[i], values[i]
        hour, day = fading[HOUR, i], fading[DAY, i]
        recent = _RECENT
        if silences[i] == np.inf:
            recent = talk.age = _ZERO
            talk.longest_gap = talk.last_sent = talk.last_received = _UNKNOWN
        elif silences[i] > 0:
            talk.age += silences[i]
        out.age = talk.age
        out.flows = talk.flows = talk.flows * day + _ONE
        out.flows_hour = talk.flows_hour = talk.flows_hour * hour + _ONE
        out.flows_minute = talk.flows_minute = talk.flows_minute * fading[MINUTE, i] + _ONE

        low, high, longest, newest = gaps[0, i], gaps[2, i], gaps[3, i], gaps[4, i]
        is_new_minute = silences[i] == np.inf or newest > _SECONDS_IN_MINUTE
        minutes = _ONE if is_new_minute else newest / _SECONDS_IN_MINUTE
        is_broken = newest > _BREAK * talk.longest_gap
        talk.longest_gap = longest
        out.minutes = talk.minutes = talk.minutes * day + minutes
        out.unbroken = talk.unbroken = _ZERO if is_broken else talk.unbroken * day + minutes
        out.gap = gaps[1, i]
        out.gap_spread = (high - low) / (high + low)
        out.pause = longest / high

        seconds = call.end - call.start
        out.failed = _mean(talk.failed, call.failed, recent)
        out.held = _mean(talk.held, np.float32(seconds), recent)
        out.packet_rate = call.packets / (seconds if seconds > _LEAST_SECONDS else _LEAST_SECONDS)

        sent_change = _change(call.sent, talk.last_sent)
        received_change = _change(call.received, talk.last_received)
        talk.last_sent, talk.last_received = call.sent, call.received
        out.sent_change = _mean(talk.sent_change, sent_change, recent)
        out.received_change = _mean(talk.received_change, received_change, recent)
        same_size = _ZERO if sent_change >= _SAME_SIZE or received_change >= _SAME_SIZE else _ONE
        is_compared = sent_change == sent_change or received_change == received_change
        out.same_size = _mean(talk.same_size, same_size if is_compared else _UNKNOWN, day)

        # A sum means nothing where the sensor does not give what it adds up.
        has_sent, has_received = call.sent == call.sent, call.received == call.received
        talk.sent_hour = talk.sent_hour * hour + (call.sent if has_sent else _ZERO)
        talk.sent_day = talk.sent_day * day + (call.sent if has_sent else _ZERO)
        talk.received_day = talk.received_day * day + (call.received if has_received else _ZERO)
        out.sent_hour = talk.sent_hour if has_sent else _UNKNOWN
        out.sent_day = talk.sent_day if has_sent else _UNKNOWN
        out.upload = out.sent_day / (out.sent_day + talk.received_day) if has_received else _UNKNOWN


@compiled
def add_fan_out(
    table: np.ndarray,
    records: np.ndarray,
    fading: np.ndarray,
    talk_fading: np.ndarray,
    calls: np.ndarray,
    values: np.ndarray,
    first: int,
) -> None:
    """How many conversations share a wider key, and the share of those that began with a failure.

    The four values go into the columns of `values` from `first` on.
    """
    for i in range(len(calls)):
        wider, failed = table[records[i]], calls[i].failed
        novelty = _ONE - talk_fading[HOUR, i]
        values[i, first] = wider.minute = wider.minute * fading[MINUTE, i] + (_ONE - talk_fading[MINUTE, i])
        values[i, first + 1] = wider.hour = wider.hour * fading[HOUR, i] + novelty
        values[i, first + 2] = wider.day = wider.day * fading[DAY, i] + (_ONE - talk_fading[DAY, i])
        wider.failures = wider.failures * fading[HOUR, i] + (novelty if failed == 1 else _ZERO)
        values[i, first + 3] = wider.failures / wider.hour if failed == failed else _UNKNOWN


@compiled
def add_sources(
    table: np.ndarray,
    records: np.ndarray,
    fading: np.ndarray,
    pair_fading: np.ndarray,
    odd: np.ndarray,
    values: np.ndarray,
) -> None:
    """`odd` marks the calls to an outside host on a port of no known service."""
    for i in range(len(values)):
        source, out = table[records[i]], values[i]
        in_hour = _ONE - pair_fading[HOUR, i] if odd[i] else _ZERO
        in_day = _ONE - pair_fading[DAY, i] if odd[i] else _ZERO
        out.odd_peers_hour = source.odd_peers_hour = source.odd_peers_hour * fading[HOUR, i] + in_hour
        out.odd_peers_day = source.odd_peers_day = source.odd_peers_day * fading[DAY, i] + in_day


@compiled
def add_destinations(
    table: np.ndarray,
    records: np.ndarray,
    silences: np.ndarray,
    fading: np.ndarray,
    pair_fading: np.ndarray,
    calls: np.ndarray,
    values: np.ndarray,
) -> None:
    """This comes last: it reads `src_inside` and the conversation's whole age, which it then cuts off."""
    for i in range(len(calls)):
        host, out, minute = table[records[i]], values[i], fading[MINUTE, i]
        recent = _RECENT
        if silences[i] == np.inf:
            recent = host.age = _ZERO
        elif silences[i] > 0:
            host.age += silences[i]
        host.users = host.users * fading[DAY, i] + out.src_inside * (_ONE - pair_fading[DAY, i])
        out.dst_users = np.rint(host.users)
        earlier = host.age - out.age if host.age > out.age else _ZERO
        out.dst_known = earlier if earlier < _SECONDS_IN_DAY else _SECONDS_IN_DAY
        out.age = out.age if out.age < _SECONDS_IN_DAY else _SECONDS_IN_DAY
        out.dst_flows_minute = host.flows_minute = host.flows_minute * minute + _ONE
        host.sources_minute = host.sources_minute * minute + (_ONE - pair_fading[MINUTE, i])
        out.dst_sources_minute = host.sources_minute
        out.dst_failed = _mean(host.failed, calls[i].failed, recent)


@compiled
def add_partners(table: np.ndarray, records: np.ndarray, fading: np.ndarray, amounts: np.ndarray) -> None:
    """Over a day. The sums replace the amounts."""
    for i in range(len(records)):
        host = table[records[i]]
        amounts[i] = host.partners = host.partners * fading[i] + amounts[i]
