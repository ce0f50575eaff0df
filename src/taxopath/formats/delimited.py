"""CSV, TSV and their relatives.

Python's `csv` in strict mode defines how a file is read. It costs an object per cell, so a block whose quotes are all
in their textbook places, where every parser agrees, is handed to Polars instead.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from taxopath.errors import TaxopathError
from taxopath.formats import headers
from taxopath.formats.headers import HEADER_ROWS, IsHeader
from taxopath.formats.table import Table

MAX_FIELD = 10_000_000  # characters
SEPARATORS = ",;\t|"
_ONE_COLUMN = "\x1f"  # a separator that text does not hold
_SAMPLE_LINES = 10 * HEADER_ROWS
_QUOTE, _LF, _CR = b'"\n\r'
_CUT_SHORT = "unexpected end of data"  # how `csv` says that the text ends inside quotes
_TOO_LONG = f"a cell is longer than {MAX_FIELD:,} characters. Shorten it, or close its unclosed quote."
_BAD_QUOTE = (
    "a cell has an unclosed quote, or text after its closing quote. "
    'End the cell with a quote, and double any quote inside it ("").'
)


class _Dialect(NamedTuple):
    separator: str
    quotes: bool = True
    padded: bool = False  # as in `a, "b, c"`

    def reader(self, lines: Any, *, strict: bool = True) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.separator, quoting=quoting, skipinitialspace=self.padded, strict=strict)


class _Parsed(NamedTuple):
    cells: pl.DataFrame
    lines: pl.Series
    next_line: int
    rest: bytes  # a last row whose quoted cell runs on into the next block


def read_delimited(blocks: Iterator[bytes], source: str, is_header: IsHeader | None) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
    first = next(blocks)
    head = list(islice(io.TextIOWrapper(io.BytesIO(first), "utf-8", newline=""), _SAMPLE_LINES))
    dialect, header_line = _layout(head, source, is_header)
    header, line = next(_rows(dialect, head[header_line - 1 :], header_line, source), ([], header_line))
    names, rest = headers.column_names(header), b""
    for block in chain([first[len("".join(head[: line - 1]).encode()) :]], blocks):
        block = rest + block
        parsed = _parse_regular(block, dialect, names, line) or _parse(block, dialect, names, line, source)
        cells, lines, line, rest = parsed
        yield headers.without_repeated_header(Table(cells, lines, source, header_line=header_line), header)
    if rest:
        raise TaxopathError(f"{source} line {line}: {_BAD_QUOTE}")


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
    if separator not in ("\t", _ONE_COLUMN) or (separator == "\t" and '"' in lines[0]):
        return True
    if {"PT", "TI"} <= set(lines[0].split()):
        return False
    if len({line.count(separator) for line in lines if line.strip()}) > 1:
        return True
    reader = _Dialect(separator).reader(lines)
    try:
        n_rows = sum(1 for _ in reader)
    except csv.Error as error:
        # A sample may end inside a cell.
        return _CUT_SHORT in str(error) and len(lines) > HEADER_ROWS and separator != "\t"
    # With the same number of tabs on every line, no cell spans lines.
    return n_rows == len(lines) or separator != "\t"


def _parse_regular(block: bytes, dialect: _Dialect, names: Sequence[str], line: int) -> _Parsed | None:
    """Parse a block that starts on `line`, or return None if `csv` has to judge it."""
    if dialect.padded or not dialect.separator.isascii() or not names or not 0 < len(block) <= MAX_FIELD:
        return None
    whole = block if block.endswith((b"\n", b"\r")) else block + b"\n"
    octets = np.frombuffer(whole, np.uint8)

    def places(octet: int) -> np.ndarray:
        return np.flatnonzero(octets == octet) if octet in whole else np.empty(0, np.int64)

    if whole.endswith(b"\r") or (octets[places(_CR) + 1] != _LF).any():
        return None
    quotes = places(_QUOTE) if dialect.quotes else np.empty(0, np.int64)
    outside = np.concatenate([octets[quotes[::2] - 1], octets[quotes[1::2] + 1]])
    if not np.isin(outside, [ord(dialect.separator), _QUOTE, _LF, _CR]).all():
        return None

    def closing_lines() -> tuple[np.ndarray, int]:
        """The lines that close a row, from 1, and the end of the last of them."""
        line_ends = places(_LF)
        closing = np.flatnonzero(np.searchsorted(quotes, line_ends) % 2 == 0)
        return closing + 1, int(line_ends[closing[-1]]) + 1 if len(closing) else 0

    # Unless a cell spans lines, every line closes a row. The number of rows will tell.
    n_lines = np.count_nonzero(octets == _LF)
    closing, end = closing_lines() if len(quotes) % 2 else (np.arange(1, n_lines + 1), len(whole))
    if not end:
        return None
    try:
        cells = pl.read_csv(
            whole[:end],
            has_header=False,
            schema=dict.fromkeys(names, pl.String),
            separator=dialect.separator,
            quote_char='"' if dialect.quotes else None,
            empty_string_is_null=False,
        )
    except (pl.exceptions.PolarsError, OSError):
        return None
    if len(cells) != len(closing) and len(cells) != len(closing := closing_lines()[0]):
        return None
    return _Parsed(cells, pl.Series(line + np.append(0, closing[:-1])), line + int(closing[-1]), block[end:])


def _parse(block: bytes, dialect: _Dialect, names: Sequence[str], first: int, source: str) -> _Parsed:
    lines = block.splitlines(keepends=True)
    rows, starts, line, width = [], [], first, len(names)
    for row, after in _rows(dialect, map(bytes.decode, lines), first, source):
        if len(row) > width and headers.n_filled(row[width:]):
            raise TaxopathError(
                f"{source} line {line}: the row has {len(row)} cells, but the header has {width}. "
                f"Put quotes round a cell that holds {dialect.separator!r}, or give every column a header."
            )
        rows.append(row if len(row) == width else (row + [""] * width)[:width])
        starts.append(line)
        line = after
    columns = zip(*rows, strict=True) if rows else [()] * width
    cells = pl.DataFrame({name: pl.Series(cells, dtype=pl.String) for name, cells in zip(names, columns, strict=True)})
    return _Parsed(cells, pl.Series(starts, dtype=pl.Int64), line, b"".join(lines[line - first :]))


def _rows(dialect: _Dialect, lines: Iterable[str], first: int, source: str) -> Iterator[tuple[list[str], int]]:
    """Each whole row, with the number of the line after it."""
    reader, line = dialect.reader(lines), first
    try:
        for row in reader:
            line = first + reader.line_num
            yield row, line
    except csv.Error as error:
        if _CUT_SHORT not in str(error):
            raise TaxopathError(f"{source} line {line}: {_TOO_LONG if 'limit' in str(error) else _BAD_QUOTE}") from None
