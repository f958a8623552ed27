import logging
import shlex
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

from fedids.cli.output import round_progress
from fedids.cli.summary import print_run


def demo(
    out: Annotated[Path | None, Option(metavar="RUN", help="The folder to write. Default: runs/demo.")] = None,
) -> None:
    """Train without labels on synthetic logs of four sites, and raise alerts on a fifth log."""
    import shutil
    import tempfile

    from fedids.api import load, train
    from fedids.cli.detect import detect
    from fedids.detection.runs import check_free
    from fedids.flows.options import Reading
    from fedids.flows.read import read_flows
    from fedids.flows.synthetic.days import write_days, write_today

    names = (Path("runs", f"demo-{i}" if i > 1 else "demo") for i in count(1))
    out = out or next(name for name in names if not name.exists())
    check_free(out)
    logging.getLogger("fedids").info(
        "Writing synthetic Zeek logs. Each site has its own traffic and some attacks. Training sees no label."
    )
    # Made aside, so that a stopped demo leaves no half-made run under the name that the manual uses.
    with tempfile.TemporaryDirectory(prefix="synthetic-") as scratch, round_progress() as show:
        logs = {log.name.split(".")[0]: log for log in write_days(Path(scratch, "synthetic"), seed=0)}
        sites = {name: read_flows(log, Reading(labelled=False, context=False)) for name, log in logs.items()}
        trained = train(sites, Path(scratch, "run"), recipe="behaviour", settings={"rounds": 10}, on_round=show)
        shutil.copytree(Path(scratch, "run"), out, dirs_exist_ok=True)
        shutil.copytree(Path(scratch, "synthetic"), out / "synthetic")
    print_run(trained.metrics, out)
    site, today = next(iter(logs)), write_today(out / "synthetic" / "today.conn.log", seed=9)
    print(f"\nAlerts at {site} on a new synthetic log:")
    detect([str(out), str(today)], site=site, top=6)
    suspect = load(out, site).score(today).argmax()
    run, log = shlex.quote(str(out)), shlex.quote(str(today))
    print(
        "\nAll of this data is synthetic, so these figures say nothing about real networks. Try next:\n"
        "  fedids detect conn.log                           # your own log, with no training\n"
        "  fedids train office/ campus/ --out runs/ours     # a folder of logs for each site\n"
        f"  fedids explain {run} {log} --site {site} --row {suspect}\n"
        f"  fedids inspect {shlex.quote(str(out / 'synthetic' / logs[site].name))}\n"
        f"The report is {out / 'report.html'}."
    )
