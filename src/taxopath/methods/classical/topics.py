"""Latent semantic analysis and latent Dirichlet allocation."""

import numpy as np
from numba import njit
from scipy.sparse import csr_matrix
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.utils.extmath import randomized_svd

from taxopath.methods.base import Run
from taxopath.methods.checkpoints import Checkpoint
from taxopath.runtime.kernels import kernel

# As in scikit-learn's `transform`.
_PASSES, _TOLERANCE, _TINY = 100, 1e-3, float(np.finfo(np.float64).eps)


def learn_topics(kind: str, matrix: csr_matrix, n_topics: int, run: Run) -> np.ndarray:
    """(terms, topics) float32. It is kept as a checkpoint, so methods that are compared on one split share it."""
    checkpoint = Checkpoint(run.checkpoints, kind, matrix.indptr, matrix.indices, matrix.data, n_topics, run.seed)
    if saved := checkpoint.load():
        return saved[0]["topics"]
    run.status("finding topics")
    if kind == "lsa":
        found = randomized_svd(matrix, n_topics, n_iter=5, random_state=run.seed)[2]
    else:
        model = LatentDirichletAllocation(n_topics, random_state=run.seed)
        found = model.fit(matrix.astype(np.float64)).exp_dirichlet_component_
    topics = np.ascontiguousarray(found.T, np.float32)
    checkpoint.save({"topics": topics})
    return topics


def lda_mixtures(counts: csr_matrix, topics: np.ndarray) -> np.ndarray:
    """(rows, topics): each topic's share of each row."""
    mixtures = np.zeros((counts.shape[0], topics.shape[1]), np.float32)
    _infer(counts.indptr, counts.indices, counts.data, topics, mixtures)
    return mixtures


@njit(inline="always")
def _digamma(x: float) -> float:
    total = 0.0
    while x < 6:
        total, x = total - 1 / x, x + 1
    square = 1 / (x * x)
    return total + np.log(x) - 0.5 / x - square * (1 / 12 - square * (1 / 120 - square / 252))


@kernel
def _infer(starts: np.ndarray, terms: np.ndarray, counts: np.ndarray, topics: np.ndarray, mixtures: np.ndarray) -> None:
    """Variational inference, until the row's own weights settle."""
    n_topics = topics.shape[1]
    weights, expected, sums = np.empty(n_topics), np.empty(n_topics), np.empty(n_topics)
    for row in range(len(mixtures)):
        total = float(n_topics)
        weights[:] = 1
        for _ in range(_PASSES):
            whole = _digamma(total)
            for k in range(n_topics):
                expected[k], sums[k] = np.exp(_digamma(weights[k]) - whole), 0
            for i in range(starts[row], starts[row + 1]):
                chances, norm = topics[terms[i]], _TINY
                for k in range(n_topics):
                    norm += expected[k] * chances[k]
                for k in range(n_topics):
                    sums[k] += counts[i] / norm * chances[k]
            change = total = 0.0
            for k in range(n_topics):
                weight = expected[k] * sums[k] + 1 / n_topics
                change, total, weights[k] = change + abs(weight - weights[k]), total + weight, weight
            if change < _TOLERANCE * n_topics:
                break
        for k in range(n_topics):
            mixtures[row, k] = weights[k] / total
