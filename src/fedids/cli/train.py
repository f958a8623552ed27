import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedids.cli import options
from fedids.cli.output import round_progress
from fedids.cli.summary import print_run
from fedids.fields import Depth


def train(
    data: Annotated[list[str], Argument(metavar="DATA...", help="One file or folder for each site, or NAME=PATH.")],
    out: options.Out,
    recipe: options.RecipeName = None,
    settings: options.Settings = None,
    seed: options.Seed = 0,
    sites: Annotated[int | None, Option(metavar="N", help="Pool the rows and deal them to N simulated sites.")] = None,
    split: Annotated[str | None, Option(metavar="HOW", help="Deal by iid, dirichlet:ALPHA or column:NAME.")] = None,
    test_fraction: options.TestFraction = 0.2,
    label: options.Label = None,
    benign: options.Benign = None,
    classes: Annotated[Depth | None, Option(help="How finely to tell attacks apart. Default: category.")] = None,
    rules: options.Rules = None,
    timezone: options.Timezone = None,
    home: options.Home = None,
    keep_leaks: Annotated[
        bool, Option("--keep-leaks", help="Also learn from a data set's known leaks, to compare with published work.")
    ] = False,
    baselines: Annotated[bool, Option("--baselines", help="Also train local-only and pooled models.")] = False,
    resume: options.Resume = False,
    start_from: options.StartFrom = None,
    poison: Annotated[
        str | None,
        Option(metavar="KIND:FRACTION", help="Make sites hostile: sign-flip, label-flip, noise or backdoor."),
    ] = None,
    threads: Annotated[int | None, Option(min=1, metavar="N", help="Sites that train at once. Default: cores.")] = None,
) -> None:
    """Train a detector over several sites, simulated on this machine."""
    from fedids import api
    from fedids.recipes.load import parse_settings

    with _resumable(out), round_progress() as show:
        run = api.train(
            data,
            out,
            recipe=recipe,
            settings=parse_settings(settings or ()),
            seed=seed,
            sites=sites,
            split=split,
            test_fraction=test_fraction,
            label=label,
            benign=benign,
            classes=classes,
            rules=rules,
            timezone=timezone,
            home=home or (),
            keep_leaks=keep_leaks,
            baselines=baselines,
            resume=resume,
            start_from=start_from,
            poison=poison,
            threads=threads,
            on_round=show,
        )
    print_run(run.metrics, out)
    logging.getLogger("fedids").info("The run is in %s. Open %s for the report.", out, out / "report.html")


@contextmanager
def _resumable(out: Path) -> Iterator[None]:
    from fedids.detection.runs import CHECKPOINT

    try:
        yield
    except KeyboardInterrupt:
        if (out / CHECKPOINT).exists():
            logging.getLogger("fedids").warning("Stopped. Repeat the command with --resume to go on.")
        raise
