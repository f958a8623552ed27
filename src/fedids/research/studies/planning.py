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
    counts = _data_set(arm, name, library).flows.class_counts()
    attacks = [label for label in counts if label != BENIGN]
    if BENIGN not in counts or len(attacks) < 2:
        raise InputError(
            f"{name} has only the classes {listed(counts)}, and leaving an attack out takes benign flows and two "
            "attacks. Choose finer classes or other data."
        )
    tested = _always_tested(arm, name, library)
    testable = {key(label): label for label in attacks if label in tested}
    if not testable:
        raise InputError(f"No attack of {name} has enough test rows. Give more data.")
    wanted = set(map(key, arm.protocol.attacks))
    for attack in arm.protocol.attacks:
        if key(attack) not in testable:
            choices = listed(testable.values(), 40)
            raise InputError(f"{name} has too few test rows of an attack '{attack}', or none. Choose from {choices}.")
    too_rare = () if wanted else tuple(label for label in attacks if label not in tested)
    for word, label in testable.items():
        if word in wanted or not wanted:
            yield replace(arm, attack=label, too_rare=too_rare)


def _always_tested(arm: Arm, name: str, library: Library) -> set[str]:
    """The classes that are among the test rows under every seed and fold."""
    data = _data_set(arm, name, library)
    flows = data.flows
    fixed = [split.rows("test") for split in _saved_splits(arm, name, library)]
    if data.test_start is not None:
        fixed.append(np.arange(data.test_start, len(flows)))
    if fixed:
        held = set.intersection(*(set(np.unique(flows.labels[rows]).tolist()) for rows in fixed))
        return {label for number, label in enumerate(flows.classes) if number in held}
    share = 1 / arm.protocol.folds if arm.protocol.folds > 1 else arm.protocol.test_fraction
    # Each class gives its share to the test rows, give or take one.
    return {label for label, rows in flows.class_counts().items() if share * rows >= 2}
