import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from fedids.cli import options
from fedids.cli.output import print_table
from fedids.errors import InputError


def adapt(
    run: options.Run,
    data: options.Data,
    site: Annotated[str, Option(metavar="NAME", help="The site, new or known.")],
    out: Annotated[Path | None, Option(metavar="RUN", help="The folder to write.")] = None,
    replace: Annotated[
        Path | None, Option(metavar="RUN", help="Update this run of the site's in place, and keep a copy of it.")
    ] = None,
    verdicts: Annotated[Path | None, Option(metavar="STORE", help="Learn from this alert store's verdicts.")] = None,
    normal: Annotated[bool, Option("--normal", help="You vouch that the unlabelled flows hold no attack.")] = False,
    force: Annotated[bool, Option("--force", help="Take the new detector even if it is worse.")] = False,
    label: options.Label = None,
    benign: options.Benign = None,
    rules: options.Rules = None,
    seed: options.Seed = 0,
) -> None:
    """Make or refresh a site's detector from its own flows. The new one is taken only if it is no worse."""
    from fedids import api

    if not (out or replace):
        raise InputError("Give --out for a new folder, or --replace for a run to update.")
    labels = {"label": label, "benign": benign, "rules": rules}
    choices = {"replace": replace, "verdicts": verdicts, "normal": normal, "force": force, "seed": seed}
    gate = api.adapt(run, data, site, out, **labels, **choices).metrics["gate"]  # type: ignore[arg-type]
    rows = [
        [check["name"], *(f"{check[key]:,}" for key in ("flows", "old", "new")), "" if check["passed"] else "worse"]
        for check in gate["checks"]
    ]
    print_table("The old detector and the new one", ("", "Flows", "Old", "New", ""), rows)
    log = logging.getLogger("fedids")
    if gate["taken"]:
        log.info("\n%s has the new detector.", out or replace)
    else:
        log.warning("\nThe new detector is worse, so %s has the old one. --force would take the new.", out or replace)
