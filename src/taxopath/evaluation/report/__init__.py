"""One HTML file on a model, or on several, that opens offline."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from taxopath.errors import TaxopathError, whole_number
from taxopath.evaluation.findings import findings
from taxopath.evaluation.testing import Evaluation
from taxopath.formats.sources import AnyPath, source_name
from taxopath.formats.writers import check_target
from taxopath.runtime.atomic import replacing, scratch
from taxopath.runtime.extras import require_extras
from taxopath.taxonomy import Taxonomy

MAX_MISTAKES = 500


class Subject(NamedTuple):
    """A model that the report is about."""

    name: str
    figures: dict[str, Any]
    findings: dict[str, Any]


def check_report(path: AnyPath | None, mistakes: int) -> None:
    """Refuse now what would otherwise fail after the work."""
    whole_number("The number of mistakes", mistakes, 0, MAX_MISTAKES)
    if path is None:
        if mistakes:
            raise TaxopathError("Mistakes are shown in a report. Add --report FILE.html (report= in Python).")
        return
    require_extras("A report", "plots")
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise TaxopathError(f"{source_name(path)}: a report is a web page. End its name with .html.")
    check_target(Path(path), source_name(path), ())
    with _writing(path), scratch(Path(os.path.realpath(path)).parent) as folder:
        Path(folder, Path(path).name).touch()


def report_on_model(
    path: AnyPath, evaluation: Evaluation, facts: dict[str, Any], figures: dict[str, Any], n_mistakes: int
) -> None:
    """`facts` is the model's description."""
    subject, sample = Subject(facts["method"], figures, findings(evaluation, n_mistakes)), evaluation.sample
    rows = {mistake["row"]: int(sample.places.searchsorted(mistake["row"])) for mistake in subject.findings["mistakes"]}
    quoted = {place: (sample.ids[row], sample.texts.row(row, named=True)) for place, row in rows.items()}
    _write(path, [subject], evaluation.model.taxonomy, quoted, model=facts, comparison=None)


def report_on_comparison(
    path: AnyPath, comparison: dict[str, Any], subjects: Sequence[Subject], taxonomy: Taxonomy, texts: pl.DataFrame
) -> None:
    """`texts` are those of the rows that the subjects were tested on."""
    rows = {mistake["row"] for subject in subjects for mistake in subject.findings["mistakes"]}
    quoted = {row: ("", texts.row(row, named=True)) for row in rows}
    _write(path, subjects, taxonomy, quoted, model=None, comparison=comparison)


def _write(
    path: AnyPath, subjects: Sequence[Subject], taxonomy: Taxonomy, quoted: Mapping[int, Any], **more: Any
) -> None:
    """`quoted` has the id and fields of each row that is shown as a mistake. The page gets no other text."""
    from taxopath.evaluation.report.page import render

    page = render(subjects=subjects, taxonomy=taxonomy, quoted=quoted, **more)
    with _writing(path), replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


@contextmanager
def _writing(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TaxopathError(
            f"{source_name(path)}: cannot be written ({error.strerror}). Choose another name or place."
        ) from None
