"""The settings of boosted trees."""

from collections.abc import Mapping
from typing import Any

from pydantic import field_validator

from fedids.recipes.groups import LearnerSettings, setting

TREES = "trees"


class TreeSettings(LearnerSettings):
    model: str = setting(TREES, "The learner.")
    rounds: int = setting(150, "Most rounds to run. Each adds a tree to both forests.", ge=1, le=1000)
    tree_rate: float = setting(
        0, "Share of its Newton step that a tree takes. 0: 0.2, or more with under 60 rounds.", ge=0, le=1
    )
    tree_depth: int = setting(8, "Most levels in a tree. Each takes one sum.", ge=1, le=16)
    tree_width: int = setting(10, "Most histograms that are asked for at one level of a tree.", ge=1, le=32)
    tree_cuts: int = setting(448, "Cuts, over all fields, that a tree chooses from below its root.", ge=16, le=16384)
    tree_groups: int = setting(2, "Random halves of the attack classes that guide a tree's splits.", ge=1, le=16)
    tree_penalty: float = setting(1, "L2 penalty on the values of leaves.", gt=0, le=1e6)
    tree_balance: float = setting(
        0.25, "In telling attacks apart, weigh a class by its inverse share to this power.", ge=0, le=1
    )
    tree_patience: int = setting(20, "Stop after this many trees without a lower validation loss. 0: never.", ge=0)
    min_rows: int = setting(
        8, "Each side of a split must hold this many rows that are not yet learnt.", ge=1, le=10_000
    )
    max_rows: int = setting(
        4_000_000, "With more training rows than this in all, sites sample the largest classes.", ge=100, le=2**26
    )
    monotone: tuple[str, ...] = setting(
        (), "Fields whose rise may never lower the score. With `-` before its name, a field's rise may never raise it."
    )
    hybrid_trees: int = setting(10, "Most trees that a site adds to each forest for itself. 0: none.", ge=0, le=200)

    @property
    def step_share(self) -> float:
        """Few trees must take longer steps."""
        return self.tree_rate or min(max(12 / self.rounds, 0.2), 0.7)

    @property
    def directions(self) -> dict[str, int]:
        """1 or -1 for each monotone field."""
        return {name.removeprefix("-"): -1 if name.startswith("-") else 1 for name in self.monotone}

    @field_validator("monotone", mode="before")
    @classmethod
    def _from_directions(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and set(given.values()) <= {-1, 1}:
            return tuple(name if direction == 1 else f"-{name}" for name, direction in given.items())
        return given

    def inherited(self) -> tuple[str, ...]:
        return ("monotone",)

    def alone(self) -> "TreeSettings":
        return self.changed(hybrid_trees=0)
