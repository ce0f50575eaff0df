"""JSON and JSON Lines: records that name their own fields."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import chain
from typing import Any

import polars as pl

from taxopath.errors import TaxopathError, listed
from taxopath.formats.cells import Column, column_of_series, column_of_values, series_text, table_of
from taxopath.formats.headers import HEADER_ROWS, IsHeader
from taxopath.formats.sources import whole_text
from taxopath.formats.table import BATCH_ROWS, Table

MAX_FIELDS = 16_384
_SPACE = re.compile(r"\s*")
# The values that every JSON parser reads alike. Half of a surrogate pair is not one.
_CHARACTER = (
    r'(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u(?:[0-9a-cefA-CEF]H{3}|[dD][0-7]H{2}|[dD][89abAB]H{2}\\u[dD][c-fC-F]H{2}))'
).replace("H", "[0-9a-fA-F]")
_PLAIN: dict[type, tuple[pl.DataType, str]] = {
    str: (pl.String(), f'"{_CHARACTER}*"'),
    int: (pl.Int64(), "0|-?[1-9][0-9]{0,17}"),
    list: (pl.List(pl.String), rf'\[(?:"{_CHARACTER}+"(?:, ?"{_CHARACTER}+")*)?\]'),
}
_MOST_PLAIN_FIELDS = 100


def _number(text: str) -> float | Decimal:
    """A float, unless that would turn the code `1.10` into `1.1`."""
    return Decimal(text) if re.fullmatch(r"\d+\.\d*[1-9]0+", text) else float(text)


# Calling back into Python lets Ctrl-C and other threads in, while a large file is parsed.
_DECODER = json.JSONDecoder(parse_float=_number, object_hook=lambda record: record, strict=False)


def read_json_lines(blocks: Iterator[bytes], source: str, is_header: IsHeader | None) -> Iterator[Table]:
    """One record on each line."""
    first = 1
    for block in blocks:
        if table := _plain_table(block, source, first):
            yield table
            first += len(table.lines)
            continue
        lines = block.splitlines()
        records = ((n, value) for n, text in enumerate(lines, first) for value in _values(text.decode(), source, n))
        yield from tables_of_records(records, source, "line")
        first += len(lines)


def _plain_table(block: bytes, source: str, first: int) -> Table | None:
    """Hand a block to Polars if its lines all have the same keys, each with plain values of one kind.

    Python's `json` defines how a file is read, but costs an object per cell. Polars would guess at anything else.
    """
    try:
        record = json.loads(io.BytesIO(block).readline())
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict) or not 0 < len(record) <= _MOST_PLAIN_FIELDS:
        return None
    kinds = {name: _PLAIN.get(str if value is None else type(value)) for name, value in record.items()}
    plain = {name: kind for name, kind in kinds.items() if kind and re.fullmatch(r"[\w .()-]{1,100}", name)}
    if len(plain) < len(record):
        return None
    keys = ("|".join(pl.escape_regex(json.dumps(name, ensure_ascii=flag)) for flag in (True, False)) for name in plain)
    line = ", ?".join(f"(?:{key}): ?(?:{value}|null)" for key, (_, value) in zip(keys, plain.values(), strict=True))
    try:
        if not pl.Series([block]).cast(pl.String).str.contains(rf"\A(?:\{{{line}\}}(?:\r?\n|\z))+\z").item():
            return None
        frame = pl.read_ndjson(block, schema={name: dtype for name, (dtype, _) in plain.items()})
    except pl.exceptions.PolarsError:
        return None
    columns = {c.name: Column(series_text(c)) if c.dtype == pl.String else column_of_series(c) for c in frame}
    return table_of(columns, pl.int_range(first, first + len(frame), eager=True), source, "line")


def read_json(blocks: Iterator[bytes], source: str, is_header: IsHeader | None) -> Iterator[Table]:
    """A list of records, or an object that holds one, as the pages of an API do; or several of these in a row."""
    values = _values(whole_text(blocks, source), source, 1)
    records = chain.from_iterable(_records(value, source, is_header or bool) for value in values)
    return tables_of_records(enumerate(records, 1), source, "record")


def tables_of_records(records: Iterable[tuple[int, Any]], source: str, unit: str) -> Iterator[Table]:
    """Batch numbered records, whose keys may differ. A plain string is the field `text`."""
    lines: list[int] = []
    rows: list[Mapping[str, Any]] = []
    for line, record in records:
        if not isinstance(record, dict | str):
            raise TaxopathError(f'{source} {unit} {line}: this is not a record. Write each as {{"title": "..."}}.')
        if len(rows) == BATCH_ROWS:
            yield _table(rows, lines, source, unit)
            lines, rows = [], []
        lines.append(line)
        rows.append({"text": record} if isinstance(record, str) else record)
    yield _table(rows, lines, source, unit)


def _table(rows: list[Mapping[str, Any]], lines: list[int], source: str, unit: str) -> Table:
    names = dict.fromkeys(chain.from_iterable(rows))
    if len(names) > MAX_FIELDS:
        raise TaxopathError(f"{source}: there are more than {MAX_FIELDS:,} fields. Give all records the same keys.")
    try:
        columns = {name: column_of_values([row.get(name) for row in rows], name) for name in names}
    except RecursionError:
        raise _too_deep(source) from None
    except UnicodeEncodeError:
        raise TaxopathError(
            rf"{source}: an escape from \ud800 to \udfff stands alone, so it is half of a character. Remove it."
        ) from None
    return table_of(columns, pl.Series(lines, dtype=pl.Int64), source, unit)


def _values(text: str, source: str, line: int) -> Iterator[Any]:
    """The JSON values in a text that starts on `line`."""
    at = 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, at = _DECODER.raw_decode(text, at)
        except ValueError as error:
            line += getattr(error, "lineno", 1) - 1
            raise TaxopathError(
                f"{source} line {line}: this is not valid JSON ({getattr(error, 'msg', 'a number is too long')}). "
                "Correct it. A .jsonl file has one whole record on each line; name any other .json."
            ) from None
        except RecursionError:
            raise _too_deep(source) from None
        yield value


def _too_deep(source: str) -> TaxopathError:
    return TaxopathError(f"{source}: the JSON is nested hundreds of levels deep. Export flat records.")


def _records(value: Any, source: str, is_header: IsHeader) -> list[Any]:
    """The records of a top-level value."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    scores = {
        name: (is_header(list(dict.fromkeys(chain.from_iterable(items[:HEADER_ROWS])))), items)
        for name, items in _lists(value)
    }
    own, best = is_header(list(value)), max((score for score, _ in scores.values()), default=-1)
    if best >= own:
        names = [name for name, (score, _) in scores.items() if score == best]
        if len(names) > 1:
            raise TaxopathError(f"{source}: {listed(names)} are each a list of records. Save each as its own file.")
        return scores[names[0]][1]
    columns = list(value.values())
    if columns and all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    if columns and all(isinstance(column, dict) for column in columns):
        raise TaxopathError(
            f'{source}: this is an object of objects. Write a list of records (in pandas, orient="records").'
        )
    return [value]


def _lists(wrapper: dict[str, Any], depth: int = 2) -> Iterator[tuple[str, list[Any]]]:
    """The lists of objects in a wrapper such as `{"response": {"award": [...]}}`."""
    for name, value in wrapper.items():
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            yield name, value
        elif isinstance(value, dict) and depth > 1:
            yield from ((f"{name}.{inner}", items) for inner, items in _lists(value, depth - 1))
