"""The choices that lead from the top to each end node.

A fork is one softmax. Its options, the columns of the model, each lead to an end node or to a later fork. Forks follow
the taxonomy (a node's children, and stopping at the node), except that a node with several parents hangs under one,
a choice of one is skipped, and a very wide choice is made in steps, among clusters of like options.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from taxopath.methods.base import require
from taxopath.taxonomy import NodeSets, Taxonomy

WIDEST = 64
_CLUSTERS = 16
Option: TypeAlias = "int | list[Option]"


class Routing:
    def __init__(self, first_columns: np.ndarray, targets: np.ndarray, ends: np.ndarray, n_nodes: int) -> None:
        #: Fork `f` has the columns `first_columns[f]:first_columns[f + 1]`.
        self.first_columns = first_columns
        #: Where each column leads: a fork, or `~node`.
        self.targets = targets
        widths, inner, outer = np.diff(first_columns), np.flatnonzero(targets >= 0), np.flatnonzero(targets < 0)
        require(len(widths) and first_columns[0] == 0 and first_columns[-1] == len(targets) <= 2 * len(ends))
        require((first_columns[1:] > first_columns[:-1]).all())  # a difference could overflow
        forks = np.repeat(np.arange(len(widths)), widths)
        inner = inner[np.argsort(targets[inner])]
        require(np.array_equal(targets[inner], np.arange(1, len(widths))) and (targets[inner] > forks[inner]).all())
        require(np.array_equal(np.sort(~targets[outer]), ends))
        #: The column that leads to each column's fork, or -1 at the top.
        self.above = np.append(-1, inner).astype(np.int32)[forks]
        #: The column that leads to each end node.
        self.columns = np.full(n_nodes, -1, np.int32)
        self.columns[~targets[outer]] = outer

    @classmethod
    def plan(cls, taxonomy: Taxonomy, ends: np.ndarray, sketches: Callable[[], np.ndarray]) -> "Routing":
        """`sketches` gives a vector for each node's text, and is called only if some choice is too wide."""
        may_end = set(ends.tolist())

        def fork(code: str | None) -> list[Option]:
            options: list[Option] = [taxonomy.ids[code]] if code and taxonomy.ids[code] in may_end else []
            for child in taxonomy.children(code):
                if (None, *taxonomy.path(child))[-2] == code and (below := fork(child)):
                    options.append(below if len(below) > 1 else below[0])
            return _narrowed(options, sketches)

        forks: list[list[int]] = []

        def number(option: Option) -> int:
            """Depth first, which puts the weights of a branch's forks side by side in memory."""
            if isinstance(option, int):
                return ~option
            forks.append([])
            own = len(forks) - 1
            forks[own] = [number(part) for part in option]
            return own

        top = fork(None)
        number(top[0] if len(top) == 1 and isinstance(top[0], list) else top)
        first_columns = np.cumsum([0, *map(len, forks)]).astype(np.int32)
        return cls(first_columns, np.concatenate(forks, dtype=np.int32), ends, len(taxonomy))

    def lowest_shared(self, sets: NodeSets) -> np.ndarray:
        """For each set of end nodes, the lowest column through which all pass, or -1."""
        passing, lowest = self.rows_by_column(sets), np.full(len(sets.sizes), -1, np.int32)
        pairs, counts = np.unique(passing.rows << 32 | passing.ids, return_counts=True)
        shared = pairs[counts == sets.sizes[pairs & 0xFFFFFFFF]]
        np.maximum.at(lowest, shared & 0xFFFFFFFF, shared >> 32)  # a lower column has a higher number
        return lowest

    def rows_by_column(self, labels: NodeSets) -> NodeSets:
        """For each column, the rows whose labels pass through it, once per label."""
        rows, columns, pairs = labels.rows, self.columns[labels.ids], []
        while len(rows):
            pairs.append(columns.astype(np.int64) << 32 | rows)
            columns = self.above[columns]
            rows, columns = rows[columns >= 0], columns[columns >= 0]
        ordered = np.sort(np.concatenate(pairs))
        return NodeSets.of(np.bincount(ordered >> 32, minlength=len(self.targets)), ordered & 0xFFFFFFFF)


def _ends_of(option: Option) -> Iterator[int]:
    if isinstance(option, list):
        for part in option:
            yield from _ends_of(part)
    else:
        yield option


def _narrowed(options: list[Option], sketches: Callable[[], np.ndarray]) -> list[Option]:
    """At most `WIDEST` options: those given, or clusters of them."""
    if len(options) <= WIDEST:
        return options
    vectors = _unit(np.array([sketches()[list(_ends_of(option))].sum(axis=0) for option in options]))
    clusters = [np.arange(len(options))]
    while len(clusters) < _CLUSTERS and len(clusters[0]) > WIDEST // 2:
        clusters = [members[half] for members in clusters for half in _halves(vectors[members])]
    return [_narrowed([options[i] for i in members], sketches) for members in clusters]


def _halves(vectors: np.ndarray) -> list[np.ndarray]:
    """Balanced spherical 2-means. `einsum` keeps the sums independent of the BLAS library's threads."""
    vectors = _unit(vectors - vectors.mean(axis=0))
    direction = vectors[0]
    for _ in range(10):
        halves = np.array_split(np.argsort(np.einsum("ij,j->i", vectors, direction), kind="stable"), 2)
        direction = vectors[halves[1]].sum(axis=0) - vectors[halves[0]].sum(axis=0)
    return [np.sort(half) for half in halves]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
