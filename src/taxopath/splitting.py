"""Set rows aside by a seeded hash of the title, so that the file's order is ignored and copies stay together."""

import numpy as np
import polars as pl

from taxopath.text import fingerprints, has_words

#: From this many rows on, a few are set aside for good. Below it, every row trains the final model.
LARGE = 30_000
_FOLDS = 5
#: Folds are run until this many rows have been scored.
_ENOUGH = 1_500


def split(texts: pl.DataFrame, whole: np.ndarray, seed: int, once: bool = False) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows to learn from and the rows to score, for each round of training. The first round gives the model.

    `once` asks for a single round however few the rows are, of which a tenth is then set aside.
    """
    n_rows, draws = len(texts), draw_lots(texts, seed, whole)
    if once or n_rows >= LARGE:
        aside = draws < min(np.clip(0.02 * n_rows, 2_000, 20_000) / max(n_rows, 1), 0.1)
        if (0 if once else _ENOUGH / 2) < aside.sum() < n_rows / 4:  # else the rows are copies of a few texts
            return [(np.flatnonzero(~aside), np.flatnonzero(aside))]
    rounds: list[tuple[np.ndarray, np.ndarray]] = []
    for fold in range(0 if once else _FOLDS):
        aside = (draws * _FOLDS).astype(int) == fold
        if 0 < aside.sum() < n_rows and sum(len(scored) for _, scored in rounds) < _ENOUGH:
            rounds.append((np.flatnonzero(~aside), np.flatnonzero(aside)))
    return [(np.arange(n_rows), np.arange(0)), *rounds]


def draw_lots(texts: pl.DataFrame, seed: int, whole: np.ndarray | None = None) -> np.ndarray:
    """A number in [0, 1) for each row, the same for copies.

    The fingerprints of all of a row's text stand in for titles that are missing or few. `whole` may bring them ready.
    """
    whole = fingerprints(texts) if whole is None else whole
    titles = texts.select("title" if "title" in texts else texts.columns[0])
    keys = np.where(has_words(titles), fingerprints(titles, punctuation=False), whole)
    # A title that very many rows share, such as "Untitled", says nothing about copies.
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return _uniform(np.where(counts[groups] > max(len(texts) // 10, 10), whole, keys), seed)


def _uniform(keys: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each key."""
    mixed = keys ^ np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for _ in range(2):
        mixed = (mixed ^ mixed >> 32) * np.uint64(0xBF58476D1CE4E5B9)
    return (mixed >> 11) / 2**53
