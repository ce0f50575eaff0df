"""What users get for each document: the table of answers, and every option that adds to it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from taxopath.answers.checks import check_columns
from taxopath.answers.explanations import explain
from taxopath.answers.panels import Panels
from taxopath.answers.paths import Paths
from taxopath.answers.precision import Promise, shown_first
from taxopath.answers.table import AnswerTable, no_less_than_answer, note_cuts
from taxopath.decoding import Answers
from taxopath.errors import TaxopathError, whole_number
from taxopath.model import Model

MAX_TOP_K = 100


@dataclass(frozen=True)
class Options:
    """As in `Classifier.classify`."""

    top_k: int = 1
    precision: float | None = None
    shorten: bool = True
    explain: bool = False
    group_by: int | str | None = None
    levels: bool = False

    def __post_init__(self) -> None:
        whole_number("top_k", self.top_k, 1, MAX_TOP_K)
        if self.precision is not None and not (isinstance(self.precision, Real) and 0 < self.precision < 1):
            raise TaxopathError(f"The precision must lie between 0 and 1, as in 0.9, not {self.precision!r}.")
        if not isinstance(self.group_by, int | np.integer | str | None):
            raise TaxopathError("Group by a level's number, or by the name of a column of the code list.")


class Answerer:
    """Keeps what the options need of one model. Several threads may use it at once."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._table, self.paths = AnswerTable(model.taxonomy, model.facts["calibrated"]), Paths(model)
        self.panels = lru_cache(16)(lambda group_by: Panels(model, group_by))
        self.promise = lru_cache(64)(self._learn_promise)

    def __reduce__(self) -> tuple[Any, ...]:
        return Answerer, (self._model,)

    def columns(
        self,
        documents: pl.DataFrame,
        texts: pl.DataFrame,
        hints: np.ndarray,
        checked: pl.Series | None,
        options: Options,
        threads: int,
        *,
        show_hints: bool,
    ) -> dict[str, pl.Series]:
        """The columns from `predicted` on. `checked` holds codes to check, as they were written."""
        model = self._model
        panels = None if options.group_by is None else self.panels(options.group_by)
        promise = options.precision and self.promise(options.precision, options.shorten, options.group_by)
        whole = shown = model.answer(texts, hints, threads, options.top_k)
        if options.top_k > 1 and model.decoder.most_labels == 1:
            whole = shown = whole._replace(confidences=_as_rivals(whole.confidences))
        notes, more = None, {}
        if panels:
            ranked, chances = panels.ranked(whole)
            notes = panels.notes(ranked)
            if promise:
                kept, _, doubts = promise.apply(panels.steps(whole, ranked, chances))
                notes = doubts.zip_with(doubts != "", notes)
                ranked, chances = shown_first(kept, chances[:, 0], ranked, chances)
            more = panels.columns(whole, ranked, chances)
        elif promise:
            kept, chances, notes = promise.apply(self.paths.steps(whole, options.shorten))
            chances = no_less_than_answer(chances[:, None], whole)[:, 0]
            nodes, confidences = shown_first(kept, chances, whole.nodes, whole.confidences)
            shown = whole._replace(nodes=nodes, confidences=confidences, chosen=kept[:, None] >= 0)

        columns = self._table.build(shown, options.top_k, notes, show_hints=show_hints) | more
        if (cut := model.method.cut_fields(texts)) is not None:
            columns["note"] = note_cuts(columns["note"], cut, texts.columns)
        if checked is not None:
            columns |= check_columns(model, checked, whole, texts, threads)
        if options.levels:
            path = self.paths.to(shown.nodes[:, 0], whole)
            columns["levels"] = self._table.levels(path._replace(chances=no_less_than_answer(path.chances, whole)))
        if options.explain:
            columns |= explain(model, documents, texts, shown.nodes[:, 0], hints, threads)
        return columns

    def _learn_promise(self, precision: float, shorten: bool, group_by: int | str | None) -> Promise:
        model, held = self._model, self._held_answers
        taxonomy, labels = model.taxonomy, model.held_aside.labels
        if group_by is None:
            steps = self.paths.steps(held, shorten)
            truth = taxonomy.with_ancestors(labels) if shorten else labels
        else:
            panels = self.panels(group_by)
            steps, truth = panels.steps(held, *panels.ranked(held)), panels.of(labels)
        right = truth.holds(np.arange(len(held.nodes))[:, None], steps.choices) & model.facts["calibrated"]
        return Promise(float(precision), steps, right, of_panels=group_by is not None)

    @cached_property
    def _held_answers(self) -> Answers:
        """What the held-aside rows were answered, each by a model that had not learned from it."""
        model, held = self._model, self._model.held_aside
        scores = model.calibration.sharpen(held.ranking, held.hints, held.rounds)
        return model.decoder.decode_held(scores, held, model.calibration, model.taxonomy)


def _as_rivals(confidences: np.ndarray) -> np.ndarray:
    """Where a document has one label, an alternative's chance is at most what the better codes leave."""
    return np.minimum(confidences, (1 - confidences.cumsum(axis=1) + confidences).clip(0))
