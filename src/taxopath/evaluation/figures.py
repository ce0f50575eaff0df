"""The figures of a set of answers, overall and on each level, from counts that add up batch by batch."""

from operator import add
from typing import Any, NamedTuple

import numpy as np

from taxopath.calibration import Calibration
from taxopath.decoding import Answers
from taxopath.evaluation.metrics import Tally, calibration_error, confidence_bins, share
from taxopath.runtime.kernels import kernel
from taxopath.taxonomy import NodeSets, Taxonomy

TOP_K = (1, 3, 5)
_MISS = max(TOP_K)


class Counts(NamedTuple):
    """Their size does not depend on the rows. Level 0 stands for the whole code."""

    nodes: np.ndarray  # (3, nodes), as in `Tally`
    ranks: np.ndarray  # (levels, _MISS + 1): the rows whose labels go that deep, by the place of their first right code
    bins: np.ndarray  # (levels, 3, bins), from `confidence_bins`
    answered: int

    @classmethod
    def of(cls, answers: Answers, labels: NodeSets, calibration: Calibration, taxonomy: Taxonomy) -> "Counts":
        """A row with no answer counts as wrong."""
        lineages, n_levels = taxonomy.lineages, taxonomy.depth + 1
        nodes, ranks = np.zeros((3, len(taxonomy)), np.int64), np.zeros((n_levels, _MISS + 1), np.int64)
        # The first code, and then each node on its paths.
        named = np.full((len(answers.nodes), lineages.sizes.max() + 1), -1, np.int32)
        right = np.zeros(named.shape, bool)
        _count(*labels, answers.nodes, answers.chosen, *lineages, taxonomy.levels, nodes, ranks, named, right)

        chances = calibration.on_path(answers.scores.summed(lineages, named), answers.traits[:, None])
        if (answers.hints >= 0).any():
            chances[taxonomy.covers(named, answers.hints[:, None].repeat(named.shape[1], axis=1))] = 1
        levels = taxonomy.levels[named]
        chances[:, 0], levels[:, 0] = answers.confidences[:, 0], 0
        known = (named >= 0) & ~np.isnan(chances[:, :1])
        bins = confidence_bins(chances[known], right[known], levels[known], n_levels)
        return cls(nodes, ranks, bins, int(answers.chosen[:, 0].sum()))

    def plus(self, other: "Counts | None") -> "Counts":
        return self if other is None else Counts._make(map(add, self, other))

    def figures(self, taxonomy: Taxonomy, areas: np.ndarray | None = None) -> dict[str, Any]:
        """`areas` holds each node's AUROC, if that was measured."""

        def summary(level: int) -> dict[str, Any]:
            nodes, within = (taxonomy.levels == level) | (level == 0), self.ranks[level].cumsum()
            tally, n_rows = Tally(*self.nodes[:, nodes]), int(within[-1])
            values = {
                "micro_f1": tally.micro_f1(),
                "macro_f1": tally.macro_f1(),
                "exact": within[0] / n_rows,
                "calibration_error": calibration_error(self.bins[level]),
            }
            if areas is not None:
                values["macro_auroc"] = None if np.isnan(areas[nodes]).all() else np.nanmean(areas[nodes])
            rounded = {name: None if value is None else round(float(value), 4) for name, value in values.items()}
            return {"rows": n_rows, **rounded, "top_k": {str(k): share(within[k - 1], n_rows) for k in TOP_K}}

        levels = [{"level": level, **summary(level)} for level, own in enumerate(self.ranks) if level and own.any()]
        return {**summary(0), "answered": share(self.answered, self.ranks[0].sum()), "levels": levels}


@kernel
def _count(
    label_starts: np.ndarray,
    labels: np.ndarray,
    ranked: np.ndarray,
    chosen: np.ndarray,
    starts: np.ndarray,
    lineages: np.ndarray,
    levels: np.ndarray,
    nodes: np.ndarray,
    ranks: np.ndarray,
    named: np.ndarray,
    right: np.ndarray,
) -> None:
    # The last row in which each node was a label, was on a label's path, and was on a chosen code's path.
    own, true, said = np.full(len(levels), -1), np.full(len(levels), -1), np.full(len(levels), -1)
    firsts = np.empty(len(ranks), np.int64)  # on each level, the place of the first right code; -1 below the labels
    for row in range(len(ranked)):
        for level in range(len(firsts)):
            firsts[level] = -1 if level else _MISS
        for i in range(label_starts[row], label_starts[row + 1]):
            own[labels[i]] = row
            for j in range(starts[labels[i]], starts[labels[i] + 1]):
                node = lineages[j]
                nodes[0, node] += true[node] != row
                true[node], firsts[levels[node]] = row, _MISS
        for place in range(ranked.shape[1]):
            code = ranked[row, place]
            if code < 0 or (place >= _MISS and not chosen[row, place]):
                continue
            if own[code] == row:
                firsts[0] = min(firsts[0], place)
            for j in range(starts[code], starts[code + 1]):
                node = lineages[j]
                if true[node] == row:
                    firsts[levels[node]] = min(firsts[levels[node]], place)
                if chosen[row, place] and said[node] != row:
                    said[node] = row
                    nodes[1, node] += 1
                    nodes[2, node] += true[node] == row
                if place == 0:
                    named[row, j - starts[code] + 1], right[row, j - starts[code] + 1] = node, true[node] == row
        named[row, 0], right[row, 0] = ranked[row, 0], firsts[0] == 0
        for level in range(len(firsts)):
            if firsts[level] >= 0:
                ranks[level, firsts[level]] += 1
