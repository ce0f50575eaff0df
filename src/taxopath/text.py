"""Documents' text as the bytes that kernels read, and fingerprints that recognise copies."""

from typing import NamedTuple

import numpy as np
import polars as pl

from taxopath.runtime.kernels import in_parallel, kernel, slices

_EVEN = 0x9E3779B97F4A7C14


class Utf8(NamedTuple):
    """Cell `(row, field)` is `data[starts[field * rows + row]:starts[field * rows + row + 1]]`."""

    data: np.ndarray  # uint8
    starts: np.ndarray  # (fields * rows + 1,) int64

    @classmethod
    def of(cls, texts: pl.DataFrame) -> "Utf8":
        cells = pl.concat(texts.get_columns())
        starts = np.zeros(len(cells) + 1, np.int64)
        np.cumsum(cells.str.len_bytes().to_numpy(), out=starts[1:])
        return cls(np.frombuffer(cells.str.join("").cast(pl.Binary).item(), np.uint8), starts)


def sizes(texts: pl.DataFrame) -> np.ndarray:
    """The bytes of text in each row."""
    return np.array([field.str.len_bytes().to_numpy() for field in texts], np.int64).sum(axis=0)


def typical_sizes(texts: pl.DataFrame) -> dict[str, int]:
    """The median bytes in each field's filled cells, or 1 if it has none."""
    lengths = {field.name: field.str.len_bytes().to_numpy() for field in texts}
    return {name: int(np.median(own[own > 0])) if own.any() else 1 for name, own in lengths.items()}


def has_words(texts: pl.DataFrame) -> np.ndarray:
    """Which rows hold a letter or a digit."""
    return np.any([field.str.contains(r"[\p{L}\p{N}]").to_numpy() for field in texts], axis=0)


def fingerprints(texts: pl.DataFrame, threads: int = 1, *, punctuation: bool = True) -> np.ndarray:
    """A 64-bit hash of each row, blind to ASCII letter case and extra white space. Saved models depend on it."""
    hashes, folded = np.zeros(len(texts), np.uint64), _FOLDED if punctuation else _WORDS_ONLY
    in_parallel(
        lambda rows: _fingerprint(*Utf8.of(texts[rows]), folded, hashes[rows]), slices(sizes(texts), 1 << 20), threads
    )
    return hashes


# What each byte counts as, with 0 for those that part words.
_FOLDED = np.frombuffer(bytes(33) + bytes(range(33, 256)).lower(), np.uint8).astype(np.uint64)
_WORDS_ONLY = _FOLDED * np.array([byte > 127 or chr(byte).isalnum() for byte in range(256)])


@kernel
def _fingerprint(data: np.ndarray, starts: np.ndarray, folded: np.ndarray, hashes: np.ndarray) -> None:
    for cell in range(len(starts) - 1):
        state, starts_word = hashes[cell % len(hashes)], np.uint64(1)
        for i in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            # Arithmetic in place of a branch, which every space would mispredict.
            byte = folded[data[i]]
            counts = np.uint64(byte != 0)
            state = (state + (byte << starts_word * np.uint64(8))) * (np.uint64(1) + counts * np.uint64(_EVEN))
            starts_word = np.uint64(1) - counts
        hashes[cell % len(hashes)] = state
