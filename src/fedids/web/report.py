"""Reports: `report.html`, which needs no other file, with its tables and figures in folders beside it."""

from pathlib import Path

from fedids.detection.metrics import Metrics
from fedids.files import write_atomically
from fedids.recipes.schema import Recipe
from fedids.web.run_report import run_document


def write_report(folder: Path, metrics: Metrics, recipe: Recipe) -> None:
    run_document(metrics, recipe).write(folder)


def write_study_report(folder: Path, result: Metrics) -> None:
    """Also `summary.md`, with the verdict and the main tables."""
    # Imported late, so that a run's report does not wait for SciPy.
    from fedids.web.study_report import study_document

    document = study_document(result)
    document.write(folder)
    write_atomically(folder / "summary.md", document.markdown())
