"""An arm's finished runs, and which arms were tested on the same rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fedids.detection.figures import Headline, Share
from fedids.recipes.schema import Recipe
from fedids.research.studies.arms import Arm, described
from fedids.research.studies.cells import Cell
from fedids.research.studies.figures import CellMetrics

# Any other kind of model is a baseline.
FEDERATED = ("global", "hybrid")
# The settings that decide which rows are tested, and what their classes are.
_OF_THE_TEST = ("classes", "balance", "folds", "test_fraction", "split_file")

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
        if detector != "hybrid" and not any(map(_has_hybrids, self.arm.recipes.values())):
            # It would only repeat the global model's figures.
            del kinds["hybrid"]
        return list(kinds)

    def scores(self, kind: str) -> dict[Repeat, dict[str, Share]]:
        """A baseline that diverged is missing from that run."""
        return {repeat: flat(run["models"][kind]) for repeat, run in self.runs.items() if kind in run["models"]}


def flat(model: Headline) -> dict[str, Share]:
    """A model's shares, under the keys of `Scores`."""
    figures: dict[str, Any] = {name: value for name, value in model.items() if isinstance(value, float)}
    figures |= {f"binary_{name}": value for name, value in model["binary"].items()}
    figures |= {f"alerts_{name}": value for name, value in model["alerts"].items()}
    return figures


def tested_alike(finished: Sequence[Finished], data_of: Callable[[Finished], str]) -> dict[str, list[Finished]]:
    """The arms with the same test rows, under a name that tells those from the others. `data_of` begins it."""
    tests = [{key: getattr(item.arm.protocol, key) for key in _OF_THE_TEST} for item in finished]
    values_seen = defaultdict(set)
    for item, test in zip(finished, tests, strict=True):
        for key, value in test.items():
            values_seen[data_of(item), key].add(value)

    alike = defaultdict(list)
    for item, test in zip(finished, tests, strict=True):
        named = {key: value for key, value in test.items() if len(values_seen[data_of(item), key]) > 1 and value}
        # These two change what a score means, so they are named even where all arms agree.
        named = {"classes": test["classes"], **named, "balance": test["balance"]}
        if named["balance"] == "none":
            del named["balance"]
        alike[f"{data_of(item)}, {described(named)}"].append(item)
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


def _has_hybrids(recipe: Recipe) -> bool:
    settings = recipe.flat()
    return 0 not in (settings.get("hybrid_steps"), settings.get("hybrid_trees"))
