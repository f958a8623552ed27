import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from fedids.cli import options


def export(
    run: options.Run,
    out: Annotated[Path, Option("--out", metavar="FILE.onnx", help="The file to write.")],
    site: options.Site = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a detector as an ONNX model, which scores flows without fedids."""
    from fedids import api

    api.export(run, out, site=site, overwrite=overwrite)
    logging.getLogger("fedids").info("The model is in %s. Its metadata names its fields, classes and threshold.", out)
