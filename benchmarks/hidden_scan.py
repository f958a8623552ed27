"""How each recipe ranks a real scan that is hidden in a real benign log.

    FEDIDS_DATA=... python benchmarks/hidden_scan.py

The detectors train on every labelled Zeek log but the benign one, into whose later half the scan is moved.
"""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

SCANNER = "172.16.1.11"
BENIGN_LOG = "ctu-2023-02-20.conn.log.labeled"
END = pl.col("ts").cast(pl.Float64) + pl.col("duration").cast(pl.Float64).fill_null(0)


def read_log(path):
    names = next(line for line in path.read_text().splitlines() if line.startswith("#fields")).split("\t")[1:]
    options = {"separator": "\t", "comment_prefix": "#", "null_values": "-", "quote_char": None}
    return pl.read_csv(path, has_header=False, schema=dict.fromkeys(names, pl.String), **options)


def merge(data, folder):
    """Writes the benign log with the scan in it, and gives its path."""
    benign = read_log(data / "zeek/labelled" / BENIGN_LOG).sort(END, maintain_order=True)
    scan = pl.read_ndjson(data / "zeek/json/nmap-scans.conn.log", infer_schema_length=None)
    if scan["ts"].dtype == pl.String:
        scan = scan.with_columns(pl.col("ts").str.to_datetime(time_zone="UTC").dt.epoch("us") / 1e6)
    start = benign[len(benign) // 2 :].select(END.median()).item()
    scan = scan.with_columns(pl.col("ts") - pl.col("ts").min() + start)

    columns = [name for name in benign.columns if name in scan.columns]
    flows = pl.concat([benign.select(columns), scan.select(columns).cast(pl.String)]).sort(END, maintain_order=True)
    rows = flows.write_csv(separator="\t", null_value="-", quote_style="never")
    path = folder / "merged.conn.log"
    path.write_text(f"#separator \\x09\n#fields\t{rows}")
    return path


def fedids(*arguments):
    command = [sys.executable, "-m", "fedids", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def training_logs(data):
    return [path for path in sorted((data / "zeek/labelled").iterdir()) if path.name != BENIGN_LOG]


def main():
    data = Path(os.environ["FEDIDS_DATA"])
    with tempfile.TemporaryDirectory() as scratch:
        log = merge(data, Path(scratch))
        for recipe in ("default", "network", "behaviour"):
            run = Path(scratch, recipe)
            fedids("train", *training_logs(data), "--recipe", recipe, "--set", "rounds=20", "--out", run)
            alerts = fedids("detect", run, log, "--format", "csv")
            sources = pl.read_csv(io.BytesIO(alerts), infer_schema=False)["src"].to_list()
            rank = sources.index(SCANNER) + 1 if SCANNER in sources else "none"
            print(f"{recipe}: the scan's rank among {len(sources)} alerts is {rank}")


if __name__ == "__main__":
    main()
