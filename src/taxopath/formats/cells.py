"""Turn stored values (numbers, dates, lists, objects) into the text of cells."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from taxopath.formats.table import Table

LIST_SEPARATOR = "; "
# OpenAlex, among others, stores an abstract as the positions of each word.
INVERTED_ABSTRACT = "abstract_inverted_index"
_NUMBERS = {int, float, Decimal}
_DATES = {date, datetime, time}


class Column(NamedTuple):
    """One column of a `Table`, with its entries for `numbers`, `dates` and `stored`."""

    text: pl.Series
    numbers: pl.Series | None = None
    dates: pl.Series | None = None
    stored: pl.Series | None = None


def table_of(columns: Mapping[str, Column], lines: pl.Series, source: str, unit: str, header_line: int = 0) -> Table:
    return Table(
        pl.DataFrame({name: column.text for name, column in columns.items()}),
        lines,
        source,
        unit,
        numbers={name: column.numbers for name, column in columns.items() if column.numbers is not None},
        dates={name: column.dates for name, column in columns.items() if column.dates is not None},
        stored={name: column.stored for name, column in columns.items() if column.stored is not None},
        header_line=header_line,
    )


def column_of_series(values: pl.Series) -> Column:
    text = series_text(values)
    if values.dtype == pl.String:
        return Column(text, stored=values if values.has_nulls() else None)
    filled = values.is_not_null()
    return Column(
        text, filled if values.dtype.is_numeric() else None, filled if values.dtype.is_temporal() else None, values
    )


def column_of_values(values: Sequence[Any], name: str = "") -> Column:
    """A column of Python values, in which an empty cell is `None`. They stay typed if they are all of one kind."""
    text, kinds = values_text(values, name), set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return Column(text)

    def flags(wanted: set) -> pl.Series | None:
        return pl.Series([type(value) in wanted for value in values]) if kinds & wanted else None

    stored = None
    if kinds <= _NUMBERS:
        whole, real = text.cast(pl.Int64, strict=False), text.cast(pl.Float64, strict=False)
        stored = whole if whole.null_count() == real.null_count() else real
        if stored is real and (real.abs() >= 2**53).any():
            stored = None  # a float would lose digits
    elif kinds in ({bool}, {date}, {datetime}, {time}):
        stored = pl.Series(values)
    elif kinds == {date, datetime}:
        stored = pl.Series([datetime.combine(value, time()) if type(value) is date else value for value in values])
    elif kinds == {list} and all(type(item) is str for value in values for item in value or ()):
        stored = pl.Series(values, dtype=pl.List(pl.String))
    elif kinds & {list, dict}:
        stored = pl.Series([v if v is None or type(v) is str else json_text(v) for v in values], dtype=pl.String)
    return Column(text, flags(_NUMBERS), flags(_DATES), stored)


def series_text(values: pl.Series) -> pl.Series:
    """A column of any type as text: `3.0` is `3`, a list is joined, and null or NaN is empty."""
    dtype = values.dtype
    if dtype == pl.List(pl.String):
        values = values.list.join(LIST_SEPARATOR)
    elif _holds_nameless_objects(dtype):
        values = values.alias("").to_frame().to_struct(values.name).struct.json_encode().str.slice(len('{"":'))
        values = values.str.strip_suffix("}").replace(["[]", "null"], "")
    elif dtype.is_float():
        values = values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif dtype == pl.Datetime:
        values = values.cast(pl.String).str.replace(r"\.0+\b", "").str.strip_suffix(" 00:00:00")
    elif dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        values = values_text(values.to_list(), values.name).alias(values.name)
    elif dtype != pl.String:
        values = values.cast(pl.String)
    return values.fill_null("") if values.has_nulls() else values


def _holds_nameless_objects(dtype: pl.DataType) -> bool:
    """Such a list, as of an explanation's words, is written as JSON."""
    inner = dtype.inner if isinstance(dtype, pl.List) else None
    plain = isinstance(inner, pl.Struct) and all(f.dtype == pl.String or f.dtype.is_numeric() for f in inner.fields)
    return plain and {"name", "display_name"}.isdisjoint(inner.to_schema())  # type: ignore[union-attr]


def values_text(values: Sequence[Any], name: str = "") -> pl.Series:
    """Python values as a column of text."""
    if set(map(type, values)) - {str}:
        values = list(map(_abstract if name == INVERTED_ABSTRACT else value_text, values))
    return pl.Series(values, dtype=pl.String)


def value_text(value: Any) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return "" if value != value else str(value).removesuffix(".0")
        case bytes():
            return value.decode(errors="replace")
        case datetime():
            return str(value).removesuffix(" 00:00:00")
        case Mapping():
            return value_text(value.get("display_name") or value.get("name")) or (json_text(value) if value else "")
        case Iterable():
            return LIST_SEPARATOR.join(filter(None, map(value_text, value)))
    return str(value)


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda v: float(v) if isinstance(v, Decimal) else str(v))


def _abstract(index: Any) -> str:
    if not isinstance(index, Mapping):
        return value_text(index)
    places = ((value_text(at), word) for word, all_at in index.items() if isinstance(all_at, list) for at in all_at)
    words = [(int(at), word) for at, word in places if at.isdecimal()]
    return " ".join(word for _, word in sorted(words))


def with_json_unpacked(table: Table) -> Table:
    """OpenAlex works in a flat table, such as an answers file, hold their nested values as JSON text."""
    if INVERTED_ABSTRACT not in table.cells or not table.cells[INVERTED_ABSTRACT].str.starts_with('{"').any():
        return table

    def unpacked(text: str) -> Any:
        with suppress(ValueError, RecursionError):
            return json.loads(text) if text.startswith(("{", "[")) else text
        return text

    packed = {c.name: c for c in table.cells if c.str.contains(r'^\[?\{"').any()}
    cells = {name: values_text(list(map(unpacked, column)), name) for name, column in packed.items()}
    return replace(table, cells=table.cells.with_columns(**cells), stored=packed | table.stored)


def common_schema(schemas: Iterable[pl.Schema]) -> pl.Schema:
    """Every column of any batch. One whose type differs between batches is a float if all are numbers, else text."""
    dtypes: dict[str, set[Any]] = {}
    for schema in schemas:
        for name, dtype in schema.items():
            dtypes.setdefault(name, set()).add(dtype)
    return pl.Schema(
        {
            name: kinds.pop() if len(kinds) == 1 else pl.Float64() if kinds == {pl.Int64, pl.Float64} else pl.String()
            for name, kinds in dtypes.items()
        }
    )


def harmonised(batch: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """A batch with the columns and types of a `common_schema`."""

    def column(name: str, dtype: pl.DataType) -> pl.Series:
        if name not in batch:
            return pl.repeat(None, len(batch), dtype=dtype, eager=True)
        values = batch[name]
        if dtype == pl.String != values.dtype:
            return series_text(values).set(values.is_null(), None)
        return values.cast(dtype)

    return batch if batch.schema == schema else pl.DataFrame({n: column(n, dtype) for n, dtype in schema.items()})
