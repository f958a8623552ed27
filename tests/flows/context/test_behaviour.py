import math
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from fedids.errors import InputError
from fedids.flows.context import hosts
from fedids.flows.context.behaviour.enricher import Behaviour
from fedids.flows.context.behaviour.fields import COLUMN, FIELDS
from fedids.flows.context.enrichers import Context

NOON = 1_736_164_800


def calls(starts, **columns):
    usual = {"src": "10.0.0.1", "dst": "198.18.0.1", "src_port": 50_000, "dst_port": 443, "proto": "tcp"}
    usual |= {"src_bytes": 500, "dst_bytes": 1500, "src_packets": 6, "failed": False, "seconds": 0.5}
    table = pl.DataFrame({"start": NOON + np.asarray(starts, float)} | usual | columns)
    inside = (pl.col(side).str.starts_with("10.").alias(f"{side}_inside") for side in ("src", "dst"))
    return table.with_columns(*inside, end=pl.col("start") + pl.col("seconds")).drop("seconds")


def mixed_traffic(seed, count, late=0.0):
    rng = np.random.default_rng(seed)
    addresses = [f"10.0.0.{i}" for i in range(4)] + [f"198.18.0.{i}" for i in range(4)]
    return calls(
        rng.lognormal(1, 2, count).cumsum() - rng.uniform(0, late, count),
        src=rng.choice(addresses, count),
        dst=rng.choice(addresses, count),
        dst_port=rng.choice([22, 443, 4444], count),
        src_bytes=rng.integers(40, 5000, count),
        failed=rng.random(count) < 0.3,
    )


def last(about, enricher=None):
    return dict(zip(COLUMN, (enricher or Behaviour()).step(about)[-1].tolist(), strict=True))


def test_counts_match_sums_over_the_earlier_flows():
    about = mixed_traffic(0, 400)
    flows, values = about.to_dicts(), Behaviour(home=["10.0.0.0/8"]).step(about)
    for i in range(0, len(flows), 7):
        flow = flows[i]

        def sharing(*keys, flow=flow, i=i):
            return [other for other in flows[: i + 1] if all(other[key] == flow[key] for key in keys)]

        def faded(other, span, flow=flow):
            return math.exp((int(other["end"]) - int(flow["end"])) / span)

        def distinct(others, key, span):
            return sum({other[key]: faded(other, span) for other in others}.values())

        talk = sharing("src", "dst", "dst_port")
        expected = {
            "flows_minute": sum(faded(other, 60) for other in talk),
            "flows": sum(faded(other, 86400) for other in talk),
            "sent_hour": sum(faded(other, 3600) * other["src_bytes"] for other in talk),
            "age": int(flow["end"]) - int(talk[0]["end"]),
            "failed": np.average([other["failed"] for other in talk], weights=(15 / 16) ** np.arange(len(talk))[::-1]),
            "port_hosts_hour": distinct(sharing("src", "dst_port"), "dst", 3600),
            "host_ports_day": distinct(sharing("src", "dst"), "dst_port", 86400),
            "dst_sources_minute": distinct(sharing("dst"), "src", 60),
            "dst_users": round(distinct([other for other in sharing("dst") if other["src_inside"]], "src", 86400)),
            "dst_known": int(talk[0]["end"]) - int(sharing("dst")[0]["end"]),
        }
        assert {name: values[i, COLUMN[name]] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-5)


def test_rhythm_comes_from_the_last_sixteen_gaps_between_calls():
    gaps = np.random.default_rng(0).uniform(20, 100, 60)
    starts = gaps.cumsum()
    # Parallel connections are one call.
    found = last(calls(np.sort(np.concatenate([starts, starts + 0.1]))))
    low, median, high, longest = np.sort(gaps[-16:])[[3, 7, 12, 15]]
    assert found["gap"] == pytest.approx(median, rel=1e-4)
    assert found["gap_spread"] == pytest.approx((high - low) / (high + low), rel=1e-3)
    assert found["pause"] == pytest.approx(longest / high, rel=1e-4)
    assert (found["same_size"], found["sent_change"], found["upload"]) == pytest.approx((1, 0, 0.25))


def test_a_long_pause_breaks_the_run_of_calls():
    found = last(calls([*range(0, 1800, 60), *range(3000, 3300, 60)]))
    assert found["unbroken"] == pytest.approx(4, abs=0.1)
    assert found["minutes"] == pytest.approx(35, abs=1)


@pytest.mark.parametrize("most_keys", [16, 1 << 21])
def test_values_are_the_same_however_flows_are_batched_and_restarted(most_keys):
    about, rng = mixed_traffic(1, 1500, late=300), np.random.default_rng(2)
    whole, enricher, parts = Behaviour(most_keys=most_keys).step(about), Behaviour(most_keys=most_keys), []
    cuts = [0, *np.sort(rng.integers(0, len(about), 25)), len(about)]
    for first, stop in pairwise(cuts):
        parts.append(enricher.step(about[int(first) : int(stop)]))
        state, enricher = memoryview(b"".join(enricher.dump())), Behaviour(most_keys=most_keys)
        enricher.load(state)
    np.testing.assert_array_equal(np.concatenate(parts), whole)


def test_a_flood_of_sources_leaves_a_beacon_its_history_in_bounded_memory():
    beacon, count = calls(np.arange(0, 1200, 60)), 60_000
    sources = [f"198.19.{i // 250}.{i % 250}" for i in range(count)]
    flood = calls(np.linspace(0, 1100, count), src=sources, dst="10.0.0.9", failed=True)
    enricher = Behaviour(most_keys=256)
    found, alone = last(pl.concat([beacon, flood]).sort("end"), enricher), last(beacon)
    assert found == alone
    assert sum(map(len, enricher.dump())) < 120_000


def test_no_value_depends_on_which_addresses_they_are():
    about = mixed_traffic(3, 300)
    renamed = about.with_columns(pl.col("src", "dst").str.replace(r"^(\d+)\.(\d+)\.0\.", "fd00:$1:$2::"))
    np.testing.assert_array_equal(Behaviour().step(renamed), Behaviour().step(about))


def test_a_sensor_gives_what_it_can():
    found = last(calls(range(0, 600, 60)).select("src", "dst", "end"))
    assert (found["gap"], round(found["flows"])) == pytest.approx((60, 10), rel=1e-5)
    assert np.isnan([found[name] for name in ("sent_day", "same_size", "upload", "failed", "port_failed")]).all()
    # Bad checksums hide the source's own packets.
    found = last(calls(range(0, 600, 60), src_bytes=0, src_packets=0))
    assert found["same_size"] == 1
    assert np.isnan(found["upload"])


@pytest.mark.parametrize("change", [{"src": None}, {"end": math.nan}, {"end": -1.0}, {"src_port": 53}])
def test_replies_and_broken_flows_have_no_values_and_leave_no_trace(change):
    about = calls(range(5), dst_port=40_000, proto="udp")
    other = about.head(1).with_columns(pl.lit(value, about[name].dtype).alias(name) for name, value in change.items())
    values = Behaviour().step(pl.concat([other, about]))
    assert np.isnan(values[0]).all()
    np.testing.assert_array_equal(values[1:], Behaviour().step(about))
    assert np.isnan(Behaviour().step(other)).all()


def test_a_scan_from_a_service_port_is_no_reply():
    found = last(calls(range(50), src_port=53, dst_port=range(40_000, 40_050), failed=True))
    assert found["host_ports_day"] == pytest.approx(50, abs=0.1)


def test_one_wrong_date_does_not_freeze_a_conversation():
    assert last(calls([0, 60, 4e8, *range(120, 720, 60)]))["gap"] == pytest.approx(60, rel=1e-5)


def test_of_two_public_addresses_the_one_with_more_partners_is_inside_unless_home_is_given():
    server, others = "203.0.113.1", [f"198.18.0.{i}" for i in range(20)]
    visits = calls(range(20), src=others, dst=server)
    both = pl.concat([visits, calls([30], src=server, dst=others[0])])
    assert (last(visits)["src_inside"], last(visits)["dst_place"]) == (0, 1)
    assert (last(both)["src_inside"], last(both)["dst_place"]) == (1, 0)
    assert last(both, Behaviour(home=["10.0.0.0/8"]))["src_inside"] == 0


def test_a_context_goes_on_from_a_state_and_the_changes_after_it():
    about, fields = mixed_traffic(4, 400), (*hosts.FIELDS, *FIELDS)
    context, restored = Context(fields), Context(fields)
    context.step(about[:100])
    assert context.changes() is None
    state, changes = context.state(), []
    for part in (about[100:101], about[:0], about[101:300]):
        context.step(part)
        changes.append(context.changes())
    restored.restore(state, changes)
    np.testing.assert_array_equal(restored.step(about[300:]), context.step(about[300:]))
    with pytest.raises(InputError, match="damaged"):
        Context(fields).restore(state, [changes[0][:-1]])


def test_a_long_journal_gives_way_to_a_whole_state():
    context = Context(FIELDS)
    context.state()
    context.step(calls(range(60_000)))
    assert context.journal_is_long
    context.state()
    assert not context.journal_is_long


def test_a_state_of_the_host_context_alone_still_restores():
    about, earlier, context = mixed_traffic(5, 200), hosts.HostContext(), Context((*hosts.FIELDS, *FIELDS))
    earlier.step(about[:100])
    context.restore(earlier.state())
    expected = np.column_stack([earlier.step(about[100:]), Behaviour().step(about[100:])])
    np.testing.assert_array_equal(context.step(about[100:]), expected)
    # The journal cannot follow a state that lacks an enricher.
    assert context.changes() is None


def test_bursts_of_browsing_do_not_keep_a_new_beacon_out_of_a_full_table():
    rng, visits = np.random.default_rng(0), 6000
    servers = np.array([f"198.19.{i // 250}.{i % 250}" for i in range(visits)]).repeat(8)
    browsing = calls(np.sort(rng.uniform(0, 6000, visits)).repeat(8), src="10.0.0.2", dst=servers)
    beacon = calls(np.arange(3000, 6001, 100))
    found = last(pl.concat([beacon, browsing]).sort("end", maintain_order=True), Behaviour(most_keys=256))
    assert found["flows"] == last(beacon)["flows"]
