"""Judge a trained model on labelled rows."""

import logging
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from taxopath.errors import TaxopathError, counted, listed
from taxopath.evaluation.figures import figures
from taxopath.evaluation.metrics import Auroc
from taxopath.methods.base import Examples
from taxopath.model import Model, in_slices
from taxopath.progress import Advance
from taxopath.taxonomy import NodeSets
from taxopath.text import fingerprints

logger = logging.getLogger(__name__)


def evaluate(
    model: Model,
    examples: Examples,
    hints: np.ndarray,
    where: Callable[[int], str],
    threads: int,
    advance: Advance,
    *,
    auroc: bool = True,
) -> dict[str, Any]:
    """Figures without hints, and apart from them those with. `where` names a row's place for messages."""
    unlabelled = examples.labels.sizes == 0
    trained = np.isin(fingerprints(examples.texts, threads), model.seen) & ~unlabelled
    rows = np.flatnonzero(~unlabelled & ~trained)
    left_out = {"unlabelled": int(unlabelled.sum()), "in_training_data": int(trained.sum())}
    reasons = [f"{counted(n, 'row')} {why}" for n, why in zip(left_out.values(), _REASONS, strict=True) if n]
    if not len(rows):
        found = f"the data has {listed(reasons)}" if reasons else "the data has no rows"
        raise TaxopathError(f"Nothing is left to evaluate: {found}. Give labelled rows that the model has not seen.")
    if reasons:
        logger.warning("Left out: %s.", listed(reasons))

    (texts, labels), hints = examples.take(rows), hints[rows]
    no_hints, truth = np.full(len(rows), -1, np.int32), model.taxonomy.with_ancestors(labels)
    areas = node_areas(model, Examples(texts, truth), threads, advance) if auroc else None
    result = figures(model.answer(texts, no_hints, threads), labels, model.calibration, model.taxonomy, areas)
    result["left_out"] = left_out
    if (hints >= 0).any():
        contrary = rows[(hints >= 0) & ~truth.holds(np.arange(len(rows)), hints)]
        if len(contrary):
            places = listed([*map(where, contrary[:8].tolist()), *contrary[8:]])
            logger.warning("The hint contradicts the label in %s: %s.", counted(len(contrary), "row"), places)
        result["with_hints"] = figures(model.answer(texts, hints, threads), labels, model.calibration, model.taxonomy)
    return result


_REASONS = ("with no label", "that the model was trained on")


def node_areas(model: Model, examples: Examples, threads: int, advance: Advance) -> np.ndarray:
    """Each node's AUROC by its summed share. The rows are scored twice, so that no rows-by-nodes array is held."""
    (texts, truth), taxonomy = examples, model.taxonomy
    wins, lock = np.zeros(len(taxonomy)), threading.Lock()

    def shares(rows: slice) -> tuple[NodeSets, np.ndarray]:
        part = texts[rows]
        advance(len(part) / (2 * len(texts)))
        return model.score_all(part, np.full(len(part), -1, np.int32)).by_node(taxonomy)

    def true_shares(rows: slice) -> np.ndarray:
        nodes, sums = shares(rows)
        own = truth.take(np.arange(rows.start, rows.stop))
        dense = np.empty((len(own.sizes), len(taxonomy)), np.float32)
        dense[nodes.rows, nodes.ids] = sums  # every node lies above some end node
        return dense[own.rows, own.ids]

    def add_wins(rows: slice) -> None:
        nodes, sums = shares(rows)
        more = auroc.wins(nodes.ids, sums)
        with lock:
            wins[:] += more

    auroc = Auroc(truth.ids, np.concatenate(in_slices(true_shares, texts, len(taxonomy), threads)), len(taxonomy))
    in_slices(add_wins, texts, len(taxonomy), threads)
    return auroc.areas(wins, len(texts))
