"""From UTF-8 bytes to each document's hashed terms, in one pass and with no segmenter.

Scripts with spaces give stems (a word's first letters), the longer words whole, and pairs of neighbouring stems.
Scripts without give runs of one, two and three characters. Saved models depend on every detail here.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit, uint64

from taxopath.methods.alphabet import BREAK, IGNORED, LETTER, UNSPACED, letter_entry
from taxopath.runtime.kernels import kernel
from taxopath.text import Utf8, sizes

STEM_LETTERS = 5
#: A term's kind is the two lowest bits of its key. Single characters count as stems.
STEM, WORD, PAIR, TRIPLE = range(4)
#: One long piece of jargon should not make a whole title unfamiliar.
_LONGEST_SPAN = 12
#: A Chinese character says about as much as this many letters.
_CHARACTER_SPAN = 3
_ODD = 0x9E3779B97F4A7C15


class Terms(NamedTuple):
    """The distinct terms of each row, at `starts[row]:starts[row + 1]`."""

    starts: np.ndarray  # int64
    keys: np.ndarray  # uint32
    counts: np.ndarray  # uint8; each occurrence adds its field's weight
    spans: np.ndarray  # uint8; the letters of a whole word or single character, and 0 for other terms


class Trail(NamedTuple):
    """Where the terms came from: each word or single character in order, with `starts` and `spans` as in `Clues`."""

    starts: np.ndarray
    spans: np.ndarray
    terms: np.ndarray  # (tokens, 3) places in `Terms`, or -1: its own, the pair that it ends, and its stem or triple


def tokenize(texts: pl.DataFrame, letters: np.ndarray, field_weights: np.ndarray) -> Terms:
    return _terms(texts, letters, field_weights, None)


def trace(texts: pl.DataFrame, letters: np.ndarray, field_weights: np.ndarray) -> tuple[Terms, Trail]:
    n_cells = texts.width * len(texts)
    room = int(sizes(texts).sum()) // 2 + n_cells  # a token takes two bytes, if the gap after it is counted
    trail = Trail(np.zeros(n_cells + 1, np.int64), np.empty((room, 2), np.int32), np.empty((room, 3), np.int32))
    terms = _terms(texts, letters, field_weights, trail)
    return terms, Trail(trail.starts, *(column[: trail.starts[-1]] for column in trail[1:]))


def _terms(texts: pl.DataFrame, letters: np.ndarray, field_weights: np.ndarray, trail: Trail | None) -> Terms:
    data, cells = Utf8.of(texts)
    room = len(data) + 3 * len(cells)  # a text has at most one term per byte, and three more
    longest = int(np.diff(cells).reshape(texts.width, -1).sum(axis=0).max(initial=0))
    seen = np.zeros(2 << (longest + 3 * texts.width).bit_length(), np.int32)
    starts = np.zeros(len(texts) + 1, np.int64)
    columns = np.empty(room, np.uint32), np.empty(room, np.uint8), np.empty(room, np.uint8)
    _tokenize(data, cells, letters, field_weights, seen, starts, *columns, trail)
    return Terms(starts, *(column[: starts[-1]] for column in columns))


@njit(inline="always")
def _key(state: int, kind: int) -> int:
    mixed = (state ^ (state >> uint64(29))) * uint64(0xBF58476D1CE4E5B9)
    return (mixed >> uint64(34)) << uint64(2) | uint64(kind)


@kernel
def _tokenize(
    data: np.ndarray,
    cells: np.ndarray,
    letters: np.ndarray,
    field_weights: np.ndarray,
    seen: np.ndarray,
    starts: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    spans: np.ndarray,
    trail: Trail | None,  # with None, numba compiles none of the lines that serve it
) -> None:
    n_tokens = 0
    n_rows, n, zero, odd = len(starts) - 1, 0, uint64(0), uint64(_ODD)
    for row in range(n_rows):
        for field in range(len(field_weights)):
            i, end, first = cells[field * n_rows + row], cells[field * n_rows + row + 1], n
            word = stem = last_stem = last_one = last_two = zero
            length, origin, begin, token = 0, i, 0, n_tokens - 1  # `i - origin` counts characters
            while i <= end:  # one step past the end closes the last word
                begin = begin if length else i - origin
                while i < end and data[uint64(i)] < 0x80 and letters[data[uint64(i)]] >> uint64(48) == LETTER:
                    word = (word + (letters[data[uint64(i)]] & uint64(0xFFFF))) * odd  # ASCII needs none of the rest
                    length += 1
                    stem = word if length <= STEM_LETTERS else stem
                    i += 1
                point = np.int64(data[uint64(i)]) if i < end else 0
                i += 1
                if point >= 0x80:
                    more = 1 if point < 0xE0 else 2 if point < 0xF0 else 3
                    point, origin = point & 0x3F >> more, origin + more
                    for _ in range(more):
                        point = point << 6 | data[uint64(i)] & 0x3F
                        i += 1
                entry = letter_entry(letters, uint64(point))
                role, units = entry >> uint64(48), entry & uint64(0xFFFFFFFFFFFF)

                if role == LETTER:
                    while units:
                        word = (word + (units & uint64(0xFFFF))) * odd
                        units >>= uint64(16)
                        length += 1
                        stem = word if length <= STEM_LETTERS else stem
                    continue
                if role == IGNORED:
                    continue
                # A term that may not exist is written all the same, and kept only if `n` moves on.
                if length:
                    if trail is not None:
                        trail.spans[uint64(n_tokens), 0], trail.spans[uint64(n_tokens), 1] = begin, i - origin - 1
                        n_tokens += 1
                    keys[uint64(n)] = _key(word, WORD if length > STEM_LETTERS else STEM)
                    spans[uint64(n)] = min(length, _LONGEST_SPAN)
                    n += 1
                    keys[uint64(n)], spans[uint64(n)] = _key(stem, STEM), 0
                    n += length > STEM_LETTERS
                    keys[uint64(n)], spans[uint64(n)] = _key(_key(last_stem, 0) * odd + stem * uint64(3), PAIR), 0
                    n += last_stem != zero
                    word, length, last_stem, last_one, last_two = zero, 0, stem, zero, zero
                if role == UNSPACED:
                    if trail is not None:
                        trail.spans[uint64(n_tokens), 0], trail.spans[uint64(n_tokens), 1] = i - origin - 1, i - origin
                        n_tokens += 1
                    one = _key(units * odd, STEM)
                    two = _key((last_one << uint64(32) | one) * odd, PAIR)
                    keys[uint64(n)], spans[uint64(n)] = one, _CHARACTER_SPAN
                    n += 1
                    keys[uint64(n)], spans[uint64(n)] = two, 0
                    n += last_one != zero
                    keys[uint64(n)], spans[uint64(n)] = _key((last_two << uint64(32) | one) * odd, TRIPLE), 0
                    n += last_two != zero
                    last_stem, last_one, last_two = zero, one, two if last_one else zero
                elif role == BREAK:
                    last_stem = last_one = last_two = zero

            # Merge the field's repeats, in place and with few branches. `seen` is a hash table of places in `keys`,
            # plus one. Those before this row's start are stale, so it never needs clearing.
            found, n, mask = n, first, uint64(len(seen) - 1)
            row_start, weight = starts[row], field_weights[field]
            if trail is not None:
                trail.starts[row * len(field_weights) + field + 1] = n_tokens
                trail.terms[token + 1 : n_tokens] = -1
            for j in range(uint64(first), uint64(found)):
                key, span = keys[j], spans[j]
                slot = key >> uint64(2) & mask
                while (seen[slot] > row_start) & (keys[uint64(max(seen[slot] - 1, 0))] != key):
                    slot = slot + uint64(1) & mask
                repeats = int(seen[slot] > row_start)
                place = uint64(n + repeats * (seen[slot] - 1 - n))
                seen[slot], keys[place] = place + uint64(1), key
                counts[place] = min(counts[place] * repeats + weight, 255)
                spans[place] = max(spans[place] * repeats, span)
                n += 1 - repeats
                if trail is not None:
                    token += span > 0
                    trail.terms[uint64(token), uint64((span == 0) * (1 + (key & 3 != PAIR)))] = place
        starts[row + 1] = n
