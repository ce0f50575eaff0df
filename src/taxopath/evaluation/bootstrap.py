"""How much a figure owes to the rows that happened to be drawn."""

import numpy as np

from taxopath.kernels import kernel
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
        true, totals = np.zeros(scores.shape, bool), np.zeros((2, _RESAMPLES + 1))
        true[truth.rows, truth.ids] = True
        for node in np.unique(truth.ids):
            _add_area(
                self._weights, np.argsort(scores[:, node]), scores[:, node].astype(float), true[:, node].copy(), totals
            )
        return np.where(totals[1] > 0, totals[0] / totals[1].clip(1), np.nan)

    def _counts(self, rows: np.ndarray, nodes: np.ndarray, n_nodes: int) -> np.ndarray:
        counts = np.zeros((n_nodes, _RESAMPLES + 1), np.int32)
        _add_weights(self._weights, rows, nodes, counts)
        return counts


def margin(draws: np.ndarray, more_variance: float = 0) -> float:
    """Half the width of a 95 % interval. Resampling drops rare nodes and so shifts a macro figure; only the spread of
    the draws is used."""
    known = draws[1:][np.isfinite(draws[1:])]
    return float(1.96 * np.sqrt(known.var() + more_variance)) if len(known) else np.nan


@kernel
def _add_weights(weights: np.ndarray, rows: np.ndarray, nodes: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(rows)):
        source, target = weights[rows[i]], counts[nodes[i]]
        for draw in range(len(source)):
            target[draw] += source[draw]


@kernel
def _add_area(weights: np.ndarray, order: np.ndarray, scores: np.ndarray, true: np.ndarray, totals: np.ndarray) -> None:
    n_draws = weights.shape[1]
    wins, seen, tied = np.zeros(n_draws), np.zeros((2, n_draws)), np.zeros((2, n_draws))  # false rows, then true ones
    for i in range(len(order)):
        source, target = weights[order[i]], tied[int(true[order[i]])]
        for draw in range(n_draws):
            target[draw] += source[draw]
        if i + 1 == len(order) or scores[order[i + 1]] > scores[order[i]]:
            for draw in range(n_draws):
                wins[draw] += tied[1, draw] * (seen[0, draw] + tied[0, draw] / 2)
                seen[0, draw] += tied[0, draw]
                seen[1, draw] += tied[1, draw]
                tied[0, draw] = tied[1, draw] = 0
    for draw in range(n_draws):
        if pairs := seen[0, draw] * seen[1, draw]:
            totals[0, draw] += wins[draw] / pairs
            totals[1, draw] += 1
