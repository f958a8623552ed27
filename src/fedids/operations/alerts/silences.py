"""Conversations and names that an operator has silenced on the dashboard."""

import re
import sqlite3
import time
from typing import NamedTuple

import polars as pl

from fedids.operations.alerts.alert import Alert
from fedids.operations.alerts.units import port_name

# Format 1 did not record the site of alerts from whole files. A silence made on one holds at every site.
UNKNOWN_SITE = "(unknown)"
_CONVERSATION = {"src": pl.String, "dst": pl.String, "dst_port": pl.Int64, "proto": pl.String}


class Subject(NamedTuple):
    """Either one conversation, or a name from whichever source."""

    # A private address means another host at another site. None is for the flows that no site's detector scored.
    site: str | None = None
    src: str | None = None
    dst: str | None = None
    dst_port: int | None = None
    proto: str | None = None
    name: str | None = None

    def words(self) -> str:
        if self.name:
            return self.name
        port = port_name(self.proto, self.dst_port)
        return f"{self.src} to {self.dst}" + (f" on {port}" if port else "")


class Silence(NamedTuple):
    number: int
    made: float
    # The alert on which it was made.
    alert: str | None
    subject: Subject


def offers(alert: Alert) -> dict[str, Subject]:
    """What can be silenced from this alert: its main "conversation", and that destination's "name"."""
    found = {}
    if alert.src and alert.dst and not alert.summed:
        found["conversation"] = Subject(alert.site, alert.src, alert.dst, alert.dst_port, alert.proto)
    if alert.evidence.name:
        found["name"] = Subject(alert.site, name=alert.evidence.name)
    return found


def add(db: sqlite3.Connection, subject: Subject, alert: str | None = None) -> None:
    if all(each.subject != subject for each in every(db)):
        db.execute("INSERT INTO silences VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", (time.time(), alert, *subject))


def remove(db: sqlite3.Connection, number: int) -> None:
    db.execute("DELETE FROM silences WHERE silence = ?", (number,))


def remove_those_of(db: sqlite3.Connection, alert: str) -> None:
    db.execute("DELETE FROM silences WHERE alert = ?", (alert,))


def every(db: sqlite3.Connection) -> list[Silence]:
    """The latest first."""
    rows = db.execute("SELECT * FROM silences ORDER BY silence DESC")
    return [Silence(number, made, alert, Subject(*subject)) for number, made, alert, *subject in rows]


def unsilenced(db: sqlite3.Connection, flows: pl.DataFrame, site: str | None = None) -> pl.DataFrame:
    subjects = [each.subject for each in every(db) if each.subject.site in (site, UNKNOWN_SITE)]
    conversations = [(each.src, each.dst, each.dst_port, each.proto) for each in subjects if not each.name]
    if conversations:
        silenced = pl.DataFrame(conversations, _CONVERSATION, orient="row")
        own = [pl.col(name).cast(kind) for name, kind in _CONVERSATION.items()]
        flows = flows.join(
            silenced, left_on=own, right_on=silenced.columns, how="anti", nulls_equal=True, maintain_order="left"
        )
    # These names came from a log, so a star in one is no wildcard.
    names = [each.name for each in subjects if each.name]
    if names and "name" in flows:
        flows = flows.filter(~pl.col("name").cast(pl.String).is_in(names).fill_null(False))
    return flows


def name_matches(*patterns: str) -> pl.Expr:
    """Whether a flow's `name` is one of these, in any letter case. "*.example.com" stands for every name below it."""
    choices = []
    for pattern in patterns:
        name = pattern.strip().rstrip(".")
        choices.append(".+" + re.escape(name[1:]) if name.startswith("*.") else re.escape(name))
    return pl.col("name").cast(pl.String).str.contains(f"(?i)^({'|'.join(choices)})$").fill_null(False)
