"""Exactly what each token adds to the scores of the choices that lead to a node."""

import numpy as np
from numba import float32, uint64

from taxopath.methods.base import Clues
from taxopath.methods.linear.lanes import prefetch
from taxopath.methods.linear.learning import WEIGHT_STEP
from taxopath.methods.linear.search import Weights
from taxopath.methods.linear.tokens import TRIPLE, Terms, Trail
from taxopath.methods.linear.vocabulary import TERM_FREQUENCY
from taxopath.runtime.kernels import kernel

_LOOSEST_TIE = 0.012


def contributions(
    terms: Terms,
    features: np.ndarray,
    feature_weights: np.ndarray,
    weights: Weights,
    above: np.ndarray,
    lowest: np.ndarray,
    given: np.ndarray,
) -> np.ndarray:
    """Each term's part in its row's scores, summed over the columns from `lowest` up to and without `given`."""
    parts = np.zeros(len(features), np.float32)
    _contributions(
        terms.starts, terms.counts, features, TERM_FREQUENCY, feature_weights, *weights[:3], above, lowest, given,
        parts, np.zeros(len(above), np.int8), np.empty(len(above), np.int64),
    )  # fmt: skip
    return parts


def by_token(
    terms: Terms,
    trail: Trail,
    parts: np.ndarray,
    features: np.ndarray,
    feature_weights: np.ndarray,
    field_weights: np.ndarray,
) -> Clues:
    """Share each term's part among its occurrences, and that of a pair or triple among its tokens. The more telling
    token takes more, so "of" takes little from "of quasars"."""
    n = len(trail.spans)
    clues = Clues(trail.starts, trail.spans, np.empty(n, np.uint32), *np.zeros((2, n), np.float32))
    shares = np.zeros(len(parts), np.float32)
    _by_token(terms.keys, trail.terms, parts, features, feature_weights, field_weights, shares, *clues)
    return clues


@kernel
def _contributions(
    starts: np.ndarray,
    counts: np.ndarray,
    features: np.ndarray,
    term_frequency: np.ndarray,
    feature_weights: np.ndarray,
    dense: np.ndarray,
    weight_starts: np.ndarray,
    weight_entries: np.ndarray,
    above: np.ndarray,
    lowest: np.ndarray,
    given: np.ndarray,
    parts: np.ndarray,
    on_path: np.ndarray,
    path: np.ndarray,
) -> None:
    for row in range(len(lowest)):
        depth, column, squares = 0, lowest[row], float32(1e-12)
        while column >= 0 and column != given[row]:
            path[depth], on_path[column], depth, column = column, 1, depth + 1, above[column]
        for j in range(starts[row], starts[row + 1]):
            # Memory is the limit, so ask early: first for where a list lies, then for the list.
            far, near = features[uint64(min(j + 24, len(parts) - 1))], features[uint64(min(j + 12, len(parts) - 1))]
            prefetch(weight_starts, far)
            prefetch(feature_weights, far)
            if near >= len(dense):
                prefetch(weight_entries, weight_starts[uint64(near)])
            else:
                for i in range(depth):
                    prefetch(dense, near * dense.shape[1] + path[i])
            feature, steps = features[uint64(j)], 0
            if feature < 0:
                continue
            if feature < len(dense):
                for i in range(depth):
                    steps += dense[uint64(feature), uint64(path[i])]
            else:
                for i in range(uint64(weight_starts[feature]), uint64(weight_starts[feature + 1])):
                    steps += on_path[weight_entries[i] >> uint64(8)] * np.int8(weight_entries[i])
            value = term_frequency[counts[uint64(j)]] * feature_weights[uint64(feature)]
            parts[uint64(j)], squares = value * float32(steps), squares + value * value
        scale = float32(WEIGHT_STEP) / np.sqrt(squares)
        for j in range(uint64(starts[row]), uint64(starts[row + 1])):
            parts[j] *= scale
        for i in range(depth):
            on_path[path[i]] = 0


@kernel
def _by_token(
    term_keys: np.ndarray,
    terms: np.ndarray,
    parts: np.ndarray,
    features: np.ndarray,
    feature_weights: np.ndarray,
    field_weights: np.ndarray,
    shares: np.ndarray,
    starts: np.ndarray,
    spans: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
    ties: np.ndarray,
) -> None:
    for cell in range(len(starts) - 1):
        times = float32(field_weights[cell % len(field_weights)])
        for token in range(uint64(starts[cell]), uint64(starts[cell + 1])):
            for kind in range(3):
                if terms[token, kind] >= 0:
                    shares[uint64(terms[token, kind])] += times
    for term in range(len(parts)):
        shares[term] = parts[term] / shares[term]
    for cell in range(len(starts) - 1):
        times, say, last, earlier = (
            float32(field_weights[cell % len(field_weights)]),
            float32(0),
            float32(0),
            float32(0),
        )
        for i in range(starts[cell], starts[cell + 1]):
            token = uint64(i)
            own, pair, third = uint64(terms[token, 0]), terms[token, 1], terms[token, 2]
            is_triple = third >= 0 and term_keys[uint64(third)] & 3 == TRIPLE
            keys[token], weights[token], feature = term_keys[own], times * shares[own], features[own]
            if third >= 0 and not is_triple:  # a stem
                weights[token] += times * shares[uint64(third)]
                keys[token], feature = term_keys[uint64(third)], features[uint64(third)]
            earlier, last = last, say
            say = (feature_weights[uint64(feature)] ** 2 if feature >= 0 else float32(0)) + float32(1e-9)
            if pair >= 0:
                each = times * shares[uint64(pair)] / (say + last)
                weights[token] += each * say
                weights[uint64(i - 1)] += each * last
                if features[uint64(pair)] >= 0 and spans[uint64(i - 1), 1] == spans[token, 0]:
                    # Features come in order of frequency, so this is roughly the share of their uses that is joint.
                    apart = float32(feature + 1) * float32(features[uint64(terms[uint64(i - 1), 0])] + 1)
                    tie = np.sqrt(apart) / float32(features[uint64(pair)] + 1)
                    tie *= float32(2) * np.sqrt(say * last) / (say + last)  # a particle says less than its neighbour
                    ties[token] = tie if tie > _LOOSEST_TIE else 0
            if is_triple:
                each = times * shares[uint64(third)] / (say + last + earlier)
                weights[token] += each * say
                weights[uint64(i - 1)] += each * last
                weights[uint64(i - 2)] += each * earlier
