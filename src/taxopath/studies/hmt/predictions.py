"""What the studies keep of each model: the sets of nodes that it names for the test rows."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from taxopath.evaluation.metrics import Tally
from taxopath.evaluation.paths import true_hints
from taxopath.methods.base import Examples, no_hints
from taxopath.methods.per_node import PerNode
from taxopath.model import Model
from taxopath.runtime.kernels import in_parallel, slices
from taxopath.studies.log import Record
from taxopath.studies.runner import Probe
from taxopath.studies.splits import Split, sample
from taxopath.taxonomy import NodeSets
from taxopath.text import sizes

T = TypeVar("T")
#: The most levels that an expert gives.
MOST_GIVEN = 3
#: The most validation rows on which a threshold is tuned or a setting is judged.
TUNING_ROWS = 5000
_THRESHOLDS = np.array([1, 2, *range(5, 100, 5)], np.float32) / 100


def predicted(record: Record, given: int = 0) -> NodeSets:
    """The nodes named for each row, when an expert gave so many levels."""
    return NodeSets.of(record.arrays[f"sizes_{given}"].astype(np.int64), record.arrays[f"nodes_{given}"])


def _measure(model: Model, split: Split, threads: int, *, free: bool, hinted: bool, repaired: bool) -> Record:
    """`free` decodes as the paper does, `hinted` adds an expert's levels, and `repaired` the figures of the answer."""
    method, taxonomy, texts = model.method, model.taxonomy, split.test.texts
    most_given = min(MOST_GIVEN, taxonomy.depth - 1) if hinted else 0
    hints = [no_hints(texts), *true_hints(split.test.labels, taxonomy, most_given)]

    def answer(own: np.ndarray) -> NodeSets:
        return taxonomy.with_ancestors(model.answer(texts, own, threads).labels)

    def decode(own: np.ndarray) -> NodeSets:
        parts = _in_parts(lambda rows: method.free_paths(texts[rows], own[rows]), texts, 1000, threads) if free else []
        return NodeSets.join(found) if (found := [part for part in parts if part is not None]) else answer(own)

    facts: dict[str, object] = {}
    if free and isinstance(method, PerNode):
        threshold = _tune(method, sample(split.valid, TUNING_ROWS), threads)
        tuned, at_half = _above(method, texts, split.truth, threshold, threads)
        sets, facts = [tuned], {"threshold": round(float(threshold), 2), "at_half": _f1(at_half)}
    else:
        sets = list(map(decode, hints))
    facts["test"] = _f1(Tally.of(split.truth, sets[0], len(taxonomy)))
    if repaired:
        facts["repaired"] = _f1(Tally.of(split.truth, answer(hints[0]), len(taxonomy)))
    small = np.min_scalar_type(len(taxonomy))
    arrays = {f"sizes_{given}": own.sizes.astype(small) for given, own in enumerate(sets)}
    return Record(facts, arrays | {f"nodes_{given}": own.ids.astype(small) for given, own in enumerate(sets)})


AS_PUBLISHED = Probe("unrepaired", partial(_measure, free=True, hinted=False, repaired=True))
WITH_EXPERT = Probe("unrepaired, hinted", partial(_measure, free=True, hinted=True, repaired=True))
AS_ANSWERED = Probe("answers, hinted", partial(_measure, free=False, hinted=True, repaired=False))
BRIEFLY = Probe("unrepaired only", partial(_measure, free=True, hinted=False, repaired=False))


def _scores(method: PerNode, texts: pl.DataFrame) -> np.ndarray:
    """Each row's best node is raised to pass any threshold, as HARNN's authors have it."""
    scores = method.node_scores(texts).scores
    scores[np.arange(len(scores)), scores.argmax(axis=1)] = 1
    return scores


def _tune(method: PerNode, valid: Examples, threads: int) -> np.float32:
    """The threshold with the best micro-F1."""
    truth = method.taxonomy.with_ancestors(valid.labels)

    def count(rows: np.ndarray) -> list[np.ndarray]:
        scores, own = _scores(method, valid.texts[rows]), truth.take(rows)
        true, likely = scores[own.rows, own.ids], scores[scores >= _THRESHOLDS[0]]
        return [len(values) - np.searchsorted(np.sort(values), _THRESHOLDS) for values in (true, likely)]

    hits, named = np.sum(_in_parts(count, valid.texts, len(method.taxonomy), threads), axis=0)
    return _THRESHOLDS[::-1][np.argmax((hits / (named + len(truth.ids)))[::-1])]  # of equals, the highest


def _above(
    method: PerNode, texts: pl.DataFrame, truth: NodeSets, threshold: np.float32, threads: int
) -> tuple[NodeSets, Tally]:
    """The nodes that reach the threshold, and the tally of those that reach a half."""
    n_nodes = len(method.taxonomy)

    def name(rows: np.ndarray) -> tuple[NodeSets, Tally]:
        scores = _scores(method, texts[rows])
        cells = (np.divmod(np.flatnonzero(scores >= least), n_nodes) for least in (threshold, 0.5))
        tuned, half = (NodeSets.of(np.bincount(places, minlength=len(rows)), nodes) for places, nodes in cells)
        return tuned, Tally.of(truth.take(rows), half, n_nodes)

    parts, tallies = zip(*_in_parts(name, texts, n_nodes, threads), strict=True)
    return NodeSets.join(parts), Tally(*np.sum(tallies, axis=0))


def _in_parts(work: Callable[[np.ndarray], T], texts: pl.DataFrame, width: int, threads: int) -> list[T]:
    """Run `work` over rows that hold `width` scores each, in parts large enough to keep a GPU busy."""
    parts = slices(8 * sizes(texts) + width, 1 << 23)
    return in_parallel(work, [np.arange(rows.start, rows.stop) for rows in parts], threads)


def _f1(tally: Tally) -> dict[str, float]:
    return {"micro_f1": tally.micro_f1(), "macro_f1": tally.macro_f1()}
