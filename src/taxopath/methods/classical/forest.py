"""Decision trees as plain arrays, whichever library grew them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from taxopath.methods.base import checked, require
from taxopath.methods.classical.base import Arrays, checked_sets
from taxopath.methods.classical.features import Matrix
from taxopath.runtime.kernels import kernel


class Tree(NamedTuple):
    """An entry for each fork and leaf, the root first."""

    columns: np.ndarray  # int32: the feature that a fork tests, or -1 at a leaf
    numbers: np.ndarray  # float32: the most that goes left at a fork, or a leaf's value
    jumps: np.ndarray  # (entries, 2) int32: how far ahead the left and the right child lie
    zero_right: np.ndarray  # bool: whether 0 goes right, since a booster may treat it as missing

    @classmethod
    def of(
        cls, left: np.ndarray, right: np.ndarray, columns: np.ndarray, thresholds: np.ndarray, values: np.ndarray
    ) -> "Tree":
        """`left` and `right` are the children's places, and negative at a leaf."""
        forks, rounded = left >= 0, thresholds.astype(np.float32)
        # Rounded down, a threshold parts float32 values exactly as it did before.
        rounded = np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        return cls(
            np.where(forks, columns, -1).astype(np.int32),
            np.where(forks, rounded, values).astype(np.float32),
            ((np.column_stack([left, right]) - np.arange(len(left))[:, None]) * forks[:, None]).astype(np.int32),
            forks & (thresholds < 0),
        )

    @classmethod
    def leaf(cls, value: float) -> "Tree":
        nothing = np.array([-1])
        return cls.of(nothing, nothing, nothing, nothing, np.array([value]))


def forest_arrays(models: Sequence[Sequence[Tree]]) -> Arrays:
    """The trees of every model, end to end."""
    trees = [tree for model in models for tree in model]
    sizes = np.array([len(tree.columns) for tree in trees])
    return {
        **dict(zip(Tree._fields, map(np.concatenate, zip(*trees, strict=True)), strict=True)),
        "roots": (np.cumsum(sizes) - sizes).astype(np.int32),
        "tree_counts": np.array([len(model) for model in models], np.int32),
    }


class Forest:
    def __init__(self, arrays: Arrays, n_models: int, width: int) -> None:
        """Takes what `forest_arrays` gave. Every jump must lead ahead within its own tree, so walks are short."""
        columns = checked(arrays["columns"], np.int32, None)
        n, forks = len(columns), np.flatnonzero(columns >= 0)
        numbers, jumps = checked(arrays["numbers"], np.float32, n), checked(arrays["jumps"], np.int32, n, 2)
        self._entries = Tree(columns, numbers, jumps, checked(arrays["zero_right"], bool, n))
        self._roots = checked_sets(arrays["tree_counts"], arrays["roots"], n_models, n)
        sizes = np.diff(self._roots.ids, append=n)
        require(sizes.sum() == n and (sizes > 0).all())
        room = np.repeat(self._roots.ids + sizes, sizes)[forks] - forks
        require((columns < width).all() and (jumps[forks] > 0).all() and (jumps[forks] < room[:, None]).all())

    def bounds(self) -> np.ndarray:
        """For each model, the largest size that its sum could have."""
        leaves = np.abs(self._entries.numbers) * (self._entries.columns < 0)
        return np.bincount(self._roots.rows, np.maximum.reduceat(leaves, self._roots.ids), len(self._roots.sizes))

    def sums(self, matrix: Matrix) -> np.ndarray:
        """(rows, models): the sum of the leaves that each row reaches in each model's trees."""
        rows, sums = csr_matrix(matrix), np.zeros((matrix.shape[0], len(self._roots.sizes)))
        dense = np.zeros(matrix.shape[1], np.float32)
        _walk(rows.indptr, rows.indices, rows.data, *self._roots, *self._entries, dense, sums)
        return sums


@kernel
def _walk(
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    model_starts: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    numbers: np.ndarray,
    jumps: np.ndarray,
    zero_right: np.ndarray,
    dense: np.ndarray,
    sums: np.ndarray,
) -> None:
    for model in range(sums.shape[1]):  # outermost, so that its trees stay in the processor's cache
        for row in range(len(sums)):
            for i in range(starts[row], starts[row + 1]):
                dense[indices[i]] = values[i]
            for at in roots[model_starts[model] : model_starts[model + 1]]:
                while columns[at] >= 0:
                    value = dense[columns[at]]
                    if value > numbers[at] if value else zero_right[at]:
                        at += jumps[at, 1]
                    else:
                        at += jumps[at, 0]
                sums[row, model] += numbers[at]
            for i in range(starts[row], starts[row + 1]):
                dense[indices[i]] = 0
