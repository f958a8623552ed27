"""`/healthz` and Prometheus's `/metrics`, on loopback: a follower's, or those of a party to a federation."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, Protocol
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import ThreadingWSGIServer

from fedids.errors import InputError
from fedids.operations.cycling.gauges import gauges_of
from fedids.operations.delivery.sender import Sender
from fedids.operations.detecting.monitor import Monitor
from fedids.operations.health import Health

_HOSTS = ("127.0.0.1", "localhost")


class Watched(Protocol):
    def faults(self) -> list[str]: ...

    def report(self) -> dict[str, Any]:
        """What `/healthz` says beside the faults."""

    def collect(self) -> Iterator[Metric]: ...


@dataclass(frozen=True, eq=False)
class Probe:
    """Reads what the follower's own thread keeps up to date, so it answers even while that thread is stuck."""

    health: Health
    monitor: Monitor

    @property
    def senders(self) -> Sequence[Sender]:
        return self.monitor.outlets.senders

    def faults(self) -> list[str]:
        faults = [f"{sender.receiver.name} fails: {sender.fault}." for sender in self.senders if sender.fault]
        faults += self.monitor.outlets.faults.values()
        return faults if self.health.state == "live" else [f"The sensor is {self.health.state}.", *faults]

    def report(self) -> dict[str, Any]:
        return asdict(self.health) | {"state": self.health.state, "lag": self.health.lag}

    def collect(self) -> Iterator[Metric]:
        health, monitor = self.health, self.monitor
        counters = {
            "flows": (health.flows, "Flows read from the log."),
            "flagged_flows": (monitor.flagged, "Flows above the threshold."),
            "silenced_flows": (monitor.silenced, "Flows above the threshold that were silenced."),
        }
        gauges = {
            "healthy": (not self.faults(), "1 if /healthz answers 200."),
            "sensor_quiet": (health.quiet, "1 if the log has had no flow for --quiet-after."),
            "heartbeat_timestamp_seconds": (health.heartbeat, "When the follower last recorded its health."),
            "last_flow_timestamp_seconds": (health.last_flow, "When the flow that was read last ended."),
            "last_read_timestamp_seconds": (health.last_read, "When that flow was read."),
            "lag_seconds": (health.lag, "The time between the two."),
            "unread_bytes": (health.behind, "How much of the log waits to be read."),
        }
        for family, figures in ((CounterMetricFamily, counters), (GaugeMetricFamily, gauges)):
            for name, (value, meaning) in figures.items():
                if value is not None:
                    yield self._metric(family, name, meaning, "", {"": value})
        yield self._metric(GaugeMetricFamily, "detector_info", "The detector in use.", "detector", {health.detector: 1})
        yield self._metric(CounterMetricFamily, "alerts", "Alerts announced.", "severity", monitor.announced)
        for family, name, attribute, meaning in (
            (GaugeMetricFamily, "outbox_alerts", "waiting", "Alerts that wait to be sent."),
            (CounterMetricFamily, "sent_alerts", "sent", "Alerts that were delivered."),
            (CounterMetricFamily, "refused_alerts", "refused", "Alerts that the receiver refused."),
            (CounterMetricFamily, "delivery_failures", "failures", "Tries that failed."),
        ):
            values = {sender.receiver.kind: getattr(sender, attribute) for sender in self.senders}
            yield self._metric(family, name, meaning, "receiver", values)
        if monitor.options.run:
            yield from gauges_of(monitor.options.run)

    def _metric(self, family: Any, name: str, meaning: str, label: str, values: dict[str, Any]) -> Metric:
        """One sample for each of `values`, whose keys go under `label` if there is one."""
        metric = family(f"fedids_{name}", meaning, labels=["sensor", "site", *filter(None, [label])])
        for key, value in values.items():
            metric.add_metric([self.health.sensor, self.health.site or "global", key], float(value))
        return metric


class _Handler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *arguments: Any) -> None:
        """Scrapes would fill the follower's own log."""


@contextmanager
def serving(port: int, probe: Watched) -> Iterator[int]:
    """Gives the port, which is a free one if 0 was asked for."""
    try:
        server = make_server("127.0.0.1", port, _application(probe), ThreadingWSGIServer, _Handler)
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another --metrics-port.") from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _application(probe: Watched) -> Callable:
    registry = CollectorRegistry()
    registry.register(probe)
    metrics = make_wsgi_app(registry)

    def application(request: dict[str, Any], respond: Callable) -> Iterable[bytes]:
        body: dict[str, Any]
        # A web page could otherwise read this through a name of its own that leads to 127.0.0.1.
        if request.get("HTTP_HOST", "localhost").partition(":")[0].lower() not in _HOSTS:
            status, body = "403 Forbidden", {"error": "Ask for 127.0.0.1 or localhost."}
        elif request["PATH_INFO"] == "/metrics":
            return metrics(request, respond)
        elif request["PATH_INFO"] == "/healthz":
            faults = probe.faults()
            status = "503 Service Unavailable" if faults else "200 OK"
            body = probe.report() | {"faults": faults}
        else:
            status, body = "404 Not Found", {"error": "Ask for /healthz or /metrics."}
        respond(status, [("Content-Type", "application/json")])
        return [json.dumps(body).encode() + b"\n"]

    return application
