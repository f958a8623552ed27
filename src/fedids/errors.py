"""The one error that users are meant to see."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Bad input or usage. The message names the file, the cause and the remedy."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a library that comes with an optional extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {module}, which is not installed. In the fedids checkout, run: pip install '.[{extra}]'"
        ) from error
