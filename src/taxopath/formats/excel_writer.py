"""Write a workbook of one sheet, in which text is always text."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import polars as pl
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from taxopath.errors import TaxopathError
from taxopath.formats.cells import series_text

# Excel's own limits.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL = 32_767  # UTF-16 units
_WIDTHS = (8, 60)


def fitting(batches: Iterable[pl.DataFrame], name: str) -> Iterator[pl.DataFrame]:
    """Pass batches on, refusing the first that a sheet would cut."""
    n_rows, remedy = 1, "Write .csv or .parquet instead."
    for batch in batches:
        if n_rows + len(batch) > MAX_ROWS or batch.width > MAX_COLUMNS:
            raise TaxopathError(f"{name}: a sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns at most. {remedy}")
        for column in batch:
            text = series_text(column)
            for row in (text.str.len_bytes() > MAX_CELL).arg_true():
                if len(text[row].encode("utf-16-le")) > 2 * MAX_CELL:
                    raise TaxopathError(
                        f'{name} row {n_rows + row + 1}, column "{column.name}": a cell holds {MAX_CELL:,} characters '
                        f"at most. {remedy}"
                    )
        n_rows += len(batch)
        yield batch


def write_workbook(batches: Iterable[pl.DataFrame], names: Sequence[str], file: IO[bytes], scratch: Path) -> None:
    book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": str(scratch), "use_zip64": True})
    sheet = book.add_worksheet("answers")
    codes = {pl.String: "@", pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
    formats = {dtype: book.add_format({"num_format": code}) for dtype, code in codes.items()}
    writers = {pl.String: sheet.write_string, pl.Boolean: sheet.write_boolean, pl.Float64: sheet.write_number}
    bold = book.add_format({"bold": True, "num_format": "@"})
    for i, name in enumerate(names):
        sheet.write_string(0, i, name, bold)
    widths = _width(pl.Series(names, dtype=pl.String)).to_list()
    n_rows = 0
    for batch in batches:
        columns = [_storable(column) for column in batch]
        kinds: list[Any] = [column.dtype.base_type() for column in columns]
        styles = [(writers.get(kind, sheet.write_datetime), formats.get(kind)) for kind in kinds]
        for values in pl.DataFrame(columns).iter_rows():
            n_rows += 1
            for i, (value, (write, style)) in enumerate(zip(values, styles, strict=True)):
                if value is None or value == "":
                    continue
                if type(value) is str and value.startswith("<r>") and value.endswith("</r>"):
                    # XlsxWriter would take it for its own markup.
                    sheet.write_rich_string(n_rows, i, value[:1], value[1:2], value[2:], style)
                else:
                    write(n_rows, i, value, style)
        widths = [max([w, *_width(series_text(c.head(1000)))]) for w, c in zip(widths, batch, strict=True)]
    for i, width in enumerate(widths):
        sheet.set_column(i, i, min(max(width + 3, _WIDTHS[0]), _WIDTHS[1]))
    sheet.freeze_panes(1, 0)
    if names:
        sheet.autofilter(0, 0, n_rows, len(names) - 1)
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None


def _storable(column: pl.Series) -> pl.Series:
    """A column as floats, booleans or dates if Excel holds each of its values exactly, and else as text."""
    dtype = column.dtype
    if dtype.is_numeric():
        numbers = series_text(column).cast(pl.Float64, strict=False)
        return numbers if (numbers.abs() < 1e15).all() else series_text(column)
    if dtype in (pl.Boolean, pl.Time):
        return column
    if dtype in (pl.Date, pl.Datetime) and not getattr(dtype, "time_zone", None):
        return column if column.dt.year().is_between(1901, 9999).all() else series_text(column)
    return series_text(column)


def _width(text: pl.Series) -> pl.Series:
    """In Latin letters: a Chinese character, of three bytes, is two wide."""
    return (text.str.len_chars() + text.str.len_bytes()) // 2
