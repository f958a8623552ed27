"""A digest of the code behind a part, by which a study knows that its results are stale.

It covers the code that is loaded, not files: the part, and each function, class and constant of the user's that the
part names, however indirectly. So it works in a notebook, and a new comment or an unrelated edit changes nothing.
Installed libraries count by name alone, and so do files that the code reads.
"""

import dis
import hashlib
import importlib
import logging
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass
from enum import Enum
from functools import partial
from io import IOBase
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from fedids.learners.interface import Learner
from fedids.parts.modules import is_library
from fedids.parts.registry import own_parts
from fedids.recipes.schema import Recipe

_PLAIN = (str, bytes, Number, PurePath, Enum, range, type(None))
# Pydantic and `abc` put these on a class, and change them when it is first used.
_BOOKKEEPING = ("model_config", "_abc_impl")


def fingerprints(recipe: Recipe) -> dict[str, str]:
    """For each part of the recipe that is not built in, as `combiner=trust`, the digest of its code."""
    return {f"{part.key}={part.name}": digest(part.code) for part in own_parts(recipe)}


def digest(code: Any) -> str:
    roots = tuple(vars(code).values()) if isinstance(code, Learner) else (code,)
    walk = _Walk({_module_of(root).partition(".")[0] for root in roots} - {"fedids", "functools"})
    return hashlib.sha256("\n".join(walk.words(roots)).encode()).hexdigest()[:16]


@dataclass
class _Walk:
    # The parts' own packages are followed even if they are installed.
    packages: set[str]
    # What has been met, by its id. It is kept, so that no id is used again.
    seen: dict[int, Any] = field(default_factory=dict)

    def words(self, value: Any) -> Iterator[str]:
        if isinstance(value, _PLAIN):
            yield repr(value)
        elif isinstance(value, set | frozenset):
            yield from sorted(" ".join(self.words(item)) for item in value)
        elif isinstance(value, tuple):
            yield f"{len(value)} items"
            for item in value:
                yield from self.words(item)
        elif id(value) in self.seen:
            yield f"again {list(self.seen).index(id(value))}"
        else:
            self.seen[id(value)] = value
            yield from self.words(self._contents(value))

    def _contents(self, value: Any) -> tuple:
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if isinstance(value, FunctionType):
            return self._of_function(value)
        if isinstance(value, type):
            return self._of_class(value)
        if isinstance(value, ModuleType):
            return ("module",) if self._is_own(value.__name__) else (value.__name__,)
        if isinstance(value, list):
            return tuple(value)
        if isinstance(value, Mapping):
            return tuple(value.items())
        if hasattr(type(value), "__array__"):
            array = np.asarray(value)
            return (array.tolist(),) if array.dtype.hasobject else (array.shape, array.tobytes())
        return type(value), *self._of_object(value)

    def _of_function(self, function: FunctionType) -> tuple:
        enclosed = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The cell is empty.
                enclosed.append(cell.cell_contents)
        # Not `__module__`, which a library's decorator copies from the function that it wraps.
        module = function.__globals__.get("__name__", "")
        if not self._is_own(module):
            return module, function.__qualname__, enclosed
        return function.__code__, function.__defaults__, function.__kwdefaults__, enclosed, self._named_by(function)

    def _named_by(self, function: FunctionType) -> list[Any]:
        """The globals that it uses, and what it takes from the user's other modules."""
        codes = list(_with_inner(function.__code__))
        names = sorted({name for code in codes for name in code.co_names})
        found = [function.__globals__[name] for name in names if name in function.__globals__]
        found += [module for code in codes for module in _imported(code, function.__globals__.get("__package__"))]
        opened = set()
        # The list grows while it is read, since a module may hold another.
        for item in found:
            if isinstance(item, ModuleType) and item not in opened and self._is_own(item.__name__):
                opened.add(item)
                found += [vars(item)[name] for name in names if name in vars(item)]
        return found

    def _of_class(self, kind: type) -> tuple:
        if not self._is_own(kind.__module__):
            return kind.__module__, kind.__qualname__
        members = {
            name: member
            for name, member in vars(kind).items()
            if name not in _BOOKKEEPING and (not name.startswith("__") or _is_method(member))
        }
        # Pydantic takes those that begin with an underscore off the class.
        members |= {name: private.default for name, private in vars(kind).get("__private_attributes__", {}).items()}
        # A dataclass's defaults are among these members. Those of settings are in the recipe.
        return kind.__bases__, sorted(members.items())

    def _of_object(self, value: Any) -> tuple:
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, property):
            return (value.fget,)
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if hasattr(value, "__wrapped__"):
            return (value.__wrapped__,)
        wraps_code = callable(value) or hasattr(type(value), "__get__")
        is_record = is_dataclass(value) or isinstance(value, SimpleNamespace | Namespace)
        if wraps_code or is_record or self._is_own(type(value).__module__):
            return getattr(value, "__name__", None), getattr(value, "__dict__", None)
        if isinstance(value, logging.Logger | IOBase):
            return ()
        # A library's object, such as an estimator or a pattern, shows what it was made with.
        return (re.sub(r"0x[0-9a-fA-F]+", "", repr(value)),)

    def _is_own(self, module: str) -> bool:
        if module.partition(".")[0] in self.packages:
            return True
        if module.partition(".")[0] in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(module), "__file__", None)
        return file is None or not is_library(Path(file))


def _module_of(value: Any) -> str:
    return getattr(value, "__module__", None) or ""


def _is_method(member: Any) -> bool:
    """Also one that Equinox has wrapped. What Pydantic builds for a class on first use is none."""
    return isinstance(member, FunctionType) or type(member).__module__.startswith("equinox")


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _imported(code: CodeType, package: str | None) -> Iterator[ModuleType]:
    """The modules that a function imports in its body."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for place, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            # Two steps earlier, the number of leading dots is loaded.
            with suppress(ImportError):
                yield importlib.import_module("." * steps[place - 2].argval + step.argval, package)
