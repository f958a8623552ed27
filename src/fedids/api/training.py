"""Training a detector, and running a study."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedids.api.reading import reading_of
from fedids.api.run import Run
from fedids.fields import Depth
from fedids.recipes.schema import Recipe

if TYPE_CHECKING:
    from fedids.federation.coordinator.state import Progress
    from fedids.models.catalogue import Factory
    from fedids.research.studies.result import StudyResult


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
        reading=reading_of(label, benign, classes, rules, timezone, home, keep_leaks),
        classes=classes,
        baselines=baselines,
        resume=resume,
        start_from=Path(start_from) if start_from else None,
        poison=Poison.parse(poison) if poison else None,
        threads=threads,
        on_round=on_round,
    ).run()
    return Run(metrics, outcome.shared, outcome.hybrids)


def study(
    file: str | Path,
    out: str | Path,
    *,
    full: bool = False,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    mlflow: str | None = None,
) -> "StudyResult":
    """Run a study, or go on with it, and write its report. It returns what study.json holds.

    Args:
        file: The study's TOML file.
        out: Its folder. Cells that are finished there are not run again.
        full: Apply the file's `[full]` table.
        settings: Settings that go before all that the file says.
        jobs: Run the cells in this many worker processes on this machine. By default they run on threads.
        cluster: Run the cells on the Dask scheduler at this address.
        mlflow: Log each cell to the MLflow store at this address, or to `mlflow.db` in this folder.

    Example:
        fedids.study("study.toml", "runs/study", settings={"rounds": 5})
    """
    from fedids.research.studies.run import run_study

    return run_study(Path(file), Path(out), full, settings, jobs, cluster, mlflow)
