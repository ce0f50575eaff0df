"""The learned weights in the layout that prediction reads, and the best-first search through the forks.

Weights are stored by feature. A frequent feature has a weight for most columns, so it gets a dense row, read only at
the forks that the search opens. A rare one has a short list, which is added to every column at once.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from taxopath.methods.base import checked, require
from taxopath.methods.linear.lanes import LANES, add_scaled, load, prefetch, store
from taxopath.methods.linear.learning import WEIGHT_STEP, Fork
from taxopath.methods.linear.routing import Routing
from taxopath.methods.linear.vocabulary import TERM_FREQUENCY, Rows
from taxopath.runtime.kernels import kernel
from taxopath.taxonomy import NodeSets

#: A fork stays closed when its probability is this far below the best end node's, as a natural logarithm.
_REACH = 4.5
_MOST_FORKS = 16
#: A softmax hides whether any of its options suits the text. Adding this much of the raw score lets a lower fork that
#: knows the words draw the document into its branch.
_PULL = 0.12


class Weights(NamedTuple):
    dense: np.ndarray  # (frequent features, columns + LANES) int8; the padding lets a load run past the last column
    starts: np.ndarray  # with `entries`, `Rows` for all features; those of the frequent ones are empty
    entries: np.ndarray
    biases: np.ndarray  # (columns,) float32

    @classmethod
    def gather(cls, forks: list[Fork], n_features: int) -> "Weights":
        biases = np.concatenate([fork.biases for fork in forks])
        sizes = np.zeros(n_features, np.int64)
        for fork in forks:
            sizes[fork.features] += fork.sizes
        n_dense = int((sizes * 12 > len(biases) + LANES).sum())  # features come in order of frequency
        sizes[:n_dense] = 0
        starts = np.append(0, np.cumsum(sizes))
        weights = cls(
            np.zeros((n_dense, len(biases) + LANES), np.int8), starts, np.empty(starts[-1], np.uint32), biases
        )
        filled = starts.copy()
        for fork in forks:
            _place(fork.features, fork.sizes, fork.entries, weights.dense, filled, weights.entries)
        return weights

    def check(self, n_features: int, n_columns: int) -> None:
        checked(self.dense, np.int8, None, n_columns + LANES)
        checked(self.biases, np.float32, n_columns)
        checked(self.entries, np.uint32, checked(self.starts, np.int64, n_features + 1)[-1])
        require(self.starts[0] == 0 and (self.starts[1:] >= self.starts[:-1]).all())
        require(self.entries.max(initial=0) >> 8 < n_columns)


def search(
    documents: Rows,
    feature_weights: np.ndarray,
    weights: Weights,
    routing: Routing,
    hints: np.ndarray,
    below: NodeSets,
    width: int,
    exhaustive: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's likeliest `width` end nodes and their log-probabilities. `below` lists the end nodes of each hint."""
    n_rows, n_columns = len(hints), len(routing.targets)
    nodes, logs = np.full((n_rows, width), -1, np.int32), np.full((n_rows, width), -np.inf, np.float32)
    longest = int(np.diff(documents.starts).max(initial=0)) + 1
    _search(
        *documents, TERM_FREQUENCY, feature_weights, *weights,
        routing.first_columns, routing.targets, routing.above, routing.columns, hints, *below, exhaustive, nodes, logs,
        np.empty(n_columns + LANES, np.float32), np.empty(n_columns + LANES, np.float32),
        np.full(n_columns, -1, np.int32), np.empty(n_columns, np.int32),
        np.empty(longest, np.int64), np.empty(longest, np.float32),
    )  # fmt: skip
    return nodes, logs


@kernel
def _place(
    features: np.ndarray,
    sizes: np.ndarray,
    packed: np.ndarray,
    dense: np.ndarray,
    filled: np.ndarray,
    entries: np.ndarray,
) -> None:
    n = 0
    for i in range(len(features)):
        for j in range(n, n + sizes[i]):
            if features[i] < len(dense):
                dense[features[i], packed[j] >> uint64(8)] = np.int8(packed[j])
            else:
                entries[filled[features[i]]] = packed[j]
                filled[features[i]] += 1
        n += sizes[i]


@kernel
def _search(
    starts: np.ndarray,
    entries: np.ndarray,
    term_frequency: np.ndarray,
    feature_weights: np.ndarray,
    dense: np.ndarray,
    weight_starts: np.ndarray,
    weight_entries: np.ndarray,
    biases: np.ndarray,
    first_columns: np.ndarray,
    targets: np.ndarray,
    above: np.ndarray,
    columns: np.ndarray,
    hints: np.ndarray,
    below_starts: np.ndarray,
    below: np.ndarray,
    exhaustive: bool,
    nodes: np.ndarray,
    logs: np.ndarray,
    sums: np.ndarray,  # for each column, then LANES zeros
    scores: np.ndarray,  # for each column, then room for LANES more
    allowed: np.ndarray,
    frontier: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
) -> None:
    width, marked = nodes.shape[1], -1
    for row in range(len(hints)):
        hint = hints[row]
        if hint >= 0 and hint != marked:  # mark the columns that lead to the hint's end nodes
            marked = hint
            for j in range(below_starts[hint], below_starts[hint + 1]):
                column = columns[below[j]]
                while column >= 0:
                    allowed[column] = hint
                    column = above[column]
                    if column >= 0 and j > below_starts[hint] and column == above[columns[below[j - 1]]]:
                        break  # its sibling went on from here

        # Memory is the limit, so ask for what the next rows need. Frequent features go to the front of `places`, and
        # rare ones to the back.
        for j in range(starts[min(row + 2, len(hints))], starts[min(row + 3, len(hints))]):
            prefetch(weight_starts, entries[uint64(j)] >> uint64(8))
            prefetch(feature_weights, entries[uint64(j)] >> uint64(8))
        for j in range(starts[row + 1], starts[min(row + 2, len(hints))]):
            feature = int(entries[uint64(j)] >> uint64(8))
            if feature < len(dense):
                prefetch(dense, feature * dense.shape[1])
            else:
                for i in range(weight_starts[feature], weight_starts[feature + 1], 16):
                    prefetch(weight_entries, i)
        n_dense, first_rare, squares = 0, len(places), float32(1e-12)
        for j in range(uint64(starts[row]), uint64(starts[row + 1])):
            feature = int(entries[j] >> uint64(8))
            value = term_frequency[entries[j] & uint64(255)] * feature_weights[uint64(feature)]
            squares += value * value
            frequent = feature < len(dense)
            first_rare -= not frequent
            place = uint64(n_dense if frequent else first_rare)
            places[place], values[place] = feature, value
            n_dense += frequent
        places[n_dense], values[n_dense] = 0, 0  # makes an odd number even
        scale = float32(WEIGHT_STEP) / np.sqrt(squares)
        for column in range(len(sums)):
            sums[column] = 0
        for i in range(first_rare, len(places)):
            feature, value = places[i], values[i]
            for j in range(uint64(weight_starts[feature]), uint64(weight_starts[feature + 1])):
                sums[weight_entries[j] >> uint64(8)] += value * float32(np.int8(weight_entries[j]))

        # `frontier` holds the columns that lead to forks not yet opened, and `scores` the log-probability of each
        # column met. A short list is kept best first.
        fork, reached, n_frontier, n_found, n_opened = 0, float32(0), 0, 0, 0
        while True:
            first, last = first_columns[fork], first_columns[fork + 1]
            best, mass = float32(-np.inf), float32(0)
            for lane in range(first, last, LANES):
                # Two running sums, since each addition waits for the one before it.
                total, other = load(sums, lane), load(sums, len(sums) - LANES)
                for i in range(0, n_dense, 2):
                    total = add_scaled(total, values[i], load(dense, places[i] * dense.shape[1] + lane))
                    other = add_scaled(other, values[i + 1], load(dense, places[i + 1] * dense.shape[1] + lane))
                store(scores, len(scores) - LANES, add_scaled(total, 1, other))
                for column in range(lane, min(lane + LANES, last)):
                    scores[column] = scores[len(scores) - LANES + column - lane] * scale + biases[column]
                    best = max(best, scores[column])
            for column in range(first, last):
                mass += np.exp(scores[column] - best)
            shift = reached - best - np.log(mass)
            for column in range(first, last):
                if hint >= 0 and allowed[column] != hint:
                    continue
                scores[column] += shift + (_PULL * (scores[column] - biases[column]) if fork else 0)
                if targets[column] >= 0:
                    frontier[n_frontier] = column
                    n_frontier += 1
                elif n_found < width or scores[column] > logs[row, width - 1]:
                    i = min(n_found, width - 1)
                    while not exhaustive and i > 0 and logs[row, i - 1] < scores[column]:
                        nodes[row, i], logs[row, i] = nodes[row, i - 1], logs[row, i - 1]
                        i -= 1
                    nodes[row, i], logs[row, i] = ~targets[column], scores[column]
                    n_found += 1

            n_opened += 1
            if n_frontier == 0:
                break
            chosen = n_frontier - 1
            if not exhaustive:
                for i in range(n_frontier):
                    chosen = i if scores[frontier[i]] > scores[frontier[chosen]] else chosen
                bound = scores[frontier[chosen]]
                settled = bound < logs[row, 0] - _REACH or (n_opened >= _MOST_FORKS and bound < logs[row, 0])
                if n_found >= width and (settled or bound < logs[row, width - 1]):
                    break
            fork, reached = targets[frontier[chosen]], scores[frontier[chosen]]
            n_frontier -= 1
            frontier[chosen] = frontier[n_frontier]
