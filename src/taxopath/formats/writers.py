"""Write tables of answers, whole or not at all."""

import codecs
import errno
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import gettempdir
from typing import IO, Any

import polars as pl

from taxopath.errors import TaxopathError, listed
from taxopath.formats.cells import common_schema, harmonised, series_text, value_text
from taxopath.formats.columns import KEPT
from taxopath.formats.parquet import parquet_frames
from taxopath.formats.sources import BLOCK, AnyPath, is_stream, source_name
from taxopath.formats.table import BATCH_ROWS
from taxopath.runtime.atomic import replacing, scratch
from taxopath.runtime.pipeline import write_behind

#: Writes at least one batch to a path in a private folder. A later batch may have further columns, or wider types.
Writer = Callable[[Iterator[pl.DataFrame], Path], None]
# What a spreadsheet would calculate. A plain number such as -40 is safe.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^\s*([+-]?(\d+([.,]\d+)*|\.\d+)([eE][+-]?\d+)?%?|-?)\s*$"


def with_kept(answers: pl.DataFrame, documents: pl.DataFrame) -> pl.DataFrame:
    """Put the user's kept columns, under their own headers, after the answers.

    A kept `id` or `title` that is the answer's takes its place. Any other name that clashes gets the suffix `_input`.
    """
    kept = {name.removeprefix(KEPT): documents[name] for name in documents.columns if name.startswith(KEPT)}
    columns = {column.name: column for column in answers}
    for header, values in kept.items():
        name = header
        if (
            name in ("id", "title")
            and name in answers
            and series_text(values).str.strip_chars().equals(answers[name].str.strip_chars())
        ):
            columns[name] = values
            continue
        while name in columns or (name != header and name in kept):
            name += "_input"
        columns[name] = values
    return pl.DataFrame(columns) if kept else answers


def write_answers(
    batches: pl.DataFrame | Iterable[pl.DataFrame], path: AnyPath | None, *, inputs: Sequence[AnyPath] = ()
) -> int:
    """Write answers in the format of `path`'s extension, or as CSV to standard output. Return the number of rows.

    The path is checked before the first batch is asked for. Each batch is written while the next is made, to a
    temporary file, so memory stays flat and a failure leaves no partial output. Batches may differ in their columns.
    """
    batches = [batches] if isinstance(batches, pl.DataFrame) else batches
    if path is None or is_stream(path):
        with ExitStack() as stack:
            with _naming_failures(f"The temporary folder {gettempdir()}", "set TMPDIR to another"):
                draft = stack.enter_context(scratch(gettempdir())) / "answers"
                n_rows = _write(WRITERS[".csv"], batches, draft)
            _print(draft)
        return n_rows

    name, kind = source_name(path), Path(path).suffix.lower()
    if kind not in WRITERS:
        raise TaxopathError(f"{name}: the extension chooses the format. End the name with one of {listed(WRITERS)}.")
    check_target(Path(path), name, inputs)
    if kind == ".xlsx":
        from taxopath.formats.excel_writer import fitting

        batches = fitting(batches, name)
    with _naming_failures(name, "choose another place"), replacing(path) as temporary:
        return _write(WRITERS[kind], batches, temporary)


@contextmanager
def _naming_failures(name: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        raise TaxopathError(
            f"{name}: cannot be written ({error.strerror or 'the disk may be full'}). "
            f"{'Make room on the disk' if is_full else 'Close it if it is open'}, or {remedy}."
        ) from None


def check_target(path: Path, name: str, inputs: Sequence[AnyPath]) -> None:
    if not os.path.isdir(path.parent):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise TaxopathError(f"{name}: there is no folder {path.parent}. Create it, or choose another.")
    if os.path.exists(path):  # noqa: PTH110
        if not path.is_file() or not os.access(path, os.W_OK):
            raise TaxopathError(f"{name}: this is not a file that may be replaced. Choose another name.")
        if any(Path(other).exists() and path.samefile(other) for other in inputs):
            raise TaxopathError(f"{name}: the output would overwrite an input. Choose another name.")


def _write(writer: Writer, batches: Iterable[pl.DataFrame], path: Path) -> int:
    n_rows = 0

    def widening() -> Iterator[pl.DataFrame]:
        nonlocal n_rows
        schema = None
        for batch in batches:
            schema = batch.schema if schema is None else common_schema([schema, batch.schema])
            n_rows += len(batch)
            for start in range(0, max(len(batch), 1), 2 * BATCH_ROWS):
                yield harmonised(batch.slice(start, 2 * BATCH_ROWS), schema)
        if schema is None:
            yield pl.DataFrame()

    write_behind(lambda widened: writer(widened, path), widening())
    return n_rows


def _set_aside(path: Path, suffix: object = "narrow") -> Path:
    return path.rename(path.with_suffix(f".{suffix}"))


def _print(path: Path) -> None:
    """As UTF-8 whatever the locale, unless standard output is no file at all, as in a notebook."""
    sys.stdout.flush()
    with path.open(encoding="utf-8-sig", newline="") as file:
        while text := file.read(BLOCK):
            if hasattr(sys.stdout, "buffer"):
                sys.stdout.buffer.write(text.encode())
            else:
                sys.stdout.write(text)
    sys.stdout.flush()


def _write_delimited(batches: Iterator[pl.DataFrame], path: Path, *, separator: str) -> None:
    def write(file: IO[bytes], batch: pl.DataFrame) -> None:
        cells = [_digits(column) if column.dtype.is_numeric() else _inert(series_text(column)) for column in batch]
        pl.DataFrame(cells).write_csv(buffer := io.BytesIO(), separator=separator, include_header=False)
        file.write(buffer.getbuffer())

    def write_header(file: IO[bytes], batch: pl.DataFrame) -> None:
        file.write(codecs.BOM_UTF8)  # without it, Excel assumes the locale's encoding
        write(file, pl.DataFrame({name: [name] for name in batch.columns}))

    extents: list[tuple[int, int, list[str]]] = []  # of each batch: where it starts, its bytes and its columns
    with path.open("wb") as file:
        for last in batches:
            if not extents:
                write_header(file, last)
            start = file.tell()
            write(file, last)
            extents.append((start, file.tell() - start, last.columns))
    if extents[0][2] == last.columns:
        return
    with _set_aside(path).open("rb") as narrow, path.open("wb") as file:
        write_header(file, last)
        for start, size, names in extents:
            narrow.seek(start)
            if text := narrow.read(size):
                schema = dict.fromkeys(names, pl.String)
                rows = pl.read_csv(codecs.BOM_UTF8 + text, has_header=False, separator=separator, schema=schema)
                write(file, harmonised(rows, pl.Schema(dict.fromkeys(last.columns, pl.String))))


def _digits(numbers: pl.Series) -> pl.Series:
    return series_text(numbers).replace("", None) if numbers.dtype.is_float() else numbers


def _inert(text: pl.Series) -> pl.Series:
    """Text that no spreadsheet takes for a formula. Empty text becomes null, which is written without quotes."""
    risky = text.str.contains(_FORMULA)
    if risky.any():
        text = ("'" + text).zip_with(risky & ~text.str.contains(_NUMBER), text).alias(text.name)
    return text.replace("", None)


def _write_json_lines(batches: Iterator[pl.DataFrame], path: Path) -> None:
    schemas = set()
    with path.open("wb") as file:
        for last in batches:
            schemas.add(tuple(last.schema.items()))
            rows = pl.DataFrame([series_text(c) if c.dtype == pl.Binary else c for c in last])
            rows.write_ndjson(buffer := io.BytesIO())
            file.write(buffer.getbuffer())
    if len(schemas) == 1:
        return

    def widened(value: Any, dtype: pl.DataType) -> Any:
        return value_text(value) if value is not None and dtype == pl.String else value

    schema, encoder = last.schema, json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
    with _set_aside(path).open("rb") as narrow, path.open("wb") as file:
        for record in map(json.loads, narrow):
            record = {name: widened(record.get(name), dtype) for name, dtype in schema.items()}
            file.write(f"{encoder.encode(record)}\n".encode())


def _write_parquet(batches: Iterator[pl.DataFrame], path: Path) -> None:
    from polars.io.plugins import register_io_source

    def sink(frames: Iterator[pl.DataFrame], schema: pl.Schema) -> None:
        try:
            with path.open("wb") as file:
                register_io_source(lambda *_: frames, schema=schema).sink_parquet(file, row_group_size=BATCH_ROWS)
        except pl.exceptions.ComputeError as error:
            if number := re.search(r"IO error: .*\(os error (\d+)\)", str(error)):  # as Polars words a full disk
                raise OSError(int(number[1]), os.strerror(int(number[1]))) from None
            raise

    def read_back() -> Iterator[pl.DataFrame]:
        for part in parts:
            with part.open("rb") as file:
                yield from (harmonised(frame, schema) for frame in parquet_frames(file))

    parts: list[Path] = []
    for schema, frames in groupby(batches, lambda batch: batch.schema):
        sink(frames, schema)
        parts.append(_set_aside(path, len(parts)))
    if len(parts) == 1:
        parts[0].rename(path)
    else:
        sink(read_back(), schema)


def _write_workbook(batches: Iterator[pl.DataFrame], path: Path) -> None:
    from taxopath.formats.excel_writer import write_workbook

    write_workbook(batches, path)


WRITERS: dict[str, Writer] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
}
