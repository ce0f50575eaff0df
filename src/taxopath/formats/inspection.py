"""Show how a file will be read, so that a user can check before training."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from taxopath.errors import TaxopathError
from taxopath.formats.columns import text_fields, usual_role
from taxopath.formats.documents import iter_documents
from taxopath.formats.headers import header_key
from taxopath.formats.labels import resolve_labels
from taxopath.formats.sources import AnyPath, extension, is_stream, source_name
from taxopath.formats.tables import iter_tables
from taxopath.formats.taxonomies.names import looks_like_code
from taxopath.formats.taxonomies.roles import header_score, roles
from taxopath.formats.taxonomies.skos import RDF_FORMATS
from taxopath.taxonomy import Taxonomy

FIRST_ROWS = 5
#: A node with fewer examples than this, at it or below it, is thin.
FEW_EXAMPLES = 5
_SHOWN_CHARACTERS = 200


def inspect_file(path: AnyPath, *, taxonomy: Taxonomy | AnyPath | None = None, **options: Any) -> dict[str, Any]:
    """Describe a file of documents or a code list, ready for JSON. The options are those of `read_documents`.

    Its `kind` says which it was taken for. Given a `taxonomy`, or options about columns, it is one of documents.
    """
    reading: dict[str, Any] = {name: options[name] for name in ("encoding", "sheet") if name in options}
    about_documents = taxonomy is not None or any(value for name, value in options.items() if name not in reading)
    if not about_documents and _is_code_list(path, reading):
        return {"kind": "taxonomy", "source": source_name(path), "taxonomy": Taxonomy.read(path, **reading).describe()}
    if taxonomy is not None and not isinstance(taxonomy, Taxonomy):
        taxonomy = Taxonomy.read(taxonomy)
    return _documents(path, taxonomy, options)


def _is_code_list(path: AnyPath, reading: dict[str, Any]) -> bool:
    """Go by the format, and then by the headers."""
    if is_stream(path):  # it can be read only once
        return False
    if extension(path) in RDF_FORMATS:
        return True
    try:
        cells = next(iter_tables(path, is_header=_score, **reading)).cells
    except TaxopathError:
        if extension(path) != ".json":
            raise
        return True  # JSON that is not a list of records
    found = roles(cells.columns)
    # Both kinds of file may have a description and keywords.
    fields = {
        role[0] for name in cells.columns if name not in found.get("description", ()) and (role := usual_role(name))
    }
    if fields & {"abstract", "text", "hint"}:
        return False
    if "parent" in found or "children" in map(header_key, cells.columns):
        return True
    if "title" in fields:  # titles beside codes that never repeat, and no other id
        return "code" in found and "id" not in fields and cells[found["code"][0]].is_unique().all()
    if "description" in found and any(header_key(name) in ("label", "labels") for name in cells.columns):
        return "code" in found
    if _score(cells.columns):
        return bool(header_score(cells.columns))
    return extension(path) == ".json" or (cells.width > 1 and looks_like_code(cells.columns[0]))


def _score(row: Sequence[str]) -> int:
    return max(header_score(row), sum(usual_role(cell) is not None for cell in row if len(cell) <= 200))


def _documents(path: AnyPath, taxonomy: Taxonomy | None, options: dict[str, Any]) -> dict[str, Any]:
    tables: list[dict[str, Any]] = []

    def on_columns(source: str, taken: dict[str, tuple[str, ...]], unused: tuple[str, ...]) -> None:
        columns = {role: list(headers) for role, headers in taken.items()}
        tables.append({"source": source, "columns": columns, "unused": list(unused)})

    counts = dict.fromkeys(("n_rows", "n_without_text", "n_with_hint"), 0)
    labels: Counter[str] = Counter()
    first_rows: list[dict[str, Any]] = []
    for batch in iter_documents(path, taxonomy=taxonomy, on_columns=on_columns, **options):
        fields = text_fields(batch)
        counts["n_rows"] += len(batch)
        counts["n_without_text"] += len(batch.filter(~pl.any_horizontal(pl.col(fields).str.contains(r"\w"))))
        if "hint" in batch:
            counts["n_with_hint"] += int((batch["hint"] != "").sum())
        if "label" in batch:
            labels.update(dict(batch["label"].value_counts().iter_rows()))
        for row in batch.head(FIRST_ROWS - len(first_rows)).iter_rows(named=True):
            shown = {name: _cut(text) if name in fields else text for name, text in row.items() if name[0] != "_"}
            first_rows.append({"line": row["_line"], "cells": shown})
    del labels[""]
    report = {"kind": "documents", "source": source_name(path), "tables": tables, **counts, "first_rows": first_rows}
    return report | {"thin_below": FEW_EXAMPLES} | _coverage(labels, taxonomy)


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…"


def _coverage(labels: Counter[str], taxonomy: Taxonomy | None) -> dict[str, Any]:
    """How the labelled rows spread over the tree. A row counts for its own nodes and all above them."""
    if taxonomy is None and not labels:
        return {"n_labelled": 0, "n_with_several_labels": 0, "taxonomy": None, "empty_nodes": [], "thin_nodes": []}
    taxonomy, sets = resolve_labels(list(labels), taxonomy)
    weights = np.array(list(labels.values()), np.int64)
    paths = taxonomy.with_ancestors(sets)
    n_rows = np.bincount(paths.ids, weights[paths.rows], len(taxonomy)).astype(np.int64)
    description = taxonomy.describe()
    for node, n in zip(description["nodes"], n_rows.tolist(), strict=True):
        node["n_rows"] = n
    for level in description["levels"]:
        on_level = taxonomy.levels == level["level"]
        level["n_used"] = int(np.count_nonzero(n_rows[on_level]))
        level["n_rows"] = int(weights[np.unique(paths.rows[on_level[paths.ids]])].sum())
    return {
        "n_labelled": labels.total(),
        "n_with_several_labels": int(weights[sets.sizes > 1].sum()),
        "taxonomy": description,
        "empty_nodes": [taxonomy.codes[i] for i in np.flatnonzero(n_rows == 0)],
        "thin_nodes": [taxonomy.codes[i] for i in np.flatnonzero((n_rows > 0) & (n_rows < FEW_EXAMPLES))],
    }
