"""The time that the dashboard takes for each kind of page, over a store of synthetic alerts."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from fedids.fields import Field
from fedids.flows.planting.classes import TECHNIQUES
from fedids.operations.alerts.archive import Archive
from fedids.operations.alerts.grouper import Grouper
from fedids.operations.dashboard import pages
from fedids.operations.dashboard.filters import Filters
from fedids.operations.storing.store import open_store

START = 1_736_121_600  # 2025-01-06
BATCH = 5000


def fill(path, count):
    """Each alert has a source of its own, which is the slowest case for the top lists. They come 10 s apart."""
    rng = np.random.default_rng(0)
    with open_store(path, create=True) as store, store.writing():
        grouper = Grouper(None, "office", "zeek-1", Archive(store.db, 1, b"none"))
        for first in range(0, count, BATCH):
            rows = np.arange(first, min(first + BATCH, count))
            flows = pl.DataFrame(
                {
                    "row": rows,
                    "start": START + 10.0 * rows,
                    "src": [f"10.{row >> 16}.{row >> 8 & 255}.{row & 255}" for row in rows],
                    "dst": [f"198.18.{high}.{low}" for high, low in rng.integers(0, 256, (len(rows), 2))],
                    "kind": rng.choice(list(TECHNIQUES), len(rows)),
                    "margin": rng.exponential(20, len(rows)),
                }
            ).with_columns(src_port=40000, dst_port=443, proto=pl.lit("tcp"), src_bytes=900, dst_bytes=300)
            grouper.add(flows.with_row_index(), np.zeros((len(rows), 1), np.float32), [Field("x", "shared")], 0)
            grouper.save()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alerts", type=int, default=100_000)
    parser.add_argument("--store", type=Path, help="Keep the store here, or use the one that is there.")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        path = options.store or Path(folder, "alerts.sqlite")
        if not path.exists():
            began = time.process_time()
            fill(path, options.alerts)
            each = (time.process_time() - began) / options.alerts
            print(
                f"To group and store an alert: {1e6 * each:.0f} µs, {path.stat().st_size / options.alerts:,.0f} bytes"
            )
        views = {
            "All alerts": {},
            "Newest first": {"order": "newest"},
            "The middle page": {"page": options.alerts // pages.PAGE_ALERTS // 2},
            "Unmarked, in a network": {"verdict": "unmarked", "src": "10.0.0.0/8"},
            "A class and a site": {"kind": "SCAN", "site": "office"},
            "A period": {"since": "2025-01-07"},
            "No match": {"dst": "example.com", "site": "office", "severity": "high"},
            "A host": {"host": "10.0.0.7", "read": "ever"},
        }
        print(f"{'Page':24} Seconds  CPU seconds (the best of three)")
        for name, filters in views.items():
            seconds, cpu = np.min([timed(path, Filters(**filters)) for _ in range(3)], axis=0)
            print(f"{name:24} {seconds:7.3f}  {cpu:.3f}")


def timed(path, filters):
    began, cpu = time.perf_counter(), time.process_time()
    with open_store(path) as store:
        store.db.execute("BEGIN")
        pages.overview(store.db, filters)
    return time.perf_counter() - began, time.process_time() - cpu


if __name__ == "__main__":
    main()
