import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fedids.wording import printable

log = logging.getLogger("fedids")


def study(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The study.")],
    out: Annotated[Path, Option("--out", metavar="DIR", help="The folder to write, or to go on in.")],
    full: Annotated[bool, Option("--full", help="Use the data and budgets of the file's [full] table.")] = False,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting in every variant.")
    ] = None,
    jobs: Annotated[
        int | None, Option("--jobs", metavar="N", help="Run the cells in N worker processes on this machine.")
    ] = None,
    cluster: Annotated[
        str | None, Option("--cluster", metavar="ADDRESS", help="Run the cells on this Dask scheduler's workers.")
    ] = None,
    mlflow: Annotated[
        str | None, Option("--mlflow", metavar="URI", help="Log each cell to MLflow, at an address or in a folder.")
    ] = None,
) -> None:
    """Compare recipes over data sets, seeds and folds. Repeat the command to go on with a stopped study."""
    from fedids import api
    from fedids.recipes.load import parse_settings
    from fedids.research.studies.reporting.report import study_document

    changes = parse_settings(settings or ())
    result = api.study(file, out, full=full, settings=changes, jobs=jobs, cluster=cluster, mlflow=mlflow)
    document = study_document(result)
    print(printable("\n".join((document.verdict, *document.findings))))
    log.info("%s", "\n".join((*document.cautions, f"Open {out / 'report.html'} for the report.")))
    raise Exit(1 if result["failures"] else 0)
