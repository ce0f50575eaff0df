"""Measures over sets of nodes. Adding ancestors to a set is the caller's step."""

from typing import NamedTuple

import numpy as np

from taxopath.taxonomy import NodeSets

N_BINS = 10


class Tally(NamedTuple):
    """For each node: the rows in which it is true, those in which it is predicted, and those in which it is both."""

    true: np.ndarray
    predicted: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, truth: NodeSets, predicted: NodeSets, n_nodes: int) -> "Tally":
        hits = predicted.ids[truth.holds(predicted.rows, predicted.ids)]
        return cls(*(np.bincount(ids, minlength=n_nodes) for ids in (truth.ids, predicted.ids, hits)))

    def micro_f1(self) -> float:
        """2 × hits / (true + predicted), summed over the nodes."""
        return float(2 * self.hits.sum() / max(self.true.sum() + self.predicted.sum(), 1))

    def macro_f1(self) -> float:
        """The mean of 2 × hits / (true + predicted) over the nodes that are true or predicted at least once."""
        both = self.true + self.predicted
        return float(np.mean(2 * self.hits[both > 0] / both[both > 0])) if both.any() else 0.0


def confidence_bins(confidences: np.ndarray, right: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """(groups, 3, bins of equal width): the rows, their summed confidence, and how many of them are right."""
    bins = groups * N_BINS + np.minimum(confidences * N_BINS, N_BINS - 1).astype(int)
    sums = [np.bincount(bins, weights, n_groups * N_BINS) for weights in (None, confidences, right)]
    return np.array(sums, float).reshape(3, n_groups, N_BINS).swapaxes(0, 1)


def calibration_error(bins: np.ndarray) -> float | None:
    """The gap between mean confidence and the share right in one group's bins, weighted by their rows."""
    rows, confidence, right = bins
    return float(np.abs(confidence - right).sum() / rows.sum()) if rows.any() else None


def share(part: float, whole: float) -> float | None:
    return round(float(part / whole), 4) if whole else None
