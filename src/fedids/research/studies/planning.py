"""From a study's arms to its cells. What can be checked only against the data is checked here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedids.errors import InputError
from fedids.fields import BENIGN
from fedids.flows.table import key
from fedids.parts.fingerprint import fingerprints
from fedids.research.studies.arms import Arm
from fedids.research.studies.cells import Cell
from fedids.research.studies.data import DataSet, Library
from fedids.research.studies.split_files import SavedSplit
from fedids.wording import listed


@dataclass(frozen=True)
class Planned:
    arm: Arm
    # For each seed and fold: a cell for each of the arm's recipes, by the recipe's label.
    repeats: list[dict[str, Cell]]

    @property
    def cells(self) -> list[Cell]:
        return [cell for cells in self.repeats for cell in cells.values()]


def plan(arms: Sequence[Arm], seeds: Sequence[int], library: Library) -> list[Planned]:
    """All data and splits are read by the time that it returns."""
    planned = []
    for arm in arms:
        for each in _attacks_left_out(_with_saved_sites(arm, library), library):
            planned.append(Planned(each, _repeats(each, seeds, library)))
    # A key is made of the cell's data and splits, so this finds any fault in those before a folder is made.
    for cell in (cell for each in planned for cell in each.cells):
        _ = cell.key
    return planned


def _repeats(arm: Arm, seeds: Sequence[int], library: Library) -> list[dict[str, Cell]]:
    trial = len(arm.recipes) > 1
    code = {label: fingerprints(recipe) for label, recipe in arm.recipes.items()}
    return [
        {label: Cell(arm, recipe, code[label], seed, fold, library, trial) for label, recipe in arm.recipes.items()}
        for seed in seeds
        for fold in range(arm.protocol.folds)
    ]


def _data_set(arm: Arm, name: str, library: Library) -> DataSet:
    """For its rows and classes, which are the same under every recipe."""
    return library.data(arm, next(iter(arm.recipes.values())))[name]


def _saved_splits(arm: Arm, name: str, library: Library) -> list[SavedSplit]:
    return [library.split(path, name, _data_set(arm, name, library)) for path in arm.split_files.get(name, ())]


def _with_saved_sites(arm: Arm, library: Library) -> Arm:
    """It notes whether the arm's split files deal the rows."""
    dealing = [split for split in _saved_splits(arm, arm.sources[0], library) if split.sites and arm.protocol.deals]
    for split in dealing:
        if "sites" in arm.protocol.model_fields_set and arm.protocol.sites != len(split.sites):
            raise InputError(
                f"{split.file} deals the rows to {len(split.sites)} sites, and {arm.label} has sites = "
                f"{arm.protocol.sites}. Leave out that setting, or the file's column `site`."
            )
    return replace(arm, saved_sites=bool(dealing))


def _attacks_left_out(arm: Arm, library: Library) -> Iterator[Arm]:
    """Under leave-one-attack-out, an arm for each attack class that can be tested. Otherwise the arm itself."""
    if arm.protocol.regime != "leave-one-attack-out":
        yield arm
        return
    (name,) = arm.sources
    data = _data_set(arm, name, library)
    counts = data.flows.class_counts()
    if BENIGN not in counts or len(counts) < 3:
        raise InputError(
            f"{name} has only the classes {listed(counts)}, and leaving an attack out takes benign flows and two "
            "attacks. Choose finer classes or other data."
        )
    testable = [label for label in counts if label != BENIGN]
    fixed = [split.rows("test") for split in _saved_splits(arm, name, library)]
    if data.test_start is not None:
        fixed.append(np.arange(data.test_start, len(data.flows)))
    for rows in fixed:
        tested = set(np.unique(data.flows.labels[rows]))
        testable = [label for label in testable if data.flows.classes.index(label) in tested]

    if not testable:
        raise InputError(f"{name} has no attack among its test rows. Give test rows that have some.")
    for attack in arm.protocol.attacks:
        if key(attack) not in map(key, testable):
            raise InputError(
                f"{name} has no attack '{attack}' among its test rows. Choose from {listed(testable, 40)}."
            )
    wanted = set(map(key, arm.protocol.attacks or testable))
    yield from (replace(arm, attack=label) for label in testable if key(label) in wanted)
