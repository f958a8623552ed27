"""What a worker is sent: a cell without its rows, and the code of the user's own parts."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from pickle import PicklingError
from types import ModuleType
from typing import Any

from fedids.errors import InputError
from fedids.parts.fingerprint import is_library
from fedids.parts.registry import own_parts
from fedids.recipes.schema import Recipe
from fedids.research.studies.arms import Arm
from fedids.research.studies.cells import Cell
from fedids.research.studies.data import Library
from fedids.research.studies.schema import Source


@dataclass(frozen=True)
class Order:
    """It holds no class of the user's, so a scheduler can pass it on without knowing them."""

    # The same in all the orders of one command.
    token: str
    parts: bytes
    threads: int
    sources: Mapping[str, Source]
    # The cell's key, which a worker with the same fedids and the same data arrives at too.
    key: str
    arm: Arm
    settings: dict[str, Any]
    code: Mapping[str, str]
    seed: int
    fold: int
    trial: bool

    @classmethod
    def of(cls, cell: Cell, token: str, parts: bytes, threads: int) -> "Order":
        return cls(
            token=token,
            parts=parts,
            threads=threads,
            sources=cell.library.sources,
            key=cell.key,
            arm=replace(cell.arm, recipes={}),
            settings=cell.definition["recipe"],
            code=cell.code,
            seed=cell.seed,
            fold=cell.fold,
            trial=cell.trial,
        )

    @property
    def task(self) -> str:
        """Under this name, a cell that a stopped command left running is taken up and not started again."""
        return f"fedids-{self.key}"

    def cell(self, library: Library) -> Cell:
        """Its parts must have been registered."""
        recipe = Recipe.model_validate(self.settings)
        return Cell(self.arm, recipe, self.code, self.seed, self.fold, library, self.trial)


def packed_parts(recipes: Iterable[Recipe]) -> bytes:
    """A pickled list of calls that register the recipes' own parts.

    It holds the user's code as it is loaded here, so a worker needs no file of it, and runs what the keys stand for.
    """
    import cloudpickle

    parts = {(part.key, part.name): part for recipe in recipes for part in own_parts(recipe)}
    already = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in _users_modules() if module.__name__ not in already] if parts else []
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps([part.register for part in parts.values()])
    except (TypeError, PicklingError) as error:
        names = ", ".join(name for _, name in parts)
        raise InputError(
            f"The code of {names} cannot be sent to workers: {error}. Make such an object inside the part, or leave "
            "out --jobs and --cluster."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _users_modules() -> set[ModuleType]:
    """Those that were loaded from Python files outside any installed library."""
    modules = set()
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and vars(module).get("__name__") == name:
            file = vars(module).get("__file__") or ""
            if file.endswith(".py") and not is_library(Path(file)):
                modules.add(module)
    return modules
