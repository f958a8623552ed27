"""Names for destinations, from the sensor's own DNS, TLS and HTTP records. Nothing is looked up on the network."""

import glob
import logging
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from fedids.errors import InputError
from fedids.flows.names import SCHEMA, read_names

# How long an address keeps the name under which it was last seen.
MEMORY_SECONDS = 24 * 3600
# Enough of a file's start to tell it from the one that had its place before.
_HEAD_BYTES = 256
_CONN = re.compile(r"(.*[._-]|)conn[._-]")
log = logging.getLogger("fedids")


@dataclass
class _Source:
    """One file's records. Only those from `floor` on are held."""

    path: Path
    records: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=SCHEMA))
    floor: float = -math.inf
    first: float = math.inf
    last: float = -math.inf
    size: int = 0
    offset: int = 0

    def cover(self, since: float, until: float, size: int) -> None:
        """Read what is new, and hold little more than flows between these times need."""
        if since < self.floor and self._overlaps(since, until):
            self.records, self.floor, self.size, self.offset = self.records.clear(), -math.inf, 0, 0
        if size != self.size:
            self.size = size
            more, self.offset = read_names(self.path, self.offset)
            self.records = pl.concat([self.records, more])
            first, last = more.select(first=pl.min("time"), last=pl.max("time")).row(0)
            if first is not None:
                self.first, self.last = min(self.first, first), max(self.last, last)
        if self.first > until + MEMORY_SECONDS:
            self.records, self.floor = self.records.clear(), math.inf
        elif max(self.first, self.floor) < since - MEMORY_SECONDS:
            self.records, self.floor = self.records.filter(pl.col("time") >= since), since

    def _overlaps(self, since: float, until: float) -> bool:
        return self.first <= until and self.last >= since


class Names:
    """For the flows of these files, folders or patterns. Logs of names may grow and rotate as the flows' log does."""

    def __init__(self, data: Sequence[str | Path]) -> None:
        self.data = list(map(str, data))
        self._sources: dict[tuple[int, bytes], _Source] = {}

    def label(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Add `name`: that of the flow's own TLS or HTTP record, else the one that its source last had for the
        address, else the one that DNS last gave to anybody.
        """
        nameless = flows.with_columns(name=pl.lit(None, pl.String))
        if not {"src", "dst", "end"} <= set(flows.columns):
            return nameless
        # The second allows for sensors that round their times.
        times = flows["end"].cast(pl.Float64).fill_nan(None) + 1
        first, last = times.to_frame().select(first=pl.min("end"), last=pl.max("end")).row(0)
        sources = [] if first is None else self._current(first - MEMORY_SECONDS, last)
        if not any(len(source.records) for source in sources):
            return nameless
        key = pl.col("key") if "key" in flows else pl.lit(None)
        asked = flows.select(
            client=pl.col("src").cast(pl.String),
            address=pl.col("dst").cast(pl.String),
            key=key.cast(pl.String),
            time=times,
        )
        wanted = pl.col("address").is_in(asked["address"].unique().implode())
        found = [source.records.filter(wanted) for source in sources]
        if not any(map(len, found)):
            return nameless
        return flows.with_columns(name=_latest_names(asked, pl.concat(found)))

    def _current(self, since: float, until: float) -> list[_Source]:
        # A log that has been rotated away is still good for the flows that follow.
        sources = {identity: source for identity, source in self._sources.items() if source.last >= since}
        for path in dict.fromkeys(path for data in self.data for path in _logs(data)):
            try:
                with path.open("rb") as file:
                    status = path.stat()
                    identity = status.st_ino, file.read(_HEAD_BYTES)
            except OSError:
                continue
            source = sources[identity] = self._sources.get(identity) or _Source(path)
            source.path = path
            try:
                source.cover(since, until, status.st_size)
            except (InputError, OSError) as error:
                log.warning("Destinations get no names from %s. %s", path, error)
        self._sources = sources
        return list(sources.values())


def _logs(data: str) -> Iterator[Path]:
    """The files that may hold names: site.dns.log and the like beside site.conn.log, or else the data itself."""
    given = [Path(data)] if Path(data).exists() else map(Path, sorted(glob.glob(data)))  # noqa: PTH207
    for path in given:
        if path.is_dir():
            yield from sorted(each for each in path.rglob("[!.]*") if each.is_file() and not _CONN.match(each.name))
        elif named := _CONN.match(path.name):
            for kind in ("dns", "ssl", "http"):
                yield from sorted(path.parent.glob(f"{glob.escape(named[1])}{kind}[._-]*"))
        elif path.is_file():
            yield path


def _latest_names(asked: pl.DataFrame, records: pl.DataFrame) -> pl.Series:
    # Sorting by name too settles ties, whichever file was read first.
    records = records.sort("time", "name")
    answers = records.filter(pl.col("key").is_null())
    asked = asked.with_row_index().sort("time")

    def latest(among: pl.DataFrame, *by: str) -> pl.Series:
        among = among.select("time", "name", *by)
        return asked.join_asof(among, on="time", by=by, tolerance=MEMORY_SECONDS, check_sortedness=False)["name"]

    choices = latest(records, "key", "address"), latest(records, "client", "address"), latest(answers, "address")
    return asked.select("index", name=pl.coalesce(choices)).sort("index")["name"]
