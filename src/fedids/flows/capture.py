"""Packet captures to flows, by NFStream."""

import subprocess
import sys
from pathlib import Path

import polars as pl

from fedids.errors import InputError, import_extra
from fedids.flows.formats.sensors import CAPTURE

MAGIC = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\x0a\x0d\x0d\x0a")
# NFStream forks, which is unsafe in a process with Polars' or JAX's threads, so it gets an interpreter of its own.
_METER = """import sys, nfstream
nfstream.NFStreamer(
    sys.argv[1], accounting_mode=1, statistical_analysis=True, n_dissections=0, n_meters=1
).to_csv(sys.argv[2])"""


def meter(name: str, capture: Path, folder: Path) -> Path:
    """Write the capture's flows to a Parquet file in `folder`, in order of their ends as a sensor would."""
    import_extra("nfstream", "pcap")
    table, flows = folder / "flows.csv", folder / "flows.parquet"
    command = [sys.executable, "-P", "-c", _METER, str(capture.resolve()), str(table)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise InputError(f"{name} is not a capture that NFStream can read ({cause}). Check it with capinfos.")
    if not table.exists() or not table.stat().st_size:
        raise InputError(
            f"{name} gave no flows: it has no IP packets, or a link type that NFStream cannot read, such as Linux "
            "cooked v2 from `tcpdump -i any`. Convert it: tcprewrite --dlt=enet --infile=IN.pcap --outfile=OUT.pcap"
        )
    rows = pl.scan_csv(table, infer_schema=False).sort(pl.col("bidirectional_last_seen_ms", "id").cast(pl.Int64))
    rows.select(list(CAPTURE.named)).sink_parquet(flows)
    return flows
