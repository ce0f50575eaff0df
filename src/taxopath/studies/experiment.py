"""The library's door to comparisons and to the papers' experiments."""

from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from taxopath.classifier import Progress
from taxopath.errors import TaxopathError, checked_seed, whole_number
from taxopath.evaluation.report import check_report
from taxopath.examples import read_examples
from taxopath.runtime.extras import require_extras
from taxopath.runtime.kernels import thread_count
from taxopath.studies import titles as title_paper
from taxopath.studies.comparison import compare
from taxopath.studies.report import Report
from taxopath.studies.runner import Runner
from taxopath.studies.splits import Rows
from taxopath.taxonomy import Taxonomy

MAX_FOLDS = 100
Status = Callable[[str], None]


class Experiment:
    """Labelled documents on which many models are trained and judged, all on the same rows.

    The parameters are those of `Classifier` and its `fit`; `test` holds documents and labels to report on. Without
    `valid` or `test`, such rows are set aside. In `settings`, `KEY` is for every method that has it and `METHOD.KEY`
    for one. Finished runs are logged in a folder, and the same call does only those that it lacks. A run that fails
    is listed under `failed` in the result.
    """

    def __init__(
        self,
        documents: Any,
        labels: Any,
        *,
        taxonomy: Taxonomy | str | PathLike[str] | None = None,
        valid: tuple[Any, Any] | None = None,
        test: tuple[Any, Any] | None = None,
        fields: Sequence[str] | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._seed, self._threads = checked_seed(random_state), thread_count(n_jobs)
        tree, examples, others = read_examples(documents, labels, taxonomy, fields, validation=valid, testing=test)
        self._rows = Rows(tree, examples, *others)

    def compare(
        self,
        methods: Sequence[str],
        settings: Mapping[str, Any] | None = None,
        *,
        by: str = "micro_f1",
        folds: int = 1,
        auroc: bool = False,
        log: str | PathLike[str] | None = None,
        wandb: str | None = None,
        report: str | PathLike[str] | None = None,
        mistakes: int = 0,
        progress: Progress | None = None,
        status: Status | None = None,
    ) -> dict[str, Any]:
        """Each method's figures, ready for JSON. Settings that are lists span a grid, in which each method's best
        point is chosen `by` a measure on the validation rows. `wandb` names a project of Weights & Biases.
        `report` and `mistakes` are as in `Classifier.evaluate`."""
        check_report(report, mistakes)
        rows, seed, folds = self._rows, self._seed, whole_number("The number of folds", folds, 1, MAX_FOLDS)
        splits = rows.folds(folds, 0.1, seed) if folds > 1 else [rows.split(0.1, seed)]
        runner = Runner(None if log is None else Path(log), self._threads, progress, status)
        return compare(splits, _several(methods), settings, by, auroc, wandb, report, mistakes, seed, runner)

    def reproduce_hmt(
        self,
        folder: str | PathLike[str],
        *,
        budget: float = 5,
        studies: Collection[int] | None = None,
        sample: int = 50_000,
        settings: Mapping[str, Any] | None = None,
        train: bool = True,
        progress: Progress | None = None,
        status: Status | None = None,
    ) -> dict[str, Any]:
        """Write the proposal paper's studies, 1 to 6, into `folder`.

        Each network trains for `budget` minutes. Those of study 5 get a quarter of that, and `sample` training rows.
        With `train=False`, the report covers the runs that the folder holds.
        """
        require_extras("Reproducing this paper", "neural", "plots")
        from taxopath.studies.hmt import reproduce

        chosen, sample = _numbers("A study", studies, 6), whole_number("The sample", sample, 10, 10**9)
        report = Report(Path(folder), "The HMT paper's experiments")
        runner = Runner(report.folder, self._threads, progress, status, train=train)
        split = self._rows.split(0.1, self._seed)
        return reproduce(split, chosen, _minutes(budget), sample, settings, self._seed, runner, report)

    def reproduce_titles(
        self,
        folder: str | PathLike[str],
        *,
        budget: float = 0.5,
        tables: Collection[int] | None = None,
        folds: int = 10,
        beside: Sequence[str] = (),
        titles: Sequence[str] = (),
        settings: Mapping[str, Any] | None = None,
        train: bool = True,
        progress: Progress | None = None,
        status: Status | None = None,
    ) -> dict[str, Any]:
        """Write the title paper's tables, 1 to 4, and its saliency figure into `folder`.

        Each network trains for `budget` minutes, and table 1 has `folds`. `linear` and the methods `beside` stand
        next to the paper's. The figure shows `titles`, or else invented ones. `train` is as in `reproduce_hmt`.
        """
        chosen, folds = _numbers("A table", tables, 4), whole_number("The number of folds", folds, 1, MAX_FOLDS)
        report = Report(Path(folder), "The title paper's experiments")
        runner = Runner(report.folder, self._threads, progress, status, train=train)
        plan = chosen, _minutes(budget), folds, _several(beside), _several(titles), settings
        return title_paper.reproduce(self._rows, *plan, self._seed, runner, report)


def _several(words: Sequence[str]) -> Sequence[str]:
    return [words] if isinstance(words, str) else words


def _numbers(name: str, chosen: Collection[int] | None, most: int) -> list[int]:
    return sorted({whole_number(f"{name}'s number", number, 1, most) for number in chosen or range(1, most + 1)})


def _minutes(budget: Any) -> float:
    if not isinstance(budget, Real) or not 0 < float(budget) < float("inf"):
        raise TaxopathError(f"The budget must be a number of minutes above 0, not {budget!r}.")
    return float(budget)
