"""What the user says about a source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from fedids.errors import InputError
from fedids.fields import Depth, Field
from fedids.flows.addresses import Network, parse_network
from fedids.flows.table import check_depth


@dataclass(frozen=True)
class Reading:
    """How to read a source."""

    # The label column, and its value for normal traffic, where they cannot be told.
    label: str | None = None
    benign: str | None = None
    classes: Depth = "category"
    # A file of label rules. A matching rule wins over any other label.
    rules: Path | None = None
    # Columns to carry in `about`, and never as features.
    keep: tuple[str, ...] = ()
    # Carry in `about` the columns that are no features too, if there are labels to score them against.
    keep_dropped: bool = False
    # False skips all work on labels, and so all errors about them.
    labelled: bool = True
    context: bool = True
    # What a time without a zone means, such as "America/New_York". None is UTC, and a note says so.
    timezone: str | None = None
    # The inside networks, such as "10.0.0.0/8". Without any: private ranges, and what the sensor marks as local.
    home: tuple[str, ...] = ()
    # The fields of the detector that the flows are for. They say what a table's columns hold, so nothing is guessed.
    schema: tuple[Field, ...] | None = None
    # Make features of the columns that a format knows to give the class away, as published work often does.
    keep_leaks: bool = False

    def __post_init__(self) -> None:
        check_depth(self.classes)
        # One network may be given bare, and several in one text with commas.
        given = [self.home] if isinstance(self.home, str) else self.home
        object.__setattr__(self, "home", tuple(part.strip() for text in given for part in str(text).split(",")))
        try:
            self.networks  # noqa: B018
        except ValueError as error:
            raise InputError(f"--home: {error}.") from None
        if self.timezone is not None:
            _check_zone(self.timezone)

    @cached_property
    def networks(self) -> tuple[Network, ...]:
        return tuple(map(parse_network, self.home))


def for_scoring(reading: Reading, fields: Sequence[Field] | None) -> Reading:
    """Without labels, and with the detector's `fields` to say what the columns hold."""
    return replace(reading, labelled=False, keep=(), schema=None if fields is None else tuple(fields))


def _check_zone(zone: str) -> None:
    try:
        pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(zone or "?")
    except pl.exceptions.PolarsError:
        raise InputError(f"There is no time zone {zone!r}. Give --timezone a name such as Europe/Prague.") from None


DEFAULTS = Reading()
