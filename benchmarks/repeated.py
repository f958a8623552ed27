"""A long log made of a real one, repeated day after day."""

import gzip
import math

import polars as pl

DAY = 86_400
_ETHERNET = 14
# FIN, SYN, RST, PSH and ACK.
_FLAGS = (1, 2, 4, 8, 16)


def read_zeek(path):
    """The flows of a Zeek TSV log as text, without labels."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    lines = content.decode().splitlines()
    names = next(line for line in lines if line.startswith("#fields")).split("\t")[1:]
    names = [name for name in names if "label" not in name]
    rows = [line.split("\t")[: len(names)] for line in lines if not line.startswith("#")]
    return pl.DataFrame(rows, schema=names, orient="row")


def repeated(flows, rows):
    """Each copy begins a whole number of days after the last."""
    starts = flows["ts"].cast(pl.Float64)
    period = DAY * math.ceil((starts.max() - starts.min()) / DAY)
    copies = [
        flows.with_columns(ts=starts + copy * period, uid=pl.col("uid") + str(copy))
        for copy in range(math.ceil(rows / len(flows)))
    ]
    return pl.concat(copies).head(rows)


def write_tsv(flows, path):
    with path.open("w") as file:
        file.write("#separator \\x09\n#fields\t" + "\t".join(flows.columns) + "\n")
        file.flush()
        flows.write_csv(file, include_header=False, separator="\t", quote_style="never", float_precision=6)
    return path


def write_json(flows, path):
    """As Zeek writes it, but with null for an unset value."""
    counts = pl.col("^id.*_p$", "^.*_(bytes|pkts)$").cast(pl.Int64)
    flows = flows.with_columns(pl.col(pl.String).replace("-", None))
    flows.with_columns(counts, pl.col("duration").cast(pl.Float64), pl.col("ts").round(6)).write_ndjson(path)
    return path


def write_eve(flows, path):
    """The same flows as Suricata's `flow` events, and no events of other kinds."""

    def moment(seconds):
        return pl.from_epoch((seconds * 1e6).round().cast(pl.Int64), "us").dt.strftime("%Y-%m-%dT%H:%M:%S%.6f+0000")

    def count(name):
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    def flags(letters):
        bits = (pl.col("history").str.contains(f"[{each}]") * bit for each, bit in zip(letters, _FLAGS, strict=True))
        return pl.sum_horizontal(bits).replace_strict({number: f"{number:02x}" for number in range(32)})

    end = pl.col("ts") + pl.col("duration").cast(pl.Float64, strict=False).fill_null(0)
    flow = pl.struct(
        pkts_toserver=count("orig_pkts"),
        pkts_toclient=count("resp_pkts"),
        bytes_toserver=count("orig_ip_bytes") + _ETHERNET * count("orig_pkts"),
        bytes_toclient=count("resp_ip_bytes") + _ETHERNET * count("resp_pkts"),
        start=moment(pl.col("ts")),
        end=moment(end),
        state=pl.lit("closed"),
        reason=pl.lit("timeout"),
        alerted=False,
    )
    both = flags(("Ff", "SsHh", "Rr", "Dd", "AaDdHh"))
    tcp = pl.struct(tcp_flags=both, tcp_flags_ts=flags("FSRDA"), tcp_flags_tc=flags("fhrda"))
    events = flows.select(
        timestamp=moment(end),
        flow_id=pl.int_range(pl.len()) + 10**14,
        event_type=pl.lit("flow"),
        src_ip="id.orig_h",
        src_port=count("id.orig_p"),
        dest_ip="id.resp_h",
        dest_port=count("id.resp_p"),
        proto=pl.col("proto").str.to_uppercase(),
        flow=flow,
        tcp=pl.when(pl.col("proto") == "tcp").then(tcp),
    )
    events.write_ndjson(path)
    return path
