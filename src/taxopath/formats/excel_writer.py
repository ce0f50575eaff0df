"""Write a workbook of one sheet, in which text is always text.

XlsxWriter makes the workbook and its header. It costs microseconds for each cell, so Polars makes the rows.
"""

import io
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name, xl_range

from taxopath.errors import TaxopathError
from taxopath.formats.cells import series_text

# Excel's own limits.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL = 32_767  # UTF-16 units
_WIDTHS = (8, 60)
_SHEET = "xl/worksheets/sheet1.xml"
#: The number formats. XlsxWriter numbers styles in order of first use, so the header's is 1 and these start at 2.
_FORMATS: dict[Any, str] = {
    pl.String: "@",
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Time: "hh:mm:ss",
}
_DAY_ZERO = datetime(1899, 12, 30)
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {
    chr(code): f"_x{code:04X}_" for code in (*range(9), *range(11, 32), 0xFFFE, 0xFFFF)
}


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


def write_workbook(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """A later batch may have further columns. The rows wait beside `path` until the header is known."""
    n_rows = 0
    widths: dict[str, int] = {}
    with path.with_suffix(".xml").open("w+b") as rows:
        for batch in batches:
            for part in batch.iter_slices(max(200_000 // max(batch.width, 1), 1)):
                _rows(part, n_rows + 2).write_csv(buffer := io.BytesIO(), include_header=False, quote_style="never")
                rows.write(buffer.getbuffer())
                n_rows += len(part)
            for column in batch:
                text = series_text(column.head(1000)).extend_constant(column.name, 1)
                widths[column.name] = max(widths.get(column.name, 0), *_width(text))
        empty = _empty_workbook(list(widths), list(widths.values()), n_rows)
        with ZipFile(empty) as parts, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as book:
            for name in parts.namelist():
                if name != _SHEET:
                    book.writestr(name, parts.read(name))
            before, after = re.split(r'<row r="2".*</row>', parts.read(_SHEET).decode())
            extent = xl_range(0, 0, n_rows, max(len(widths) - 1, 0))
            with book.open(_SHEET, "w", force_zip64=rows.tell() > 2e9) as sheet:
                sheet.write(re.sub('<dimension ref="[^"]*"', f'<dimension ref="{extent}"', before).encode())
                rows.seek(0)
                shutil.copyfileobj(rows, sheet, 1 << 20)
                sheet.write(after.encode())


def _empty_workbook(names: Sequence[str], widths: Sequence[int], n_rows: int) -> io.BytesIO:
    """Its second row uses each format once, and marks the place of the rows."""
    book = xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True})
    sheet, bold = book.add_worksheet("answers"), book.add_format({"bold": True, "num_format": "@"})
    for i, (name, width) in enumerate(zip(names, widths, strict=True)):
        if name.startswith("<r>") and name.endswith("</r>"):  # XlsxWriter would take it for its own markup
            sheet.write_rich_string(0, i, name[:1], name[1:2], name[2:], bold)
        else:
            sheet.write_string(0, i, name, bold)
        sheet.set_column(i, i, min(max(width + 3, _WIDTHS[0]), _WIDTHS[1]))
    for i, code in enumerate(_FORMATS.values()):
        sheet.write_blank(1, i, None, book.add_format({"num_format": code}))
    sheet.freeze_panes(1, 0)
    if names:
        sheet.autofilter(0, 0, n_rows, len(names) - 1)
    book.close()
    return file


def _rows(batch: pl.DataFrame, first: int) -> pl.DataFrame:
    """The XML of each row. Empty cells are left out."""
    columns = pl.DataFrame({f"column {i}": _storable(column) for i, column in enumerate(batch)})
    row, cells = pl.col("row"), []
    for i, (name, dtype) in enumerate(columns.schema.items()):
        kind, value = dtype.base_type(), pl.col(name)
        style = f' s="{list(_FORMATS).index(kind) + 2}"' if kind in _FORMATS else ' t="b"' * (kind == pl.Boolean)
        if kind == pl.String:
            # A reader would take a user's own _x0041_ for an escape.
            text = value.str.replace_all("_(x[0-9a-fA-F]{4})", "_x005F_${1}").str.replace_many(_ESCAPES)
            content = [
                pl.lit(' t="inlineStr"><is><t xml:space="preserve">'),
                pl.when(value != "").then(text),
                pl.lit("</t></is>"),
            ]
        else:
            content = [pl.lit("><v>"), _number(value, kind), pl.lit("</v>")]
        cells.append(
            pl.concat_str(pl.lit(f'<c r="{xl_col_to_name(i)}'), row, pl.lit(f'"{style}'), *content, pl.lit("</c>"))
        )
    numbered = columns.with_columns(row=pl.int_range(first, first + len(batch)).cast(pl.String))
    return numbered.select(pl.concat_str(pl.format('<row r="{}">', row), *cells, pl.lit("</row>"), ignore_nulls=True))


def _number(value: pl.Expr, kind: Any) -> pl.Expr:
    """Dates and times count in days."""
    if kind in (pl.Date, pl.Datetime):
        value = (value.cast(pl.Datetime("us")) - _DAY_ZERO).dt.total_days(fractional=True)
    elif kind == pl.Time:
        value = value.cast(pl.Int64) / 86_400e9
    elif kind == pl.Boolean:
        value = value.cast(pl.Int8)
    return value.cast(pl.String).str.strip_suffix(".0")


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
