"""Excel workbooks, with each cell as Excel shows it. calamine reads the values; `excel_styles` adds their formats."""

import logging
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from taxopath.errors import TaxopathError, listed
from taxopath.formats import headers
from taxopath.formats.cells import Column, column_of_values, table_of, value_text
from taxopath.formats.excel_styles import Styles, shown
from taxopath.formats.headers import HEADER_ROWS, IsHeader
from taxopath.formats.sources import AnyPath, open_bytes, source_name
from taxopath.formats.table import BATCH_ROWS, Table

log = logging.getLogger(__name__)

MAX_UNPACKED = 2_000_000_000  # bytes
MAX_CELLS = 50_000_000  # from A1 to the last filled row and column
Merge = tuple[tuple[int, int], tuple[int, int]]  # the first and the last (row, column)


def read_workbook(path: AnyPath, sheet: str | None, is_header: IsHeader | None) -> Iterator[Table]:
    source = source_name(path)
    with open_bytes(path) as file:
        try:
            with ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                    raise TaxopathError(f"{source}: it unpacks to more than {MAX_UNPACKED:,} bytes. Save it as CSV.")
                file.seek(0)
                with CalamineWorkbook.from_filelike(file) as book:
                    styles = Styles(archive)
                    names = _sheets(book, styles, sheet, source)
                    for name in names:
                        place = f'{source} sheet "{name}"' if sheet or len(names) > 1 else source
                        table = _table(book, styles, name, place, is_header)
                        for start in range(0, max(len(table.lines), 1), BATCH_ROWS):
                            yield table.take(slice(start, start + BATCH_ROWS))
        except (BadZipFile, CalamineError, ParseError, KeyError, EOFError, zlib.error, NotImplementedError):
            raise TaxopathError(
                f"{source}: this is not a whole .xlsx workbook, or it has a password. "
                "Open it in Excel and save it as an Excel Workbook without one."
            ) from None


def _sheets(book: CalamineWorkbook, styles: Styles, wanted: str | None, source: str) -> list[str]:
    """The sheets to read. A hidden one is read only by its name."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        if named := [name for name in names if name.strip().casefold() == wanted.strip().casefold()]:
            return [wanted] if wanted in named else named[:1]
        if wanted.casefold() != "all":
            raise TaxopathError(f'{source}: there is no sheet "{wanted}". Give --sheet one of {_quoted(names)}.')
    filled = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible and styles.is_filled(s.name)]
    if len(filled) > 1 and wanted is None:
        raise TaxopathError(
            f"{source}: the sheets {_quoted(filled)} are filled. Choose with --sheet NAME or --sheet all."
        )
    if not filled:
        raise TaxopathError(f"{source}: every visible sheet is empty. Fill one, or name a hidden one with --sheet.")
    return filled


def _quoted(names: Sequence[str]) -> str:
    return listed((f'"{name}"' for name in names), 30)


def _table(book: CalamineWorkbook, styles: Styles, name: str, source: str, is_header: IsHeader | None) -> Table:
    survey = styles.survey(name)
    if survey.n_rows * survey.n_columns > MAX_CELLS:
        raise TaxopathError(
            f"{source}: {survey.n_rows:,} rows by {survey.n_columns:,} columns is more than {MAX_CELLS:,} cells. "
            "Delete stray cells far from the table, or save it as CSV."
        )
    if survey.unsaved_formula:
        log.warning(
            "%s cell %s: formulas without a saved result are read as empty. Open the file in Excel and save it.",
            source,
            survey.unsaved_formula,
        )
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    first = [(i, row) for i, row in enumerate(rows[: 10 * HEADER_ROWS]) if any(row)][:HEADER_ROWS]
    if not first:
        return Table(pl.DataFrame(), pl.Series(dtype=pl.Int64), source, "row")
    sample = [[value_text(value) for value in row] for _, row in first]
    best = headers.best_header(sample, is_header)
    index = best[1] if best else headers.plausible_header(sample)
    merges = sheet.merged_cell_ranges
    headers.warn_of_rows_above(sample, index, f"{source} row {first[index][0] + 1}")
    header, top = _header(rows, first[index][0], merges)

    filled = pl.Series([any(value is not None for value in row) for row in rows[top + 1 :]], dtype=pl.Boolean)
    for (row, column), (last, _) in merges:  # a cell merged down stands for each of its rows
        if top < row < len(rows) and column < len(header):
            for below in rows[row + 1 : last + 1]:
                below[column] = rows[row][column]

    columns = {}
    for i, title in enumerate(headers.column_names(header)):
        formats = {row - top - 1: code for row, code in survey.formats.get(i, {}).items() if row > top}
        columns[title] = _column([row[i] for row in rows[top + 1 :]], formats)
    table = table_of(columns, pl.int_range(top + 2, len(rows) + 1, eager=True), source, "row", top + 1)
    return headers.without_repeated_header(table.take(filled), header)


def _header(rows: list[list[Any]], top: int, merges: Sequence[Merge]) -> tuple[list[str], int]:
    """The header found in row `top`, and its last row. It may be two rows tall, with groups above their columns."""
    upper = next((row for (row, _), (last, _) in merges if row <= top <= last == row + 1 < len(rows)), None)
    if upper is not None:
        groups = {column for (row, column), (_, last) in merges if row == upper and last > column}
        pairs = list(zip(rows[upper], rows[upper + 1], strict=True))
        if all(None in pair or i in groups for i, pair in enumerate(pairs)):
            return [value_text(below) or value_text(above) for above, below in pairs], upper + 1
    return [value_text(value) for value in rows[top]], top


def _column(values: list[Any], formats: dict[int, str]) -> Column:
    """`formats` has the number format of each row where that may change the digits."""
    if not set(map(type, values)) <= {str, type(None)}:
        values = [_plain(value) for value in values]
    column = column_of_values(values)
    texts = {
        row: digits
        for row, code in formats.items()
        if row < len(values) and type(values[row]) in (int, float) and (digits := shown(values[row], code))
    }
    if not texts:
        return column
    text = column.text.scatter(list(texts), list(texts.values()))
    # Only text can keep leading zeros.
    return column._replace(
        text=text, stored=None if any(re.match(r"0\d", t) for t in texts.values()) else column.stored
    )


def _plain(value: Any) -> Any:
    if type(value) is float:
        value = float(f"{value:.15g}")  # Excel's precision, so that 0.1 + 0.2 is 0.3
        return int(value) if value.is_integer() and abs(value) < 1e21 else value
    return value.value if isinstance(value, CellError) else value
