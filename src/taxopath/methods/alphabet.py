"""What each character does in a text, and how it is folded. Saved models depend on every detail here."""

import unicodedata
from functools import cache

import numpy as np
from numba import njit, uint64

from taxopath.methods.base import checked, require

#: What a character does: a break ends a phrase, a space ends a word, and an ignored one (a soft hyphen) neither.
BREAK, SPACE, IGNORED, LETTER, UNSPACED = range(5)
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
_UNSPACED_BLOCKS = ((0x0E00, 0x109F), (0x1780, 0x17FF), (0x3005, 0x30FF), (0x3400, 0x9FFF))


@cache
def alphabet() -> np.ndarray:
    """For each code point below 65,536: its role in the top 16 bits, and up to three folded code points below.

    Folding removes case, width and ligatures, and writes accents apart. A model keeps its own copy, since Python's
    Unicode tables change.
    """
    table = np.zeros(1 << 16, np.uint64)
    for point in range(len(table)):
        folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(point)).casefold())
        category = unicodedata.category(chr(point))
        if category[0] in "LMN" and (letters := [ord(c) for c in folded if unicodedata.category(c)[0] in "LMN"]):
            unspaced = letters[0] > 0xFFFF or any(low <= letters[0] <= high for low, high in _UNSPACED_BLOCKS)
            units = sum((letter & 0xFFFF) << 16 * i for i, letter in enumerate(letters[:3]))
            table[point] = (UNSPACED if unspaced else LETTER) << 48 | units
        elif folded.isspace() or category == "Pd" or point == 0x200B:
            table[point] = SPACE << 48
        elif category == "Cf":
            table[point] = IGNORED << 48
    return table


@njit(inline="always")
def letter_entry(letters: np.ndarray, point: int) -> int:
    """For kernels. Past the table, planes 2 and 3 hold rare Han characters, and the others mostly symbols."""
    return letters[point] if point < 0x10000 else uint64((point >> uint64(17) == 1) * UNSPACED << 48) | point


def checked_alphabet(letters: np.ndarray) -> np.ndarray:
    """A stored alphabet. A character that gives three terms must take three bytes, or a kernel runs out of room."""
    require((checked(letters, np.uint64, 1 << 16)[:0x800] >> 48 != UNSPACED).all())
    return letters
