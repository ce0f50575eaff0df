"""The library's front door: an estimator with scikit-learn's habits and no need of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from taxopath import storage
from taxopath.answers import Answerer, Options
from taxopath.errors import NotFittedError, TaxopathError, checked_seed, listed
from taxopath.evaluation.report import check_report, report_on_model
from taxopath.evaluation.testing import Batch, Evaluation, add_unseen
from taxopath.examples import codes_to_check, paired, read_examples, read_for_model, wanted_fields
from taxopath.fields import texts_for
from taxopath.formats.columns import TEXT
from taxopath.formats.labels import resolve_hints, resolve_labels
from taxopath.formats.writers import with_kept
from taxopath.methods import method_class
from taxopath.methods.base import Run, in_slices, no_hints
from taxopath.methods.checkpoints import clear_checkpoints
from taxopath.model import Model
from taxopath.runtime.kernels import thread_count
from taxopath.runtime.pipeline import read_ahead
from taxopath.runtime.progress import tracking
from taxopath.taxonomy import Taxonomy
from taxopath.training import train

#: Called now and then with the share of the work that is done, perhaps from another thread.
Progress = Callable[[float], None]
_PARAMETERS = ("taxonomy", "method", "fields", "settings", "random_state", "n_jobs")


class Classifier:
    """Files documents under a taxonomy.

    `documents` is always a list of strings, a list of dicts, or a Polars, pandas or Arrow table. `labels` holds, for
    each document, a code, a list of codes, or codes joined by `"; "`. `hints` is one node for all documents or one for
    each; a document's own `hint` field comes first.

    Without a `taxonomy`, the labels give one. `fields` chooses the text, `settings` are the method's, and `n_jobs`
    limits the threads, which changes no result but the rounding in a network's training.
    """

    def __init__(
        self,
        taxonomy: Taxonomy | str | PathLike[str] | None = None,
        method: str = "linear",
        *,
        fields: Sequence[str] | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.taxonomy = taxonomy
        self.method = method
        self.fields = fields
        self.settings = settings
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        documents: Any,
        labels: Any,
        *,
        valid: tuple[Any, Any] | None = None,
        checkpoints: str | PathLike[str] | None = None,
        progress: Progress | None = None,
        status: Callable[[str], None] | None = None,
    ) -> Self:
        """Learn afresh. `valid` holds documents and labels to calibrate on; without it, some rows are set aside.

        A method that trains for long keeps its state in the folder `checkpoints`, and resumes from it when given the
        same data and settings. It also tells `status` its loss.
        """
        settings = method_class(self.method).settings_class.parse(self.settings or {})
        seed = checked_seed(self.random_state)
        taxonomy, examples, [checks] = read_examples(documents, labels, self.taxonomy, self.fields, validation=valid)
        with tracking(progress) as advance:
            folder = Path(checkpoints) if checkpoints else None
            run = Run(seed, self._threads, advance, status or (lambda words: None), checks, folder)
            return self._adopt(train(taxonomy, examples, self.method, settings, run))

    def classify(
        self,
        documents: Any,
        hints: Any = None,
        *,
        top_k: int = 1,
        precision: float | None = None,
        shorten: bool = True,
        explain: bool = False,
        check: Any = None,
        group_by: int | str | None = None,
        levels: bool = False,
    ) -> pl.DataFrame:
        """The table of answers, one row for each document. `top_k` adds the next best codes.

        With `precision`, an answer goes only as deep as can be trusted; if not to `shorten`, it is whole or empty.
        `explain` adds the words behind it, and `levels` its path with a confidence for each level. `check` holds codes
        to judge, or names the documents' column of them. `group_by` adds panels: a level, or a column of the code
        list. The precision then applies to the panel.
        """
        options = Options(top_k, precision, shorten, explain, group_by, levels)
        frame, texts, hint_ids = self._prepare(documents, hints)
        shown = next((name for name in ("title", TEXT) if name in frame), None)
        title = frame[shown] if shown else pl.Series([""]).new_from_index(0, len(frame))
        checked, hinted = codes_to_check(check, documents, frame), hints is not None or "hint" in frame
        columns = self._answerer.columns(frame, texts, hint_ids, checked, options, self._threads, show_hints=hinted)
        return with_kept(pl.DataFrame({"id": frame["id"], "title": title, **columns}), frame)

    def panels(self, group_by: int | str) -> dict[str, tuple[str, str]]:
        """For each code, its panel and the panel's name; both are empty if it has none."""
        self._fitted  # noqa: B018 (it refuses an untrained model)
        return self._answerer.panels(Options(group_by=group_by).group_by).by_code()

    def predict(self, documents: Any, hints: Any = None) -> np.ndarray:
        """The best code for each document, or `""` for no answer."""
        _, texts, hint_ids = self._prepare(documents, hints)
        return self._codes[self._fitted.answer(texts, hint_ids, self._threads).nodes[:, 0]]

    def predict_proba(self, documents: Any, hints: Any = None) -> np.ndarray:
        """(documents, `classes_`): each end node's share. A row sums to 1, in equal parts if it gets no answer."""
        _, texts, hint_ids = self._prepare(documents, hints)
        model, ends = self._fitted, self._fitted.method.ends
        result, columns = np.zeros((len(texts), len(ends)), np.float32), np.zeros(len(model.taxonomy), np.int64)
        columns[ends] = np.arange(len(ends))

        def fill(rows: slice) -> None:
            nodes, shares, _ = model.score_all(texts[rows], hint_ids[rows])
            result[rows][np.nonzero(nodes >= 0)[0], columns[nodes[nodes >= 0]]] = shares[nodes >= 0]

        in_slices(fill, texts, len(ends), self._threads)
        return result

    def predict_node_proba(self, documents: Any, hints: Any = None) -> np.ndarray:
        """(documents, `taxonomy_.codes`): the chance that each node is on a true path. No child exceeds its parent."""
        _, texts, hint_ids = self._prepare(documents, hints)
        model = self._fitted
        result = np.zeros((len(texts), len(model.taxonomy)), np.float32)

        def fill(rows: slice) -> None:
            scores = model.score_all(texts[rows], hint_ids[rows])
            nodes, shares = scores.by_node(model.taxonomy)
            result[rows][nodes.rows, nodes.ids] = model.calibration.on_path(shares, scores.traits[nodes.rows])

        in_slices(fill, texts, len(model.taxonomy), self._threads)
        hinted = np.flatnonzero(hint_ids >= 0)
        given = model.taxonomy.lineages.take(hint_ids[hinted])
        result[hinted[given.rows], given.ids] = 1
        return result

    def score(self, documents: Any, labels: Any) -> float:
        """The share of labelled documents whose best code is one of their own. Hints are ignored."""
        model = self._fitted
        texts = texts_for(read_for_model(documents, model.fields, self.fields), model.fields)
        labels = list(labels) if isinstance(labels, Iterator) else labels
        _, truth = paired(texts, resolve_labels(labels, model.taxonomy, skip_unknown=self.taxonomy is None)[1])
        best = model.answer(texts, no_hints(texts), self._threads).nodes[:, 0]
        # With no taxonomy given, a fold may meet labels that it never saw. They are mistakes, not bad input.
        given = resolve_labels(labels, None)[1] if self.taxonomy is None and not truth.sizes.all() else truth
        return float(truth.holds(np.arange(len(texts)), best).sum() / max(np.count_nonzero(given.sizes), 1))

    def evaluate(
        self,
        documents: Any,
        labels: Any = None,
        hints: Any = None,
        *,
        auroc: bool = True,
        report: str | PathLike[str] | None = None,
        mistakes: int = 0,
        progress: Progress | None = None,
    ) -> dict[str, Any]:
        """Every figure, overall and on each level. Rows that the model was trained on are left out.

        Without `labels`, `documents` is what `read_documents` or `iter_documents` gave; batches keep memory flat.
        AUROC takes a score for every node, which is most of the cost; `auroc=False` leaves it out. `report` names an
        HTML file to write. It quotes no document, unless it is to show a number of `mistakes`.
        """
        model = self._fitted
        check_report(report, mistakes)
        evaluation = Evaluation(model, self._threads, sampled=auroc or report is not None)

        def batch(documents: Any, labels: Any) -> Batch:
            frame, texts, hint_ids = self._prepare(documents, hints)
            return Batch(paired(texts, resolve_labels(labels, model.taxonomy)[1]), hint_ids, frame)

        batches = read_ahead(batch(*pair) for pair in _labelled(documents, labels))
        with tracking(progress) as advance, closing(batches):
            left_out = add_unseen(evaluation, batches)
            figures = evaluation.figures(advance, auroc=auroc) | {"left_out": left_out}
            if report is not None:
                report_on_model(report, evaluation, self.describe(), figures, mistakes)
        return figures

    def describe(self) -> dict[str, Any]:
        """What the model holds and how it did on held-aside rows, ready for JSON."""
        model = self._fitted
        return {
            **deepcopy(model.facts),
            "version": self._version,
            "settings": asdict(model.method.settings),
            "fields": list(model.fields),
            "nodes": len(model.taxonomy),
            "depth": model.taxonomy.depth,
            "most_labels": model.decoder.most_labels,
        }

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model whole or not at all. A folder that holds anything but a model is refused."""
        self._version: str | None = storage.save(self._fitted, folder)

    check_destination = staticmethod(storage.check_destination)
    clear_checkpoints = staticmethod(clear_checkpoints)

    @classmethod
    def load(cls, folder: str | PathLike[str] | None = None, *, n_jobs: int | None = None) -> Self:
        """Open a saved model, or with no `folder` the built-in one."""
        model, version = storage.load(storage.BUILT_IN if folder is None else folder)
        settings, facts = asdict(model.method.settings), model.facts
        loaded = cls(model.taxonomy, facts["method"], settings=settings, random_state=facts["seed"], n_jobs=n_jobs)
        return loaded._adopt(model, version)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PARAMETERS}

    def set_params(self, **params: Any) -> Self:
        """One of the method's settings is reached as `settings__name`."""
        for name, value in params.items():
            if name.startswith("settings__"):
                self.settings = {**(self.settings or {}), name.removeprefix("settings__"): value}
            elif name in _PARAMETERS:
                setattr(self, name, value)
            else:
                raise TaxopathError(f'Classifier has no parameter "{name}". It has {listed(_PARAMETERS)}.')
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(one_d_array=True, string=True, dict=True),
        )

    def __repr__(self) -> str:
        return f"Classifier(taxonomy={self.taxonomy!r}, method={self.method!r})"

    def _adopt(self, model: Model, version: str | None = None) -> Self:
        self._model, self._version, self._answerer = model, version, Answerer(model)
        self._codes = np.array([*model.taxonomy.codes, ""], object)
        self.taxonomy_ = model.taxonomy
        #: The codes at which a path may end, sorted: every leaf, and the inner nodes that were some row's label.
        self.classes_ = self._codes[model.method.ends]
        #: The text fields to read, or None if the model takes any text as one.
        self.fields_ = wanted_fields(model.fields)
        return self

    @property
    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError("This Classifier is not trained yet. Call fit(), or Classifier.load().")
        return self._model

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def _prepare(self, documents: Any, hints: Any) -> tuple[pl.DataFrame, pl.DataFrame, np.ndarray]:
        """The documents as a frame, their text in the model's fields, and each row's hint."""
        model = self._fitted
        frame = read_for_model(documents, model.fields, self.fields)
        hint_ids = resolve_hints(hints, model.taxonomy, len(frame))
        if "hint" in frame:
            own = resolve_hints(frame["hint"], model.taxonomy, len(frame))
            hint_ids = np.where(own >= 0, own, hint_ids)
        return frame, texts_for(frame, model.fields), hint_ids


def _labelled(documents: Any, labels: Any) -> Iterator[tuple[Any, Any]]:
    """Batches of documents, each with its labels."""
    if labels is not None:
        yield documents, labels
        return
    for batch in documents if isinstance(documents, Iterator | list) else [documents]:
        if not (isinstance(batch, pl.DataFrame) and "label" in batch):
            raise TaxopathError("There are no labels. Give them, or read a file that has them with iter_documents().")
        yield batch, batch["label"]
