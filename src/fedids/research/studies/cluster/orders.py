"""What a worker is sent: a cell without its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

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
    # As `packed_parts` gives them.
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
            arm=replace(cell.arm, recipes={}, given={}),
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
