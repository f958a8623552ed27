"""A cell: one arm with one recipe, seed and fold. Its key names the JSON file that keeps its result."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fedids.packing import read_json
from fedids.recipes.schema import Recipe
from fedids.research.studies.arms import Arm, described
from fedids.research.studies.data import DataSet, Library
from fedids.research.studies.figures import CellMetrics
from fedids.research.studies.split_files import SavedSplit


@dataclass(frozen=True, eq=False)
class Cell:
    arm: Arm
    recipe: Recipe
    # A digest of the code of each part that is not built in.
    code: Mapping[str, str]
    seed: int
    fold: int
    library: Library
    # A search's trial is scored on validation rows and never sees a test row.
    trial: bool = False

    @cached_property
    def data(self) -> dict[str, DataSet]:
        return self.library.data(self.arm, self.recipe)

    @cached_property
    def saved_splits(self) -> dict[str, SavedSplit]:
        files = self.arm.split_files
        return {name: self.library.split(files[name][self.fold], name, self.data[name]) for name in files}

    @cached_property
    def definition(self) -> dict[str, Any]:
        """All that its result depends on. Files count by their content, and not by their paths."""
        where_used = {
            "code": dict(self.code),
            "splits": {name: split.digest for name, split in self.saved_splits.items()},
            "attack": self.arm.attack,
        }
        return {
            "fedids": version("fedids"),
            "sources": {name: self.data[name].digest for name in self.arm.sources},
            "targets": {name: self.data[name].digest for name in self.arm.targets},
            "protocol": self.arm.protocol.model_dump(exclude={"split_file", "attacks"}),
            "recipe": self.recipe.model_dump(mode="json"),
            "seed": self.seed,
            "fold": self.fold,
            "trial": self.trial,
            **{key: value for key, value in where_used.items() if value},
        }

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.definition).encode()).hexdigest()[:16]

    @property
    def file(self) -> str:
        return f"cells/{self.key}.json"

    @property
    def name(self) -> str:
        name = self.arm.label
        if searched := {key: value for key, value in self.recipe.flat().items() if key in self.arm.searched}:
            name += f" ({described(searched)})"
        name += f" on {self.arm.source_names}"
        if self.arm.attack:
            name += f" without {self.arm.attack}"
        name += f", seed {self.seed}"
        if self.arm.protocol.folds > 1:
            name += f", fold {self.fold + 1}"
        return name

    def load(self, folder: Path) -> CellMetrics:
        return read_json(folder / self.file, ("metrics",), "Delete it, and the study runs it again.")["metrics"]
