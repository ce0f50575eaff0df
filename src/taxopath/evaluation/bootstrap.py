"""How much a figure owes to the rows that happened to be drawn."""

import numpy as np

from taxopath.runtime.kernels import kernel
from taxopath.taxonomy import NodeSets

_RESAMPLES = 1000


class Bootstrap:
    """Measures on resampled rows. Each comes as draws: first its value on the rows as they are, then on each resample.

    All use the same resamples, so the difference of two arrays of draws is a paired comparison.
    """

    def __init__(self, n_rows: int) -> None:
        rng = np.random.default_rng(0)
        counts = (np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows) for _ in range(_RESAMPLES))
        #: (rows, draws): how often each row counts.
        self._weights = np.array([np.ones(n_rows, np.uint8), *(own.astype(np.uint8) for own in counts)]).T.copy()

    def share(self, chosen: np.ndarray) -> np.ndarray:
        return self._weights[chosen].sum(axis=0) / len(chosen)

    def f1(self, truth: NodeSets, predicted: NodeSets, groups: list[np.ndarray]) -> np.ndarray:
        """(groups, 2, draws): micro- and macro-F1 as in `Tally`, among each group of nodes, which is a mask."""
        right, n_nodes = truth.holds(predicted.rows, predicted.ids), len(groups[0])
        doubled = 2 * self._counts(predicted.rows[right], predicted.ids[right], n_nodes)
        both = self._counts(truth.rows, truth.ids, n_nodes) + self._counts(predicted.rows, predicted.ids, n_nodes)
        each = doubled / both.clip(1)
        micro = [doubled[nodes].sum(axis=0) / both[nodes].sum(axis=0).clip(1) for nodes in groups]
        macro = [each[nodes].sum(axis=0) / np.count_nonzero(both[nodes], axis=0).clip(1) for nodes in groups]
        return np.stack([micro, macro], axis=1)

    def macro_auroc(self, truth: NodeSets, scores: np.ndarray) -> np.ndarray:
        """From (rows, nodes) scores: the mean over the nodes that have both outcomes, or NaN if none has."""
        rows_by_node, rows = truth.transposed(scores.shape[1]), np.arange(len(scores))
        totals = np.zeros((2, _RESAMPLES + 1))
        for node in np.unique(truth.ids):
            true = rows_by_node.take(np.array([node])).ids
            # Only a score's place among the true rows' scores matters: between two of them, or level with one.
            marks = np.unique(scores[true, node])
            places = marks.searchsorted(scores[:, node], "left") + marks.searchsorted(scores[:, node], "right")
            yes, every = (self._counts(own, places[own], 2 * len(marks) + 1) for own in (rows[true], rows))
            no = every - yes
            wins, pairs = (yes * (no.cumsum(axis=0) - no / 2)).sum(axis=0), yes.sum(axis=0) * no.sum(axis=0)
            totals += wins / pairs.clip(1), pairs > 0
        return np.where(totals[1] > 0, totals[0] / totals[1].clip(1), np.nan)

    def _counts(self, rows: np.ndarray, kinds: np.ndarray, n_kinds: int) -> np.ndarray:
        """(kinds, draws): how often the rows of each kind count."""
        counts = np.zeros((n_kinds, _RESAMPLES + 1), np.int32)
        _add_weights(self._weights, rows, kinds.astype(np.int64), counts)
        return counts


def margin(draws: np.ndarray, more_variance: float = 0) -> float:
    """Half the width of a 95 % interval. Resampling drops rare nodes and so shifts a macro figure; only the spread of
    the draws is used."""
    known = draws[1:][np.isfinite(draws[1:])]
    return float(1.96 * np.sqrt(known.var() + more_variance)) if len(known) else np.nan


@kernel
def _add_weights(weights: np.ndarray, rows: np.ndarray, kinds: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(rows)):
        source, target = weights[rows[i]], counts[kinds[i]]
        for draw in range(len(source)):
            target[draw] += source[draw]
