"""Ten cycles unattended: python benchmarks/cycles.py [--out DIR]

Four sites with synthetic, unlabelled Zeek and Suricata logs, each with a follower, and a coordinator. Every party has a
network namespace of its own. A day of logs arrives for each cycle. Meanwhile the coordinator and a site are killed, a
link is cut, an alert is marked false, and a site is added and one removed. The script restarts what it kills, as
systemd would, and hands out rosters. It checks its claims, and exits 1 if one fails. It needs `ip` and `nsenter`.
"""

import argparse
import io
import shutil
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from cycles_lab import Lab, enter_own_network, wait_for
from cycles_logs import VENDOR, write_day

from fedids.detection import runs
from fedids.errors import InputError
from fedids.operations.alerts import verdicts
from fedids.operations.cycling.status import Cycle, read_status
from fedids.operations.storing.store import open_store

SENSORS = {"office": "zeek", "campus": "suricata", "factory": "zeek", "hosting": "suricata", "clinic": "zeek"}
CYCLES, HISTORY = 10, 2
# What the last cycles may need of memory or disk, over the cycles in the middle.
LEVEL = 1.1


class Federation:
    def __init__(self, lab: Lab, options: argparse.Namespace) -> None:
        self.lab, self.folder, self.options = lab, lab.folder, options
        self.sites: list[str] = []
        self.day = 1
        self.cycles: dict[int, Cycle] = {}
        # By party and cycle: the most that it had in memory and on disk, in MB.
        self.memory: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        self.disk: dict[str, dict[int, float]] = defaultdict(dict)
        self.looks, self.broken = 0, []

    def coordinate(self) -> None:
        options = f"--every={self.options.every}", f"--set=rounds={self.options.rounds}", f"--history={HISTORY}"
        self.lab.start(
            "coordinator", "hub", "federation", "coordinate", "kit/coordinator", "--out=coordinator", *options
        )

    def join(self, site: str) -> None:
        options = f"--out={site}", "--stay", "--days=1.5", f"--history={HISTORY}"
        self.lab.start(site, site, "federation", "join", f"kit/{site}", f"logs/{site}", *options)

    def install(self, site: str) -> None:
        self.lab.add_machine(site)
        shutil.copytree(self.folder / "kits" / site, self.folder / "kit" / site)
        for day in (self.day - 1, self.day):
            self.write_day(site, day)
        self.join(site)
        wait_for(f"{site}'s run", (self.folder / site / runs.MANIFEST).exists)
        self.lab.start(f"{site}-follower", site, "detect", site, f"logs/{site}", "--follow")
        self.sites.append(site)

    def write_day(self, site: str, day: int) -> None:
        seed = list(SENSORS).index(site)
        write_day(self.folder / "logs" / site, SENSORS[site], seed, day, self.options.flows, agent=site == "office")

    def hand_out_roster(self) -> None:
        for party in (*self.sites, "coordinator"):
            shutil.copy(self.folder / "kits/roster.json", self.folder / "kit" / party)

    def in_mid_cycle(self, site: str) -> None:
        """Until the site has answered in the second round of a cycle that has not ended."""

        def there() -> bool:
            with suppress(FileNotFoundError):
                sent = (self.folder / site / "sent.jsonl").read_text()
                return '"round": 2' in sent and '"vote"' not in sent and self.news().under_way
            return False

        wait_for(f"a second round at {site}", there)

    def news(self):
        return read_status(self.folder / "coordinator").news

    def end_of(self, number: int) -> None:
        wait_for(f"cycle {number}", lambda: number in self.cycles)
        cycle = self.cycles[number]
        rounds = ", ".join(f"{site} {count}" for site, count in cycle.counted.items())
        print(f"Cycle {number}: {cycle.given_up or rounds}. {cycle.left_out or ''}", flush=True)
        self.day += 1
        for site in self.sites:
            self.write_day(site, self.day)

    def watch(self, stop: threading.Event) -> None:
        while not stop.wait(0.1):
            for site in list(self.sites):
                self.looks += 1
                try:
                    runs.load_detector(self.folder / site).predictor()
                except (InputError, OSError, ValueError) as error:
                    self.broken.append(str(error))
            with suppress(InputError):
                if news := self.news():
                    self._measure(news.cycle, news.last)

    def _measure(self, number: int, last: Cycle | None) -> None:
        for name in list(self.lab.processes):
            self.memory[name][number] = max(self.memory[name][number], self.lab.megabytes(name))
        if last and last.number not in self.cycles:
            for party in ("coordinator", *self.sites):
                self.disk[party][last.number] = _megabytes(self.folder / party)
            self.cycles[last.number] = last

    def alerts(self, site: str) -> pl.DataFrame:
        """What the site's live detector makes of its two latest days."""
        days = sorted(map(str, (self.folder / "logs" / site).glob("[!.]*")))[-2:]
        return pl.read_csv(io.StringIO(self.lab.run("detect", site, *days, "--format=csv")), infer_schema=False)

    def mark_false(self, site: str, destination: str) -> None:
        names = self.alerts(site).filter(dst=destination)["id"]
        with open_store(self.folder / site) as store, store.writing():
            stored = [name for (name,) in store.db.execute("SELECT id FROM alerts WHERE dst = ?", (destination,))]
            assert len(names) and stored, "the harmless agent raised no alert to mark"
            verdicts.mark(store.db, stored[-1], attack=False)


def _megabytes(run: Path) -> float:
    """Without the alert store, which is the follower's, and which `--keep` bounds."""
    total = 0
    for path in run.rglob("[!.]*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() and "alerts.sqlite" not in str(path) else 0
    return total / 1e6


def go_through(it: Federation) -> Iterator[tuple[str, bool]]:
    """The story, with the claims that can be checked only on the way."""
    lab, first = it.lab, list(SENSORS)[:4]
    lab.run("federation", "init", "--out=kits", "--host", lab.add_machine("hub"), "--site", *first)
    shutil.copytree(it.folder / "kits/coordinator", it.folder / "kit/coordinator")
    for site in first:
        it.install(site)
    it.coordinate()
    it.end_of(1)

    it.in_mid_cycle("office")
    lab.kill("coordinator")
    it.coordinate()
    it.end_of(2)
    yield "The coordinator, killed in cycle 2, went on with it", "Resuming after round" in lab.said("coordinator")

    it.in_mid_cycle("factory")
    lab.kill("factory")
    it.join("factory")
    it.end_of(3)

    it.in_mid_cycle("campus")
    lab.plug("campus", False)
    cut = it.news().cycle
    it.end_of(4)
    wait_for("the end of the cut cycle", lambda: cut in it.cycles)
    status = lab.run("federation", "status", "office")
    lab.plug("campus", True)
    yield "Another site's status said why the one that was cut off was out", "away: it is not connected" in status
    it.end_of(5)

    before = it.alerts("office")
    it.mark_false("office", VENDOR)
    # A site reads the verdicts when a cycle begins.
    following = it.news().cycle + it.news().under_way
    lab.run("federation", "add", "kits", "--site=clinic")
    it.hand_out_roster()
    it.install("clinic")
    for number in range(6, following + 1):
        it.end_of(number)
    after = it.alerts("office")
    print(
        f"The office's alerts on two days: {len(before)} before the verdict, and {len(after)} after cycle {following}."
    )
    yield "The alert that was marked false was gone after the next cycle", VENDOR not in after["dst"]
    yield "The synthetic attacks still raised alerts", after["class"].n_unique() >= 3

    lab.run("federation", "remove", "kits", "hosting")
    it.hand_out_roster()
    for number in range(following + 1, CYCLES + 1):
        it.end_of(number)
    yield "It was still gone after the last", VENDOR not in it.alerts("office")["dst"]
    print(lab.run("federation", "status", "office"))


def claims(it: Federation) -> Iterator[tuple[str, bool]]:
    lab, last = it.lab, it.cycles[CYCLES]
    members = [site for site in it.sites if site != "hosting"]
    yield "All ten cycles ended with a detector", not any(it.cycles[n + 1].given_up for n in range(CYCLES))
    yield (
        "The last counted the killed, the cut and the added site in every round",
        last.counted == dict.fromkeys(members, last.rounds),
    )
    yield (
        "The removed site was told, and ended",
        lab.processes["hosting"].poll() == 2 and "removed" in lab.said("hosting"),
    )
    yield f"Each of {it.looks:,} looks at the live runs found a whole detector", not it.broken
    for site in it.sites:
        said = lab.said(f"{site}-follower")
        alive = lab.processes[f"{site}-follower"].poll() is None
        taken = said.count("Took up")
        yield (
            f"{site}'s follower ran on, and took up {taken} detectors",
            alive and taken > 0 and "Keeping the old" not in said,
        )
    sizes = [
        len(runs.load_global(run).model.arrays["margin.splits"])
        for run in (it.folder / "coordinator", *(it.folder / "coordinator/previous").iterdir())
    ]
    yield "The model did not grow", np.ptp(sizes) < 0.02 * min(sizes)
    print("| Party | MB of | In cycles 1 to 10 |\n|---|---|---|")
    for kind, used in (("memory", it.memory), ("disk", it.disk)):
        level = True
        for name in (name for name in used if not name.startswith(("hosting", "clinic"))):
            middle, end = (max(used[name][n] for n in span) for span in ((5, 6, 7), (8, 9, 10)))
            print(f"| {name} | {kind} | {', '.join(f'{used[name][n + 1]:.1f}' for n in range(CYCLES))} |")
            level &= end <= LEVEL * middle
        yield f"The parties' {kind} was level", level


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="Keep the runs and the parties' messages in this new folder.")
    parser.add_argument("--every", default="30s")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--flows", type=int, default=4000, help="For each site and day.")
    options = parser.parse_args()
    enter_own_network()
    with TemporaryDirectory() as temporary:
        folder = options.out.absolute() if options.out else Path(temporary, "cycles")
        folder.mkdir(parents=True)
        with Lab(folder) as lab:
            it, stop = Federation(lab, options), threading.Event()
            lab.callback(stop.set)
            threading.Thread(target=it.watch, args=(stop,), daemon=True).start()
            results = [*go_through(it), *claims(it)]
    for claim, holds in results:
        print(f"{'ok    ' if holds else 'FAILED'} {claim}.")
    sys.exit(not all(holds for _, holds in results))


if __name__ == "__main__":
    main()
