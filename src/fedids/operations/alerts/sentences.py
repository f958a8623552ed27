"""One plain sentence for an alert.

It says what the flows did, and takes its form from them rather than from the class. So it stays true where the class
is wrong, and serves for classes that only the operator's labels know.
"""

from fedids.detection import ranking
from fedids.flows.planting.classes import BEACONING, EXFILTRATION
from fedids.operations.alerts.alert import Alert, Share
from fedids.operations.alerts.tally import EXACT
from fedids.operations.alerts.units import counted, duration, endpoint, size

# From this many hosts or ports on, their number says more than the first of them.
_SEVERAL = 4
_FEW_FLOWS = 10
_UPLOAD_BYTES, _UPLOAD_RATIO = 1_000_000, 4
# The headers of a sweep or a flood add up too, but are no upload.
_UPLOAD_FLOW_BYTES = 10_000
# How far the gaps between calls may stray, as a share of the median, for "every" and for "about every".
_STEADY, _ROUGH = 0.1, 0.4
_LEAST_GAP = 0.5


def sentence(alert: Alert) -> str:
    if alert.message:
        return alert.message
    evidence, flows = alert.evidence, counted(alert.flows, "flow")
    if alert.summed:
        return _summed(alert)
    who = alert.src or "An unknown source"
    if not evidence.destinations:
        source = f" from {alert.src}" if alert.src else ""
        example = f", such as one to {_target(alert)}" if alert.dst else ""
        return f"{flows}{source} looked like {alert.kind}{example}."
    if _is_spread(alert, evidence.destinations, evidence.destination_count):
        return (
            f"{who} {_verb(alert)} {_hosts(alert)}{_ports(alert)}{_within(alert)}{_silence(alert)}{_favourite(alert)}."
        )
    if _is_spread(alert, evidence.ports, evidence.port_count):
        ports = _about(evidence.port_count, "port")
        return f"{who} tried {ports} of {_hosts(alert)}{_within(alert)}{_silence(alert)}."
    return f"{who} {_conversation(alert)}{_silence(alert)}{_rarity(alert)}{_others(alert)}{_before(alert)}."


def inside_users(alert: Alert) -> int | None:
    """How many inside hosts use the main destination. It says nothing of an alert whose source is outside."""
    return alert.evidence.users if alert.scope in (ranking.INSIDE, ranking.POLLING) else None


def _summed(alert: Alert) -> str:
    count = alert.evidence.source_count
    deed = f"made {counted(alert.flows, 'flow')} to {_hosts(alert)}{_ports(alert)}{_within(alert)}"
    if alert.scope == ranking.NOISE:
        return f"The internet's usual scanning: {_about(count, 'outside address')} {deed}."
    if alert.src == ranking.INTERNET:
        return f"Together, {_about(count, 'outside address')} {deed}."
    return f"Too many for an alert each: {_about(count, 'source')} {deed}."


def _conversation(alert: Alert) -> str:
    evidence, target = alert.evidence, _target(alert)
    host = next((share for share in evidence.destinations if share.what == alert.dst), evidence.destinations[0])
    if _is_upload(host.flows, host.sent, host.received):
        over = f" over {duration(_span(alert))}" if _span(alert) >= 1 else ""
        return f"sent {size(host.sent)} to {target} in {counted(host.flows, 'flow')}{over}"
    if evidence.calls and evidence.main_flows < _FEW_FLOWS and evidence.calls >= 2 * evidence.main_flows:
        # So few flows say little by themselves. They scored for what had gone before.
        return f"made {evidence.calls:,} calls to {target} in a day, of which {evidence.main_flows} raised this alert"
    if evidence.main_flows == 1:
        held = f", for {duration(_span(alert))}" if alert.flows == 1 and _span(alert) >= 60 else ""
        return f"called {target} once{held}"
    times = f"made {evidence.main_flows:,} calls to {target}{_within(alert)}"
    if evidence.gap is None or evidence.jitter is None or evidence.gap < _LEAST_GAP or evidence.jitter > _ROUGH:
        return times
    rhythm = f"{'every' if evidence.jitter <= _STEADY else 'about every'} {duration(evidence.gap)}"
    # The rhythm is that of the latest flows. It held all along only if it accounts for their number.
    if 0.7 <= evidence.gap * (evidence.main_flows - 1) / _span(alert) <= 1.4:
        return f"called {target} {rhythm} for {duration(_span(alert))}"
    return f"{times}, at times {rhythm}"


def _is_upload(flows: int, sent: int, received: int) -> bool:
    return sent >= max(_UPLOAD_BYTES, _UPLOAD_RATIO * received, _UPLOAD_FLOW_BYTES * flows)


def _is_spread(alert: Alert, shares: tuple[Share, ...], count: int) -> bool:
    return count >= _SEVERAL and 2 * shares[0].flows <= alert.flows


def _target(alert: Alert) -> str:
    name = alert.evidence.name
    has_ports = (alert.proto or "tcp").lower() in ("tcp", "udp", "sctp")
    place = endpoint(alert.dst, alert.dst_port if has_ports else None)
    place = f"{name} ({place})" if name else place
    return place if (alert.proto or "tcp").lower() == "tcp" else f"{place} by {str(alert.proto).upper()}"


def _hosts(alert: Alert) -> str:
    shares, count = alert.evidence.destinations, alert.evidence.destination_count
    if not shares:
        return "unknown hosts"
    if _is_spread(alert, shares, count):
        return _about(count, "host")
    first = f"{shares[0].name} ({shares[0].what})" if shares[0].name else shares[0].what
    return first if count == 1 else f"{first} and {_about(count - 1, 'other host')}"


def _ports(alert: Alert) -> str:
    shares, count = alert.evidence.ports, alert.evidence.port_count
    if count <= 2:
        return " on " + " and ".join(share.what for share in shares) if shares else ""
    if 2 * shares[0].flows > alert.flows:
        return f", mostly on {shares[0].what}" + ("," if _within(alert) else "")
    return f" on {_about(count, 'port')}"


def _verb(alert: Alert) -> str:
    if _is_upload(alert.flows, alert.evidence.sent or 0, alert.evidence.received or 0):
        return f"sent {size(alert.evidence.sent or 0)} to"
    return "tried" if alert.evidence.received == 0 else "contacted"


def _span(alert: Alert) -> float:
    return 0 if alert.first is None or alert.last is None else max(alert.last - alert.first, 1e-6)


def _within(alert: Alert) -> str:
    span = _span(alert)
    if not span:
        return ""
    return f" in {duration(span)}" if span >= 1 else " within a second"


def _silence(alert: Alert) -> str:
    """The sensor may have missed a reply, so this claims no more than that none was seen."""
    return ", with no reply seen" if alert.evidence.received == 0 and alert.evidence.sent else ""


def _others(alert: Alert) -> str:
    for count, thing in (alert.evidence.destination_count, "other host"), (alert.evidence.port_count, "other port"):
        if count > 1:
            return f"; it also called {_about(count - 1, thing)}"
    return ""


def _before(alert: Alert) -> str:
    """Until an outside host persists, nothing tells it from the many that try a few times and go."""
    if alert.scope != ranking.OUTSIDE or alert.kind == EXFILTRATION:
        return ""
    return f"; that is after its first {ranking.PERSISTENT_FLOWS} calls, which pass for the internet's usual scanning"


def _favourite(alert: Alert) -> str:
    """Among many destinations, one that stands out may be the controller."""
    evidence = alert.evidence
    stands_out = evidence.main_flows >= max(10, 2 * alert.flows / evidence.destination_count)
    return f"; {evidence.main_flows:,} calls went to {_target(alert)}" if stands_out else ""


def _rarity(alert: Alert) -> str:
    """It speaks for a controller or a drop point, and says nothing about a victim."""
    telling = alert.kind in (BEACONING, EXFILTRATION)
    return ", and no other host in the log uses it" if telling and inside_users(alert) == 1 else ""


def _about(count: int, thing: str) -> str:
    """An estimate is not written as if it were exact."""
    if count <= EXACT:
        return counted(count, thing)
    return f"about {counted(int(float(f'{count:.2g}')), thing)}"
