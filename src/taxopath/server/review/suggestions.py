"""What the model in use says of an upload's rows. Nothing of it is stored, so a new model takes over at once."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import polars as pl

from taxopath import Classifier, Taxonomy, TaxopathError
from taxopath.server.review.database import Choice, Review
from taxopath.server.review.sheets import own_columns

ALTERNATIVES = 5
_SEPARATOR = "; "
_QUEUED = ("id", "title", "predicted", "confidence", "panel", "checked", "checked_probability", "verdict")
_SHOWN_CHARACTERS = 120


class Suggestions:
    """One model's answers, of which the latest few are remembered."""

    def __init__(self, classifier: Classifier, documents: Callable[[Review], pl.DataFrame]) -> None:
        self.classifier, self._documents = classifier, documents
        self.queue, self.trusted = lru_cache(8)(self._queue), lru_cache(16)(self._trusted)

    @property
    def groupings(self) -> list[str]:
        """What panels can be, the likeliest first: a column about panels, the levels with nodes below them, others."""
        taxonomy = self.classifier.taxonomy_
        about_panels = [name for name in taxonomy.columns if "panel" in name.lower()]
        return list(dict.fromkeys([*about_panels, *map(str, range(1, max(taxonomy.depth, 2))), *taxonomy.columns]))

    def row(self, review: Review, row: int) -> dict[str, Any]:
        documents = self._documents(review).slice(row, 1)
        readable = self._readable(documents)
        answer = self.classifier.classify(readable, top_k=ALTERNATIVES, explain=True, levels=True)
        cells = {
            name: str(cell) for name, cell in own_columns(documents).row(0, named=True).items() if cell is not None
        }
        texts = readable.select(_fields(readable)).row(0, named=True)
        return {"line": documents["_line"][0], "texts": texts, "cells": cells, "answer": answer.row(0, named=True)}

    def _queue(self, review: Review, group_by: str) -> pl.DataFrame:
        """One short row for each document: enough to list, sort and count them."""
        documents = self._readable(self._documents(review))
        answers = self.classifier.classify(documents, group_by=group_by)
        title = pl.select(pl.coalesce(documents[name].replace("", None) for name in _fields(documents))).to_series()
        answers = answers.with_columns(title=title.fill_null("").str.head(_SHOWN_CHARACTERS))
        return answers.select(name for name in _QUEUED if name in answers)

    def _trusted(self, review: Review, precision: float, disputed: bool) -> tuple[list[Choice], str]:
        """The whole answers that meet a precision, and the commonest reason why the others do not. `disputed`
        includes the rows whose applicant chose another branch."""
        answers = self.classifier.classify(self._readable(self._documents(review)), precision=precision, shorten=False)
        trusted = pl.col("predicted") != ""
        note = "".join(answers.filter(~trusted)["note"].mode().sort().head(1))
        if "verdict" in answers and not disputed:
            trusted &= pl.col("verdict") != "other branch"
        return answers.with_row_index().filter(trusted).select("index", "predicted", "predicted_name").rows(), note

    def _readable(self, documents: pl.DataFrame) -> pl.DataFrame:
        """The documents may have been read for an earlier model, with other codes and fields."""
        documents, fields = documents.select(pl.exclude("^_keep:.*$")), _fields(documents)
        if "hint" in documents:
            known = pl.col("hint").is_in(self.classifier.taxonomy_.codes)
            documents = documents.with_columns(pl.when(known).then("hint").otherwise(pl.lit("")))
        if {*(self.classifier.fields_ or fields), "text"}.isdisjoint(fields):
            documents = documents.with_columns(text=pl.concat_str(fields, separator=". "))
        return documents


def names_of(codes: str, taxonomy: Taxonomy) -> str:
    """The names of one code, or of several joined as in an answer."""
    pieces = [codes] if codes in taxonomy else codes.split(_SEPARATOR) if codes else []
    if not all(code in taxonomy for code in pieces):
        raise TaxopathError("This code is not in the code list of the model in use. Choose another.")
    return _SEPARATOR.join(taxonomy[code].name for code in pieces)


def _fields(documents: pl.DataFrame) -> list[str]:
    return [name for name in documents.columns if name not in ("id", "hint") and not name.startswith("_")]
