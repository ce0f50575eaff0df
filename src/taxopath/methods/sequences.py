"""Text as numbered tokens in order: words, or single characters in scripts without spaces.

Case, width and punctuation are dropped, and numbers are kept. Saved models depend on every detail here.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit, uint64

from taxopath.methods.alphabet import BREAK, IGNORED, LETTER, alphabet, checked_alphabet, letter_entry
from taxopath.methods.base import Clues, checked, require
from taxopath.runtime.kernels import in_parallel, kernel, slices
from taxopath.taxonomy import NodeSets
from taxopath.text import sizes

#: A token has up to three terms: itself; the pair that it ends; and its stem or, without spaces, the triple it ends.
KINDS = 3
_STEM_LETTERS = 5
_ODD = 0x9E3779B97F4A7C15


class Tokens(NamedTuple):
    """The tokens of cell `(row, field)` are at `starts[row * fields + field]` and up to the next start."""

    starts: np.ndarray  # (cells + 1,) int64
    keys: np.ndarray  # (tokens, KINDS) uint32 hashes, with 0 for none
    spans: np.ndarray  # (tokens, 2) int32: where each starts and ends in its cell, in characters
    cut: np.ndarray  # (rows, fields): whether the cell has more tokens than were read

    @property
    def stems(self) -> np.ndarray:
        """The key of each word's stem, or of the single character."""
        return np.where(self._is_single, self.keys[:, 0], self.keys[:, 2])

    def clues(self, by_term: np.ndarray) -> Clues:
        """From weights (tokens, up to KINDS). Those of a pair or triple are shared among its tokens, in proportion to
        their own. Nothing tells where a word ends, so characters that both weigh much are tied."""
        own, pair, third = np.pad(by_term, [(0, 0), (0, KINDS - by_term.shape[1])]).T.astype(np.float32)
        touches = (self.spans[:, 0] == np.roll(self.spans[:, 1], 1)) & self._is_single & np.roll(self._is_single, 1)
        weights = own + third * ~touches
        says = np.abs(weights) + np.float32(1e-12)
        for length, shared in ((2, pair), (3, third * touches)):
            each = shared / sum(np.roll(says, back) for back in range(length))
            weights += says * sum(np.roll(each, -back) for back in range(length))
        ties = touches * np.sqrt(weights.clip(0) * np.roll(weights, 1).clip(0))
        return Clues(self.starts, self.spans, self.stems, weights, ties)

    @property
    def _is_single(self) -> np.ndarray:
        return self.spans[:, 1] - self.spans[:, 0] == 1


class Sequences(NamedTuple):
    starts: np.ndarray  # as in `Tokens`
    ids: np.ndarray  # (tokens, kinds) int32 from 1, with 0 for a term that is unknown or absent
    lengths: np.ndarray  # as in `Ranking`
    familiarity: np.ndarray


class Lexicon:
    """Numbers the known terms. It reads at most `most` tokens of each field."""

    def __init__(self, letters: np.ndarray, keys: np.ndarray, kinds: int, most: int) -> None:
        self.letters, self.keys, self.kinds, self.most = letters, keys, kinds, most

    def __len__(self) -> int:
        """The number of ids, 0 included."""
        return len(self.keys) + 1

    @classmethod
    def learn(
        cls, texts: pl.DataFrame, most: int, *, kinds: int = 1, least: int = 1, size: int = 1 << 19, threads: int = 1
    ) -> "Lexicon":
        """The `size` commonest terms of the first `kinds` kinds, among those that occur `least` times."""
        blank = cls(alphabet(), np.zeros(0, np.uint32), kinds, most)
        parts = in_parallel(lambda rows: blank.tokenize(texts[rows]).keys[:, :kinds], _parts(texts), threads)
        keys, counts = np.unique(np.concatenate(parts), return_counts=True)
        counts[keys == 0] = 0
        commonest = np.argsort(-counts, kind="stable")[: min(size, np.count_nonzero(counts >= least))]
        return cls(blank.letters, np.sort(keys[commonest]), kinds, most)

    def tokenize(self, texts: pl.DataFrame) -> Tokens:
        by_row = np.arange(texts.width * len(texts)).reshape(texts.width, -1).T.ravel()
        cells = pl.concat(texts.get_columns()).gather(by_row)
        points = np.frombuffer(cells.str.join("").item().encode("utf-32-le"), np.uint32)
        lengths = cells.str.len_chars().to_numpy().astype(np.int64)
        room = int(lengths.clip(max=self.most).sum())
        starts, cut = np.zeros(len(cells) + 1, np.int64), np.zeros(len(cells), bool)
        keys, spans = np.zeros((room, KINDS), np.uint32), np.zeros((room, 2), np.int32)
        _tokenize(points, lengths, self.letters, self.most, starts, keys, spans, cut)
        return Tokens(starts, keys[: starts[-1]], spans[: starts[-1]], cut.reshape(-1, texts.width))

    def encode(self, texts: pl.DataFrame, threads: int = 1) -> Sequences:
        parts = in_parallel(lambda rows: self._encode(texts[rows]), _parts(texts), threads)
        counts, *others = map(np.concatenate, zip(*parts, strict=True))
        return Sequences(np.append(0, np.cumsum(counts)), *others)

    def words(self, texts: pl.DataFrame) -> dict[int, str]:
        """How each known token is first written in `texts`, in lower case."""
        found: dict[int, str] = {}
        for rows in _parts(texts):
            tokens, cells = self.tokenize(texts[rows]), [cell for row in texts[rows].iter_rows() for cell in row]
            ids, firsts = np.unique(self._ids(tokens.keys[:, 0]), return_index=True)
            homes = np.searchsorted(tokens.starts, firsts, side="right") - 1
            for own, home, (start, end) in zip(ids.tolist(), homes, tokens.spans[firsts].tolist(), strict=True):
                found.setdefault(own, cells[home][start:end].lower())
        return {own: word for own, word in found.items() if own}

    def cut_fields(self, texts: pl.DataFrame) -> np.ndarray:
        """As in `Method.cut_fields`."""
        cut = np.array([field.str.len_chars().to_numpy() > self.most for field in texts]).T
        long = texts[rows := np.flatnonzero(cut.any(axis=1))]
        cut[rows] = np.concatenate([self.tokenize(long[part]).cut for part in _parts(long)])
        return cut

    def arrays(self) -> dict[str, np.ndarray]:
        return {"letters": self.letters, "keys": self.keys}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], most: int, *, kinds: int = 1) -> "Lexicon":
        keys = checked(arrays["keys"], np.uint32, None)
        require((keys[1:] > keys[:-1]).all())
        return cls(checked_alphabet(arrays["letters"]), keys, kinds, most)

    def _encode(self, texts: pl.DataFrame) -> tuple[np.ndarray, ...]:
        tokens = self.tokenize(texts)
        ids = self._ids(tokens.keys[:, : self.kinds])
        rows = NodeSets(tokens.starts[:: texts.width], ids)
        known = np.bincount(rows.rows, ids[:, 0] > 0, len(texts)) / rows.sizes.clip(1)
        return np.diff(tokens.starts), ids, rows.sizes.astype(np.float32), known.astype(np.float32)

    def _ids(self, keys: np.ndarray) -> np.ndarray:
        if not len(self.keys):
            return np.zeros(keys.shape, np.int32)
        distinct, which = np.unique(keys, return_inverse=True)  # sorted keys are found much faster
        places = np.searchsorted(self.keys, distinct)
        return np.where(self.keys.take(places, mode="clip") == distinct, places + 1, 0).astype(np.int32)[which]


def _parts(texts: pl.DataFrame) -> list[slice]:
    return slices(sizes(texts), 1 << 20)


@njit(inline="always")
def _key(state: int, kind: int) -> int:
    return ((state ^ state >> uint64(29)) * uint64(_ODD)) >> uint64(34) << uint64(2) | uint64(kind + 1)


@kernel
def _tokenize(
    points: np.ndarray,
    lengths: np.ndarray,
    letters: np.ndarray,
    most: int,
    starts: np.ndarray,
    keys: np.ndarray,
    spans: np.ndarray,
    cut: np.ndarray,
) -> None:
    n, first, zero, odd = 0, 0, uint64(0), uint64(_ODD)
    for cell in range(len(lengths)):
        i, last, last_pair = 0, zero, zero
        while i < lengths[cell]:
            start, state, stem, n_letters, role = i, zero, zero, 0, BREAK
            while i < lengths[cell]:
                entry = letter_entry(letters, uint64(points[first + i]))
                own, units = int(entry >> uint64(48)), entry & uint64(0xFFFFFFFFFFFF)
                if i > start and own != LETTER and own != IGNORED:
                    break
                i, role = i + 1, own if i == start else role
                while units and own >= LETTER:
                    state, n_letters = (state + (units & uint64(0xFFFF))) * odd, n_letters + 1
                    stem = state if n_letters <= _STEM_LETTERS else stem
                    units >>= uint64(16)
                if role != LETTER:
                    break
            if role == BREAK:
                last = last_pair = zero
            if not n_letters:
                continue
            if n - starts[cell] == most:
                cut[cell] = True
                break
            pair = (_key(last, 0) * odd + stem * uint64(3)) * odd if last else zero
            keys[n, 0], keys[n, 1] = _key(state, 0), _key(pair, 1) if pair else zero
            if role == LETTER:
                keys[n, 2] = _key(stem, 2)
            elif last_pair:
                keys[n, 2] = _key((_key(last_pair, 0) * odd + stem * uint64(5)) * odd, 2)
            spans[n, 0], spans[n, 1] = start, i
            n, last, last_pair = n + 1, stem, pair
        starts[cell + 1], first = n, first + lengths[cell]
