"""From a ranking to each row's answer: which codes it has, or why it has none."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from taxopath.calibration import Calibration, Scores
from taxopath.taxonomy import NodeSets


class Outcome(IntEnum):
    ANSWERED = 0
    NO_TEXT = 1
    UNFAMILIAR = 2


class Answers(NamedTuple):
    """A row's answer is its first `counts[row]` nodes. The rest are alternatives."""

    nodes: np.ndarray  # (rows, width) int32, best first, then -1
    shares: np.ndarray  # (rows, width)
    traits: np.ndarray  # as in `Scores`
    confidences: np.ndarray  # (rows, width); NaN where there is none
    counts: np.ndarray
    outcomes: np.ndarray
    hints: np.ndarray

    @classmethod
    def join(cls, parts: "Sequence[Answers]") -> "Answers":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def chosen(self) -> NodeSets:
        return NodeSets.of(self.counts, self.nodes[np.arange(self.nodes.shape[1]) < self.counts[:, None]])


@dataclass(frozen=True)
class Decoder:
    #: A text of which the method knows no more than this gets no answer.
    least_familiarity: float
    #: Further labels are those at least this likely, up to `most_labels` in all.
    further_confidence: float
    most_labels: int

    def outcomes(self, has_words: np.ndarray, familiarity: np.ndarray) -> np.ndarray:
        known = np.where(familiarity > self.least_familiarity, Outcome.ANSWERED, Outcome.UNFAMILIAR)
        return np.where(has_words, known, Outcome.NO_TEXT).astype(np.int8)

    def decode(self, scores: Scores, calibration: Calibration, outcomes: np.ndarray, hints: np.ndarray) -> Answers:
        """The likeliest end node comes first, inner nodes included, which is how the depth is learned."""
        nodes, shares, traits = scores.best_first()
        confidences = np.where(nodes < 0, np.nan, calibration.own(shares, traits[:, None]))
        given = (nodes[:, 0] == hints) & (nodes[:, 1:2] < 0).all(axis=1)  # the hint leaves no choice
        silent = (outcomes != Outcome.ANSWERED) & ~given
        nodes[silent], shares[silent], confidences[silent] = -1, 0, np.nan
        nodes[silent, 0] = hints[silent]
        confidences[given, 0] = 1
        further = (confidences[:, 1 : self.most_labels] >= self.further_confidence).sum(axis=1)
        return Answers(nodes, shares, traits, confidences, (nodes[:, 0] >= 0) + further, outcomes, hints)
