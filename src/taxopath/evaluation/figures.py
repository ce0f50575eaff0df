"""The figures of a set of answers, overall and on each level."""

from typing import Any

import numpy as np

from taxopath.calibration import Calibration, Scores
from taxopath.decoding import Answers
from taxopath.evaluation.metrics import Tally, calibration_error
from taxopath.taxonomy import NodeSets, Taxonomy

TOP_K = (1, 3, 5)


def figures(
    answers: Answers, labels: NodeSets, calibration: Calibration, taxonomy: Taxonomy, areas: np.ndarray | None = None
) -> dict[str, Any]:
    """A row with no answer counts as wrong. `areas` holds each node's AUROC, if that was measured."""
    n_rows, truth = len(answers.nodes), taxonomy.with_ancestors(labels)
    tally = Tally.of(truth, taxonomy.with_ancestors(answers.labels), len(taxonomy))

    def summary(nodes: np.ndarray, ranks: np.ndarray, error: float | None) -> dict[str, Any]:
        """`ranks` holds, for each row that counts, the place of its first right code, from 1."""
        values = {
            "micro_f1": tally.among(nodes).micro_f1(),
            "macro_f1": tally.among(nodes).macro_f1(),
            "exact": np.mean(ranks == 1),
            "calibration_error": error,
        }
        if areas is not None:
            values["macro_auroc"] = None if np.isnan(areas[nodes]).all() else np.nanmean(areas[nodes])
        rounded = {name: None if value is None else round(float(value), 4) for name, value in values.items()}
        return {"rows": len(ranks), **rounded, "top_k": {str(k): round(float(np.mean(ranks <= k)), 4) for k in TOP_K}}

    best = answers.nodes[:, : max(TOP_K)]
    rows, places = np.nonzero(best >= 0)
    own = labels.holds(rows, best[rows, places])
    confident = ~np.isnan(answers.confidences[:, 0])
    ranks = _first_ranks(n_rows, rows[own], places[own])
    error = calibration_error(answers.confidences[confident, 0], ranks[confident] == 1)
    overall = summary(np.ones(len(taxonomy), bool), ranks, error)

    # One entry for each node on the path of each of a row's best codes.
    paths = taxonomy.lineages.take(best[rows, places])
    rows, places, right = rows[paths.rows], places[paths.rows], truth.holds(rows[paths.rows], paths.ids)
    summed, shares = Scores(*answers[:3]).by_node(taxonomy)
    chances = calibration.on_path(shares[summed.find(rows, paths.ids)], answers.traits[rows])
    chances[taxonomy.covers(paths.ids, answers.hints[rows])] = 1
    levels = []
    for level in np.unique(taxonomy.levels[truth.ids]).tolist():
        here = taxonomy.levels[paths.ids] == level
        ranks = _first_ranks(n_rows, rows[here & right], places[here & right])
        reaching = np.unique(truth.rows[taxonomy.levels[truth.ids] == level])
        first = here & (places == 0) & confident[rows]
        error = calibration_error(chances[first], right[first])
        levels.append({"level": level, **summary(taxonomy.levels == level, ranks[reaching], error)})
    return {**overall, "answered": round(float(np.mean(answers.chosen[:, 0])), 4), "levels": levels}


def _first_ranks(n_rows: int, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    ranks = np.full(n_rows, max(TOP_K) + 1)
    np.minimum.at(ranks, rows, places + 1)
    return ranks
