"""A real scan hidden in a real benign log, before and after `adapt`: FEDIDS_DATA=... python benchmarks/hidden_scan.py

The run is trained on every labelled Zeek log but ctu-2023-02-20. That log is cut in two by flow end. `adapt` gets the
earlier half, and the scan is moved into the middle of the later half, so "later half" figures are on unseen flows.
"""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

SCANNER, BENIGN_LOG = "172.16.1.11", "ctu-2023-02-20.conn.log.labeled"
END = pl.col("ts").cast(pl.Float64) + pl.col("duration").cast(pl.Float64).fill_null(0)


def read_log(path):
    names = next(line for line in path.read_text().splitlines() if line.startswith("#fields")).split("\t")[1:]
    options = {"separator": "\t", "comment_prefix": "#", "null_values": "-", "quote_char": None}
    return pl.read_csv(path, has_header=False, schema=dict.fromkeys(names, pl.String), **options)


def write_log(path, flows):
    rows = flows.write_csv(separator="\t", null_value="-", quote_style="never")
    path.write_text(f"#separator \\x09\n#fields\t{rows}")
    return path


def merge(data, folder):
    """Writes the benign log's earlier half, its later half with the scan, and the whole with the scan."""
    benign = read_log(data / "zeek/labelled" / BENIGN_LOG).sort(END, maintain_order=True)
    scan = pl.read_ndjson(data / "zeek/json/nmap-scans.conn.log", infer_schema_length=None)
    if scan["ts"].dtype == pl.String:
        scan = scan.with_columns(pl.col("ts").str.to_datetime(time_zone="UTC").dt.epoch("us") / 1e6)
    earlier, later = benign[: len(benign) // 2], benign[len(benign) // 2 :]
    scan = scan.with_columns(pl.col("ts") - pl.col("ts").min() + later.select(END.median()).item())
    columns = [name for name in benign.columns if name in scan.columns]
    later = pl.concat([later.select(columns), scan.select(columns).cast(pl.String)]).sort(END, maintain_order=True)
    parts = {"earlier": earlier, "later": later, "whole": pl.concat([earlier.select(columns), later])}
    return {name: write_log(folder / f"{name}.conn.log", flows) for name, flows in parts.items()}


def fedids(*arguments):
    command = [sys.executable, "-m", "fedids", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def training_logs(data):
    return [path for path in sorted((data / "zeek/labelled").iterdir()) if path.name != BENIGN_LOG]


def main():
    from contender import print_table

    data, rows = Path(os.environ["FEDIDS_DATA"]), []
    with tempfile.TemporaryDirectory() as scratch:
        logs, before, after = merge(data, Path(scratch)), Path(scratch, "before"), Path(scratch, "after")
        fedids("train", *training_logs(data), "--out", before, *sys.argv[1:])
        fedids("adapt", before, logs["earlier"], "--site", "new", "--out", after)
        for run, part in ((before, "whole"), (before, "later"), (after, "later")):
            alerts = pl.read_csv(io.BytesIO(fedids("detect", run, logs[part], "--format", "csv")))
            ours, days = alerts["src"] == SCANNER, read_log(logs[part]).select(END.max() - END.min()).item() / 86_400
            rank, flows, false = ours.arg_max() + 1 if ours.any() else "-", alerts.filter(ours)["flows"], (~ours).sum()
            figures = rank, len(flows), flows.sum(), false, f"{days:.2f}", f"{false / days:.1f}"
            rows.append([f"{run.name} adapt, {part.replace('later', 'later half')}", *map(str, figures)])
    print_table(["Detector, log", "Scanner's rank", "Its alerts", "Its flows", "False alerts", "Days", "A day"], rows)


if __name__ == "__main__":
    main()
