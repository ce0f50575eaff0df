"""Read any table or list of records as batches of text cells."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from taxopath.errors import TaxopathError
from taxopath.formats.bibliographies import read_bibtex, read_ris
from taxopath.formats.delimited import read_delimited
from taxopath.formats.headers import IsHeader, is_unnamed
from taxopath.formats.parquet import read_parquet
from taxopath.formats.records import read_json, read_json_lines
from taxopath.formats.sources import (
    AnyPath,
    extension,
    not_text,
    open_blocks,
    open_bytes,
    source_name,
)
from taxopath.formats.table import Table
from taxopath.runtime.pipeline import read_ahead

_TEXT_READERS = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".tab": read_delimited,
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".ris": read_ris,
    ".ciw": read_ris,
    ".bib": read_bibtex,
    ".bibtex": read_bibtex,
}
# Standard input and .txt files are told apart by how they begin; anything else there is a table.
_BEGINNINGS = {
    r'\s*\{\s*".*\}[ \t\r]*\n\s*\{': read_json_lines,
    r'\s*(\{\s*"|\[\s*[{"\]])': read_json,
    r"FN .*\nVR |(.*\n){0,20}TY  - ": read_ris,
    r"(.*\n){0,20}@\w+\s*\{": read_bibtex,
}
_START = 200_000  # bytes


def iter_tables(
    path: AnyPath, *, encoding: str = "utf-8", sheet: str | None = None, is_header: IsHeader | None = None
) -> Iterator[Table]:
    """Yield a file's rows in batches of bounded size: at least one, which may be empty. `-` is standard input.

    `is_header` says whether a row looks like the header (or, as a number, how much), so that banners can be skipped
    and the separator found. If no row does, the first full one is the header. Empty rows are dropped, and so are
    columns with neither a header nor, so far, a value. A later batch has the columns of an earlier one, or more.
    """
    names: dict[str, dict[str, None]] = {}  # by sheet
    for table in _read(path, encoding, sheet, is_header):
        table = table.without_empty_rows()
        cells, known = table.cells, names.setdefault(table.source, {})
        known |= {c.name: None for c in cells if not is_unnamed(c.name) or c.str.contains(r"\S").any()}
        if list(known) != cells.columns:
            blank = pl.repeat("", len(cells), eager=True)
            table = replace(table, cells=pl.DataFrame({name: cells.get_column(name, default=blank) for name in known}))
        yield table


def _text_reader(kind: str, start: str) -> Callable[[Iterator[bytes], str, IsHeader | None], Iterator[Table]]:
    reader = _TEXT_READERS.get(kind) or next(
        (reader for pattern, reader in _BEGINNINGS.items() if re.match(pattern, start)), read_delimited
    )
    return read_json if reader is read_json_lines and re.match(r"\s*\[", start) else reader


def _read(path: AnyPath, encoding: str, sheet: str | None, is_header: IsHeader | None) -> Iterator[Table]:
    source, kind = source_name(path), extension(path)
    if kind in (".xlsx", ".xlsm"):
        from taxopath.formats.excel import read_workbook

        yield from read_workbook(path, sheet, is_header)
    elif kind in (".parquet", ".pq"):
        yield from read_parquet(path)
    elif kind in ("", ".txt", *_TEXT_READERS):
        with open_blocks(path, encoding) as blocks:
            first = next(blocks)
            start = first[:_START].decode(errors="ignore")
            if start[:20].count("\0") > 2:  # UTF-16 can be valid UTF-8
                raise not_text(source, encoding)
            reader = _text_reader(kind, start)
            tables = reader(chain([first], blocks), source, is_header)
            # A pipe could not be closed while another thread waits on it.
            yield from read_ahead(tables) if reader is read_delimited and Path(path).is_file() else tables
    else:
        with open_bytes(path):  # a missing file is the first thing to say
            raise TaxopathError(
                f"{source}: {kind} files cannot be read. Save it as .xlsx, .csv, .tsv, .txt, .parquet, .json, .jsonl, "
                ".ris or .bib."
            )
