"""Learn one fork: a softmax with a margin, by stochastic gradient descent on the rows that reach it."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from taxopath.methods.linear.lanes import LANES, add_scaled, load, prefetch, store
from taxopath.methods.linear.relevance import Counter
from taxopath.methods.linear.vocabulary import TERM_FREQUENCY, Rows
from taxopath.methods.settings import Settings, setting
from taxopath.runtime.kernels import kernel
from taxopath.runtime.progress import Advance
from taxopath.taxonomy import NodeSets

#: Weights are kept as whole multiples of this, in one byte.
WEIGHT_STEP = 0.125
_ROWS_PER_CALL = 20_000
#: A row counts for its class's size to this power, which helps rare classes.
_BALANCE = -0.35
#: A fork with fewer rows than the first takes more passes over them, and one with more than the second takes fewer.
_USUAL_ROWS = (2000, 250_000)


@dataclass(frozen=True)
class LinearSettings(Settings):
    epochs: int = setting(10, 1, 1000)
    rate: float = setting(0.65, 0.001, 10)
    margin: float = setting(1.5, 0, 20)
    dropout: float = setting(0.15, 0, 0.9)
    prune: float = setting(0.11, 0, 10)
    min_rows: int = setting(2, 1, 1000)


class Fork(NamedTuple):
    """A fork's weights: `sizes[i]` entries in turn for each `features[i]`, packed as in `Rows`."""

    features: np.ndarray
    sizes: np.ndarray
    entries: np.ndarray
    biases: np.ndarray


class Learner(threading.local):
    def __init__(self, documents: Rows, feature_weights: np.ndarray, settings: LinearSettings) -> None:
        self.documents, self.feature_weights, self.settings = documents, feature_weights, settings
        self.counter = Counter(documents, len(feature_weights))
        self.local_ids = np.zeros(len(feature_weights), np.uint32)

    def learn(self, classes: NodeSets, first_column: int, seed: int, advance: Advance) -> Fork:
        """`classes` lists the rows of each of the fork's options."""
        settings, n_classes = self.settings, len(classes.sizes)
        width = -(-n_classes // LANES) * LANES
        biases = np.zeros(width, np.float32)
        biases[:n_classes] = np.log(classes.sizes + 0.5)

        order = np.argsort(classes.ids, kind="stable")
        firsts = np.flatnonzero(np.diff(classes.ids[order], prepend=-1))
        rows = classes.ids[order][firsts]
        truth = NodeSets(np.append(firsts, len(order)), classes.rows[order].astype(np.int32))
        class_weights = (classes.sizes + 1.0) ** _BALANCE
        class_weights *= max(len(order), 1) / max((class_weights * classes.sizes).sum(), 1e-9)

        features, boosts = self._boosts(classes)
        matrix, scales = self._matrix(rows, features, boosts)
        weights = _aligned_zeros((len(features) + 1) * width)
        random = np.random.default_rng([seed, first_column])
        epochs = max(round(settings.epochs * (np.clip(len(rows), *_USUAL_ROWS) / max(len(rows), 1)) ** 0.25), 1)
        longest = int(np.diff(matrix.starts).max(initial=0))
        buffers = np.empty(width, np.float32), np.empty(longest, np.int64), np.empty(longest, np.float32)
        for epoch in range(epochs):
            rate = settings.rate * (1 - 0.9 * epoch / epochs)
            shuffled = random.permutation(len(rows))
            for start in range(0, len(rows), _ROWS_PER_CALL):
                batch = shuffled[start : start + _ROWS_PER_CALL]
                _descend(
                    *matrix, scales, *truth, class_weights, batch, weights, biases,
                    rate, settings.margin, settings.dropout, int(random.integers(2**62)), *buffers,
                )  # fmt: skip
                advance(len(batch) / (len(rows) * epochs))

        del matrix
        sizes = np.empty(len(features), np.uint8)
        n_kept = _prune(weights, width, boosts, max(settings.prune, WEIGHT_STEP / 2), first_column, sizes)
        return Fork(features[sizes > 0], sizes[sizes > 0], weights[:n_kept].view(np.uint32).copy(), biases[:n_classes])

    def _boosts(self, classes: NodeSets) -> tuple[np.ndarray, np.ndarray]:
        """The fork's features, and a factor for each, whose square scales its learning rate.

        The rate is higher for a feature that tells this fork's options apart, and lower for a frequent one. The second
        is where Adagrad would end up, without its extra memory access in every step.
        """
        features, counts, scores = self.counter.relevance(classes)
        rates = np.sqrt(scores + 0.1)
        rates *= counts.sum() / max((rates * counts).sum(), 1e-9)
        rates /= np.sqrt(1 + 2 * counts * self.feature_weights[features] ** 2)
        return features, np.sqrt(rates)

    def _matrix(self, rows: np.ndarray, features: np.ndarray, boosts: np.ndarray) -> tuple[Rows, np.ndarray]:
        """The fork's own compact copy of its rows, which keeps each pass in the cache, and each row's scale."""
        sizes = self.documents.starts[rows + 1] - self.documents.starts[rows]
        matrix = Rows(np.zeros(len(rows) + 1, np.int64), np.empty(sizes.sum() + 1, np.uint32))
        scales, values = np.empty(len(rows), np.float32), np.empty(sizes.max(initial=0), np.float32)
        self.local_ids[features] = np.arange(1, len(features) + 1)
        boosts = np.append(np.float32(0), boosts)
        _compact(
            *self.documents, rows, TERM_FREQUENCY, self.feature_weights, self.local_ids, boosts, *matrix, scales, values
        )
        self.local_ids[features] = 0
        return matrix, scales


def _aligned_zeros(size: int) -> np.ndarray:
    """Zeros that start on a cache line, so that a row of weights takes as few lines as it can."""
    padded = np.zeros(size + 16, np.float32)
    return padded[-padded.ctypes.data % 64 // 4 :][:size]


@kernel
def _compact(
    all_starts: np.ndarray,
    all_entries: np.ndarray,
    rows: np.ndarray,
    term_frequency: np.ndarray,
    feature_weights: np.ndarray,
    local_ids: np.ndarray,
    boosts: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    scales: np.ndarray,
    values: np.ndarray,
) -> None:
    n = 0
    for i in range(len(rows)):
        first, size = uint64(all_starts[rows[i]]), uint64(all_starts[rows[i] + 1] - all_starts[rows[i]])
        squares = largest = float32(1e-12)
        for j in range(size):
            entry = all_entries[first + j]
            value = term_frequency[entry & uint64(255)] * feature_weights[entry >> uint64(8)]
            squares += value * value
            values[j] = value * boosts[local_ids[entry >> uint64(8)]]
            largest = max(largest, values[j])
        steps = float32(255) / largest
        for j in range(size):
            level = int(values[j] * steps + float32(0.5))
            entries[uint64(n)] = local_ids[all_entries[first + j] >> uint64(8)] << 8 | level
            n += level > 0
        starts[i + 1] = n
        scales[i] = 1 / (steps * np.sqrt(squares))


@kernel
def _descend(
    starts: np.ndarray,
    entries: np.ndarray,
    scales: np.ndarray,
    truth_starts: np.ndarray,
    truth: np.ndarray,
    class_weights: np.ndarray,
    batch: np.ndarray,
    weights: np.ndarray,  # (features + 1) * width
    biases: np.ndarray,  # (width,)
    rate: float,
    margin: float,
    dropout: float,
    seed: int,
    errors: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
) -> None:
    n_classes, width = len(class_weights), len(biases)
    random, dropped = uint64(seed), uint64(dropout * 2.0**32)
    for i in range(len(batch)):
        row, coming = batch[i], batch[min(i + 2, len(batch) - 1)]
        prefetch(starts, batch[min(i + 4, len(batch) - 1)])
        prefetch(scales, coming)
        prefetch(truth_starts, coming)
        for j in range(starts[coming], starts[coming + 1], 16):
            prefetch(entries, j)

        n, scale = 0, float32(scales[row] / (1 - dropout))
        for j in range(uint64(starts[row]), uint64(starts[row + 1])):
            random = random * uint64(6364136223846793005) + uint64(1442695040888963407)
            place = np.int64(entries[j] >> uint64(8)) * width
            prefetch(weights, place)
            places[uint64(n)], values[uint64(n)] = place, float32(np.int32(entries[j] & 255)) * scale
            n += random >> uint64(32) >= dropped
        for lane in range(0, width, LANES):
            total = load(biases, lane)
            for j in range(n):
                total = add_scaled(total, values[j], load(weights, places[j] + lane))
            store(errors, lane, total)

        # The row's labels share the target. Each must win by the margin, and those of rare classes count for more.
        share, importance = 1 / (truth_starts[row + 1] - truth_starts[row]), 0.0
        for j in range(truth_starts[row], truth_starts[row + 1]):
            errors[truth[j]] -= margin * share
            importance += class_weights[truth[j]] * share
        best, mass = errors[0], float32(0)
        for k in range(n_classes):
            best = max(best, errors[k])
        for k in range(n_classes):
            errors[k] = np.exp(errors[k] - best)
            mass += errors[k]
        for k in range(n_classes):
            errors[k] /= mass
        for j in range(truth_starts[row], truth_starts[row + 1]):
            errors[truth[j]] -= share
        worst = float32(0)
        for k in range(n_classes):
            worst = max(worst, abs(errors[k]))
            errors[k] *= float32(-rate * importance)
            biases[k] += float32(0.003) * errors[k]
        if worst < 0.01:
            continue
        for lane in range(0, width, LANES):
            step = load(errors, lane)
            for j in range(n):
                store(weights, places[j] + lane, add_scaled(load(weights, places[j] + lane), values[j], step))


@kernel
def _prune(
    weights: np.ndarray, width: int, boosts: np.ndarray, least: float, first_column: int, sizes: np.ndarray
) -> int:
    """Pack the weights that matter at the front of their own array, and count them."""
    entries, n = weights.view(np.uint32), 0
    for feature in range(len(boosts)):
        before = n
        for k in range(width):
            weight = weights[uint64((feature + 1) * width + k)] * boosts[feature]
            steps = np.int32(np.rint(min(max(weight * float32(1 / WEIGHT_STEP), float32(-127)), float32(127))))
            entries[uint64(n)] = (first_column + k) << 8 | steps & 255
            n += abs(weight) > least
        sizes[feature] = n - before
    return n
