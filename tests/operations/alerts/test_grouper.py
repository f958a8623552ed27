import dataclasses
from collections import Counter

import numpy as np
import polars as pl
import pytest

from fedids.detection.ranking import QUIET_SECONDS
from fedids.operations.alerts import grouper as grouping
from fedids.operations.alerts import silences, tables, tally, verdicts
from fedids.operations.alerts.alert import MANY
from fedids.operations.alerts.archive import ALL_KEPT, Archive, kept_flows
from fedids.operations.alerts.grouper import BUSY_FLOWS, MOST_ALERTS, Grouper
from tests.operations.alerts.making import START, add, bare_store, flagged, grouped, keep


def contents(db):
    alerts = [dataclasses.replace(alert, seen=0) for alert in tables.select(db, "1 ORDER BY id")]
    return alerts, *(db.execute(f"SELECT * FROM {name} ORDER BY 1, 2").fetchall() for name in ("flows", "activity"))


@pytest.mark.parametrize(("seed", "window"), [(0, None), (1, None), (2, 7200)])
def test_batches_and_restarts_change_nothing(seed, window, monkeypatch):
    # Small limits, so that a few hundred flows pass them all.
    for module, name, limit in (grouping, "MOST_ALERTS", 2), (tally, "_BLOCK", 16), (tally, "EXACT", 8):
        monkeypatch.setattr(module, name, limit)
    monkeypatch.setattr(tally, "_KEPT", 4)
    rng, count = np.random.default_rng(seed), 400
    flows = flagged(
        count,
        src=[f"10.0.0.{i}" for i in rng.geometric(0.3, count)],
        dst=[f"192.0.2.{i}" for i in rng.geometric(0.1, count)],
        dst_port=rng.geometric(0.2, count),
        name=rng.choice(["a.example", "b.example"], count).tolist(),
        margin=rng.random(count),
        start=START + rng.integers(0, 3000, count) + rng.choice([0, 0, 0, 0.9, 1.7, 400], count) * QUIET_SECONDS,
    )
    keep(whole := bare_store(), flows, window)
    cut, grouper, start = bare_store(), None, 0
    while start < count:
        if grouper is None or rng.random() < 0.3:
            grouper = Grouper(window, None, "sensor", Archive(cut, 1, b"detector"))
        size = rng.integers(1, 25)
        add(grouper, flows[start : start + size])
        grouper.save()
        start += size
    assert contents(cut) == contents(whole)
    alerts = contents(whole)[0]
    assert sum(alert.flows for alert in alerts) == count and any(alert.src == MANY for alert in alerts)


def test_a_behaviour_is_one_alert_until_it_has_been_quiet_for_a_day():
    starts = START + np.r_[np.arange(0, 3 * QUIET_SECONDS, 600), 5 * QUIET_SECONDS]
    assert [alert.flows for alert in grouped(flagged(len(starts), start=starts))] == [len(starts) - 1, 1]


def test_one_flow_with_a_wild_date_does_not_split_an_alert():
    assert [alert.flows for alert in grouped(flagged(3, start=START + np.array([0, 4e7, 60])))] == [2, 1]


def test_windows_match_a_plain_count():
    rng = np.random.default_rng(0)
    flows = flagged(200, src=rng.choice(list("abc"), 200).tolist(), start=rng.uniform(1, 200, 200))
    expected = Counter((src, end // 60 * 60) for src, end in flows["src", "end"].rows())
    assert {(alert.src, alert.window): alert.flows for alert in grouped(flows, 60)} == expected


def test_the_main_destination_has_the_weight_and_the_row_has_the_score():
    ping = flagged(1, dst="10.0.0.254", dst_port=0, proto="icmp", margin=9.0)
    (alert,) = grouped(pl.concat([ping, flagged(30, 1)]))
    assert (alert.dst, alert.dst_port, alert.proto, alert.row, alert.priority) == ("192.0.2.9", 443, "tcp", 0, 39)
    evidence = alert.evidence
    assert [share[:4] for share in evidence.destinations] == [("192.0.2.9", 30, 3000, 300), ("10.0.0.254", 1, 100, 10)]
    assert (evidence.sent, evidence.received, evidence.gap, evidence.jitter) == (3100, 310, 60, 0)
    assert [flow.row for flow in evidence.samples] == [0, 30, 29]


def test_a_sweep_is_known_by_its_port_and_its_hosts_are_estimated():
    sweep = flagged(20_000, dst=[f"10.1.{i // 250}.{i % 250}" for i in range(20_000)], dst_port=445, start=START)
    (alert,) = grouped(pl.concat([flagged(9, dst_port=53, start=START), sweep]))
    assert alert.dst_port == 445 and alert.evidence.ports[0][:2] == ("tcp/445", 20_000)
    assert alert.evidence.destination_count == pytest.approx(20_000, rel=0.1)


def test_an_alert_is_news_when_new_and_at_each_power_of_ten():
    grouper = Grouper(None, None)
    assert [alert.flows for row in range(101) for alert in add(grouper, flagged(1, row))] == [1, 10, 100]


def test_a_flood_of_sources_is_folded_and_hides_no_busy_one():
    sources = [f"s{i}" for i in range(3000)] + ["busy"] * 50
    alerts = {alert.src: alert for alert in grouped(flagged(len(sources), src=sources, start=START))}
    assert len(alerts) == MOST_ALERTS + 2 and alerts["busy"].flows == 51 - BUSY_FLOWS
    assert sum(alert.flows for alert in alerts.values()) == len(sources)
    assert alerts[MANY].evidence.source_count == pytest.approx(2500, rel=0.1)


def test_the_first_flows_are_all_kept_and_later_ones_ever_more_thinly():
    (alert,) = keep(db := bare_store(), flagged(8 * ALL_KEPT))
    rows = [flow.row for flow in kept_flows(db, alert.id)]
    assert rows[:ALL_KEPT] == list(range(ALL_KEPT)) and len(rows) == ALL_KEPT + 3 * 128
    assert db.execute("SELECT sum(flows) FROM activity").fetchone() == (8 * ALL_KEPT,)


def test_a_verdict_covers_what_was_judged():
    (alert,) = keep(db := bare_store(), flagged(2))
    verdicts.mark(db, alert.id, False)
    keep(db, flagged(1, 2))
    assert verdicts.mark_of(db, alert.id).stands
    keep(db, flagged(74, 3))
    assert not verdicts.mark_of(db, alert.id).stands
    assert [verdict.values.ravel().tolist() for verdict in verdicts.read(db)] == [[0, 1]]
    # The page still showed two flows when the button was pressed.
    verdicts.mark(db, alert.id, False, flows=2, priority=2)
    assert not verdicts.mark_of(db, alert.id).stands and len(verdicts.read(db)[0].values) == 2
    assert tables.prune(db, np.inf) == 0
    verdicts.mark(db, alert.id, None)
    assert tables.prune(db, np.inf) == 1 and contents(db) == ([], [], [])


def test_a_verdict_of_false_does_not_cover_a_new_destination():
    (alert,) = keep(db := bare_store(), flagged(200))
    verdicts.mark(db, alert.id, False)
    keep(db, flagged(1, 200, dst="203.0.113.5"))
    assert not verdicts.mark_of(db, alert.id).stands


def test_a_silence_hides_one_conversation_at_one_site_or_one_name():
    flows = flagged(4, dst_port=[443, 80, 80, 80], name=[None, "CDN.example.com", "example.com", "a.example.community"])
    silences.add(db := bare_store(), silences.Subject("office", "10.0.0.1", "192.0.2.9", 443, "tcp"))
    assert silences.unsilenced(db, flows, "office").equals(flows[1:])
    assert silences.unsilenced(db, flows, "campus").equals(flows)
    silences.remove(db, silences.every(db)[0].number)
    for name in ("example.com", "*.example.com"):
        silences.add(db, silences.Subject(name=name))
    assert silences.unsilenced(db, flows)["row"].to_list() == [0, 1, 3]
    assert flows.filter(silences.name_matches("*.example.com."))["row"].to_list() == [1]
