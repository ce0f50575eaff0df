"""JSON and JSON Lines: records that name their own fields."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import chain
from typing import Any

import polars as pl

from taxopath.errors import TaxopathError, listed
from taxopath.formats.cells import column_of_values, table_of
from taxopath.formats.headers import HEADER_ROWS, IsHeader
from taxopath.formats.sources import whole_text
from taxopath.formats.table import BATCH_ROWS, Table

MAX_FIELDS = 16_384
_SPACE = re.compile(r"\s*")


def _number(text: str) -> float | Decimal:
    """A float, unless that would turn the code `1.10` into `1.1`."""
    return Decimal(text) if re.fullmatch(r"\d+\.\d*[1-9]0+", text) else float(text)


_DECODER = json.JSONDecoder(parse_float=_number, strict=False)


def read_json_lines(blocks: Iterator[bytes], source: str, is_header: IsHeader | None) -> Iterator[Table]:
    """One record on each line."""
    first = 1
    for block in blocks:
        lines = block.splitlines()
        records = ((n, value) for n, text in enumerate(lines, first) for value in _values(text.decode(), source, n))
        yield from tables_of_records(records, source, "line")
        first += len(lines)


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
