"""Alerts and scored flows as text for other programs: CSV, Suricata EVE and OCSF."""

import csv
import io
import json
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from fedids.operations.alerts.addresses import address
from fedids.operations.alerts.alert import Alert
from fedids.operations.alerts.community import community_id
from fedids.operations.alerts.evidence import (
    GLOBAL,
    alert_record,
    flat_record,
    keys,
    main_sample,
    present,
    share_texts,
    technique,
)
from fedids.operations.alerts.sentences import sentence
from fedids.operations.alerts.units import when
from fedids.wording import CONTROL, FORMULA, inert

if TYPE_CHECKING:
    from fedids.operations.detecting.scoring import Scored

OCSF_VERSION = "1.3.0"
# New columns go at the end, since a program may read these by their places.
ALERT_COLUMNS = (
    *("id", "first", "last", "src", "class", "flows", "severity", "priority", "score"),
    *("row", "dst", "dst_port", "proto", "reasons", "summary", "technique", "dst_name", "destinations", "ports"),
    *("bytes_sent", "bytes_received", "keys", "community_ids", "site", "sensor"),
)
FLOW_COLUMNS = ("row", "start", "src", "src_port", "dst", "dst_port", "proto", "class", "score", "alert")
LEVELS = {"high": 1, "medium": 2, "low": 3}
# Less than rsyslog takes in one message by default.
LONGEST_EVENT = 7800
_EVE_TIME = "%Y-%m-%dT%H:%M:%S.%f+0000"


def harmless(cells: pl.Series) -> pl.Series:
    """`inert` for a column, in which nearly every cell is so already."""
    if cells.dtype != pl.String:
        return cells
    active = cells.filter(cells.str.contains(f"{FORMULA}|{CONTROL}")).unique()
    return cells.replace({cell: inert(cell) for cell in active}) if len(active) else cells


def flow_table(scored: "Scored") -> pl.DataFrame:
    classes = harmless(pl.Series("class", scored.detector.classes)).gather(scored.scores.classes)
    own = [harmless(scored.about[name]) for name in FLOW_COLUMNS[:-3]]
    alerts = pl.Series("alert", scored.alerts.view("uint8"))
    return pl.DataFrame([*own, classes, pl.Series("score", scored.scores.attack), alerts])


def as_csv(alerts: Sequence[Alert]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for alert in alerts:
        found = technique(alert)
        record = flat_record(alert) | {
            "reasons": (alert.reasons or "").replace("\n", "; "),
            "technique": found and found.id,
            "destinations": "; ".join(share_texts(alert.evidence.destinations)),
            "ports": "; ".join(share_texts(alert.evidence.ports)),
            "keys": " ".join(flow.key for flow in alert.evidence.samples if flow.key),
            "community_ids": " ".join(filter(None, map(community_id, alert.evidence.samples))),
        }
        cells = (record[name] for name in ALERT_COLUMNS)
        writer.writerow(inert(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue()


def as_eve(alert: Alert) -> str:
    sample = main_sample(alert)
    own_keys = keys(sample) if sample else {}
    metadata = _eve_metadata(alert)
    event = present(
        timestamp=when(alert.seen if alert.first is None else alert.first, _EVE_TIME),
        # Failing Suricata's own, a number within the integers that JavaScript holds exactly.
        flow_id=int(own_keys.get("flow_id", int(alert.id[:13], 16))),
        event_type="alert",
        host=alert.sensor,
        src_ip=address(alert.src),
        src_port=_port(alert.src_port),
        dest_ip=address(alert.dst),
        dest_port=_port(alert.dst_port),
        proto=alert.proto and alert.proto.upper(),
        community_id=own_keys.get("community_id"),
        alert={
            "action": "allowed",
            "gid": 1,
            # Suricata keeps this range for local rules.
            "signature_id": 1_000_000 + zlib.crc32(alert.kind.encode()) % 1_000_000,
            "rev": 1,
            "signature": f"fedids: {alert.kind}",
            "category": alert.kind,
            "severity": LEVELS[alert.severity],
            "metadata": metadata,
        },
    )
    # Whoever chooses a very long name must not be able to have the alert cut off on its way.
    while len(line := _line(event)) > LONGEST_EVENT and metadata:
        del metadata[max(metadata, key=lambda name: len(_line(metadata[name])))]
    return line


def as_ocsf(alert: Alert) -> str:
    record, found = alert_record(alert), technique(alert)
    ends = present(
        src_endpoint=_endpoint(alert.src, alert.src_port),
        dst_endpoint=_endpoint(alert.dst, alert.dst_port),
    )
    if ends and alert.proto:
        sample = main_sample(alert)
        ends["connection_info"] = present(direction_id=0, protocol_name=alert.proto, uid=sample.key if sample else None)
    first, last = (None if time is None else round(time * 1000) for time in (alert.first, alert.last))
    finding = present(
        uid=alert.id,
        title=f"{alert.kind} from {alert.src}" if alert.src else alert.kind,
        types=[alert.kind],
        desc=alert.reasons or "",
        attacks=[{"technique": {"uid": found.id, "name": found.name}}] if found else None,
    )
    product = {"name": "fedids", "vendor_name": "fedids"}
    event = present(
        message=record.pop("summary"),
        class_uid=2004,
        category_uid=2,
        activity_id=1,
        type_uid=200401,
        severity_id=5 - LEVELS[alert.severity],
        time=round(alert.seen * 1000) if first is None else first,
        start_time=first,
        end_time=last,
        count=alert.flows,
        confidence_score=round(100 * alert.score),
        metadata=present(version=OCSF_VERSION, product=product, tenant_uid=record["site"], log_name=alert.sensor),
        finding_info=finding,
        evidences=[ends] if ends else None,
        # OCSF has no place for counts by destination, so the whole record goes where it allows anything.
        unmapped=present(**record),
    )
    return _line(event)


def _eve_metadata(alert: Alert) -> dict[str, list[str]]:
    """Suricata gives every key a list of strings. The names for the technique are those of Emerging Threats' rules."""
    evidence, found = alert.evidence, technique(alert)
    single = present(
        summary=sentence(alert),
        id=alert.id,
        site=alert.site or GLOBAL,
        sensor=alert.sensor,
        flows=alert.flows,
        score=f"{alert.score:.6f}",
        priority=f"{alert.priority:.2f}",
        source=alert.src,
        last=when(alert.last, _EVE_TIME) or None,
        mitre_technique_id=found and found.id,
        mitre_technique_name=found and found.name,
        dst_name=evidence.name,
        bytes_sent=evidence.sent,
        bytes_received=evidence.received,
    )
    metadata = {name: [str(value)] for name, value in single.items()}
    metadata["reasons"] = (alert.reasons or "").splitlines()
    for name in ("destinations", "ports", "sources"):
        if shares := getattr(evidence, name):
            metadata[name] = share_texts(shares)
    for flow in evidence.samples:
        for name, key in keys(flow).items():
            metadata.setdefault(name, []).append(key)
    return metadata


def _endpoint(host: str | None, port: int | None) -> dict[str, Any] | None:
    if not host:
        return None
    found = address(host)
    return present(ip=found, name=None if found else host, port=_port(port))


def _port(port: int | None) -> int | None:
    return port if port is not None and 0 <= port <= 65535 else None


def _line(record: Any) -> str:
    return json.dumps(record, default=str, separators=(",", ":"))
