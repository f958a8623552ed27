"""An arm's finished runs, and which arms were tested on the same rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fedids.detection.figures import Headline, Share
from fedids.recipes.schema import HYBRID_SIZES
from fedids.research.studies.arms import Arm, described
from fedids.research.studies.cells import Cell
from fedids.research.studies.figures import CellMetrics

# Any other kind of model is a baseline.
FEDERATED = ("global", "hybrid")
# The settings that decide which rows are tested.
_OF_THE_SPLIT = {"folds", "test_fraction", "split_file"}

# A seed and a fold. Arms that are compared have the same test rows in the same repeat.
Repeat = tuple[int, int]


@dataclass(frozen=True)
class Finished:
    arm: Arm
    # In the same order.
    cells: list[Cell]
    runs: dict[Repeat, CellMetrics]

    @property
    def files(self) -> list[str]:
        return [cell.file for cell in self.cells]

    @property
    def first(self) -> CellMetrics:
        return next(iter(self.runs.values()))

    def kinds(self, detector: str) -> list[str]:
        """The kinds of model that are worth a row."""
        kinds = dict.fromkeys(kind for run in self.runs.values() for kind in run["models"])
        if detector != "hybrid" and not self._has_hybrids():
            # It would only repeat the global model's figures.
            del kinds["hybrid"]
        return list(kinds)

    def scores(self, kind: str) -> dict[Repeat, dict[str, Share]]:
        """Of the runs in which it was scored on all test rows. A baseline may fail, or fail at some sites."""
        return {
            repeat: flat(run["models"][kind])
            for repeat, run in self.runs.items()
            if kind in run["models"] and run["models"][kind]["rows"] == run["models"]["global"]["rows"]
        }

    def _has_hybrids(self) -> bool:
        recipes = [recipe.flat() for recipe in self.arm.recipes.values()]
        sizes = [recipe[key] for recipe in recipes for key in HYBRID_SIZES if key in recipe]
        # A learner of one's own has no such setting.
        return any(sizes) if sizes else self.scores("hybrid") != self.scores("global")


def flat(model: Headline) -> dict[str, Share]:
    """A model's shares, under the keys of `Scores`."""
    figures: dict[str, Any] = {name: value for name, value in model.items() if isinstance(value, float)}
    figures |= {f"binary_{name}": value for name, value in model["binary"].items()}
    figures |= {f"alerts_{name}": value for name, value in model["alerts"].items()}
    return figures


def tested_alike(finished: Sequence[Finished], data_of: Callable[[Finished], str]) -> dict[str, list[Finished]]:
    """The arms with the same test rows, under a name that tells those from the others. `data_of` begins it."""
    by_name = defaultdict(list)
    for item in finished:
        protocol = item.arm.protocol
        name = f"{data_of(item)}, classes={protocol.classes}"
        if protocol.balance != "none":
            name += f", balance={protocol.balance}"
        by_name[name].append(item)

    alike = defaultdict(list)
    for name, items in by_name.items():
        splits = [item.arm.protocol.model_dump(include=_OF_THE_SPLIT) for item in items]
        for item, split in zip(items, splits, strict=True):
            differing = {key: value for key, value in split.items() if any(other[key] != value for other in splits)}
            if split["split_file"] or split["folds"] > 1:
                differing.pop("test_fraction", None)
            if split["folds"] == 1:
                differing.pop("folds", None)
            named = described({key: value for key, value in differing.items() if value})
            alike[f"{name}, {named}" if named else name].append(item)
    return alike


def by_label(finished: Sequence[Finished]) -> dict[str, list[Finished]]:
    """A variant has an arm for each source, or for each attack that is left out."""
    arms = defaultdict(list)
    for item in finished:
        arms[item.arm.label].append(item)
    return arms


def in_all(tables: Sequence[dict[Repeat, Any]]) -> dict[Repeat, list[Any]]:
    """For each repeat that all the tables have, its entry in each."""
    shared = (repeat for repeat in tables[0] if all(repeat in table for table in tables))
    return {repeat: [table[repeat] for table in tables] for repeat in shared}
