"""From a document's vector to scores for the end nodes. It starts from their names, and examples take over."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from taxopath.methods.base import checked, require
from taxopath.methods.dense import CELLS, log_votes, thinned
from taxopath.methods.embedding.encoder import unit
from taxopath.runtime.kernels import slices
from taxopath.taxonomy import NodeSets, Taxonomy

#: A node's name, and what its branch suggests, count for this many examples.
_NAME_ROWS = 6
#: How far from the centre a name puts its node's mean, against a typical document's distance.
_NAME_REACH = 0.36
#: The covariance is drawn towards a sphere, by this many rows and this share of the real ones.
_SPHERE_ROWS, _SPHERE_SHARE = 300, 1.0
#: How fast an example's vote falls with its cosine, as seen from the centre.
_VOTE_DECAY = 11
MOST_VOTERS = 20_000


@dataclass(frozen=True)
class Head:
    """Linear discriminant analysis, and a vote of the nearest examples for nodes that are not one cluster."""

    weights: np.ndarray  # (width, ends)
    biases: np.ndarray  # (ends,)
    voters: np.ndarray  # (examples, width) int8: their directions from the centre, end node by end node
    firsts: np.ndarray  # (ends + 1,) each end node's first voter
    centre: np.ndarray  # (width,)

    @classmethod
    def learn(
        cls, vectors: np.ndarray, labels: NodeSets, names: np.ndarray, taxonomy: Taxonomy, ends: np.ndarray
    ) -> "Head":
        """`names` holds a unit vector for each end node."""
        (n_rows, width), members = vectors.shape, labels.transposed(len(taxonomy)).take(ends)
        counts, centre = members.sizes[:, None], vectors.sum(axis=0, dtype=float) / (n_rows + 1)
        sums = np.array(
            [vectors[rows].sum(axis=0, dtype=float) for rows in np.split(members.ids, members.starts[1:-1])]
        )
        sums -= counts * centre
        spread = (n_rows * (1 - centre @ centre) + 7) / (n_rows + 10)  # the mean square of a distance from the centre

        means = _NAME_REACH * np.sqrt(spread) * unit(names - 0.75 * names.mean(axis=0)).astype(float)
        means += _branch_shifts(sums, counts, means, taxonomy, ends)
        means = (sums + _NAME_ROWS * means) / (counts + _NAME_ROWS)

        scatter, owners, places = np.zeros((width, width)), members.ids, members.rows
        for pairs in slices(np.full(len(places), width), CELLS):
            residuals = vectors[owners[pairs]] - centre - means[places[pairs]]
            scatter += residuals.T @ residuals
        sphere = _SPHERE_ROWS + _SPHERE_SHARE * len(places)
        variance = (np.trace(scatter) + 10 * spread) / (len(places) + 10) / width
        weights = 0.2 * np.linalg.solve((scatter + sphere * variance * np.eye(width)) / (len(places) + sphere), means.T)
        biases = 0.5 * np.log(members.sizes + 1) - ((centre + means / 2).T * weights).sum(axis=0)

        firsts, rows = thinned(members, MOST_VOTERS)
        voters = vectors[rows] - centre
        voters = np.rint(127 * voters / np.abs(voters).max(axis=1, keepdims=True).clip(1e-9)).astype(np.int8)
        return cls(weights.astype(np.float32), biases.astype(np.float32), voters, firsts, centre.astype(np.float32))

    def evidence(self, vectors: np.ndarray) -> np.ndarray:
        """(2, rows, ends): the discriminant, and the logarithm of the share of the votes."""
        votes, voted = np.zeros((len(vectors), len(self.biases)), np.float32), np.flatnonzero(np.diff(self.firsts))
        for rows in slices(np.full(len(vectors), len(self.voters)), 4 * CELLS) if len(voted) else ():
            cosines = unit(vectors[rows] - self.centre) @ self._unit_voters.T
            own = np.exp(_VOTE_DECAY * (cosines - cosines.max(axis=1, keepdims=True)))
            votes[rows, voted] = np.add.reduceat(own, self.firsts[voted], axis=1)
        return np.array([vectors @ self.weights + self.biases, log_votes(votes)])

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: np.ascontiguousarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], width: int, n_ends: int) -> "Head":
        firsts = checked(arrays["firsts"], np.int64, n_ends + 1)
        require(firsts[0] == 0 and (firsts[1:] >= firsts[:-1]).all())
        return cls(
            checked(arrays["weights"], np.float32, width, n_ends),
            checked(arrays["biases"], np.float32, n_ends),
            checked(arrays["voters"], np.int8, firsts[-1], width),
            firsts,
            checked(arrays["centre"], np.float32, width),
        )

    @cached_property
    def _unit_voters(self) -> np.ndarray:
        return unit(self.voters.astype(np.float32))


def _branch_shifts(
    sums: np.ndarray, counts: np.ndarray, means: np.ndarray, taxonomy: Taxonomy, ends: np.ndarray
) -> np.ndarray:
    """Level by level, move each branch's means the way that its examples lie, so that a node learns from its kin."""
    above, shifts, damping = taxonomy.lineages.take(ends), np.zeros_like(means), 1 / (1 + counts / _NAME_ROWS)
    is_branch = np.bincount(above.ids)[above.ids] > 1
    for level in range(1, taxonomy.depth):
        chosen = is_branch & (taxonomy.levels[above.ids] == level)
        places, (branches, which) = above.rows[chosen], np.unique(above.ids[chosen], return_inverse=True)
        pulls = np.zeros((len(branches), means.shape[1]))
        np.add.at(pulls, which, ((sums - counts * (means + shifts)) * damping)[places])
        pulls /= np.bincount(which, (counts * damping)[places, 0])[:, None] + 2 * _NAME_ROWS
        np.add.at(shifts, places, pulls[which] / np.bincount(places)[places, None])
    return shifts
