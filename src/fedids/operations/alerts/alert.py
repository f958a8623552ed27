"""An alert, and the evidence that it carries."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from fedids.detection import ranking

# The source of the alert that takes all sources beyond the limit.
MANY = "many"


class Flow(NamedTuple):
    """One flow of an alert. What the sensor does not give is None."""

    row: int | None
    margin: float
    # The file in which `row` counts.
    log: str | None = None
    start: float | None = None
    end: float | None = None
    src: str | None = None
    src_port: int | None = None
    dst: str | None = None
    dst_port: int | None = None
    proto: str | None = None
    name: str | None = None
    # Bytes from the source, and to it.
    sent: int | None = None
    received: int | None = None
    # What other tools know the flow by: Zeek's uid or Suricata's flow_id, and the Community ID.
    key: str | None = None
    community_id: str | None = None

    @property
    def score(self) -> float:
        return score_of(self.margin)


class Share(NamedTuple):
    """The part of an alert that falls to one address or port."""

    # An address, or a port such as "tcp/443".
    what: str
    flows: int
    sent: int = 0
    received: int = 0
    name: str | None = None


class Evidence(NamedTuple):
    # The heaviest few of each.
    destinations: tuple[Share, ...] = ()
    ports: tuple[Share, ...] = ()
    sources: tuple[Share, ...] = ()
    # How many there are in all. Above tally.EXACT these are estimates.
    destination_count: int = 0
    port_count: int = 0
    source_count: int = 0
    # Bytes from the source, and to it. None if the sensor counts none.
    sent: int | None = None
    received: int | None = None
    # Of the main destination: its flows, its name, and how many inside hosts use it, if the log has several.
    main_flows: int = 0
    name: str | None = None
    users: int | None = None
    # How many flows the source sent there in a day, those below the threshold included.
    calls: int | None = None
    # The median seconds between its latest flows, and how far they stray from that, as a share of it.
    gap: float | None = None
    jitter: float | None = None
    # The flow with the highest score, and then some to the main destination.
    samples: tuple[Flow, ...] = ()


@dataclass(slots=True)
class Alert:
    id: str
    # When the hour or the `--window` of its first flow begins, in seconds since 1970. It is 0 without times.
    window: int
    kind: str
    src: str | None
    flows: int = 0
    # How many of them show a real exchange, which a forged source cannot have.
    handshakes: int = 0
    first: float | None = None
    last: float | None = None
    # When fedids last added a flow, by this machine's clock.
    seen: float = 0
    # Alerts are ranked by it.
    priority: float = 0
    # Of the flow with the highest score.
    margin: float = -math.inf
    row: int | None = None
    # The main destination, and the port from which a sample flow went there.
    src_port: int | None = None
    dst: str | None = None
    dst_port: int | None = None
    proto: str | None = None
    # Why the flow with the highest score got it, one reason a line. None until they have been worked out.
    reasons: str | None = None
    # That flow's values, as float32.
    sample: bytes = b""
    # The file in which `row` counts.
    log: str | None = None
    site: str | None = None
    sensor: str | None = None
    scope: str = ranking.UNKNOWN
    # What to say of an alert that is not about flows, such as that a sensor has gone quiet.
    message: str | None = None
    evidence: Evidence = field(default_factory=Evidence)

    @property
    def score(self) -> float:
        return score_of(self.margin)

    @property
    def severity(self) -> str:
        return ranking.severity(self.priority)

    @property
    def summed(self) -> bool:
        """Whether it stands for several sources."""
        return self.src in (MANY, ranking.INTERNET)


def score_of(margin: float) -> float:
    """The logistic function, in a form that cannot overflow."""
    return (1 + math.tanh(margin / 2)) / 2
