"""A follower on a large network, and under a flood: python benchmarks/following.py

All flows are synthetic. 100,000 inside hosts browse a million servers, of which a few are popular. The starter follows
a folder, in three parts:

1. A day of the log's time, thinned to --day flows and written as fast as it is read. That fills every table.
2. --seconds at 20,000 flows a second, in real time. Each second a new host scans, and its alert is timed.
3. The same beside a flood from a million sources.

One host calls home every 20 seconds from the day's last hours on. It needs Linux, and 3 GB for temporary files.
"""

import argparse
import io
import json
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
from contender import print_table

HOSTS, SERVERS, FLOOD_SOURCES = 100_000, 1_000_000, 1_000_000
RATE, WRITES_A_SECOND = 20_000, 10
START, DAY, FILE_FLOWS = 1_736_150_400, 86_400, 500_000
BEACON, BEACON_SECONDS, BEACON_BEGINS = "10.200.0.1", 20, START + DAY - 4 * 3600
COLUMNS = "ts id.orig_h id.orig_p id.resp_h id.resp_p proto duration orig_bytes resp_bytes conn_state history".split()  # noqa: SIM905
COLUMNS += ["orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes"]
HEADER = "\t".join(["#separator \\x09\n#path\tconn\n#fields", *COLUMNS]).encode() + b"\n"
rng = np.random.default_rng(0)


def addresses(first_byte, numbers):
    number = pl.lit(pl.Series(numbers))
    return pl.select(pl.format(f"{first_byte}.{{}}.{{}}.{{}}", number // 65536, number // 256 % 256, number % 256))[
        :, 0
    ]


def flows(times, src, dst, port, sent=0, received=0):
    """Those that sent nothing went unanswered."""
    table = pl.DataFrame({"ts": times, "src": src, "dst": dst, "port": port, "sent": sent, "received": received})
    sent, received = pl.col("sent").cast(pl.Int64), pl.col("received").cast(pl.Int64)
    answered = sent > 0
    cells = [
        *(pl.col("ts"), pl.col("src"), pl.lit(50_000), pl.col("dst"), pl.col("port").cast(pl.Int64), pl.lit("tcp")),
        *(pl.lit(0.01), sent, received),
        pl.when(answered).then(pl.lit("SF")).otherwise(pl.lit("S0")),
        pl.when(answered).then(pl.lit("ShADadFf")).otherwise(pl.lit("S")),
        *(1 + answered * 8, 60 + sent, answered * 8, received),
    ]
    return table.select(cell.alias(name) for cell, name in zip(cells, COLUMNS, strict=True))


def traffic(begin, end, count):
    """Visits of four flows each, and the beacon's calls."""
    visits = count // 4
    times = np.minimum(rng.uniform(begin, end, visits).repeat(4) + rng.uniform(0, 0.05, 4 * visits), end)
    src = addresses(10, rng.integers(HOSTS, size=visits).repeat(4))
    dst = addresses(23, (SERVERS ** rng.random(visits)).astype(int).repeat(4))
    browsing = flows(times, src, dst, 443, 200 + rng.lognormal(6, 1, len(times)), rng.lognormal(9, 1.5, len(times)))
    calls = np.arange(np.ceil(max(begin, BEACON_BEGINS) / BEACON_SECONDS) * BEACON_SECONDS, end, BEACON_SECONDS)
    return [browsing, flows(calls, BEACON, "45.1.2.3", 4444, 300, 120)] if len(calls) else [browsing]


def as_text(tables):
    text = io.BytesIO()
    pl.concat(tables, how="vertical_relaxed").sort("ts").write_csv(text, separator="\t", include_header=False)
    return text.getvalue()


class Follower:
    def __init__(self, folder):
        self.logs, self.store = folder / "logs", folder / "alerts.sqlite"
        self.logs.mkdir()
        command = [sys.executable, "-m", "fedids", "detect", self.logs, "--follow", "--store", self.store]
        self.child = subprocess.Popen([*command, "--format", "eve"], stdout=subprocess.PIPE)
        self.written, self.heard = 0, {}
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for line in self.child.stdout:
            self.heard.setdefault(json.loads(line).get("src_ip"), time.perf_counter())

    def ask(self, query, *arguments):
        with closing(sqlite3.connect(f"file:{self.store}?mode=ro", uri=True)) as db:
            return db.execute(query, arguments).fetchone()[0] or 0

    def wait(self, but=0):
        """Until it has read all that was written, `but` so many flows."""
        while self.written > but and self.ask("SELECT max(flows) FROM positions") < self.written - but:
            if self.child.poll() is not None:
                sys.exit("The follower has stopped.")
            time.sleep(0.1)

    def megabytes(self, kind):
        return int(Path(f"/proc/{self.child.pid}/status").read_text().split(f"{kind}:")[1].split()[0]) / 1024

    def row(self, name, delays=()):
        self.wait()
        beacon = self.ask("SELECT sum(flows) FROM alerts WHERE src = ?", BEACON)
        timed = [f"{1000 * delay:,.0f}" for delay in np.percentile(delays, [50, 100])] if len(delays) else ["", ""]
        memory = (f"{self.megabytes(kind):,.0f}" for kind in ("VmRSS", "VmHWM"))
        return [name, f"{self.written:,}", *memory, f"{beacon:,}", *timed]


def day(follower, count):
    files, rows = max(count // FILE_FLOWS, 4), []
    for number in range(files):
        text = as_text(traffic(START + DAY * number / files, START + DAY * (number + 1) / files, FILE_FLOWS))
        follower.wait(but=2 * FILE_FLOWS)
        (follower.logs / f"conn.{number - 4}.log").unlink(missing_ok=True)
        (follower.logs / f"conn.{number}.log").write_bytes(HEADER + text)
        follower.written += text.count(b"\n")
        if (number + 1) % (files // 4) == 0:
            rows.append(follower.row(f"Hour {24 * (number + 1) // files}"))
    return rows


def live(follower, name, begin, seconds, flooded):
    count, writes = seconds * WRITES_A_SECOND, []
    for number, sources in enumerate(np.array_split(rng.permutation(FLOOD_SOURCES * flooded), count)):
        now = begin + number / WRITES_A_SECOND
        tables = traffic(now, now + 1 / WRITES_A_SECOND, RATE // WRITES_A_SECOND)
        if flooded:
            tables.append(flows(np.full(len(sources), now), addresses(91, sources), "10.0.0.80", 80))
        scanner = None if number % WRITES_A_SECOND else f"10.{201 + flooded}.{number // 256}.{number % 256}"
        if scanner:
            tables.append(flows(np.full(300, now), scanner, f"10.199.{number // 256}.{number % 256}", range(1, 301)))
        writes.append((as_text(tables), scanner))
    began, scanned = time.perf_counter(), {}
    with (follower.logs / f"conn.{begin}.log").open("wb", buffering=0) as file:
        file.write(HEADER)
        for number, (text, scanner) in enumerate(writes):
            time.sleep(max(0, began + number / WRITES_A_SECOND - time.perf_counter()))
            scanned[scanner] = time.perf_counter()
            file.write(text)
            follower.written += text.count(b"\n")
    del scanned[None]
    follower.wait()
    delays = [follower.heard[host] - moment for host, moment in scanned.items() if host in follower.heard]
    return follower.row(f"{name}; {len(delays)} of {len(scanned)} scans alert", delays)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--day", type=int, default=40_000_000)
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        follower = Follower(Path(scratch))
        try:
            rows = day(follower, options.day)
            rows.append(live(follower, "Live", START + DAY, options.seconds, flooded=False))
            rows.append(live(follower, "Flooded", START + DAY + options.seconds, options.seconds, flooded=True))
            alerts = follower.ask("SELECT count() FROM alerts")
        finally:
            follower.child.terminate()
            follower.child.wait()
    header = ["After", "Flows", "Memory (MB)", "Peak (MB)", "Beacon's flows", "Median delay (ms)", "Longest (ms)"]
    print_table(header, rows)
    print(f"{alerts:,} alerts in all.")


if __name__ == "__main__":
    main()
