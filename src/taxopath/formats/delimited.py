"""CSV, TSV and their relatives.

Python's `csv` in strict mode defines how a file is read. It costs an object per cell, so a block whose quotes are all
in their textbook places, where every parser agrees, is handed to Polars instead.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

import numpy as np
import polars as pl

from taxopath.errors import TaxopathError
from taxopath.formats import headers
from taxopath.formats.headers import HEADER_ROWS, IsHeader
from taxopath.formats.table import Table

MAX_FIELD = 10_000_000  # characters
BLOCK = 2_000_000  # characters in a batch
SEPARATORS = ",;\t|"
_ONE_COLUMN = "\x1f"  # a separator that text does not hold
_QUOTE, _LF, _CR = b'"\n\r'


class _Dialect(NamedTuple):
    separator: str
    quotes: bool = True
    padded: bool = False  # as in `a, "b, c"`

    def reader(self, lines: Any, *, strict: bool = True) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.separator, quoting=quoting, skipinitialspace=self.padded, strict=strict)


def read_delimited(start: str, stream: TextIO, source: str, is_header: IsHeader | None) -> Iterator[Table]:
    """Read `start`, which holds the first lines of the text, and then the rest from `stream`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
    head = io.StringIO(start, newline="")
    dialect, line = _layout(list(islice(io.StringIO(start, newline=""), 10 * HEADER_ROWS)), source, is_header)
    for _ in range(line - 1):
        head.readline()
    header_line = line
    header, _, line = next(_records(dialect, head, line, source), ([], line, line))
    names = headers.column_names(header)
    block = head.read() + read_block(stream, source)
    while True:
        block += _rest_of_quote(block, stream, source) if dialect.quotes else ""
        cells, lines, line = _parse_regular(block, dialect, names, line) or _parse(
            block, stream, dialect, names, line, source
        )
        table = Table(cells, lines, source)
        yield replace(headers.without_repeated_header(table, header), header_line=header_line)
        if not (block := read_block(stream, source)):
            return


def read_block(stream: TextIO, source: str) -> str:
    """The next batch of whole lines."""
    return stream.read(BLOCK) + _line(stream, source)


def _line(stream: TextIO, source: str) -> str:
    line = stream.readline(2 * MAX_FIELD)
    if len(line) == 2 * MAX_FIELD:
        raise TaxopathError(f"{source}: a line is longer than {2 * MAX_FIELD:,} characters. Shorten or remove it.")
    return line


def _rest_of_quote(block: str, stream: TextIO, source: str) -> str:
    """The next few lines, if the block seems to end inside a quoted cell."""
    lines: list[str] = []
    n_quotes = block.count('"')
    while n_quotes % 2 and len(lines) < 100:
        lines.append(_line(stream, source))
        n_quotes += lines[-1].count('"')
    return "".join(lines)


def _layout(lines: list[str], source: str, is_header: IsHeader | None) -> tuple[_Dialect, int]:
    """The dialect, and the line on which the header starts."""
    separators = SEPARATORS
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE)):
        separators, lines = declared[1], ["\n", *lines[1:]]
    samples = {separator: _sample(lines, separator) for separator in separators}
    found = {s: best for s, (rows, _) in samples.items() if (best := headers.best_header(rows, is_header))}
    if found:
        separator = max(found, key=lambda s: found[s][0])
        index = found[separator][1]
    else:
        separator = _likeliest(separators, lines)
        samples[separator] = _sample(lines, separator)
        index = headers.plausible_header(samples[separator][0])
    rows, starts = samples[separator]
    if not rows:
        return _Dialect(separator), 1
    header, line = rows[index], starts[index]
    headers.warn_of_rows_above(rows, index, f"{source} line {line}")
    if len(header) == 1:
        separator = _ONE_COLUMN
    padded = separator != "\t" and f"{separator} " in lines[line - 1]
    return _Dialect(separator, _uses_quotes(lines[line - 1 :], separator), padded), line


def _sample(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first filled rows, read leniently, and the line on which each starts."""
    rows, starts, line = [], [], 1
    reader = _Dialect(separator, padded=True).reader(lines, strict=False)
    with suppress(csv.Error):
        for row in reader:
            if headers.n_filled(row):
                rows.append(row)
                starts.append(line)
            if len(rows) == HEADER_ROWS:
                break
            line = reader.line_num + 1
    return rows, starts


def _likeliest(separators: str, lines: list[str]) -> str:
    """The separator of a file with no known header. In a list of titles, commas are few and followed by a space."""
    rows, _ = _sample(lines, _ONE_COLUMN)
    filled = [row[0] for row in rows]

    def share(separator: str) -> float:
        tight = re.compile(re.escape(separator) + ("" if separator == "\t" else "(?! )"))
        if len(filled) > 2 and len({line.count(separator) for line in filled}) == 1 and separator in filled[0]:
            return 1
        return sum(bool(tight.search(line)) for line in filled) / max(len(filled), 1)

    separator = max(separators, key=share)
    return separator if share(separator) >= 0.5 else _ONE_COLUMN


def _uses_quotes(lines: list[str], separator: str) -> bool:
    """Tab-separated files and plain lists may treat the quote as any other character, as Web of Science does."""
    if separator not in ("\t", _ONE_COLUMN):
        return True
    if {"PT", "TI"} <= set(lines[0].split()):
        return False
    if len({line.count(separator) for line in lines if line.strip()}) > 1:
        return True
    reader = _Dialect(separator).reader(lines)
    try:
        for _ in reader:
            pass
    except csv.Error as error:
        # A sample may end inside a cell.
        return "end of data" in str(error) and len(lines) == 10 * HEADER_ROWS
    return True


def _parse_regular(
    block: str, dialect: _Dialect, names: Sequence[str], line: int
) -> tuple[pl.DataFrame, pl.Series, int] | None:
    """The cells, their lines and the next line; or None if `csv` has to judge the block."""
    if dialect.padded or not dialect.separator.isascii() or not names or len(block) > MAX_FIELD:
        return None
    # A header of our own fixes the width, and the last line end is made sure of.
    header = dialect.separator.join(map(str, range(len(names))))
    data = f"{header}\n".encode() + block.encode() + (b"" if block.endswith("\n") or not block else b"\n")
    octets = np.frombuffer(data, np.uint8)
    if b"\r" in data and (octets[np.flatnonzero(octets == _CR) + 1] != _LF).any():
        return None
    ends = np.flatnonzero(octets == _LF)
    row_ends = np.arange(len(ends))
    if dialect.quotes and b'"' in data:
        quotes = np.flatnonzero(octets == _QUOTE)
        beside = np.concatenate([octets[quotes[::2] - 1], octets[quotes[1::2] + 1]])
        if len(quotes) % 2 or not np.isin(beside, [ord(dialect.separator), _QUOTE, _LF, _CR]).all():
            return None
        row_ends = np.flatnonzero(np.searchsorted(quotes, ends) % 2 == 0)
    try:
        cells = pl.read_csv(
            data,
            separator=dialect.separator,
            quote_char='"' if dialect.quotes else None,
            infer_schema=False,
            empty_string_is_null=False,
            truncate_ragged_lines=False,
        )
    except pl.exceptions.PolarsError:
        return None
    if len(cells) != len(row_ends) - 1:
        return None
    cells.columns = list(names)
    return cells, pl.Series(line + row_ends[:-1]), line + len(ends) - 1


def _parse(
    block: str, stream: TextIO, dialect: _Dialect, names: Sequence[str], line: int, source: str
) -> tuple[pl.DataFrame, pl.Series, int]:
    """As `_parse_regular`, for any block. Its last row may run on into `stream`."""
    lines = io.StringIO(block, newline="").readlines()
    rows, starts, end, width = [], [], line + len(lines), len(names)
    for row, start, after in _records(dialect, chain(lines, iter(lambda: _line(stream, source), "")), line, source):
        if len(row) > width and headers.n_filled(row[width:]):
            raise TaxopathError(
                f"{source} line {start}: the row has {len(row)} cells, but the header has {width}. "
                f"Put quotes round a cell that holds {dialect.separator!r}, or give every column a header."
            )
        rows.append(row if len(row) == width else (row + [""] * width)[:width])
        starts.append(start)
        if (line := after) >= end:
            break
    return pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row"), pl.Series(starts, dtype=pl.Int64), line


def _records(dialect: _Dialect, lines: Any, line: int, source: str) -> Iterator[tuple[list[str], int, int]]:
    """Each row, with the line on which it starts and the one after it."""
    reader, start = dialect.reader(lines), line
    try:
        for row in reader:
            yield row, start, line + reader.line_num
            start = line + reader.line_num
    except csv.Error as error:
        if "limit" in str(error):
            problem = f"a cell is longer than {MAX_FIELD:,} characters. Shorten it, or close its unclosed quote."
        else:
            problem = (
                "a cell has an unclosed quote, or text after its closing quote. "
                'End the cell with a quote, and double any quote inside it ("").'
            )
        raise TaxopathError(f"{source} line {start}: {problem}") from None
