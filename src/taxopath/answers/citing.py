"""From a weight for every token to the phrases that are cited.

Characters become words, the heaviest words are chosen, and each is cited wherever it stands, as one phrase with any
chosen neighbours.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit, uint64

from taxopath.methods.base import Clues
from taxopath.runtime.kernels import kernel
from taxopath.text import Utf8

MOST_WORDS = 8
#: A word is named if it has this share of the heaviest word's weight, and more than rounding could give it.
_LEAST_SHARE, _LEAST_WEIGHT = 0.1, 1e-4
_LONGEST_PHRASE = 4
#: A lone character joins the word beside it if their tie is this share of the word's own.
_LEAST_TIE = 0.15


class Cited(NamedTuple):
    """The places cited in some rows, each row's heaviest first. Every piece of text ends in a null byte."""

    counts: np.ndarray  # (rows,)
    places: np.ndarray  # (places, 3): the column of the texts, the start and the end
    weights: np.ndarray  # (places,)
    quotes: np.ndarray  # uint8: the text of each place
    words: np.ndarray  # uint8: the summary of each row


def cite(texts: pl.DataFrame, clues: Clues) -> Cited:
    (data, cells), n_rows = Utf8.of(texts), len(texts)
    longest, room = int(np.diff(clues.starts[:: texts.width]).max(initial=0)) + 1, len(clues.keys)
    cited = Cited(
        np.zeros(n_rows, np.int64), np.empty((room, 3), np.int64), np.empty(room, np.float64),
        np.empty(len(data) + room, np.uint8), np.empty(len(data) + (2 * MOST_WORDS + 1) * n_rows, np.uint8),
    )  # fmt: skip
    n, n_quotes, n_words = _choose(data, cells, texts.width, *clues, *cited, longest, 2 << longest.bit_length())
    return Cited(
        cited.counts, *(own[:size].copy() for own, size in zip(cited[1:], (n, n, n_quotes, n_words), strict=True))
    )


@njit(inline="always")
def _join_characters(ties: np.ndarray, first: int, last: int, joined: np.ndarray) -> None:
    """Mark the tokens that go on with a word. Pairs form, the firmest first, and lone characters may then join one."""
    for i in range(last - first + 1):
        joined[i] = False
    i = first + 1
    while i < last:
        peak = i
        if ties[i] > 0:
            while peak + 1 < last and ties[peak + 1] > ties[peak]:
                peak += 1
            for j in range(peak, i - 1, -2):
                joined[j - first] = True
            peak += 1
        i = peak + 1
    for i in range(first, last):
        if not joined[i - first] and not joined[i + 1 - first]:
            before = ties[i] / ties[i - 1] if i > first and joined[i - 1 - first] else 0
            after = ties[i + 1] / ties[i + 2] if i + 2 < last and joined[i + 2 - first] else 0
            if max(before, after) >= _LEAST_TIE:
                joined[i - first + (after > before)] = True


@njit(inline="always")
def _skip(data: np.ndarray, byte: int, end: int, characters: int) -> int:
    """The byte that lies so many characters on."""
    while byte < end and (characters or data[uint64(byte)] & 0xC0 == 0x80):
        characters -= data[uint64(byte)] & 0xC0 != 0x80
        byte += 1
    return byte


@njit(inline="always")
def _copy(data: np.ndarray, start: int, end: int, target: np.ndarray, n: int) -> int:
    for i in range(end - start):
        target[uint64(n + i)] = data[uint64(start + i)]
    return n + end - start


@kernel
def _choose(
    data: np.ndarray,
    cells: np.ndarray,
    n_fields: int,
    starts: np.ndarray,
    spans: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
    ties: np.ndarray,
    counts: np.ndarray,
    places: np.ndarray,
    place_weights: np.ndarray,
    quotes: np.ndarray,
    summaries: np.ndarray,
    longest: int,
    n_slots: int,
) -> tuple[int, int, int]:
    joined, slots, mask = np.empty(longest, np.bool_), np.zeros(n_slots, np.int64), uint64(n_slots - 1)
    # For each word as it stands: its field, start, end, and the first word like it. That one holds their total.
    words, hashes = np.empty((longest, 4), np.int64), np.empty(longest, np.uint64)
    own, totals, ranks = np.empty(longest, np.float32), np.empty(longest, np.float32), np.empty(longest, np.int64)
    # For each phrase: its field, start, end, first byte, last byte, and a bit for each chosen word in it.
    phrases, sums, order = np.empty((longest, 6), np.int64), np.empty(longest, np.float32), np.empty(longest, np.int64)
    chosen = np.empty(MOST_WORDS + 1, np.int64)
    n = n_quotes = n_summaries = stale = 0
    for row in range(len(counts)):
        n_words = 0
        for field in range(n_fields):
            first, last = starts[row * n_fields + field], starts[row * n_fields + field + 1]
            _join_characters(ties, first, last, joined)
            for i in range(first, last):
                if not joined[i - first]:
                    words[n_words, 0], words[n_words, 1], hashes[n_words], own[n_words] = field, spans[i, 0], 0, 0
                    n_words += 1
                word = uint64(n_words - 1)
                words[word, 2], hashes[word] = spans[i, 1], (hashes[word] + keys[i]) * uint64(0x9E3779B97F4A7C15)
                own[word] += weights[i]

        # `slots` is a hash table of words, counted from 1 over all rows, so it never needs clearing.
        for word in range(n_words):
            slot = hashes[word] >> uint64(32) & mask
            while slots[slot] > stale and hashes[slots[slot] - stale - 1] != hashes[word]:
                slot = slot + uint64(1) & mask
            slots[slot] = slots[slot] if slots[slot] > stale else stale + word + 1
            words[word, 3], totals[word], ranks[word] = slots[slot] - stale - 1, 0, -1
            totals[words[word, 3]] += own[word]
        stale += n_words

        n_chosen, least = 0, _LEAST_WEIGHT
        for word in range(n_words):
            if totals[word] > least:
                i = n_chosen
                while i and totals[chosen[i - 1]] < totals[word]:
                    chosen[i], i = chosen[i - 1], i - 1
                chosen[i], n_chosen = word, min(n_chosen + 1, MOST_WORDS)
                least = max(least, totals[chosen[-2]] if n_chosen == MOST_WORDS else 0)
        while n_chosen and totals[chosen[n_chosen - 1]] < _LEAST_SHARE * totals[chosen[0]]:
            n_chosen -= 1
        for i in range(n_chosen):
            ranks[chosen[i]] = i

        n_phrases, field, length, character, byte, limit = 0, -1, 0, 0, 0, 0
        for word in range(n_words):
            rank, start, end = ranks[words[word, 3]], words[word, 1], words[word, 2]
            if rank < 0 or not own[word] > 0:
                continue
            if field != words[word, 0]:
                field, length, character = words[word, 0], _LONGEST_PHRASE, 0
                byte, limit = cells[field * len(counts) + row], cells[field * len(counts) + row + 1]
            follows = start == character or (start == character + 1 and (data[byte] == 32 or data[byte] == 45))
            byte = _skip(data, byte, limit, start - character)
            if length == _LONGEST_PHRASE or not follows:
                phrases[n_phrases, 0], phrases[n_phrases, 1], phrases[n_phrases, 3] = field, start, byte
                phrases[n_phrases, 5], sums[n_phrases], n_phrases, length = 0, 0, n_phrases + 1, 0
            byte, character, length = _skip(data, byte, limit, end - start), end, length + 1
            phrases[n_phrases - 1, 2], phrases[n_phrases - 1, 4] = end, byte
            phrases[n_phrases - 1, 5] |= 1 << rank
            sums[n_phrases - 1] += own[word]

        if n_phrases > 100:  # numba's own sort allocates, and the one below is quadratic
            for i, phrase in enumerate(np.argsort(-sums[:n_phrases], kind="mergesort")):
                order[i] = phrase
        else:
            for phrase in range(n_phrases):
                i = phrase
                while i and sums[order[i - 1]] < sums[phrase]:
                    order[i], i = order[i - 1], i - 1
                order[i] = phrase
        for i in range(n_phrases):
            phrase = order[i]
            places[n, 0], places[n, 1], places[n, 2] = phrases[phrase, 0], phrases[phrase, 1], phrases[phrase, 2]
            place_weights[n], n = sums[phrase], n + 1
            n_quotes = _copy(data, phrases[phrase, 3], phrases[phrase, 4], quotes, n_quotes) + 1
            quotes[n_quotes - 1] = 0
        counts[row] = n_phrases

        # The summary shows each chosen word in its heaviest phrase, unless an earlier phrase showed it.
        shown = 0
        for rank in range(n_chosen):
            for i in range(n_phrases):
                phrase = order[i]
                if (phrases[phrase, 5] & ~shown) >> rank & 1:
                    if shown:
                        summaries[n_summaries], summaries[n_summaries + 1] = ord(";"), ord(" ")
                        n_summaries += 2
                    n_summaries = _copy(data, phrases[phrase, 3], phrases[phrase, 4], summaries, n_summaries)
                    shown |= phrases[phrase, 5]
                    break
        summaries[n_summaries], n_summaries = 0, n_summaries + 1
    return n, n_quotes, n_summaries
