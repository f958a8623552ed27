"""`--module`, which every command that trains or scores has."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

Modules = Annotated[
    list[str] | None,
    Option("--module", metavar="FILE.py", help="Run this file first, so that it registers parts of your own."),
]


def with_modules(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def loading(modules: list[str] | None = None, **arguments: Any) -> None:
        if modules:
            from fedids.parts.modules import load_modules

            load_modules(modules)
        command(**arguments)

    # Typer finds a command's options in its signature.
    signature = inspect.signature(command)
    option = inspect.Parameter("modules", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Modules)
    vars(loading)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), option])
    return loading
