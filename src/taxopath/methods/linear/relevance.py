"""How much each feature says about a set of classes."""

import threading
from typing import NamedTuple

import numpy as np
from numba import uint64

from taxopath.methods.linear.vocabulary import Rows
from taxopath.runtime.kernels import kernel
from taxopath.taxonomy import NodeSets

#: A feature seen this often is trusted halfway.
_SMOOTHING = 5.0


class Relevance(NamedTuple):
    features: np.ndarray  # those that occur, sorted
    counts: np.ndarray  # how often
    scores: np.ndarray  # 0 for one that says nothing, up to about 1 for one that settles the class


class Counter(threading.local):
    """Holds each thread's tallies, so that a small fork costs nothing for the size of the vocabulary."""

    def __init__(self, documents: Rows, n_features: int) -> None:
        self.documents = documents
        self.tallies = np.zeros((n_features, 3), np.float32)
        self.lists = np.empty((2, n_features + 1), np.uint32)

    def relevance(self, classes: NodeSets) -> Relevance:
        """The score is the mean log-ratio of P(class | feature) to P(class), over the classes' entropy.

        `classes` lists the rows of each class. Every row is judged with itself left out, so that a rare feature does
        not look decisive by chance.
        """
        priors = (classes.sizes + 0.5) / (classes.sizes + 0.5).sum()
        n = _tally(*self.documents, *classes, priors, self.tallies, self.lists[0], self.lists[1])
        features = np.sort(self.lists[0, :n])
        _, counts, gains = self.tallies.take(features, axis=0).T
        self.tallies[features] = 0
        entropy = np.float32(max(-(priors * np.log(priors)).sum(), 0.1))
        return Relevance(features, counts, (gains / counts - np.log1p((counts - 1) / _SMOOTHING)).clip(0) / entropy)


@kernel
def _tally(
    starts: np.ndarray,
    entries: np.ndarray,
    class_starts: np.ndarray,
    class_rows: np.ndarray,
    priors: np.ndarray,
    tallies: np.ndarray,  # (features, 3): the count in this class, the count in all, and the gain
    met: np.ndarray,
    met_in_class: np.ndarray,
) -> int:
    n = 0
    for k in range(len(priors)):
        n_in_class = 0
        for i in range(class_starts[k], class_starts[k + 1]):
            for j in range(uint64(starts[class_rows[i]]), uint64(starts[class_rows[i] + 1])):
                feature = entries[j] >> uint64(8)
                met_in_class[uint64(n_in_class)] = feature
                n_in_class += tallies[feature, 0] == 0
                tallies[feature, 0] += np.float32(1)
        for i in range(n_in_class):
            feature = met_in_class[i]
            count = tallies[feature, 0]
            met[uint64(n)] = feature
            n += tallies[feature, 1] == 0
            tallies[feature, 0] = 0
            tallies[feature, 1] += count
            if count > 1:
                tallies[feature, 2] += count * np.log(np.float32(1 + (count - 1) / (priors[k] * _SMOOTHING)))
    return n
