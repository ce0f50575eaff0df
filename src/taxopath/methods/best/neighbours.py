"""How like each end node's examples a text is, word for word. It reads the features of a trained `Linear`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
import polars as pl
from numba import float32, uint64

from taxopath.methods.base import Examples, checked, require
from taxopath.methods.dense import log_votes, thinned
from taxopath.methods.linear import Linear
from taxopath.methods.linear.vocabulary import TERM_FREQUENCY
from taxopath.runtime.kernels import kernel, slices
from taxopath.taxonomy import NodeSets
from taxopath.text import sizes

#: Each end node keeps its share of this many examples, so that prediction does not slow down without end.
MOST_EXAMPLES = 1_000_000
#: A feature that more examples than this hold is passed over. It would cost the most and say the least.
_COMMON = 4000
#: Gives cosines about the spread of the other members' logarithms.
_COSINE_SCALE = 30


@dataclass(frozen=True)
class Neighbours:
    """An inverted index of the examples, which are numbered end node by end node."""

    starts: np.ndarray  # with `entries`, `Rows` for each feature: its examples, and its weight in each, in 255ths
    entries: np.ndarray
    firsts: np.ndarray  # (ends + 1,) each end node's first example
    norms: np.ndarray  # (ends,) the length of the sum of each end node's examples

    @classmethod
    def of(cls, linear: Linear, examples: Examples) -> "Neighbours":
        texts, labels = examples.with_names(linear.taxonomy, linear.ends)
        parts = [NodeSets(*linear.features(texts[rows])[0]) for rows in slices(sizes(texts), 1 << 20)]
        documents = NodeSets.join(parts)
        firsts, rows = thinned(labels.transposed(len(linear.taxonomy)).take(linear.ends), MOST_EXAMPLES)
        packed, n_features = documents.ids.view(np.uint32), len(linear.feature_weights)
        counts = np.zeros(n_features, np.int64)
        _count(documents.starts, packed, rows, counts)
        starts = np.append(0, np.cumsum(np.where(counts > _COMMON, 0, counts)))
        index = cls(starts, np.empty(starts[-1], np.uint32), firsts, np.empty(len(linear.ends), np.float32))
        _invert(
            documents.starts, packed, TERM_FREQUENCY, linear.feature_weights, rows, *index.arrays().values(),
            starts.copy(), np.zeros(n_features, np.float32),
        )  # fmt: skip
        return index

    def evidence(self, linear: Linear, texts: pl.DataFrame) -> np.ndarray:
        """(3, rows, ends): the cosine to the sum of the node's examples, the best cosine to one of them, and the
        logarithm of the node's share of the votes, in which an example has its cosine to the fourth power."""
        result = np.empty((3, len(texts), len(self.norms)), np.float32)
        _compare(
            *linear.features(texts)[0], TERM_FREQUENCY, linear.feature_weights, self.starts, self.entries, self.firsts,
            np.zeros(self.firsts[-1], np.float32), *result,
        )  # fmt: skip
        result[0] /= self.norms
        result[:2] *= _COSINE_SCALE
        result[2] = log_votes(result[2])
        return result

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], linear: Linear) -> "Neighbours":
        starts = checked(arrays["starts"], np.int64, len(linear.feature_weights) + 1)
        firsts = checked(arrays["firsts"], np.int64, len(linear.ends) + 1)
        entries = checked(arrays["entries"], np.uint32, starts[-1])
        norms = checked(arrays["norms"], np.float32, len(linear.ends))
        require(all(own[0] == 0 and (own[1:] >= own[:-1]).all() for own in (starts, firsts)) and norms.min() > 0)
        require(entries.max(initial=0) >> 8 < firsts[-1] <= 1 << 24)
        return cls(starts, entries, firsts, norms)


@kernel
def _count(starts: np.ndarray, entries: np.ndarray, rows: np.ndarray, counts: np.ndarray) -> None:
    for row in rows:
        for j in range(starts[row], starts[row + 1]):
            counts[entries[j] >> 8] += 1


@kernel
def _scale(entries: np.ndarray, term_frequency: np.ndarray, feature_weights: np.ndarray) -> float:
    """What gives a document length 1."""
    squares = 1e-12
    for entry in entries:
        squares += (term_frequency[entry & 255] * feature_weights[entry >> 8]) ** 2
    return 1 / np.sqrt(squares)


@kernel
def _invert(
    row_starts: np.ndarray,
    row_entries: np.ndarray,
    term_frequency: np.ndarray,
    feature_weights: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    firsts: np.ndarray,
    norms: np.ndarray,
    filled: np.ndarray,
    sums: np.ndarray,
) -> None:
    for end in range(len(norms)):
        for example in range(firsts[end], firsts[end + 1]):
            own = row_entries[row_starts[rows[example]] : row_starts[rows[example] + 1]]
            scale = _scale(own, term_frequency, feature_weights)
            for entry in own:
                feature = entry >> 8
                if filled[feature] < starts[feature + 1]:
                    value = term_frequency[entry & 255] * feature_weights[feature] * scale
                    entries[filled[feature]] = example << 8 | int(value * 255 + 0.5)
                    filled[feature] += 1
                    sums[feature] += value
        squares = 0.0
        for row in rows[firsts[end] : firsts[end + 1]]:
            for j in range(row_starts[row], row_starts[row + 1]):
                squares += sums[row_entries[j] >> 8] ** 2
                sums[row_entries[j] >> 8] = 0
        norms[end] = max(np.sqrt(squares), 0.1)


@kernel
def _compare(
    row_starts: np.ndarray,
    row_entries: np.ndarray,
    term_frequency: np.ndarray,
    feature_weights: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    firsts: np.ndarray,
    cosines: np.ndarray,
    sums: np.ndarray,
    bests: np.ndarray,
    votes: np.ndarray,
) -> None:
    for row in range(len(sums)):
        own = row_entries[row_starts[row] : row_starts[row + 1]]
        scale = _scale(own, term_frequency, feature_weights) / 255
        for entry in own:
            feature = entry >> 8
            value = float32(term_frequency[entry & 255] * feature_weights[feature] * scale)
            for j in range(uint64(starts[feature]), uint64(starts[feature + 1])):
                cosines[entries[j] >> uint64(8)] += value * float32(np.int32(entries[j] & 255))
        for end in range(len(firsts) - 1):
            total = best = vote = float32(0)
            for example in range(uint64(firsts[end]), uint64(firsts[end + 1])):
                cosine, cosines[example] = cosines[example], 0
                total += cosine
                best = max(best, cosine)
                vote += (cosine * cosine) * (cosine * cosine)
            sums[row, end], bests[row, end], votes[row, end] = total, best, vote
