"""What `import fedids` offers.

Data is a path, a list of paths, a Polars or pandas frame, or what `read_flows` returns. Bad input raises `InputError`.
The examples run on the output of `fedids demo`.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedids.detection import runs
from fedids.detection.detector import Detector
from fedids.detection.figures import ModelFigures, RunMetrics
from fedids.detection.loaded import LoadedDetector
from fedids.errors import InputError as InputError
from fedids.fields import Depth
from fedids.flows import read
from fedids.flows.options import Reading
from fedids.flows.pipeline import with_context
from fedids.flows.table import Flows
from fedids.recipes.schema import Recipe
from fedids.wording import listed

if TYPE_CHECKING:
    from fedids.federation.coordinator.state import Progress
    from fedids.models.catalogue import Factory
    from fedids.research.studies.result import StudyResult

log = logging.getLogger("fedids")


@dataclass(frozen=True, repr=False)
class Run:
    """What `train` and `adapt` return. `metrics` holds what the run's metrics.json does."""

    metrics: RunMetrics
    shared: Detector
    hybrids: Mapping[str, Detector]

    def detector(self, site: str | None = None) -> LoadedDetector:
        """The global detector or, given a `site`, that site's hybrid."""
        if site is not None and site not in self.hybrids:
            raise InputError(f"The run has no site '{site}'. Its sites: {listed(self.hybrids)}.")
        return LoadedDetector(self.shared if site is None else self.hybrids[site])

    def __repr__(self) -> str:
        shape = f"{len(self.shared.classes)} classes, {len(self.metrics['rounds'])} rounds"
        return f"<Run: {self.shared.model.learner}, {shape}, sites {listed(self.hybrids, 3)}>"


def read_flows(
    data: Any,
    *,
    label: str | None = None,
    benign: str | None = None,
    classes: Depth | None = None,
    rules: str | Path | None = None,
    timezone: str | None = None,
    home: Sequence[str] = (),
    keep_leaks: bool = False,
) -> Flows:
    """Read flows into a table that the other functions take in place of a path.

    Args:
        data: A file, a folder, a list of them, or a frame.
        label: The column that holds the labels, where it cannot be told.
        benign: The label of normal traffic, where it cannot be told.
        classes: How finely to tell attacks apart: `binary`, `family`, `category` (the default) or `attack`.
        rules: A file of rules that label flows by address, port and time.
        timezone: What a time without a zone means, such as `America/New_York`. By default, UTC.
        home: The inside networks, such as `10.0.0.0/8`. By default, private ranges and what the sensor marks local.
        keep_leaks: Make features of the columns that are known to give the class away in a published data set.

    Example:
        flows = fedids.read_flows("runs/demo/synthetic/office.conn.log", classes="binary")
        print(len(flows), flows.class_counts())
    """
    if isinstance(data, Flows):
        return data.at_depth(classes) if classes else data
    flows = read.read_flows(data, _reading(label, benign, classes, rules, timezone, home, keep_leaks))
    _pass_on_notes(flows)
    return flows


def train(
    data: Any,
    out: str | Path | None = None,
    *,
    recipe: str | Path | Recipe | None = None,
    settings: Mapping[str, Any] | None = None,
    model: "Factory | None" = None,
    seed: int = 0,
    sites: int | None = None,
    split: str | None = None,
    test_fraction: float = 0.2,
    label: str | None = None,
    benign: str | None = None,
    classes: Depth | None = None,
    rules: str | Path | None = None,
    timezone: str | None = None,
    home: Sequence[str] = (),
    keep_leaks: bool = False,
    baselines: bool = False,
    resume: bool = False,
    start_from: str | Path | None = None,
    poison: str | None = None,
    threads: int | None = None,
    on_round: "Callable[[Progress], None] | None" = None,
) -> Run:
    """Train a detector over several sites, simulated in this process.

    Args:
        data: One source, a list with one for each site, or a mapping from the sites' names to their sources.
        out: A new folder to write the run to. Without it, nothing is written.
        recipe: A named recipe or a TOML file. By default that of `start_from`, or else `behaviour` for sensor
            logs that lack labels, or else `default`.
        settings: Changes to the recipe, such as `{"rounds": 20}`.
        model: A network of your own, as `register_model` takes it.
        seed: The same seed gives the same detector, unless the recipe adds noise.
        sites: Pool the rows, and deal them to this many sites.
        split: How to deal them: `iid`, `dirichlet:ALPHA` or `column:NAME`.
        test_fraction: The share of the rows that is set aside for testing.
        label, benign, rules, timezone, home, keep_leaks: As in `read_flows`.
        classes: As in `read_flows`. By default, as the flows were read, or as `start_from` was trained.
        baselines: Also train each site alone, and all rows pooled.
        resume: Go on from the last checkpoint in `out`.
        start_from: A run whose model is trained further, or `starter`.
        poison: Make some sites hostile, such as `label-flip:0.2`.
        threads: How many sites train at once. By default, one for each core.
        on_round: Called after each round, with its number as `.round` and its figures as `.last`.

    Example:
        logs = {name: f"runs/demo/synthetic/{name}.conn.log" for name in ("office", "campus")}
        run = fedids.train(logs, settings={"rounds": 10})
        print(run.metrics["models"]["global"]["macro_f1"])
    """
    from fedids.parts.registry import register_model
    from fedids.research.attacks.poisoning import Poison
    from fedids.research.training import Training

    settings = dict(settings or {})
    if model:
        settings["model"] = register_model(model)
    metrics, outcome = Training(
        data=data,
        out=Path(out) if out else None,
        recipe=recipe,
        settings=settings,
        seed=seed,
        sites=sites,
        split=split,
        test_fraction=test_fraction,
        reading=_reading(label, benign, classes, rules, timezone, home, keep_leaks),
        classes=classes,
        baselines=baselines,
        resume=resume,
        start_from=Path(start_from) if start_from else None,
        poison=Poison.parse(poison) if poison else None,
        threads=threads,
        on_round=on_round,
    ).run()
    return Run(metrics, outcome.shared, outcome.hybrids)


def load(
    run: str | Path, site: str | None = None, *, timezone: str | None = None, home: Sequence[str] = ()
) -> LoadedDetector:
    """Open a run's detector.

    Args:
        run: A folder written by `train`, `adapt` or `fedids federation`.
        site: Whose hybrid to open. By default, the run's own site's if it has one, and else the global detector.
        timezone, home: As in `read_flows`, for the data that the detector is given.

    Example:
        detector = fedids.load("runs/demo", site="office")
        print(detector.alerts("runs/demo/synthetic/today.conn.log").sum())
    """
    return LoadedDetector(runs.load_detector(Path(run), site), _reading(None, None, None, None, timezone, home))


def evaluate(
    run: str | Path,
    data: Any,
    *,
    site: str | None = None,
    label: str | None = None,
    benign: str | None = None,
    classes: Depth | None = None,
    rules: str | Path | None = None,
    timezone: str | None = None,
    home: Sequence[str] = (),
    evade: str | None = None,
) -> ModelFigures:
    """Score a detector on labelled flows.

    Args:
        run, site: As in `load`.
        data: One source, or a list of them.
        label, benign, rules, timezone, home: As in `read_flows`.
        classes: As in `read_flows`. By default, as the run was trained.
        evade: Attack a network's inputs first, such as `fgsm:0.02`.

    Example:
        figures = fedids.evaluate("runs/demo", "runs/demo/synthetic/factory.conn.log")
        print(figures["binary"]["recall"], figures["alerts"]["fpr"])
    """
    from fedids.federation.scoring import score_flows
    from fedids.research.attacks.evasion import Evasion

    evasion = Evasion.parse(evade) if evade else None
    detector = runs.load_detector(Path(run), site)
    depth = classes or runs.read_metrics(Path(run)).get("depth", "category")
    each = data if isinstance(data, list | tuple) else [data]
    reading = _reading(label, benign, depth, rules, timezone, home)
    tables = read.read_labelled([item for item in each if not isinstance(item, Flows)], detector.fields, reading)
    for flows in tables:
        _pass_on_notes(flows)
    given = [item for item in each if isinstance(item, Flows)]
    tables += [with_context(flows.at_depth(depth), detector.fields, reading.home) for flows in given]
    for flows in tables:
        flows.matrix(detector.fields, slice(0))
        if not flows.class_counts():
            raise InputError(f"{flows.source} has no labels to score against. Give --label or --rules, or use detect.")
        if unlabelled := len(flows) - sum(flows.class_counts().values()):
            log.warning("%s: %s flows have no label and are not scored.", flows.source, f"{unlabelled:,}")
    return evasion.score_flows(detector, tables) if evasion else score_flows(detector, tables)


def study(
    file: str | Path, out: str | Path, *, full: bool = False, settings: Mapping[str, Any] | None = None
) -> "StudyResult":
    """Run a study, or go on with it, and write its report. It returns what study.json holds.

    Args:
        file: The study's TOML file.
        out: Its folder. Cells that are finished there are not run again.
        full: Apply the file's `[full]` table.
        settings: Settings that go before all that the file says.

    Example:
        fedids.study("study.toml", "runs/study", settings={"rounds": 5})
    """
    from fedids.research.studies.run import run_study

    return run_study(Path(file), Path(out), full, settings)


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


def _reading(
    label: str | None,
    benign: str | None,
    classes: Depth | None,
    rules: str | Path | None,
    timezone: str | None,
    home: Sequence[str],
    keep_leaks: bool = False,
) -> Reading:
    networks = (home,) if isinstance(home, str) else tuple(home)
    rules = Path(rules) if rules else None
    return Reading(label, benign, classes or "category", rules, timezone=timezone, home=networks, keep_leaks=keep_leaks)


def _pass_on_notes(flows: Flows) -> None:
    for note in flows.notes:
        log.warning("%s: %s", flows.source, note)
