"""Adapting a detector to one site."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedids.api.reading import read_flows
from fedids.api.run import Run
from fedids.fields import Depth
from fedids.flows.table import Flows


def adapt(
    run: str | Path,
    data: Any,
    site: str,
    out: str | Path | None = None,
    *,
    replace: str | Path | None = None,
    verdicts: str | Path | None = None,
    normal: bool = False,
    force: bool = False,
    label: str | None = None,
    benign: str | None = None,
    rules: str | Path | None = None,
    timezone: str | None = None,
    home: Sequence[str] = (),
    seed: int = 0,
) -> Run:
    """Make or refresh a site's hybrid. `metrics["gate"]` says whether it was no worse than the old one, and taken.

    Args:
        run: The run to start from.
        data: The site's recent flows.
        site: The site's name, new or known.
        out: A new folder to write the run to.
        replace: In place of `out`, a run of the site's own to update. A copy of it is kept.
        verdicts: An alert store whose marked alerts are learnt.
        normal: You vouch that the unlabelled flows hold no attack.
        force: Take the new detector even if it is worse.
        label, benign, rules, timezone, home: As in `read_flows`.
        seed: The same seed gives the same detector.

    Example:
        run = fedids.adapt("runs/demo", "runs/demo/synthetic/today.conn.log", "office")
        print(run.metrics["gate"]["taken"])
    """
    from fedids.operations.adapting.refresh import Refresh

    def flows_at(depth: Depth) -> Flows:
        return read_flows(data, label=label, benign=benign, classes=depth, rules=rules, timezone=timezone, home=home)

    metrics, shared, hybrid = Refresh(
        run=Path(run),
        site=site,
        flows_at=flows_at,
        out=Path(out) if out else None,
        replace=Path(replace) if replace else None,
        verdicts=Path(verdicts) if verdicts else None,
        normal=normal,
        force=force,
        seed=seed,
        home=tuple(home),
    ).carry_out()
    return Run(metrics, shared, {site: hybrid})
