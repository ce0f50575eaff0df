"""Methods with one yes/no output per node, and the adapter from those outputs to end nodes' shares."""

from abc import abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from taxopath.methods.dense import Dense, EndScores
from taxopath.taxonomy import NodeSets

#: A score of exactly 0 or 1, as a forest gives, must not rule a path out: a hint may insist on it.
_DOUBT = 1e-7


class NodeScores(NamedTuple):
    scores: np.ndarray  # (rows, nodes) float32, from 0 to 1; a child's may exceed its parent's
    lengths: np.ndarray  # as in `Ranking`
    familiarity: np.ndarray


class PerNode(Dense):
    @abstractmethod
    def node_scores(self, texts: pl.DataFrame) -> NodeScores:
        """The raw chance that each node of the taxonomy is on one of a row's paths. There may be no rows."""

    def end_scores(self, texts: pl.DataFrame) -> EndScores:
        raw = self.node_scores(texts)
        return EndScores(self._end_logs(raw.scores), raw.lengths, raw.familiarity)

    def _end_logs(self, scores: np.ndarray) -> np.ndarray:
        """(rows, ends): the log of each share. From the top down, a node's share is divided among its children by
        their scores, and stopping at it counts for the chance that it is true and none of its children is."""
        routes, (parents, children) = self._routes, self._links
        own = np.hstack([scores.clip(_DOUBT, 1 - _DOUBT), np.ones((len(scores), 1), np.float32)])
        forks = np.flatnonzero(children.sizes)
        below, firsts = own[:, children.ids], children.starts[forks]
        stops, totals = np.log(own), own * routes.is_end
        stops[:, forks] += np.add.reduceat(np.log1p(-below), firsts, axis=1)
        totals[:, forks] = np.exp(stops[:, forks]) * routes.is_end[forks] + np.add.reduceat(below, firsts, axis=1)
        totals = np.log(totals.clip(_DOUBT))
        reached = np.zeros_like(own)
        for nodes in routes.by_level:
            above = parents.take(nodes)
            offered = reached[:, above.ids] - totals[:, above.ids]
            reached[:, nodes] = np.logaddexp.reduceat(offered, above.starts[:-1], axis=1) + np.log(own[:, nodes])
        return (reached + stops - totals)[:, self.ends]

    @cached_property
    def _links(self) -> tuple[NodeSets, NodeSets]:
        """Every parent of each node, and every child. The top has the id `len(taxonomy)`."""
        top, own = len(self.taxonomy), self.taxonomy.parents
        parents = NodeSets.of(own.sizes.clip(1), np.insert(own.ids, own.starts[:-1][own.sizes == 0], top))
        return parents, parents.transposed(top + 1)
