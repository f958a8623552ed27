"""The operator's response rules: which flows to silence, and which sources to put on a block list."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field, ValidationError

from fedids.detection import ranking
from fedids.errors import InputError, first_fault
from fedids.fields import Field as FlowField
from fedids.files import read_toml
from fedids.flows.addresses import parse_network, within
from fedids.flows.table import key
from fedids.operations.alerts.addresses import address
from fedids.operations.alerts.silences import name_matches
from fedids.packing import Record

_Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_Networks = Annotated[tuple[Annotated[str, AfterValidator(parse_network)], ...], _Listed]
_Classes = Annotated[tuple[Annotated[str, AfterValidator(key)], ...], _Listed, Field(alias="class", min_length=1)]


class Silence(Record):
    classes: _Classes = ()
    src: Annotated[_Networks, Field(min_length=1)] = ()
    dst: Annotated[_Networks, Field(min_length=1)] = ()
    port: Annotated[tuple[Annotated[int, Field(ge=0, le=65535)], ...], _Listed, Field(min_length=1)] = ()
    name: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], _Listed, Field(min_length=1)] = ()
    until: AwareDatetime | None = None

    def matches(self, flows: pl.DataFrame, kinds: pl.Series) -> pl.Series:
        """Whether each flow meets all the conditions that are given."""
        named = [kind for kind in kinds.unique() if not self.classes or key(kind) in self.classes]
        tests: list[Any] = [kinds.is_in(named)]
        sides: Any = {"src": self.src, "dst": self.dst}
        tests += [within(flows[side], networks) for side, networks in sides.items() if networks]
        if self.port:
            tests.append(pl.col("dst_port").is_in(self.port))
        if self.name:
            tests.append(name_matches(*self.name) if "name" in flows else pl.lit(False))
        if self.until:
            tests.append(pl.col("start") < self.until.timestamp())
        return flows.select(pl.all_horizontal(tests).fill_null(False)).to_series()


class Block(Record):
    classes: _Classes = ()
    min_flows: int = Field(10, ge=1)
    minutes: float = Field(60, gt=0, le=525_600)
    # Whether flows without a handshake count. Anybody can send those in another's name.
    even_if_forged: bool = False


class Response(Record):
    allow: _Networks = ()
    silence: tuple[Silence, ...] = ()
    block: tuple[Block, ...] = ()

    def unsilenced(self, flows: pl.DataFrame, values: np.ndarray, fields: Sequence[FlowField]) -> pl.DataFrame:
        """`flows` are above the threshold, each with its `index` into `values`."""
        if not self.silence:
            return flows
        kinds = flows["kind"]
        if any(rule.classes for rule in self.silence):
            # A rule names the class that alerts show, which is not always the detector's own for the flow.
            kinds = ranking.ranked(flows, values[flows["index"].to_numpy()], fields, 0)["kind"]
        return flows.filter(~pl.any_horizontal(rule.matches(flows, kinds) for rule in self.silence))

    def blocked(self, db: sqlite3.Connection, now: float) -> dict[str, float]:
        """Each source to block, and until when. An alert that was marked false blocks nothing."""
        found: dict[str, float] = {}
        for rule in self.block:
            counted = "flows" if rule.even_if_forged else "handshakes"
            seconds = 60 * rule.minutes
            query = f"SELECT src, kind, seen FROM alerts WHERE seen > ? AND {counted} >= ? AND verdict IS NOT 0"
            for src, kind, seen in db.execute(query, (now - seconds, rule.min_flows)):
                if (not rule.classes or key(kind) in rule.classes) and self.may_block(src):
                    host = str(address(src))
                    found[host] = max(seen + seconds, found.get(host, 0))
        return dict(sorted(found.items()))

    def may_block(self, text: str | None) -> bool:
        host = address(text)
        if host is None or host.is_loopback or host.is_unspecified or host.is_multicast or host.is_link_local:
            return False
        allowed: Any = self.allow
        return not any(host in network for network in allowed)


def load_response(path: Path, classes: Sequence[str]) -> Response:
    remedy = "docs/operators.md has an example."
    try:
        response = Response.model_validate(read_toml(path, "response rules", remedy))
    except ValidationError as error:
        raise InputError(f"{path}, {': '.join(first_fault(error))}. {remedy}") from error
    if not all(rule.model_fields_set for rule in response.silence):
        raise InputError(f"{path} has a [[silence]] rule without a condition, which would hide every alert. Add one.")
    named = {name for rules in (response.silence, response.block) for rule in rules for name in rule.classes}
    if unknown := named - set(map(key, classes[1:])):
        raise InputError(f"{path}: the detector has no class '{min(unknown)}'. Use {', '.join(classes[1:])}.")
    return response
