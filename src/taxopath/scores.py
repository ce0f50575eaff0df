"""A row's shares of end nodes, and their sums over the nodes above them or over any other groups."""

from typing import NamedTuple

import numpy as np

from taxopath.runtime.kernels import kernel
from taxopath.taxonomy import NodeSets, Taxonomy


class Scores(NamedTuple):
    """A ranking after sharpening."""

    nodes: np.ndarray  # (rows, width), with -1 for none
    shares: np.ndarray  # (rows, width)
    #: (rows, 4). As logarithms: the relative length, the hint's narrowing, the expected labels. Then the list's cover.
    traits: np.ndarray

    def best_first(self) -> "Scores":
        # Filler goes last, also where a real node's share has underflowed to 0.
        order = np.argsort(np.where(self.nodes < 0, 1, -self.shares), axis=1, kind="stable")
        order += np.arange(len(order))[:, None] * order.shape[1]
        return Scores(self.nodes.take(order), self.shares.take(order), self.traits)

    def by_node(self, taxonomy: Taxonomy) -> tuple[NodeSets, np.ndarray]:
        """The nodes at or above each row's end nodes, and for each the sum of the shares at or below it."""
        return self._by_group(taxonomy.lineages)

    def summed(self, groups: NodeSets, wanted: np.ndarray) -> np.ndarray:
        """The summed share of each of a row's `wanted` groups. `groups` holds those that each node counts for."""
        (starts, ids), sums = self._by_group(groups)
        found = np.zeros(wanted.shape, np.float32)
        _pick(starts, ids, sums, np.array(wanted, np.int32, order="C"), found)
        return found

    def best_groups(self, groups: NodeSets, n: int) -> tuple[np.ndarray, np.ndarray]:
        """(rows, n) each: the groups with the largest sums, then -1, and those sums."""
        (starts, ids), sums = self._by_group(groups)
        best, found = np.full((len(self.nodes), n), -1, np.int32), np.zeros((len(self.nodes), n), np.float32)
        _largest(starts, ids, sums, best, found)
        return best, found

    def _by_group(self, groups: NodeSets) -> tuple[NodeSets, np.ndarray]:
        n_groups = int(groups.ids.max(initial=0)) + 1
        room = len(self.nodes) * min(n_groups, self.nodes.shape[1] * int(groups.sizes.max()))
        starts, ids, shares = (
            np.zeros(len(self.nodes) + 1, np.int64),
            np.empty(room, np.int32),
            np.empty(room, np.float32),
        )
        _sum_upwards(self.nodes, self.shares, *groups, np.full(n_groups, -1), starts, ids, shares)
        return NodeSets(starts, ids[: starts[-1]]), np.minimum(shares[: starts[-1]], 1)


@kernel
def _sum_upwards(
    nodes: np.ndarray,
    shares: np.ndarray,
    lineage_starts: np.ndarray,
    lineages: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    ids: np.ndarray,
    sums: np.ndarray,
) -> None:
    n = 0
    for row in range(len(nodes)):
        for k in range(nodes.shape[1]):
            if nodes[row, k] < 0:
                continue
            for j in range(lineage_starts[nodes[row, k]], lineage_starts[nodes[row, k] + 1]):
                node = lineages[j]
                if places[node] < starts[row]:  # first met in this row
                    places[node], ids[n], sums[n] = n, node, 0
                    n += 1
                sums[places[node]] += shares[row, k]
        starts[row + 1] = n


@kernel
def _pick(starts: np.ndarray, ids: np.ndarray, sums: np.ndarray, wanted: np.ndarray, found: np.ndarray) -> None:
    for row in range(len(wanted)):
        for k in range(wanted.shape[1]):
            for j in range(starts[row], starts[row + 1]):
                if ids[j] == wanted[row, k]:
                    found[row, k] = sums[j]
                    break


@kernel
def _largest(starts: np.ndarray, ids: np.ndarray, sums: np.ndarray, best: np.ndarray, found: np.ndarray) -> None:
    """It uses up `sums`."""
    for row in range(len(best)):
        for k in range(best.shape[1]):
            place = -1
            for j in range(starts[row], starts[row + 1]):
                if sums[j] > found[row, k]:
                    place, found[row, k] = j, sums[j]
            if place >= 0:
                best[row, k], sums[place] = ids[place], 0
