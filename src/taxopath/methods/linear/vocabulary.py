"""The terms that a model knows, and documents as sparse rows of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit, uint64

from taxopath.methods.base import checked, require
from taxopath.methods.linear.lanes import prefetch
from taxopath.methods.linear.tokens import Terms
from taxopath.runtime.kernels import as_ready, kernel

MAX_FEATURES = 1 << 24
#: Sublinear term frequency, by count.
TERM_FREQUENCY = (1 + np.log(np.arange(256).clip(1))).astype(np.float32)


class Rows(NamedTuple):
    """A sparse matrix at four bytes an entry: the column in the high 24 bits and a small value in the low 8."""

    starts: np.ndarray  # (rows + 1,) int64
    entries: np.ndarray  # uint32


def learn_vocabulary(
    terms_of: Callable[[slice], Terms], parts: list[slice], least: int, threads: int
) -> "tuple[Vocabulary, np.ndarray, Rows]":
    """The terms that at least `least` rows hold, the most frequent first; how many rows hold each; and the rows.

    All rows' terms lie in one buffer, which their features then overwrite. Many small arrays would fragment the heap.
    """
    key_bytes, count_bytes, bounds = bytearray(), bytearray(), []
    for terms in as_ready(terms_of, parts, threads):
        bounds.append((len(count_bytes), terms.starts))
        key_bytes += terms.keys.data
        count_bytes += terms.counts.data
    keys, counts = np.frombuffer(key_bytes, np.uint32), np.frombuffer(count_bytes, np.uint8)
    known, frequencies = _frequent(np.sort(keys), least)
    vocabulary = Vocabulary(known)

    def encode(bound: tuple[int, np.ndarray]) -> Rows:
        own = slice(bound[0], bound[0] + bound[1][-1])
        return vocabulary.encode(Terms(bound[1], keys[own], counts[own], spans=counts[own]))[0]

    starts = [np.zeros(1, np.int64)]
    for rows in as_ready(encode, bounds, threads):
        filled = starts[-1][-1]
        keys[filled : filled + len(rows.entries)] = rows.entries
        starts.append(rows.starts[1:] + filled)
    return vocabulary, frequencies, Rows(np.concatenate(starts), keys)


def _frequent(sorted_keys: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    heads = sorted_keys[: max(len(sorted_keys) - least + 1, 0)]
    wanted = heads == sorted_keys[least - 1 :]  # the same key again, `least - 1` places on
    wanted[1:] &= heads[1:] != heads[:-1]
    firsts = np.flatnonzero(wanted)
    counts = np.searchsorted(sorted_keys, sorted_keys[firsts], side="right") - firsts
    order = np.argsort(-counts, kind="stable")[:MAX_FEATURES]
    return sorted_keys[firsts[order]], counts[order]


def _n_slots(keys: np.ndarray) -> int:
    """The hash table is at most half full."""
    return 2 << len(keys).bit_length()


def checked_keys(keys: np.ndarray) -> np.ndarray:
    """Stored keys. Hashes give each 256 slots about 128 at most; keys that crowd together make every search long."""
    slots = checked(keys, np.uint32, None) >> 2 & _n_slots(keys) - 1
    require(len(keys) <= MAX_FEATURES and np.bincount(slots >> 8).max(initial=0) < 232)
    return keys


class Vocabulary:
    """Numbers the known terms, which makes them features."""

    def __init__(self, keys: np.ndarray) -> None:
        self.keys = keys
        self._table = np.zeros(_n_slots(keys), np.uint64)  # key << 32 | feature + 1
        _insert(keys, self._table)

    def encode(self, terms: Terms) -> tuple[Rows, np.ndarray, np.ndarray]:
        """Each row's features with their counts, the letters in its distinct words, and the share in known words."""
        starts, entries = np.zeros_like(terms.starts), np.empty(len(terms.keys), np.uint32)
        lengths, familiarity = np.empty((2, len(starts) - 1), np.float32)
        _encode(*terms, self._table, starts, entries, lengths, familiarity)
        return Rows(starts, entries[: starts[-1]]), lengths, familiarity

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each term's feature, or -1."""
        features = np.empty(len(keys), np.int32)
        _find(keys, self._table, features)
        return features


@njit(inline="always")
def _entry(keys: np.ndarray, j: int, table: np.ndarray) -> int:
    """The table's entry for `keys[j]`, or 0."""
    mask = uint64(len(table) - 1)
    prefetch(table, keys[uint64(min(j + 24, len(keys) - 1))] >> uint64(2) & mask)
    key = uint64(keys[uint64(j)])
    slot = key >> uint64(2) & mask
    while table[slot] != 0 and table[slot] >> uint64(32) != key:
        slot = slot + uint64(1) & mask
    return table[slot]


@kernel
def _find(keys: np.ndarray, table: np.ndarray, features: np.ndarray) -> None:
    for j in range(len(keys)):
        features[j] = np.int32(_entry(keys, j, table)) - 1


@kernel
def _insert(keys: np.ndarray, table: np.ndarray) -> None:
    mask = uint64(len(table) - 1)
    for feature in range(len(keys)):
        slot = keys[feature] >> uint64(2) & mask
        while table[slot]:
            slot = slot + uint64(1) & mask
        table[slot] = uint64(keys[feature]) << uint64(32) | uint64(feature + 1)


@kernel
def _encode(
    term_starts: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    spans: np.ndarray,
    table: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    lengths: np.ndarray,
    familiarity: np.ndarray,
) -> None:
    n = 0
    for row in range(len(familiarity)):
        known = total = 0
        for j in range(term_starts[row], term_starts[row + 1]):
            entry, span = _entry(keys, j, table), int(spans[uint64(j)])
            found = entry != 0
            entries[uint64(n)] = (entry - uint64(1)) << uint64(8) | counts[uint64(j)]
            n += found
            known += span * found
            total += span
        starts[row + 1] = n
        lengths[row], familiarity[row] = total, known / max(total, 1)
