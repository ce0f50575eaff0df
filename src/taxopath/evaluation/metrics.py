"""Measures over sets of nodes. Adding ancestors to a set is the caller's step."""

from typing import NamedTuple

import numpy as np

from taxopath.kernels import kernel
from taxopath.taxonomy import NodeSets


class Tally(NamedTuple):
    """For each node: the rows in which it is true, those in which it is predicted, and those in which it is both."""

    true: np.ndarray
    predicted: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, truth: NodeSets, predicted: NodeSets, n_nodes: int) -> "Tally":
        hits = predicted.ids[truth.holds(predicted.rows, predicted.ids)]
        return cls(*(np.bincount(ids, minlength=n_nodes) for ids in (truth.ids, predicted.ids, hits)))

    def among(self, nodes: np.ndarray) -> "Tally":
        return Tally(*(counts[nodes] for counts in self))

    def micro_f1(self) -> float:
        """2 × hits / (true + predicted), summed over the nodes."""
        return float(2 * self.hits.sum() / max(self.true.sum() + self.predicted.sum(), 1))

    def macro_f1(self) -> float:
        """The mean of 2 × hits / (true + predicted) over the nodes that are true or predicted at least once."""
        both = self.true + self.predicted
        return float(np.mean(2 * self.hits[both > 0] / both[both > 0])) if both.any() else 0.0


def calibration_error(confidences: np.ndarray, right: np.ndarray, n_bins: int = 10) -> float | None:
    """The gap between mean confidence and the share right, in bins of equal width, weighted by their rows."""
    bins = np.minimum(confidences * n_bins, n_bins - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidences - right)).sum() / len(bins)) if len(bins) else None


class Auroc:
    """Each node's exact area under the ROC curve, one against the rest, without holding every score at once.

    It is the chance that a row in which the node is true outscores one in which it is not, with ties as a half. Start
    from the scores of all true (row, node) pairs, and add up `wins` over batches of all pairs, true ones included.
    """

    def __init__(self, true_nodes: np.ndarray, true_scores: np.ndarray, n_nodes: int) -> None:
        self.n_true = np.bincount(true_nodes, minlength=n_nodes)
        self._starts = np.append(0, np.cumsum(self.n_true))
        self._scores = true_scores[np.lexsort((true_scores, true_nodes))]

    def wins(self, nodes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """For each node, how often its true scores beat the given ones."""
        doubled = np.zeros(len(self.n_true), np.int64)
        _count_wins(self._starts, self._scores, nodes, scores, doubled)
        return doubled / 2

    def areas(self, wins: np.ndarray, n_rows: int) -> np.ndarray:
        """NaN for a node that lacks either outcome."""
        pairs = self.n_true * (n_rows - self.n_true)
        return np.where(pairs > 0, (wins - self.n_true**2 / 2) / np.maximum(pairs, 1), np.nan)


@kernel
def _count_wins(
    starts: np.ndarray, true_scores: np.ndarray, nodes: np.ndarray, scores: np.ndarray, doubled: np.ndarray
) -> None:
    for i in range(len(nodes)):
        first, last = starts[nodes[i]], starts[nodes[i] + 1]
        if first == last or scores[i] < true_scores[first]:  # by far the commonest case
            doubled[nodes[i]] += 2 * (last - first)
            continue
        for ties_lose in range(2):
            low, high = first, last
            while low < high:
                middle = (low + high) // 2
                if true_scores[middle] < scores[i] or (ties_lose and true_scores[middle] == scores[i]):
                    low = middle + 1
                else:
                    high = middle
            doubled[nodes[i]] += last - low
