"""The terms in which a format is declared. Expressions use the format's own column names, on cleaned cells."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import polars as pl

from fedids.flows.table import key

# A word is trimmed and put in lower case; text is kept as it is; a time becomes seconds since 1970; TCP flags
# become a number, which is no feature itself.
Kind = Literal["number", "word", "text", "time", "flags"]


@dataclass(frozen=True)
class Column:
    """Numbers, and words with a vocabulary, are features unless there is a `reason` against it."""

    kind: Kind
    unit: str = ""
    vocabulary: tuple[str, ...] | None = None
    reason: str = ""
    # Rewrites cells of text that the sensor spells in a way of its own, before they are read as their kind.
    respell: Callable[[pl.Series], pl.Series] | None = None
    # A number whose `reason` is that it gives the class away.
    leaks: bool = False

    @property
    def is_feature(self) -> bool:
        return not self.reason and (self.kind == "number" or self.vocabulary is not None)

    @property
    def dtype(self) -> type[pl.DataType]:
        return pl.String if self.kind in ("word", "text") else pl.Float64


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    # Formats of one group give the same meaning to the same column name.
    group: str
    # "name|other spelling|...": what the column holds.
    columns: dict[str, Column]
    # A file that has all the columns of one of these groups is in this format, whatever else it has. Formats
    # without such signs are told apart by how many of a file's columns they know.
    signs: tuple[tuple[str, ...], ...] = ()
    # If any are given, a file must spell one of these columns just so, case apart.
    marks: tuple[str, ...] = ()
    # Columns that an expression may read even if the file lacks them. They are then null.
    optional: tuple[str, ...] = ()
    # Columns that are worked out, in this order, when a file lacks them. One that reads itself is always applied.
    fill: dict[str, pl.Expr] = field(default_factory=dict)
    # Further features. One named after a column takes its place.
    derived: dict[str, pl.Expr] = field(default_factory=dict)
    # The quantities of SHARED_COLUMNS that this format can give.
    shared: dict[str, pl.Expr] = field(default_factory=dict)
    # The columns of `Flows.about` that do not follow from the shared quantities. `failed` is for TCP alone.
    about: dict[str, pl.Expr] = field(default_factory=dict)
    # Which records are flows, and what a note calls the rest. Without a name they are too usual to mention.
    only: pl.Expr | None = None
    others: str = ""
    # What to tell the user about the flows that meet each condition.
    cautions: dict[str, pl.Expr] = field(default_factory=dict)
    # JSON keys that the sensor leaves out when it has no value for them.
    unset: tuple[str, ...] = ()
    # Each direction may be a record of its own. The columns then have the names of formats/one_way.py.
    one_way: bool = False
    # Label columns, coarsest first.
    labels: tuple[str, ...] = ()
    # Category: "attack|other spelling, ...". Other labels are their own category.
    classes: dict[str, str] = field(default_factory=dict)
    relabel: Callable[[str], str] = str
    labelled_by_file_name: bool = False
    # A log of a network, as opposed to a published data set or somebody's own table.
    sensor: bool = False
    # The command that writes this format best, for messages.
    export: str = ""
    day_first: bool | None = None

    @cached_property
    def named(self) -> dict[str, Column]:
        """Every column by its first spelling."""
        own = {spellings.split("|")[0]: column for spellings, column in self.columns.items()}
        return own | dict.fromkeys(self.labels, LABEL)

    @cached_property
    def spellings(self) -> dict[str, str]:
        """From the key of any spelling to the first spelling."""
        listed = [spellings.split("|") for spellings in (*self.columns, *self.labels)]
        return {key(name): names[0] for names in listed for name in names}

    @cached_property
    def leaks(self) -> set[str]:
        return {name for name, column in self.named.items() if column.leaks}

    @cached_property
    def with_leaks(self) -> "Format":
        """The format in which its known leaks are features."""
        columns = {name: Column("number", leaks=True) if old.leaks else old for name, old in self.columns.items()}
        return replace(self, name=f"{self.name} with known leaks", columns=columns) if self.leaks else self

    def own(self, name: str) -> str | None:
        """The format's name for a file's column."""
        return name if name in self.named else self.spellings.get(key(name))

    def excludes(self, name: str) -> bool:
        return (own := self.own(name)) is not None and bool(self.named[own].reason)


ADDRESS = Column("text", reason="an address")
PORT = Column("number", reason="a port")
TIME = Column("time", reason="a time")
ID = Column("text", reason="an identifier")
LABEL = Column("text", reason="a label")
FREE_TEXT = Column("text", reason="free text")
NUMBER, SECONDS, PACKETS, BYTES = (Column("number", unit) for unit in ("", "s", "packets", "bytes"))


def each(column: Column, names: str) -> dict[str, Column]:
    return {name.strip(): column for name in names.split(",")}


def words(vocabulary: str) -> Column:
    return Column("word", vocabulary=tuple(vocabulary.split()))


def unused(reason: str) -> Column:
    return Column("text", reason=reason)


def leak(reason: str) -> Column:
    return Column("text", reason=reason, leaks=True)


def own_categories(names: str) -> dict[str, str]:
    """For `Format.classes`, where each attack is a category of its own."""
    return {name.split("|")[0]: name for name in names.split()}


# Protocol numbers are turned into these names.
PROTOCOL = words("tcp udp icmp")
FLAG_BITS = {"fin": 1, "syn": 2, "rst": 4, "psh": 8, "ack": 16, "urg": 32}
SHARED_COLUMNS = {
    "duration": SECONDS,
    "protocol": PROTOCOL,
    **each(PACKETS, "packets, src_packets, dst_packets"),
    **each(BYTES, "ip_bytes, src_ip_bytes, dst_ip_bytes"),
    **each(NUMBER, "tcp_syn, tcp_fin, tcp_rst"),
}
ETHERNET_HEADER = 14
# Whether one side of a TCP connection sent a flag, given the flag's name.
Flags = Callable[[str], pl.Expr]


def counts(
    src_packets: str, dst_packets: str, src_bytes: str, dst_bytes: str, header: int | pl.Expr | None = None
) -> dict[str, pl.Expr]:
    """The shared packet and byte counts, from bytes that include `header` more than the IP layer in each packet."""
    sent, received = pl.col(src_packets), pl.col(dst_packets)
    if header is None:
        return directions(sent, received, pl.col(src_bytes), pl.col(dst_bytes))
    return directions(sent, received, pl.col(src_bytes) - header * sent, pl.col(dst_bytes) - header * received)


def directions(src_packets: pl.Expr, dst_packets: pl.Expr, out: pl.Expr, back: pl.Expr) -> dict[str, pl.Expr]:
    """The same from expressions, where `out` and `back` are IP bytes."""
    packets = {"packets": src_packets + dst_packets, "src_packets": src_packets, "dst_packets": dst_packets}
    return packets | {"ip_bytes": out + back, "src_ip_bytes": out, "dst_ip_bytes": back}


def tcp(seen: Flags, protocol: str | None = None, unknown: bool | None = False) -> dict[str, pl.Expr]:
    """The shared flags: whether either side sent each. They are 0 outside TCP, and `unknown` where cells are blank."""
    is_tcp = pl.col(protocol) == "tcp" if protocol else pl.lit(True)
    return {f"tcp_{flag}": (seen(flag) & is_tcp).fill_null(pl.lit(unknown)) for flag in ("syn", "fin", "rst")}


def outcome(sent: Flags, received: Flags) -> dict[str, pl.Expr]:
    """What came of a TCP connection, from the originator's flags and the responder's.

    Anybody can send SYN and ACK in another's name. Only data or a FIN from the responder shows that it accepted the
    ACK. A connection whose start the sensor missed has no handshake, and has not failed either.
    """
    exchanged = received("psh") | received("fin")
    refused = received("rst") & ~sent("psh")
    ignored = sent("syn") & ~sent("ack")
    return {
        "handshake": sent("syn") & received("syn") & exchanged,
        "failed": (refused | ignored) & ~received("syn") & ~exchanged,
    }


def bits(flags: pl.Expr) -> Flags:
    return lambda flag: has(flags, flag)


def has(flags: pl.Expr, *names: str) -> pl.Expr:
    mask = sum(FLAG_BITS[name] for name in names)
    return (flags.cast(pl.Int64, strict=False) & mask) == mask


def endpoints(src: str, src_port: str, dst: str, dst_port: str, start: str | None = None) -> dict[str, pl.Expr]:
    names = {"src": src, "src_port": src_port, "dst": dst, "dst_port": dst_port, "start": start}
    return {name: pl.col(column) for name, column in names.items() if column}
