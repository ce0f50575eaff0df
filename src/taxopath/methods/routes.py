"""One route from the top to each node, for methods that decide a level at a time."""

from functools import cached_property

import numpy as np

from taxopath.taxonomy import Taxonomy


class Routes:
    """A tree over the taxonomy, in which a node with several parents hangs under that of its longest path.

    The top has an id here, `root`, which is one past the last node's. So -1 picks it too.
    """

    def __init__(self, taxonomy: Taxonomy, ends: np.ndarray) -> None:
        self.taxonomy, self.ends, self.root = taxonomy, ends, len(taxonomy)
        paths = [[taxonomy.ids[step] for step in taxonomy.path(code)] for code in taxonomy.codes]
        #: (nodes + 1, depth + 1): the root, the nodes down to each node, then -1.
        self.paths = np.full((self.root + 1, taxonomy.depth + 1), -1, np.int64)
        self.paths[:, 0] = self.root
        for node, path in enumerate(paths):
            self.paths[node, 1 : len(path) + 1] = path
        self.parents = self.paths[np.arange(self.root), taxonomy.levels - 1]
        self.is_end = np.bincount(ends, minlength=self.root + 1) > 0
        #: The nodes of each level, from level 1.
        self.by_level = [np.flatnonzero(taxonomy.levels == level) for level in range(1, taxonomy.depth + 1)]

    def may_end(self, hints: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Whether each node is an end node at or below its hint (-1 for none), by any route."""
        return _among(self._pairs[0], self._keys(hints, nodes))

    def may_pass(self, hints: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Whether each node lies on the route to such an end node."""
        return _among(self._pairs[1], self._keys(hints, nodes))

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        above = self.taxonomy.lineages.take(self.ends)
        hints, ends = np.append(above.ids, np.full(len(self.ends), -1)), np.append(self.ends[above.rows], self.ends)
        steps = self.paths[ends]
        return np.sort(self._keys(hints, ends)), np.unique(self._keys(hints[:, None], steps)[steps >= 0], sorted=True)

    def _keys(self, hints: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        return hints.astype(np.int64) * (self.root + 1) + nodes


def _among(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return sorted_keys.take(np.searchsorted(sorted_keys, keys), mode="clip") == keys
