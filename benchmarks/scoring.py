"""Speed and memory of scoring and reading, beside pandas with XGBoost: python benchmarks/scoring.py --real LOG

--real takes a Zeek conn.log, such as CTU-Normal-43's, and --sweep one in which most flows are flagged, such as that of
WannaCry. Each is repeated day after day. The other logs are synthetic. Times are of the whole process, the best of
--repeats, with the file and the compilation cache warm. peers/xgboost_scoring.py says how the peer is set up.
It needs Linux, and about 4 GB in the folder for temporary files. following.py measures a followed log.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from contender import HERE, PEERS_PYTHON, print_table
from repeated import read_zeek, repeated, write_eve, write_json, write_tsv

import fedids
from fedids.flows.synthetic.logs import write_log, write_sites

FEDIDS = [sys.executable, "-m", "fedids"]
DETECT = [*FEDIDS, "detect"]
PEER = [PEERS_PYTHON, HERE / "peers" / "xgboost_scoring.py"]
READ = "import sys, fedids; fedids.read_flows(sys.argv[1])"
PREDICT = "import sys, fedids; fedids.load('starter').predict_proba(sys.argv[1])"
SMALL = 5000
TINY_FILES, TINY_FLOWS = 2000, 50
FORMATS = ("table", "csv", "eve", "ocsf")


def measure(command, repeats=1, environment=None):
    """The least seconds, and the most resident megabytes."""
    results = []
    for _ in range(repeats):
        began, peak = time.perf_counter(), 0
        with tempfile.TemporaryFile("w+") as errors:
            child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, env=environment)
            waiter = threading.Thread(target=child.wait)
            waiter.start()
            while waiter.is_alive():
                peak = max(peak, high_water(child.pid))
                waiter.join(0.05)
            if child.returncode:
                errors.seek(0)
                sys.exit(f"{command} failed:\n{errors.read()}")
        results.append((time.perf_counter() - began, peak))
    return min(seconds for seconds, _ in results), max(peak for _, peak in results)


def high_water(pid):
    try:
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    except (OSError, IndexError):
        return 0


def in_turns(commands, repeats):
    """So that a slow spell of the machine does not fall on one contender alone."""
    turns = [{name: measure(command) for name, command in commands.items()} for _ in range(repeats)]
    return {name: min(turn[name] for turn in turns) for name in commands}


def small(folder, logs, options):
    log = write_tsv(repeated(read_zeek(options.real), SMALL), folder / "conn.small.log")
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(folder / "empty cache")}
    seconds = {
        "The starter, while it first compiles": measure([*DETECT, log], environment=fresh)[0],
        "The starter": measure([*DETECT, log], 5 * options.repeats)[0],
        "A trained run": measure([*DETECT, folder / "run", log], 5 * options.repeats)[0],
    }
    print_table([f"{SMALL:,} real flows", "Seconds"], [[name, f"{each:.2f}"] for name, each in seconds.items()])


def peer(folder, logs, options):
    if not PEERS_PYTHON.exists():
        sys.exit("The peers are not installed. Run `make bench-env` first.")
    model = folder / "model.ubj"
    measure([*PEER, "train", write_log(folder / "labelled.log", 2, 40_000, labelled=True), model, "--context"])
    table = []
    for name, log in logs.items():
        commands = {
            "pandas, PyArrow and XGBoost": [*PEER, "score", log, model, "--context", "--pyarrow"],
            "fedids, the starter": [*DETECT, log],
            "fedids, trees trained on labels": [*DETECT, folder / "run", log],
        }
        results = in_turns(commands, options.repeats)
        slowest, _ = next(iter(results.values()))
        for program, (seconds, peak) in results.items():
            figures = f"{options.rows / seconds:,.0f}", f"{slowest / seconds:.1f}", f"{peak:,.0f}"
            table.append([f"{name}: {program}", *figures])
    print_table([f"{options.rows:,} flows", "Flows a second", "Times the peer", "Peak MB"], table)


def outputs(folder, logs, options):
    ways = {each: ["--format", each] for each in FORMATS[1:]}
    ways |= {"--all as CSV": ["--all", "--format", "csv"], "An alert an hour": ["--window", "3600", "--format", "csv"]}
    table = []
    for name, log in logs.items():
        seconds = [measure([*DETECT, log, *flags])[0] for flags in ways.values()]
        table.append([name, *(f"{options.rows / each:,.0f}" for each in seconds)])
    print_table([f"The starter, flows a second of {options.rows:,}", *ways], table)


def readers(folder, logs, options):
    rows = options.rows // 2
    flows = repeated(read_zeek(options.real), rows)
    files = {
        "Zeek, TSV": write_tsv(flows, folder / "conn.half.log"),
        "Zeek, JSON": write_json(flows, folder / "conn.json"),
        "The same flows as Suricata's EVE": write_eve(flows, folder / "eve.json"),
    }
    read = in_turns({name: [sys.executable, "-c", READ, path] for name, path in files.items()}, options.repeats)
    detected = in_turns({name: [*DETECT, path] for name, path in files.items()}, options.repeats)
    table = [[name] for name in files]
    for results in read, detected:
        for row, (seconds, _) in zip(table, results.values(), strict=True):
            row += [f"{seconds:.2f}", f"{seconds / results['Zeek, TSV'][0]:.2f}"]
    print_table([f"{rows:,} real flows", "`read_flows` (s)", "Times TSV", "`detect` (s)", "Times TSV"], table)
    for path in files.values():
        path.unlink()

    (tiny := folder / "tiny").mkdir()
    for number, part in enumerate(flows.head(TINY_FILES * TINY_FLOWS).iter_slices(TINY_FLOWS)):
        write_tsv(part, tiny / f"conn.{number:04}.log")
    print(f"`detect` on {number + 1:,} files of {TINY_FLOWS} flows: {measure([*DETECT, tiny])[0]:.1f} s\n")


def scale(folder, logs, options):
    commands = {
        "`detect`": DETECT,
        "`detect --all --format csv`": [*DETECT, "--all", "--format", "csv"],
        "`predict_proba`": [sys.executable, "-c", PREDICT],
        "`read_flows`": [sys.executable, "-c", READ],
        "`inspect`": [*FEDIDS, "inspect"],
    }
    sizes = options.rows // 200, options.rows // 2, 5 * options.rows
    table, flows = [[name] for name in commands], read_zeek(options.real)
    for size in sizes:
        log = write_tsv(repeated(flows, size), folder / "conn.long.log")
        for row, command in zip(table, commands.values(), strict=True):
            seconds, peak = measure([*command, log])
            row.append(f"{seconds:.1f} s, {peak:,.0f} MB")
    print_table(["Real flows", *(f"{size:,}" for size in sizes)], table)


def main():
    parts = {part.__name__: part for part in (small, peer, outputs, readers, scale)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--real", type=Path, required=True)
    parser.add_argument("--sweep", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        fedids.train(write_sites(folder / "sites", seed=0, flows_per_site=10_000), folder / "run")
        logs = {"Synthetic": write_log(folder / "conn.synthetic.log", 1, options.rows)}
        for name, path in ("Real", options.real), ("Real sweep", options.sweep):
            if path:
                logs[name] = write_tsv(repeated(read_zeek(path), options.rows), folder / f"conn.{len(logs)}.log")
        # These fill the compilation cache.
        first = repeated(read_zeek(options.real), 20_000)
        for write, name in (write_tsv, "conn.log"), (write_json, "conn.json"), (write_eve, "eve.json"):
            measure([*DETECT, write(first, folder / name)])
        print(f"{len(os.sched_getaffinity(0))} cores\n")
        for name in options.only:
            parts[name](folder, logs, options)


if __name__ == "__main__":
    main()
