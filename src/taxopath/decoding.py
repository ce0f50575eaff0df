"""From a ranking to each row's answer: which codes it has, or why it has none."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from taxopath.calibration import Calibration, HeldAside
from taxopath.methods.base import SHORT_LIST
from taxopath.scores import Scores
from taxopath.taxonomy import NodeSets, Taxonomy


class Outcome(IntEnum):
    ANSWERED = 0
    NO_TEXT = 1
    UNFAMILIAR = 2


class Answers(NamedTuple):
    """A row's answer is its `chosen` nodes. The rest are alternatives."""

    nodes: np.ndarray  # (rows, width) int32, best first, then -1
    shares: np.ndarray  # (rows, width)
    traits: np.ndarray  # as in `Scores`
    confidences: np.ndarray  # (rows, width); NaN where there is none
    chosen: np.ndarray  # (rows, width) bool
    outcomes: np.ndarray
    hints: np.ndarray

    @classmethod
    def join(cls, parts: "Sequence[Answers]") -> "Answers":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def scores(self) -> Scores:
        return Scores(self.nodes, self.shares, self.traits)

    @property
    def labels(self) -> NodeSets:
        return NodeSets.of(self.chosen.sum(axis=1), self.nodes[self.chosen])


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

    def decode_held(self, scores: Scores, held: HeldAside, calibration: Calibration, taxonomy: Taxonomy) -> Answers:
        """For held-aside rows, which all have words."""
        outcomes = self.outcomes(np.ones(len(held.hints), bool), held.ranking.familiarity)
        return self.decode(scores, outcomes, held.hints, calibration, taxonomy)

    def decode(
        self, scores: Scores, outcomes: np.ndarray, hints: np.ndarray, calibration: Calibration, taxonomy: Taxonomy
    ) -> Answers:
        """The likeliest end node comes first, inner nodes included, which is how the depth is learned."""
        nodes, shares, traits = scores.best_first()
        confidences = np.where(nodes < 0, np.nan, calibration.own(shares, traits[:, None]))
        given = (nodes[:, 0] == hints) & (nodes[:, 1:2] < 0).all(axis=1)  # the hint leaves no choice
        silent = (outcomes != Outcome.ANSWERED) & ~given
        nodes[silent], shares[silent], confidences[silent] = -1, 0, np.nan
        nodes[silent, 0] = hints[silent]
        confidences[given, 0] = 1
        chosen = np.zeros(nodes.shape, bool)
        chosen[:, 0] = nodes[:, 0] >= 0
        if self.most_labels > 1:
            further = slice(1, min(self.most_labels, SHORT_LIST))
            chosen[:, further] = confidences[:, further] >= self.further_confidence
            _drop_kin(nodes, chosen, taxonomy)
        return Answers(nodes, shares, traits, confidences, chosen, outcomes, hints)


def _drop_kin(nodes: np.ndarray, chosen: np.ndarray, taxonomy: Taxonomy) -> None:
    """A node above or below a better one is a rival depth of the same label, not a further label."""
    most = int(chosen.sum(axis=1).max(initial=0))
    rows, better, worse = np.nonzero(np.triu(chosen[:, :most, None] & chosen[:, None, :most], 1))
    one, other = nodes[rows, better], nodes[rows, worse]
    kin = taxonomy.covers(np.array([one, other]), np.array([other, one])).any(axis=0)
    chosen[rows[kin], worse[kin]] = False
