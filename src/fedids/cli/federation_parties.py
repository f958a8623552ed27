"""fedids federation coordinate and join: for one run, or for cycle after cycle."""

import logging
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from fedids.cli import options
from fedids.cli.output import round_progress
from fedids.cli.summary import print_run
from fedids.errors import InputError

KitFolder = Annotated[Path, Argument(metavar="KIT", help="This party's kit.")]
History = Annotated[
    int | None, Option(min=1, metavar="N", help="In cycles: how many earlier detectors to keep. Default: 7.")
]
MetricsPort = Annotated[
    int | None, Option(min=0, max=65535, metavar="PORT", help="In cycles: serve /healthz and /metrics on loopback.")
]
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_LONGEST = 366 * 86_400


def coordinate(
    kit: KitFolder,
    out: options.Out,
    every: Annotated[
        str | None, Option(metavar="TIME", help="Keep running, and start a cycle this often: 24h, 30m, 20s or 7d.")
    ] = None,
    recipe: options.RecipeName = None,
    settings: options.Settings = None,
    seed: options.Seed = 0,
    resume: options.Resume = False,
    start_from: options.StartFrom = None,
    quorum: Annotated[
        int | None, Option(min=1, metavar="N", help="The fewest sites for a round. Default: the least allowed.")
    ] = None,
    wait: Annotated[float, Option(min=0, metavar="SECONDS", help="With a quorum, how long to await the rest.")] = 60,
    deadline: Annotated[float, Option(min=1, metavar="SECONDS", help="How long a site may take over a task.")] = 300,
    listen: Annotated[str | None, Option(metavar="ADDRESS", help="Listen on this local address only.")] = None,
    history: History = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Wait for the sites, run the rounds, and write the run. With --every, do so again and again."""
    from fedids.recipes.load import parse_settings

    changes = parse_settings(settings or ())
    if every is not None:
        seconds = parse_period(every)
        from fedids.federation.deployment.conducting import Training
        from fedids.federation.training import load_earlier
        from fedids.operations.cycling.coordinating import Schedule, coordinate_cycles
        from fedids.operations.cycling.party import Upkeep

        earlier = load_earlier(start_from) if start_from else None
        upkeep = Upkeep(history or Upkeep.history, metrics_port)
        with _until_stopped(), round_progress() as show:
            training = Training(out, recipe, changes, seed, earlier, quorum, show)
            coordinate_cycles(kit, training, Schedule(seconds, wait, deadline, listen), upkeep, resume)
        return

    _only_with("--every", history=history, metrics_port=metrics_port)
    from fedids.federation.deployment.coordinate import coordinate

    with round_progress() as show:
        metrics = coordinate(
            kit,
            out,
            recipe=recipe,
            settings=changes,
            seed=seed,
            resume=resume,
            start_from=start_from,
            quorum=quorum,
            wait=wait,
            deadline=deadline,
            listen=listen,
            on_round=show,
        )
    print_run(metrics, out)
    echo(f"The run is in {out}. Open {out / 'report.html'} for the report.", err=True)


def join(
    kit: KitFolder,
    data: options.Data,
    out: options.Out,
    stay: Annotated[bool, Option("--stay", help="Keep running, and take part in every cycle.")] = False,
    label: options.Label = None,
    benign: options.Benign = None,
    classes: options.Classes = "category",
    rules: options.Rules = None,
    timezone: options.Timezone = None,
    home: options.Home = None,
    test_fraction: options.TestFraction = 0.2,
    seed: Annotated[int | None, Option(min=0, help="To repeat a simulation. Default: a secret one.")] = None,
    days: Annotated[
        float | None, Option(metavar="N", help="In cycles: learn from the logs' latest N days. Default: 7.")
    ] = None,
    verdicts: Annotated[
        Path | None, Option(metavar="STORE", help="In cycles: learn this store's verdicts. Default: the one in RUN.")
    ] = None,
    history: History = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Take part as one site, and keep its own detector. The same command goes on after a stop."""
    from fedids.flows.options import Reading

    reading = Reading(label, benign, classes, rules, timezone=timezone, home=tuple(home or ()))
    if stay:
        if seed is not None:
            raise InputError(
                "--seed is for repeating one run. Under --stay, each cycle has a secret one. Leave it out."
            )
        from fedids.operations.cycling import staying
        from fedids.operations.cycling.party import Upkeep
        from fedids.operations.cycling.turn import Logs

        logs = Logs(data, reading, Logs.days if days is None else days, test_fraction, verdicts)
        with _until_stopped(), round_progress() as show:
            staying.stay(kit, out, logs, Upkeep(history or Upkeep.history, metrics_port), show)
        return

    _only_with("--stay", days=days, verdicts=verdicts, history=history, metrics_port=metrics_port)
    from fedids.federation.deployment.join import join

    with round_progress() as show:
        metrics = join(kit, data, out, reading, test_fraction, seed, show)
    print_run(metrics, out)
    echo(f"This site's detector is in {out}, and a log of what it sent in {out / 'sent.jsonl'}.", err=True)


def parse_period(text: str) -> float:
    """In seconds."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", text.strip().lower())
    if not found or not 1 <= (seconds := float(found[1]) * _UNITS[found[2]]) <= _LONGEST:
        raise InputError(f"--every {text} is not a time from 1s to 366d. Give a number and a unit, as in 24h or 30m.")
    return seconds


def _only_with(needed: str, **given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} does nothing in a single run. Add {needed}, or leave it out.")


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Ctrl-C and SIGTERM are how a party that keeps running is meant to end."""
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        logging.getLogger("fedids").info("Stopped. The same command goes on from here.")
    finally:
        signal.signal(signal.SIGTERM, earlier)
