"""Running one contender in a process of its own, on Linux, with its time and peak memory."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS_PYTHON = HERE.parent / ".venv-bench" / "bin" / "python"


def run(module, arguments, home, *, wrapper=(), environment=None):
    """`home` is a scratch folder, so no contender finds a compilation cache from before the benchmark."""
    python = PEERS_PYTHON if module.startswith("peers.") else Path(sys.executable)
    if not python.exists():
        sys.exit("The peers are not installed. Run `make bench-env` first.")
    print(f"Running {module}", *arguments, file=sys.stderr)
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(HERE)} | (environment or {})
    command = [*wrapper, str(python), "-m", module, *map(str, arguments)]
    log, began, peak = Path(home) / "log", time.perf_counter(), 0
    with log.open("w") as output:
        child = subprocess.Popen(command, env=variables, cwd=home, stdout=output, stderr=output)
        while child.returncode is None:
            peak = max(peak, _megabytes(child.pid))
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.25)
    seconds, lines = time.perf_counter() - began, log.read_text().splitlines()
    results = [line.removeprefix("RESULT ") for line in lines if line.startswith("RESULT ")]
    if child.returncode or not results:
        sys.exit("\n".join([f"{module} failed:", *lines[-30:]]))
    return json.loads(results[-1]) | {"seconds": seconds, "megabytes": peak}


def print_table(header, rows):
    for row in (header, ["---"] + ["---:"] * (len(header) - 1), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)


def _megabytes(pid):
    """Of a process and all that it started. Proportional set sizes count shared pages once."""
    total, folder = 0, Path(f"/proc/{pid}")
    with suppress(OSError, IndexError):
        total = int((folder / "smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024
        for children in folder.glob("task/*/children"):
            total += sum(map(_megabytes, children.read_text().split()))
    return total
