"""The command line: thin commands over the API. Heavy libraries are imported inside each command."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated

import typer

from fedids.cli import (
    adapt,
    alert,
    dashboard,
    demo,
    detect,
    evaluate,
    explain,
    export,
    federation,
    inspect,
    rollback,
    settings,
    study,
    train,
)
from fedids.cli.modules import with_modules
from fedids.cli.output import Messages
from fedids.errors import InputError

_COMMANDS = (
    demo.demo,
    with_modules(detect.detect),
    alert.alert,
    dashboard.dashboard,
    dashboard.report,
    inspect.inspect,
    with_modules(train.train),
    with_modules(settings.settings),
    with_modules(evaluate.evaluate),
    with_modules(explain.explain),
    export.export,
    with_modules(adapt.adapt),
    rollback.rollback,
    study.study,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fedids {version('fedids')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Options that come before any command."""


def _app(asked: str = "") -> typer.Typer:
    """With only the command that is `asked` for, if there is such a one. Typer is slow to study them all."""
    app = typer.Typer(
        help="A federated intrusion detector. Start with `fedids detect LOG`, or without a log, `fedids demo`.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    named = [command for command in _COMMANDS if command.__name__ == asked]
    for command in named or _COMMANDS:
        app.command()(command)
    if not named:
        app.add_typer(federation.app, name="federation")
    return app


app = _app()


def main() -> None:
    # Importing the libraries makes many objects and no garbage, so searching them often only slows the start.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # A thread that comes back from Polars or JAX would otherwise wait 5 ms for its turn at Python.
    sys.setswitchinterval(0.0002)
    log = logging.getLogger("fedids")
    log.handlers = [Messages()]
    log.setLevel(logging.INFO)
    try:
        _app("".join(sys.argv[1:2]))(prog_name="fedids")
    except InputError as error:
        log.error("Error: %s", error)
        sys.exit(2)
    except BrokenPipeError:
        # The reader of a pipe, such as `head`, has had enough. Python would complain again on closing it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        log.error("Error: %s%s.", f"{error.filename}: " if error.filename else "", error.strerror or error)
        sys.exit(2)
