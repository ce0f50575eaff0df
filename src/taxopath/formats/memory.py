"""Documents that are already in memory: strings, dicts, or a Polars, pandas or Arrow table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from typing import Any

import polars as pl

from taxopath.errors import TaxopathError
from taxopath.formats.cells import series_text, values_text
from taxopath.formats.columns import KEPT, TEXT, Header, Wanted, text_fields
from taxopath.formats.headers import column_names

_SOURCE = "documents"


def as_documents(
    documents: Any, *, fields: Sequence[str] | None = None, model_fields: Sequence[str] | None = None
) -> pl.DataFrame:
    """A frame with `id`, the text fields and any `hint`, found as in a file. Plain strings are the field `text`."""
    wanted = Wanted([fields] if isinstance(fields, str) else fields or (), model_fields)
    with _refusing_odd_values():
        if isinstance(documents, pl.DataFrame) and "_line" in documents:
            return _already_read(documents, wanted)
        n_rows, names, cells = _columns(documents)
        found = {TEXT: TEXT}
        if names is not None:
            header = Header(names, _SOURCE, cells)
            found = wanted.find(header)
            unused = [name for name in names if name not in found.values()]
            wanted.check_unused(header, found, unused)
        columns = {role: cells(name) for role, name in found.items()}
    return pl.DataFrame(columns if "id" in columns else {"id": _row_numbers(n_rows)} | columns)


def column_of(documents: Any, name: str, option: str) -> pl.Series:
    """One of the documents' own columns, as text."""
    _, names, cells = _columns(documents)
    headers = {header.removeprefix(KEPT): header for header in names or ()}
    with _refusing_odd_values():
        return cells(headers[Header(list(headers), _SOURCE, cells).named(name, option)])


@contextmanager
def _refusing_odd_values() -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError:
        raise TaxopathError(f"{_SOURCE}: a text holds a lone surrogate. Decode it with the right encoding.") from None
    except RecursionError:
        raise TaxopathError(f"{_SOURCE}: a value is nested too deeply. Give a text or a list of texts.") from None


def _already_read(frame: pl.DataFrame, wanted: Wanted) -> pl.DataFrame:
    """A frame from `read_documents` keeps its fields, or those of them that `fields` chooses."""
    own = text_fields(frame)
    # `fields` may be what the frame was read with, and then names columns that have since been renamed.
    if wanted.model_fields is None and wanted.fields and set(wanted.fields) <= set(own):
        frame = frame.drop(name for name in own if name not in wanted.fields)
    return frame.drop("label") if "label" in frame else frame


def _row_numbers(n_rows: int) -> pl.Series:
    if n_rows < 100:  # a Polars query costs more than this
        return pl.Series([str(number + 1) for number in range(n_rows)], dtype=pl.String)
    return pl.int_range(1, n_rows + 1, eager=True).cast(pl.String)


def _columns(documents: Any) -> tuple[int, Sequence[str] | None, Callable[[str], pl.Series]]:
    """The number of rows, the headers (None for plain strings), and a way to get a column as text when it is needed."""
    library = type(documents).__module__.partition(".")[0]
    if isinstance(documents, pl.LazyFrame):
        documents = documents.collect()
    elif library == "pyarrow":
        documents = pl.from_arrow(documents)
    if isinstance(documents, pl.DataFrame):
        return len(documents), documents.columns, lambda name: series_text(documents[name])
    if isinstance(documents, pl.Series):
        return len(documents), None, lambda _: series_text(documents)
    if hasattr(documents, "iloc") and documents.ndim == 2:
        names = column_names([str(name) for name in documents.columns])
        return len(documents), names, lambda name: _pandas_text(documents.iloc[:, names.index(name)])
    if hasattr(documents, "iloc"):
        if getattr(documents.dtype, "storage", None) == "pyarrow":
            return len(documents), None, lambda _: _pandas_text(documents)
        documents = documents.astype(object).where(documents.notna(), None)
    if isinstance(documents, str | bytes | PathLike | Mapping) or not isinstance(documents, Iterable):
        raise TaxopathError(
            f"{_SOURCE} must be a list of texts or dicts, or a table, not one {type(documents).__name__}. "
            "Put a single document in a list, and read a file with read_documents()."
        )
    rows = documents.tolist() if hasattr(documents, "tolist") else list(documents)
    kinds = set(map(type, rows))
    if any(issubclass(kind, Mapping) for kind in kinds):
        _check_kinds(rows, kinds, Mapping)
        records = [row if isinstance(row, Mapping) else {} for row in rows]
        keys = {str(key): key for key in dict.fromkeys(chain.from_iterable(records))}
        return len(rows), list(keys) or None, lambda name: values_text([r.get(keys.get(name)) for r in records], name)
    _check_kinds(rows, kinds, str)
    return len(rows), None, lambda _: values_text(rows)


def _check_kinds(rows: list[Any], kinds: set[type], kind: type) -> None:
    if all(issubclass(other, kind) for other in kinds):
        return
    for i, row in enumerate(rows):
        if not (isinstance(row, kind) or row is None or (isinstance(row, float) and row != row)):
            raise TaxopathError(f"{_SOURCE}[{i}] is of type {type(row).__name__}. Give all as texts or all as dicts.")


def _pandas_text(column: Any) -> pl.Series:
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return series_text(pl.Series(column))
    return values_text(column.astype(object).where(column.notna(), None).tolist(), str(column.name))
