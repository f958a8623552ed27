"""Trees as plain arrays.

A tree is a list of splits, applied in order. Every flow starts in leaf 0. Split i looks at the flows in one leaf, and
moves to leaf i + 1 those whose bin in one field lies in a range. That one test serves for a threshold, which takes
missing values along if its range begins at bin 0, and for a category.
"""

from typing import NamedTuple

import numpy as np

# The columns of a split. Its range is from LOW to LOW + SPAN.
LEAF, FIELD, LOW, SPAN = range(4)
# A leaf's number must fit in a byte.
MOST_SPLITS = 255
# Leaves are whole numbers, this many to a logit, so their sum is the same in any order and on any machine.
UNIT = 1024


class Forest(NamedTuple):
    # The number of splits in each tree.
    sizes: np.ndarray
    # The splits of one tree after another, and likewise their leaves, with a column for each output.
    splits: np.ndarray
    leaves: np.ndarray

    @classmethod
    def empty(cls, outputs: int) -> "Forest":
        return cls(np.zeros(0, np.uint8), no_splits(), np.zeros((0, outputs), np.int16))

    @property
    def trees(self) -> int:
        return len(self.sizes)

    @property
    def outputs(self) -> int:
        return self.leaves.shape[1]

    def with_tree(self, splits: np.ndarray, logits: np.ndarray) -> "Forest":
        """`logits` has a row for each leaf."""
        leaves = np.rint(logits * UNIT).clip(-32767, 32767).astype(np.int16)
        return self.joined(Forest(np.array([len(splits)], np.uint8), splits, leaves))

    def joined(self, other: "Forest") -> "Forest":
        return Forest._make(map(np.concatenate, zip(self, other, strict=True)))

    def first(self, trees: int) -> "Forest":
        splits = int(self.sizes[:trees].sum())
        return Forest(self.sizes[:trees], self.splits[:splits], self.leaves[: splits + trees])

    def after(self, trees: int) -> "Forest":
        splits = int(self.sizes[:trees].sum())
        return Forest(self.sizes[trees:], self.splits[splits:], self.leaves[splits + trees :])

    def begins_with(self, other: "Forest") -> bool:
        return all(np.array_equal(own[: len(start)], start) for own, start in zip(self, other, strict=True))

    def check(self, fields: int, outputs: int) -> None:
        """Raises ValueError unless the compiled loops, which check no bounds, can safely walk these trees."""
        if self.sizes.dtype != np.uint8 or self.sizes.ndim != 1:
            raise ValueError("the sizes of the trees are not a list of bytes")
        check_splits(self.splits, fields)
        if len(self.splits) != self.sizes.sum():
            raise ValueError("the trees' sizes do not add up to their splits")
        if self.leaves.dtype != np.int16 or self.leaves.shape != (len(self.splits) + self.trees, outputs):
            raise ValueError("the leaves do not match the splits and the classes")


def no_splits() -> np.ndarray:
    return np.zeros((0, 4), np.uint16)


def check_splits(splits: np.ndarray, fields: int) -> None:
    if splits.dtype != np.uint16 or splits.shape[1:] != (4,):
        raise ValueError("the splits are not rows of four 16-bit numbers")
    if len(splits) and splits[:, FIELD].max() >= fields:
        raise ValueError("a split names a field that does not exist")
