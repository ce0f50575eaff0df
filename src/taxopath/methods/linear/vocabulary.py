"""The terms that a model knows, and documents as sparse rows of them."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from taxopath.kernels import kernel
from taxopath.methods.linear.lanes import prefetch
from taxopath.methods.linear.tokens import Terms

MAX_FEATURES = 1 << 24
#: Sublinear term frequency, by count.
TERM_FREQUENCY = (1 + np.log(np.arange(256).clip(1))).astype(np.float32)


class Rows(NamedTuple):
    """A sparse matrix at four bytes an entry: the column in the high 24 bits and a small value in the low 8."""

    starts: np.ndarray  # (rows + 1,) int64
    entries: np.ndarray  # uint32

    @classmethod
    def stack(cls, parts: "list[Rows]") -> "Rows":
        starts = np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)]))
        return cls(starts, np.concatenate([part.entries for part in parts]))


def frequent_terms(parts: list[Terms], least: int) -> tuple[np.ndarray, np.ndarray]:
    """The keys that at least `least` rows hold, the most frequent first, and how many rows hold each."""
    keys = np.concatenate([part.keys for part in parts])
    keys.sort()
    bounds = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
    counts = np.diff(bounds)
    kept = np.flatnonzero(counts >= least) if len(keys) else bounds[:0]
    kept = kept[np.argsort(-counts[kept], kind="stable")[:MAX_FEATURES]]
    return keys[bounds[kept]], counts[kept]


class Vocabulary:
    """Numbers the known terms, which makes them features."""

    def __init__(self, keys: np.ndarray) -> None:
        self.keys = keys
        self._table = np.zeros(2 << len(keys).bit_length(), np.uint64)  # key << 32 | feature + 1; at most half full
        _insert(keys, self._table)

    def encode(self, terms: Terms) -> tuple[Rows, np.ndarray]:
        """Each row's features with their counts, and the share of its words' bytes that are known."""
        starts, entries = np.zeros_like(terms.starts), np.empty(len(terms.keys), np.uint32)
        familiarity = np.empty(len(starts) - 1, np.float32)
        _encode(*terms, self._table, starts, entries, familiarity)
        return Rows(starts, entries[: starts[-1]]), familiarity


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
    familiarity: np.ndarray,
) -> None:
    n, mask = 0, uint64(len(table) - 1)
    for row in range(len(familiarity)):
        known = total = 0
        for j in range(term_starts[row], term_starts[row + 1]):
            prefetch(table, keys[uint64(min(j + 24, len(keys) - 1))] >> uint64(2) & mask)
            key, span = uint64(keys[uint64(j)]), np.int64(spans[uint64(j)])
            slot = key >> uint64(2) & mask
            while table[slot] != 0 and table[slot] >> uint64(32) != key:
                slot = slot + uint64(1) & mask
            found = table[slot] != 0
            entries[uint64(n)] = (table[slot] - uint64(1)) << uint64(8) | counts[uint64(j)]
            n += found
            known += span * found
            total += span
        starts[row + 1] = n
        familiarity[row] = known / max(total, 1)
