"""Documents' text as the bytes that kernels read, and fingerprints that recognise copies."""

from typing import NamedTuple

import numpy as np
import polars as pl

from taxopath.kernels import in_parallel, kernel, slices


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
    return np.sum([field.str.len_bytes().to_numpy() for field in texts], axis=0, dtype=np.int64)


def has_words(texts: pl.DataFrame) -> np.ndarray:
    """Which rows hold a letter or a digit."""
    return np.any([field.str.contains(r"[\p{L}\p{N}]").to_numpy() for field in texts], axis=0)


def fingerprints(texts: pl.DataFrame, threads: int = 1) -> np.ndarray:
    """A 64-bit hash of each row, blind to ASCII letter case, spacing and punctuation. Saved models depend on it."""
    hashes = np.zeros(len(texts), np.uint64)
    in_parallel(
        lambda rows: _fingerprint(*Utf8.of(texts[rows]), _SIGNIFICANT, hashes[rows]),
        slices(sizes(texts), 1 << 21),
        threads,
    )
    return hashes


_SIGNIFICANT = np.array([b if b > 127 else ord(chr(b).lower()) * chr(b).isalnum() for b in range(256)], np.uint64)


@kernel
def _fingerprint(data: np.ndarray, starts: np.ndarray, significant: np.ndarray, hashes: np.ndarray) -> None:
    for cell in range(len(starts) - 1):
        state = hashes[cell % len(hashes)]
        for i in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            byte = significant[data[i]]
            # Arithmetic in place of a branch, which every space would mispredict.
            state = (state + byte) * (np.uint64(1) + np.uint64(byte != 0) * np.uint64(0x9E3779B97F4A7C14))
        hashes[cell % len(hashes)] = state
