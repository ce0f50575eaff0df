"""Everything that training leaves behind, and the path from text to answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from taxopath.calibration import Calibration, HeldAside
from taxopath.decoding import Answers, Decoder, Outcome
from taxopath.methods.base import SHORT_LIST, Method, in_slices
from taxopath.scores import Scores
from taxopath.taxonomy import Taxonomy
from taxopath.text import has_words


@dataclass(frozen=True)
class Model:
    taxonomy: Taxonomy
    #: The text fields, in order, each with its typical size in bytes.
    fields: dict[str, int]
    method: Method
    calibration: Calibration
    decoder: Decoder
    held_aside: HeldAside
    #: The sorted fingerprints of the training data.
    seen: np.ndarray
    #: What `describe` reports: the method's name, the seed, counts of rows and validation figures.
    facts: dict[str, Any]

    def answer(self, texts: pl.DataFrame, hints: np.ndarray, threads: int, top_k: int = 1) -> Answers:
        width = max(top_k, SHORT_LIST)

        def decode(rows: slice) -> Answers:
            scores, outcomes = self.score(texts[rows], hints[rows], width)
            return self.decoder.decode(scores, outcomes, hints[rows], self.calibration, self.taxonomy)

        return Answers.join(in_slices(decode, texts, width, threads))

    def score_all(self, texts: pl.DataFrame, hints: np.ndarray) -> Scores:
        """The share of every end node. A row that gets no answer has equal shares."""
        scores, outcomes = self.score(texts, hints, len(self.method.ends))
        silent = outcomes != Outcome.ANSWERED
        possible = scores.nodes[silent] >= 0
        scores.shares[silent] = possible / possible.sum(axis=1, keepdims=True)
        return scores

    def score(self, texts: pl.DataFrame, hints: np.ndarray, width: int) -> tuple[Scores, np.ndarray]:
        """The shares of the likeliest `width` end nodes, and each row's outcome."""
        ranking = self.method.rank(texts, hints, width)
        outcomes = self.decoder.outcomes(has_words(texts), ranking.familiarity)
        return self.calibration.sharpen(ranking, hints), outcomes
