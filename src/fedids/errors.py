"""The one error that users are meant to see."""

import importlib
import shlex
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

# By the type of a Pydantic error, where its own message speaks of Python and not of the user's file.
_CAUSES = {
    "extra_forbidden": "there is no such key",
    "missing": "this key is missing",
    "list_type": "give a list, in brackets",
    "tuple_type": "give a list, in brackets",
}


class InputError(ValueError):
    """Bad input or usage. The message names the file, the cause and the remedy."""


def first_fault(error: "ValidationError") -> tuple[str, str]:
    """Where it is, with list items counted from 1, and what is wrong."""
    fault = error.errors()[0]
    place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
    cause = _CAUSES.get(fault["type"], fault["msg"])
    return place, cause.removeprefix("Value error, ").rstrip(".")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a library that comes with an optional extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        from importlib.metadata import requires

        # The libraries are named one by one, since fedids itself may have come from a wheel or a git URL.
        lines = [line.split(";") for line in requires("fedids") or ()]
        wanted = shlex.join(library.strip() for library, *marker in lines if extra in "".join(marker).split("'"))
        raise InputError(f"This needs the extra fedids[{extra}]. Install it with: pip install {wanted}") from error
