"""Methods that score every end node at once, and what those that compare a text with their examples share."""

from abc import abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from taxopath.methods.base import Method, Ranking
from taxopath.methods.routes import Routes
from taxopath.runtime.kernels import slices
from taxopath.taxonomy import NodeSets

#: How many scores are held at once.
CELLS = 1 << 20


class EndScores(NamedTuple):
    logs: np.ndarray  # (rows, ends) float32; the logarithms of shares that need not sum to 1
    lengths: np.ndarray  # as in `Ranking`
    familiarity: np.ndarray


class Dense(Method):
    @abstractmethod
    def end_scores(self, texts: pl.DataFrame) -> EndScores:
        """There may be no rows."""

    def rank(self, texts: pl.DataFrame, hints: np.ndarray, width: int) -> Ranking:
        parts = slices(np.full(len(texts), len(self.ends)), CELLS)
        return Ranking.join([self._rank(self.end_scores(texts[rows]), hints[rows], width) for rows in parts])

    def _rank(self, scores: EndScores, hints: np.ndarray, width: int) -> Ranking:
        distinct, which = np.unique(hints, return_inverse=True)
        logs = np.where(self._routes.may_end(distinct[:, None], self.ends)[which], scores.logs, -np.inf)
        places = best_places(logs, width)
        return Ranking.of(self.ends[places], np.take_along_axis(logs, places, axis=1), *scores[1:])

    @cached_property
    def _routes(self) -> Routes:
        return Routes(self.taxonomy, self.ends)


def best_places(logs: np.ndarray, width: int) -> np.ndarray:
    """The columns of each row's `width` highest scores, in any order."""
    width = min(width, logs.shape[1])
    return np.argpartition(-logs, width - 1, axis=1)[:, :width]


def thinned(members: NodeSets, most: int) -> NodeSets:
    """About `most` members in all. Every set keeps the same share of its own, evenly spaced, and at least one."""
    share = min(most / max(len(members.ids), 1), 1)
    places = np.arange(len(members.ids)) - members.starts[members.rows]
    kept = np.ceil((places + 1) * share) > np.ceil(places * share)
    return NodeSets(np.append(0, np.cumsum(kept))[members.starts], members.ids[kept])


def log_votes(votes: np.ndarray) -> np.ndarray:
    """The logarithm of each end node's share of a row's votes. A node with none is not ruled out."""
    return np.log(votes / votes.sum(axis=1, keepdims=True).clip(1e-30) + np.float32(0.02 / votes.shape[1]))
