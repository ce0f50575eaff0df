"""Text as a matrix with a row for each document. No row depends on the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix
from sklearn.preprocessing import normalize

from taxopath.methods.base import Run, checked, require
from taxopath.methods.classical.topics import lda_mixtures, learn_topics
from taxopath.methods.sequences import KINDS, Lexicon, Sequences
from taxopath.methods.settings import Settings, choice, setting
from taxopath.taxonomy import NodeSets

#: float32, and sparse for TF-IDF only.
Matrix = Any
#: With more rows than this, a term must occur twice.
_FEW_ROWS = 1_000
_PADDING, _UNKNOWN = 0, 1


@dataclass(frozen=True)
class FeatureSettings(Settings):
    presets: ClassVar = {"paper": {"features": "tokens"}}

    preset: str = choice("default", "paper")
    features: str = choice("tfidf", "tokens", "lsa", "lda")
    terms: int = setting(20_000, 1, 500_000)
    topics: int = setting(100, 1, 1_000)
    max_tokens: int = setting(64, 1, 1_000)


class Features:
    """`table` holds a value for each of the lexicon's ids: its token number, or else its IDF."""

    def __init__(self, settings: FeatureSettings, lexicon: Lexicon, table: np.ndarray, topics: np.ndarray) -> None:
        self.kind, self.lexicon, self.table, self.topics = settings.features, lexicon, table, topics

    @classmethod
    def learn(cls, texts: pl.DataFrame, settings: FeatureSettings, run: Run) -> "tuple[Features, Matrix]":
        """The features, and their values for `texts`."""
        most, kinds = _reading(settings)
        in_order = settings.features == "tokens"
        bounds = {} if in_order else {"least": 1 + (len(texts) > _FEW_ROWS), "size": settings.terms}
        lexicon = Lexicon.learn(texts, most, kinds=kinds, threads=run.threads, **bounds)
        sequences = lexicon.encode(texts, run.threads)
        topics = np.zeros((len(lexicon), 0), np.float32)
        if in_order:
            table = _by_first_appearance(sequences.ids[:, 0], len(lexicon))
        else:
            counts = _counts(sequences, texts.width, len(lexicon))
            table = (np.log((1 + len(texts)) / (1 + counts.getnnz(axis=0))) + 1).astype(np.float32)
            if settings.features != "tfidf":
                source = counts if settings.features == "lda" else _tfidf(counts, table)
                topics = learn_topics(settings.features, source, settings.topics, run)
        features = cls(settings, lexicon, table, topics)
        return features, features.matrix(sequences, texts.width)

    def matrix(self, sequences: Sequences, n_fields: int) -> Matrix:
        if self.kind == "tokens":
            cells = NodeSets(sequences.starts, sequences.ids[:, 0])
            padded = np.full((len(cells.sizes), self.lexicon.most), _PADDING, np.float32)
            padded[np.arange(self.lexicon.most) < cells.sizes[:, None]] = self.table[cells.ids]
            return padded.reshape(-1, self.width(n_fields))
        counts = _counts(sequences, n_fields, len(self.lexicon))
        if self.kind == "lda":
            return lda_mixtures(counts, self.topics)
        weights = _tfidf(counts, self.table)
        return weights if self.kind == "tfidf" else normalize(weights @ self.topics)

    def width(self, n_fields: int) -> int:
        if self.kind == "tokens":
            return n_fields * self.lexicon.most
        return len(self.lexicon) if self.kind == "tfidf" else self.topics.shape[1]

    def arrays(self) -> dict[str, np.ndarray]:
        return {**self.lexicon.arrays(), "table": self.table, "topics": self.topics}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], settings: FeatureSettings) -> "Features":
        most, kinds = _reading(settings)
        lexicon = Lexicon.restore(arrays, most, kinds=kinds)
        table = checked(arrays["table"], np.float32, len(lexicon))
        topics = checked(arrays["topics"], np.float32, len(lexicon), None)
        require((topics.shape[1] > 0) == (settings.features in ("lsa", "lda")))
        require(topics.shape[1] <= settings.topics and (np.abs(topics) < 2).all())
        require(((table >= 1) & (table < 1 << 24)).all() and (settings.features != "lda" or (topics >= 0).all()))
        return cls(settings, lexicon, table, topics)


def _reading(settings: FeatureSettings) -> tuple[int, int]:
    """How many tokens of a field are read, and how many kinds of term."""
    return (settings.max_tokens, 1) if settings.features == "tokens" else (1 << 31, KINDS)


def _by_first_appearance(ids: np.ndarray, n_ids: int) -> np.ndarray:
    numbers = np.full(n_ids, _UNKNOWN, np.float32)
    distinct, firsts = np.unique(ids[ids > 0], return_index=True)
    numbers[distinct[np.argsort(firsts)]] = _UNKNOWN + 1 + np.arange(len(distinct))
    return numbers


def _counts(sequences: Sequences, n_fields: int, n_ids: int) -> csr_matrix:
    """A row with no known term has a 1 in column 0. As all zeros, it would be every other row's near neighbour."""
    n_rows, known = len(sequences.lengths), sequences.ids > 0
    rows = NodeSets(sequences.starts[::n_fields], sequences.ids).rows.repeat(known.sum(axis=1))
    blank = np.flatnonzero(np.bincount(rows, minlength=n_rows) == 0)
    places = np.append(rows, blank), np.append(sequences.ids[known], np.zeros(len(blank), np.int32))
    return csr_matrix((np.ones(len(places[0]), np.float32), places), (n_rows, n_ids))


def _tfidf(counts: csr_matrix, idf: np.ndarray) -> csr_matrix:
    weights = counts.copy()
    weights.data = (1 + np.log(counts.data)) * idf[counts.indices]
    return normalize(weights, copy=False)
