"""Judge a trained model on labelled rows, a batch at a time."""

import logging
from collections.abc import Iterable
from functools import reduce
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from taxopath.decoding import Answers
from taxopath.errors import TaxopathError, counted, listed
from taxopath.evaluation.auroc import node_areas
from taxopath.evaluation.figures import Counts
from taxopath.evaluation.sample import Sample, Sampler
from taxopath.methods.base import Examples, no_hints
from taxopath.model import Model
from taxopath.runtime.kernels import in_parallel, slices
from taxopath.runtime.progress import Advance
from taxopath.taxonomy import NodeSets
from taxopath.text import fingerprints

logger = logging.getLogger(__name__)
_REASONS = {"unlabelled": "with no label", "in_training_data": "that the model was trained on"}
_PLACES_NAMED = 8
_STEP_ROWS = 50_000
_COUNTED_ROWS = 8_000


class Evaluation:
    """What is known of a model after the rows so far: counts of them all and, if `sampled`, some of them whole."""

    def __init__(self, model: Model, threads: int, *, sampled: bool) -> None:
        self.model, self.threads, self.sampler = model, threads, Sampler() if sampled else None
        self.counts: Counts | None = None
        #: The counts if rows are given their hints, from the first row on that has one.
        self.hinted: Counts | None = None
        #: The time that the answers without hints took.
        self.seconds = 0.0

    def add(self, examples: Examples, hints: np.ndarray | None = None, ids: pl.Series | None = None) -> None:
        for start in range(0, len(examples.texts), _STEP_ROWS):
            rows = np.arange(start, min(start + _STEP_ROWS, len(examples.texts)))
            texts, labels, before = examples.texts[start : start + _STEP_ROWS], examples.labels.take(rows), self.counts
            began = perf_counter()
            answers = self.model.answer(texts, no_hints(texts), self.threads)
            self.seconds += perf_counter() - began
            counts = self.count(answers, labels)
            self.counts = counts.plus(before)
            if hints is not None and (hints[rows] >= 0).any():
                guided = self.count(self.model.answer(texts, hints[rows], self.threads), labels)
                self.hinted = guided.plus(self.hinted or before)
            elif self.hinted:
                self.hinted = counts.plus(self.hinted)
            if self.sampler:
                own = pl.Series("id", [""]).new_from_index(0, len(rows)) if ids is None else ids[rows]
                self.sampler.add(own, texts, labels, answers)

    def count(self, answers: Answers, labels: NodeSets) -> Counts:
        def count(rows: slice) -> Counts:
            own = Answers(*(column[rows] for column in answers)), labels.take(np.arange(rows.start, rows.stop))
            return Counts.of(*own, self.model.calibration, self.model.taxonomy)

        parts = slices(np.ones(len(answers.nodes)), _COUNTED_ROWS)
        return reduce(Counts.plus, in_parallel(count, parts, self.threads))

    def figures(self, advance: Advance = lambda done: None, *, auroc: bool = False) -> dict[str, Any]:
        """Those without hints, and apart from them any with. AUROC needs the sample."""
        assert self.counts
        taxonomy, areas, more = self.model.taxonomy, None, {}
        if auroc:
            areas, more["auroc"] = node_areas(self.model, self.sample, self.threads, advance)
        if self.hinted:
            more["with_hints"] = self.hinted.figures(taxonomy)
        return self.counts.figures(taxonomy, areas) | more

    @property
    def sample(self) -> Sample:
        assert self.sampler
        return self.sampler.sample()


class Batch(NamedTuple):
    examples: Examples
    hints: np.ndarray
    #: The documents as they were read, for their ids and places.
    frame: pl.DataFrame

    def where(self, row: int) -> str:
        frame = self.frame
        return f"{frame['_source'][row]} line {frame['_line'][row]}" if "_line" in frame else f"row {row + 1}"


def add_unseen(evaluation: Evaluation, batches: Iterable[Batch]) -> dict[str, int]:
    """Add the labelled rows that the model was not trained on. Return how many others there were, by reason."""
    model, left_out, n_contrary, places = evaluation.model, dict.fromkeys(_REASONS, 0), 0, list[str]()
    for batch in batches:
        examples, hints, ids = batch.examples, batch.hints, batch.frame["id"]
        prints, labelled = fingerprints(examples.texts, evaluation.threads), examples.labels.sizes > 0
        trained = model.seen.take(model.seen.searchsorted(prints), mode="clip") == prints if len(model.seen) else False
        left_out["unlabelled"] += int(np.count_nonzero(~labelled))
        left_out["in_training_data"] += int(np.count_nonzero(labelled & trained))
        rows = np.flatnonzero(labelled & np.logical_not(trained))
        if len(rows) < len(prints):
            examples, hints, ids = examples.take(rows), hints[rows], ids[rows]
        evaluation.add(examples, hints, ids)
        if (hints >= 0).any():
            labels = examples.labels
            agreeing = np.bincount(labels.rows, model.taxonomy.covers(hints[labels.rows], labels.ids), len(rows))
            contrary = rows[(hints >= 0) & (agreeing == 0)]
            n_contrary += len(contrary)
            places += map(batch.where, contrary[: _PLACES_NAMED - len(places)].tolist())

    reasons = [f"{counted(n, 'row')} {_REASONS[why]}" for why, n in left_out.items() if n]
    if not evaluation.counts:
        found = f"the data has {listed(reasons)}" if reasons else "the data has no rows"
        raise TaxopathError(f"Nothing is left to evaluate: {found}. Give labelled rows that the model has not seen.")
    if reasons:
        logger.warning("Left out: %s.", listed(reasons))
    if n_contrary:
        places += [f"{n_contrary - len(places):,} more"] * (n_contrary > len(places))
        logger.warning("The hint contradicts the label in %s: %s.", counted(n_contrary, "row"), listed(places, 9))
    return left_out
