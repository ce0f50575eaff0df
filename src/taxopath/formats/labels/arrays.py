"""Labels and hints that are already in memory, as node ids."""

import json
from collections.abc import Iterable, Mapping
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np
import polars as pl

from taxopath.errors import TaxopathError, counted
from taxopath.formats.labels.claims import claim_cells
from taxopath.formats.labels.columns import LabelColumns
from taxopath.formats.labels.reader import LabelReader
from taxopath.formats.table import Table
from taxopath.taxonomy import PATH_SEPARATOR, NodeSets, Taxonomy


def resolve_labels(labels: Any, taxonomy: Taxonomy | None, *, skip_unknown: bool = False) -> tuple[Taxonomy, NodeSets]:
    """Each document's nodes, primary one first, in `taxonomy` or else in the one that the labels span.

    A document has a label in any form that files allow, or a list of them. One with no label, or with an unknown one
    that is skipped, gets an empty set.
    """
    reader = LabelReader(taxonomy, skip_unknown=skip_unknown)
    keys, meanings = reader.meanings(_table(labels, "label"), LabelColumns(("label",)))
    reader.finish()
    distinct = [[] if meaning.unknown else meaning.codes for meaning in meanings.values()]
    if taxonomy is None:
        if not any(distinct):
            raise TaxopathError("No document has a label. Give labels, or a taxonomy to learn from.")
        taxonomy = Taxonomy.from_paths(code.split(PATH_SEPARATOR) for code in set(chain.from_iterable(distinct)))
    sets = NodeSets.of(list(map(len, distinct)), [taxonomy.ids[code] for codes in distinct for code in codes])
    rows = keys.cast(pl.Enum(list(meanings))).to_physical().to_numpy().astype(np.int64)
    return taxonomy, sets.take(rows)


def resolve_hints(hints: Any, taxonomy: Taxonomy, n_rows: int) -> np.ndarray:
    """Each row's hint as a node id, or -1. `hints` is None, one for all rows, or one for each."""
    if hints is None:
        return np.full(n_rows, -1, np.int32)
    reader = LabelReader(taxonomy)
    if isinstance(hints, str | Number):
        try:
            code = reader.hints(_table([hints], "hint"), "hint")[0]
        except TaxopathError as error:
            raise TaxopathError(f"The hint: {str(error).partition(': ')[2]}") from None
        ids = np.full(n_rows, taxonomy.ids.get(code, -1), np.int32)
    else:
        table = _table(hints, "hint")
        if len(table.lines) != n_rows:
            raise TaxopathError(
                f"There are {counted(len(table.lines), 'hint')} for {counted(n_rows, 'document')}. "
                "Give one for each, or one text for all."
            )
        codes = reader.hints(table, "hint")
        known = {code: taxonomy.ids.get(code, -1) for code in codes.unique()}
        ids = codes.replace_strict(known, return_dtype=pl.Int32).to_numpy().astype(np.int32)
    reader.finish()
    return ids


def given_claims(codes: Any, n_rows: int) -> pl.Series:
    """Codes to check, one entry for each document, as `resolve_claims` takes them."""
    cells = claim_cells(_table(codes, "code"), "code")
    if len(cells) != n_rows:
        raise TaxopathError(
            f"There are {counted(len(cells), 'code')} to check for {counted(n_rows, 'document')}. Give one for each."
        )
    return cells


def _table(values: Any, name: str) -> Table:
    """One column of text, as a file would give it."""
    numbers = {}
    if isinstance(values, pl.Series) and values.dtype == pl.String:
        cells = values.fill_null("")
    else:
        items = _items(values, name)
        texts = items
        if set(map(type, items)) - {str}:
            texts = [_text(item, name, row) for row, item in enumerate(items, 1)]
            numbers = {name: pl.Series([isinstance(item, Number) for item in items], dtype=pl.Boolean)}
        try:
            cells = pl.Series(texts, dtype=pl.String)
        except UnicodeEncodeError:
            raise TaxopathError(f"A {name} holds a lone surrogate. Decode it with the right encoding.") from None
    return Table(cells.to_frame(name), pl.int_range(1, len(cells) + 1, eager=True), "", "row", numbers)


def _items(values: Any, name: str) -> list[Any]:
    if hasattr(values, "columns") and len(values.columns) == 1:
        values = np.asarray(values)[:, 0]
    elif isinstance(values, str | bytes | Mapping | set) or hasattr(values, "columns") or not np.iterable(values):
        raise TaxopathError(
            f"The {name}s are one {type(values).__name__}. Give a list or a column with an entry for each document."
        )
    export = next(filter(None, (getattr(values, method, None) for method in ("to_pylist", "to_list", "tolist"))), None)
    items = export() if export else list(values)
    if hasattr(values, "toarray") or (items and all(map(_is_indicator, items))):
        raise TaxopathError(f"The {name}s are a matrix of 0 and 1. Give each document's codes instead.")
    return items


def _is_indicator(item: Any) -> bool:
    return (
        isinstance(item, list | tuple | np.ndarray)
        and len(item) > 1
        and all(isinstance(value, Number | np.bool_) and value in (0, 1) for value in item)
    )


def _text(value: Any, name: str, row: int, *, in_list: bool = False) -> str:
    if isinstance(value, str):
        return str.__str__(value)
    if value is None or type(value).__name__ == "NAType":
        return ""
    if isinstance(value, Number | np.bool_):
        return "" if value != value else str(value).removesuffix(".0")
    if isinstance(value, Iterable) and not in_list and not isinstance(value, bytes | Mapping):
        texts = [_text(item, name, row, in_list=True) for item in value]
        return json.dumps(sorted(texts) if isinstance(value, set | frozenset) else texts, ensure_ascii=False)
    raise TaxopathError(f"row {row}: a {name} is of type {type(value).__name__}. Give a code or a list of codes.")
