"""fedids federation status."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from fedids.cli import options
from fedids.cli.output import print_table
from fedids.wording import counted, shown

if TYPE_CHECKING:
    from fedids.operations.cycling.status import Cycle, News, Status


def status(
    run: Annotated[Path, Argument(metavar="RUN", help="The --out of `coordinate --every` or `join --stay`.")],
    as_json: options.Json = False,
) -> None:
    """Show who is present, the last cycle, and why a site was left out."""
    from fedids.operations.cycling.status import read_status

    known = read_status(run)
    if as_json:
        print(json.dumps(known.model_dump() | {"running": known.running, "faults": known.faults()}, indent=1))
        return
    for line in _lines(known):
        print(shown(line))
    if news := known.news:
        rows = [[site, _now(known, news, site), _last(news.last, site)] for site in news.sites]
        print_table("Sites", ("Site", "Now", "In the last cycle"), rows, text_columns=3)
    for fault in known.faults():
        print(f"\nFault: {shown(fault)}")


def _lines(known: "Status") -> Iterator[str]:
    from fedids.operations.alerts.units import counted, duration, when

    yield f"{known.party} is {'running' if known.running else 'not running'}."
    if (news := known.news) is None:
        yield "It has had no news from a coordinator that runs cycles."
    else:
        stage = "has been under way since" if news.under_way else "is due at"
        yield f"Cycle {news.cycle} {stage} {when(news.start)} UTC. One starts every {duration(news.every)}."
    if news and (last := news.last):
        how = "was given up" if last.given_up else f"ended after {counted(last.rounds, 'round')}"
        yield f"The last, cycle {last.number}, {how} at {when(last.ended)} UTC."
        yield from (f"  {note}" for note in last.notes)
    if outcome := known.outcome:
        yield f"This site, in cycle {outcome.cycle}: {outcome.words}"
    if known.privacy:
        yield known.privacy.words


def _now(known: "Status", news: "News", site: str) -> str:
    if not known.current:
        return "not known"
    presence = news.sites[site]
    word = "here" if presence.here else "away"
    return f"{word}: {presence.why}" if presence.why else word


def _last(cycle: "Cycle | None", site: str) -> str:
    if cycle is None:
        return ""
    rounds, why = cycle.counted.get(site, 0), cycle.left_out.get(site)
    if not rounds:
        return f"left out: {why}" if why else ""
    return f"{rounds} of {counted(cycle.rounds, 'round')}" + (f": {why}" if why else "")
