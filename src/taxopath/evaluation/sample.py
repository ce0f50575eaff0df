"""A fair sample of a stream of answered rows, for what takes more than counting."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from taxopath.decoding import Answers
from taxopath.taxonomy import NodeSets

MOST_ROWS = 50_000


class Sample(NamedTuple):
    lots: np.ndarray  # a random number for each row; the lowest are kept
    places: np.ndarray  # in the stream, from 0
    ids: pl.Series
    texts: pl.DataFrame
    labels: NodeSets
    answers: Answers

    @classmethod
    def join(cls, parts: "Sequence[Sample]") -> "Sample":
        lots, places, ids, texts, labels, answers = zip(*parts, strict=True)
        columns = np.concatenate(lots), np.concatenate(places), pl.concat(ids), pl.concat(texts)
        return cls(*columns, NodeSets.join(labels), Answers.join(answers))

    def take(self, rows: np.ndarray) -> "Sample":
        columns = self.lots[rows], self.places[rows], self.ids[rows], self.texts[rows]
        return Sample(*columns, self.labels.take(rows), Answers(*(column[rows] for column in self.answers)))

    def lowest(self, most: int) -> "Sample":
        """A fair sample of this one, in the same order."""
        return self if len(self.lots) <= most else self.take(np.sort(np.argpartition(self.lots, most)[:most]))


class Sampler:
    """The same rows give the same sample, however they are cut into batches."""

    def __init__(self) -> None:
        self._parts: list[Sample] = []
        self._random, self._n_rows, self._bar = np.random.default_rng(0), 0, 1.0

    def add(self, ids: pl.Series, texts: pl.DataFrame, labels: NodeSets, answers: Answers) -> None:
        lots, places = self._random.random(len(texts)), self._n_rows + np.arange(len(texts))
        self._n_rows += len(texts)
        self._parts.append(Sample(lots, places, ids, texts, labels, answers).take(np.flatnonzero(lots < self._bar)))
        if sum(len(part.lots) for part in self._parts) > 1.25 * MOST_ROWS:
            self._bar = self.sample().lots.max()

    def sample(self) -> Sample:
        self._parts = [Sample.join(self._parts)]
        self._parts = [self._parts[0].lowest(MOST_ROWS)]
        return self._parts[0]
