"""From users' documents and labels to the examples that methods learn from and are judged on."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from taxopath.errors import TaxopathError, counted
from taxopath.fields import refuse_echoes, texts_for
from taxopath.formats.columns import CHECKED, TEXT, text_fields, usual_role
from taxopath.formats.headers import header_key
from taxopath.formats.labels import given_claims, resolve_labels
from taxopath.formats.memory import as_documents, column_of
from taxopath.methods.base import Examples
from taxopath.taxonomy import NodeSets, Taxonomy
from taxopath.text import has_words, typical_sizes

logger = logging.getLogger(__name__)


def read_examples(
    documents: Any,
    labels: Any,
    taxonomy: Taxonomy | str | PathLike[str] | None,
    fields: Sequence[str] | None,
    **others: tuple[Any, Any] | None,
) -> tuple[Taxonomy, Examples, list[Examples | None]]:
    """The taxonomy, the rows to train on, and in the same fields each of the `others`, named by its purpose."""
    given = Taxonomy.read(taxonomy) if isinstance(taxonomy, str | PathLike) else taxonomy
    if not isinstance(given, Taxonomy | None):
        raise TaxopathError(f"The taxonomy is a {type(given).__name__}. Give a Taxonomy, or the name of a code list.")
    for purpose, pair in others.items():
        if pair is not None and not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise TaxopathError(f"Give the rows for {purpose} as a pair: (documents, labels).")
    frame = as_documents(documents, fields=fields)
    tree, nodes = resolve_labels(labels, given)
    examples = _usable(paired(frame.select(pl.col(text_fields(frame)).fill_null("")), nodes), "training")
    if len(frame) and not len(examples.texts):
        raise TaxopathError("No row has both text and a label, so there is nothing to learn from.")
    filled = [field.name for field in examples.texts if field.str.len_bytes().max()]
    examples = Examples(examples.texts.select(filled or examples.texts.columns), examples.labels)
    if not fields:
        refuse_echoes(examples, tree)

    def read(purpose: str, documents: Any, labels: Any) -> Examples:
        sizes = typical_sizes(examples.texts)
        texts = texts_for(read_for_model(documents, sizes, fields), sizes)
        return _usable(paired(texts, resolve_labels(labels, tree, skip_unknown=given is None)[1]), purpose)

    return tree, examples, [None if pair is None else read(purpose, *pair) for purpose, pair in others.items()]


def read_for_model(documents: Any, model_fields: Mapping[str, int], fields: Sequence[str] | None) -> pl.DataFrame:
    """A field that `fields` took from a column is read from there again, where the documents have that column."""
    found = []
    if columns := _columns_of([fields] if isinstance(fields, str) else fields or (), model_fields):
        documents = list(documents) if isinstance(documents, Iterator) else documents
        keys = {header_key(header) or header for header in map(str, _headers(documents))}
        found = [
            f"{name}={column}"
            for name, column in columns.items()
            if ((header_key(column) or column) in keys if column else name in model_fields)
        ]
    return as_documents(documents, fields=found, model_fields=wanted_fields(model_fields))


def _columns_of(fields: Sequence[str], model_fields: Mapping[str, int]) -> dict[str, str]:
    """By field: the column of `abstract=Aims`, or of a usual header such as `Summary`. `abstract=` has none."""
    columns: dict[str, str] = {}
    for field in fields:
        name, equals, column = field.partition("=")
        if equals:
            columns[name] = column
        elif (usual := usual_role(field)) and usual[0] in model_fields:
            columns.setdefault(usual[0], field)
    return columns


def _headers(documents: Any) -> Iterable[Any]:
    if isinstance(documents, pl.LazyFrame):
        return documents.collect_schema()
    if isinstance(documents, Sequence | np.ndarray):
        return {key for document in documents if isinstance(document, Mapping) for key in document}
    return documents.column_names if hasattr(documents, "column_names") else getattr(documents, "columns", ())


def codes_to_check(check: Any, documents: Any, frame: pl.DataFrame) -> pl.Series | None:
    """`check` holds the codes, or names their column in `documents`, which were read as `frame`."""
    if check is None or (isinstance(check, str) and CHECKED in frame):
        return frame.get_column(CHECKED, default=None)
    if not isinstance(check, str):
        return given_claims(check, len(frame))
    if not len(frame):
        return pl.Series([], dtype=pl.String)
    return column_of(documents, check, "check")


def wanted_fields(model_fields: Mapping[str, int]) -> list[str] | None:
    return None if list(model_fields) == [TEXT] else list(model_fields)


def paired(texts: pl.DataFrame, labels: NodeSets) -> Examples:
    if len(texts) != len(labels.sizes):
        found = f"{counted(len(texts), 'document')} and {counted(len(labels.sizes), 'label')}"
        raise TaxopathError(f"There are {found}. Give one entry of labels for each document.")
    return Examples(texts, labels)


def _usable(examples: Examples, purpose: str) -> Examples:
    labelled, worded = examples.labels.sizes > 0, has_words(examples.texts)
    for n, lack in (((~labelled).sum(), "label"), ((labelled & ~worded).sum(), "text")):
        if n:
            logger.warning("Left out of %s: %s with no %s.", purpose, counted(n, "row"), lack)
    return examples.take(np.flatnonzero(labelled & worded))
