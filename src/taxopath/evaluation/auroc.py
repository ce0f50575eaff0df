"""Each node's area under the ROC curve, one against the rest, in one pass and in bounded time and memory.

It is the chance that a row in which the node is true outscores one in which it is not, with ties as a half. So all
that is needed of a true row is how many of the node's scores it beats.
"""

import threading
from typing import Any

import numpy as np

from taxopath.evaluation.sample import Sample
from taxopath.methods.base import in_slices, no_hints
from taxopath.model import Model
from taxopath.runtime.kernels import kernel
from taxopath.runtime.progress import Advance
from taxopath.taxonomy import NodeSets

#: Up to this many scores, a row's for each node, are kept as they are. More are counted in bins.
EXACT_SCORES = 4_000_000
#: Rows are scored until they have given this many.
MOST_SCORES = 200_000_000
#: A bin is a sixteenth of a doubling of the odds: the first bits of a float32. These are from 2^-104 to 2^24.
_SHIFT, _FIRST_BIN, _N_BINS = 19, (127 - 104) * 16, 128 * 16


def node_areas(model: Model, sample: Sample, threads: int, advance: Advance) -> tuple[np.ndarray, dict[str, Any]]:
    """The AUROC of each node's summed share, and how it was measured."""
    taxonomy = model.taxonomy
    sample = sample.lowest(max(MOST_SCORES // len(taxonomy), 2))
    texts, truth, lock = sample.texts, taxonomy.with_ancestors(sample.labels), threading.Lock()
    exact = len(texts) * len(taxonomy) <= EXACT_SCORES
    seen = Kept(truth, len(taxonomy)) if exact else Binned(truth, len(taxonomy))

    def score(rows: slice) -> None:
        part = texts[rows]
        nodes, sums = model.score_all(part, no_hints(part)).by_node(taxonomy)
        with lock:
            seen.add(rows, nodes, sums)
        advance(len(part) / len(texts))

    in_slices(score, texts, len(taxonomy), threads)
    return areas(truth, seen.beaten(), len(taxonomy)), {"rows": len(texts), "scores": "exact" if exact else "binned"}


def areas(truth: NodeSets, beaten: np.ndarray, n_nodes: int) -> np.ndarray:
    """From how many scores each true one beats, itself and the other true ones included. NaN for a node that lacks
    either outcome."""
    n_true = np.bincount(truth.ids, minlength=n_nodes)
    pairs = n_true * (len(truth.sizes) - n_true)
    return np.where(pairs > 0, (np.bincount(truth.ids, beaten, n_nodes) - n_true**2 / 2) / pairs.clip(1), np.nan)


class Kept:
    def __init__(self, truth: NodeSets, n_nodes: int) -> None:
        self._truth, self._scores = truth, np.zeros((n_nodes, len(truth.sizes)), np.float32)

    def add(self, rows: slice, nodes: NodeSets, scores: np.ndarray) -> None:
        self._scores[nodes.ids, rows.start + nodes.rows] = scores

    def beaten(self) -> np.ndarray:
        ids = self._truth.ids
        true, beaten = self._scores[ids, self._truth.rows], np.zeros(len(ids))
        for node in np.unique(ids):
            ordered, own = np.sort(self._scores[node]), ids == node
            beaten[own] = (ordered.searchsorted(true[own], "left") + ordered.searchsorted(true[own], "right")) / 2
        return beaten


class Binned:
    """Scores in one bin count as tied. It takes at most 65,535 rows, each with a score for every node."""

    def __init__(self, truth: NodeSets, n_nodes: int) -> None:
        assert len(truth.sizes) < 1 << 16
        # Nodes that are never true share the first line, which is not read.
        self._truth, self._lines = truth, np.zeros(n_nodes, np.int64)
        true = np.unique(truth.ids)
        self._lines[true] = np.arange(1, len(true) + 1)
        self._counts, self._true_bins = np.zeros((len(true) + 1, _N_BINS), np.uint16), np.zeros(len(truth.ids), int)

    def add(self, rows: slice, nodes: NodeSets, scores: np.ndarray) -> None:
        odds = (scores / (1 - scores + np.float32(1e-7))).view(np.int32)
        _bin(
            *nodes, odds, self._truth.starts[rows.start :], self._truth.ids, self._lines, self._counts, self._true_bins
        )

    def beaten(self) -> np.ndarray:
        places = self._lines[self._truth.ids], self._true_bins
        tied = self._counts[places]
        return np.cumsum(self._counts, axis=1, out=self._counts)[places] - tied / 2


@kernel
def _bin(
    starts: np.ndarray,
    nodes: np.ndarray,
    odds: np.ndarray,
    true_starts: np.ndarray,
    true: np.ndarray,
    lines: np.ndarray,
    counts: np.ndarray,
    true_bins: np.ndarray,
) -> None:
    bins = np.zeros(len(lines), np.int64)
    for row in range(len(starts) - 1):
        for i in range(starts[row], starts[row + 1]):
            bins[nodes[i]] = min(max((odds[i] >> _SHIFT) - _FIRST_BIN, 0), _N_BINS - 1)
            counts[lines[nodes[i]], bins[nodes[i]]] += 1
        for i in range(true_starts[row], true_starts[row + 1]):
            true_bins[i] = bins[true[i]]
