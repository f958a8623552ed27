"""From the counts of a growing alert to its evidence."""

import statistics
from itertools import pairwise
from typing import Any

from fedids.operations.alerts.alert import Evidence, Flow, Share
from fedids.operations.alerts.growth import Growth
from fedids.operations.alerts.tally import Count, Tally
from fedids.operations.alerts.units import port_name

# A destination's address, protocol and port.
Target = tuple[str | None, str | None, int | None]

_SHOWN = 5
_SAMPLES = 3
_LEAST_GAPS = 4


def sum_up(growth: Growth) -> None:
    """Bring the alert's main destination and evidence up to date."""
    alert, targets, order = growth.alert, growth.targets, growth.targets.heaviest()
    hosts, ports = _heaviest(growth.hosts), _heaviest(growth.ports)
    main = _main(targets.keys, order, hosts, ports)
    target, count = targets.keys[main], targets.count(main)
    latest = [flow for flow in growth.recent if (flow.dst, flow.proto, flow.dst_port) == target]
    assert growth.top
    samples = tuple(dict.fromkeys([growth.top, *reversed(latest or growth.recent)]))[:_SAMPLES]
    alert.dst, alert.proto, alert.dst_port = target
    alert.src_port = next((flow.src_port for flow in samples if (flow.dst, flow.proto, flow.dst_port) == target), None)
    # Where an address has several names, that of its heaviest target comes last and stays.
    names = {targets.keys[place][0]: name for place in reversed(order) if (name := targets.names[place])}
    gap, jitter = _rhythm(latest)
    alert.evidence = Evidence(
        destinations=tuple(_share(dst, each, names.get(dst)) for dst, each in hosts),
        ports=tuple(_share(port_name(*port), each) for port, each in ports),
        sources=tuple(_share(src, each) for src, each in _heaviest(growth.sources)),
        destination_count=growth.hosts.distinct(),
        port_count=growth.ports.distinct(),
        source_count=growth.sources.distinct(),
        sent=growth.sent,
        received=growth.received,
        main_flows=count.flows,
        name=count.name or names.get(alert.dst),
        users=count.users,
        calls=count.calls,
        gap=gap,
        jitter=jitter,
        samples=samples,
    )


def _heaviest(tally: Tally) -> list[tuple[Any, Count]]:
    return [(tally.keys[place], tally.count(place)) for place in tally.heaviest(_SHOWN)]


def _main(targets: list[Target], order: list[int], hosts: list, ports: list) -> int:
    """A sweep has its weight on one port and a port scan on one host, though no single target of theirs has much."""
    if not (hosts and ports):
        return order[0]
    (host, on_host), (port, on_port) = hosts[0], ports[0]
    if on_host.weight >= on_port.weight:
        fitting = (place for place in order if targets[place][0] == host)
    else:
        fitting = (place for place in order if targets[place][1:] == port)
    return next(fitting, order[0])


def _rhythm(calls: list[Flow]) -> tuple[float | None, float | None]:
    gaps = [
        later - earlier for earlier, later in pairwise(sorted(flow.start for flow in calls if flow.start is not None))
    ]
    if len(gaps) < _LEAST_GAPS or not (gap := statistics.median(gaps)):
        return None, None
    return gap, statistics.median(abs(each - gap) for each in gaps) / gap


def _share(what: str, count: Count, name: str | None = None) -> Share:
    return Share(what, count.flows, count.sent, count.received, name)
