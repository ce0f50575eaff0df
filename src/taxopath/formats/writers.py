"""Write tables of answers, whole or not at all."""

import codecs
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import polars as pl

from taxopath.atomic import replacing
from taxopath.errors import TaxopathError, listed
from taxopath.formats.cells import common_schema, harmonised, series_text
from taxopath.formats.columns import KEPT
from taxopath.formats.sources import AnyPath, is_stream, source_name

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

    The path is checked before the first batch is asked for. Batches wait on disk until the last has come, so memory
    stays flat, batches may differ in their columns, and a failure leaves no partial output.
    """
    batches = [batches] if isinstance(batches, pl.DataFrame) else batches
    if path is None or is_stream(path):
        with TemporaryDirectory(prefix="taxopath-") as folder:
            spool = _Spool(batches, Path(folder))
            for text in _delimited(spool, ","):
                _print(text)
        return spool.n_rows

    name, kind = source_name(path), Path(path).suffix.lower()
    if kind not in _WRITERS:
        raise TaxopathError(f"{name}: the extension chooses the format. End the name with one of {listed(_WRITERS)}.")
    _check_target(Path(path), name, inputs)
    if kind == ".xlsx":
        from taxopath.formats.excel_writer import fitting

        batches = fitting(batches, name)
    try:
        with replacing(path) as temporary:
            spool = _Spool(batches, temporary.parent)
            with temporary.open("wb") as file:
                _WRITERS[kind](spool, file)
    except OSError as error:
        raise TaxopathError(
            f"{name}: cannot be written ({error.strerror or 'the disk may be full'}). "
            "Close it if it is open, or choose another place."
        ) from None
    return spool.n_rows


def _check_target(path: Path, name: str, inputs: Sequence[AnyPath]) -> None:
    if not os.path.isdir(path.parent):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise TaxopathError(f"{name}: there is no folder {path.parent}. Create it, or choose another.")
    if os.path.exists(path):  # noqa: PTH110
        if not path.is_file() or not os.access(path, os.W_OK):
            raise TaxopathError(f"{name}: this is not a file that may be replaced. Choose another name.")
        if any(Path(other).exists() and path.samefile(other) for other in inputs):
            raise TaxopathError(f"{name}: the output would overwrite an input. Choose another name.")


class _Spool:
    """Batches set aside in a folder, which come back with one schema. A single batch stays in memory."""

    def __init__(self, batches: Iterable[pl.DataFrame], folder: Path) -> None:
        self.folder, self.n_rows = folder, 0
        self._parts: list[Path] = []
        self._last: pl.DataFrame | None = None
        schemas = []
        for batch in batches:
            if self._last is not None:
                self._parts.append(folder / f"{len(self._parts)}.arrow")
                with self._parts[-1].open("wb") as file:
                    self._last.write_ipc(file)
            self._last = batch
            self.n_rows += len(batch)
            schemas.append(batch.schema)
        self.schema = common_schema(schemas)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for part in self._parts:
            yield harmonised(pl.read_ipc(part.read_bytes()), self.schema)
        if self._last is not None:
            yield harmonised(self._last, self.schema)


def _print(text: str) -> None:
    """As UTF-8 whatever the locale, unless standard output is no file at all, as in a notebook."""
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())
    else:
        sys.stdout.write(text)
    sys.stdout.flush()


def _write_delimited(spool: _Spool, file: IO[bytes], *, separator: str) -> None:
    file.write(codecs.BOM_UTF8)  # without it, Excel assumes the locale's encoding
    file.writelines(text.encode() for text in _delimited(spool, separator))


def _delimited(spool: _Spool, separator: str) -> Iterator[str]:
    header = [pl.DataFrame({name: [name] for name in spool.schema})] if spool.schema else []
    for batch in chain(header, spool):
        cells = [_digits(column) if column.dtype.is_numeric() else _inert(series_text(column)) for column in batch]
        yield pl.DataFrame(cells).write_csv(separator=separator, include_header=False)


def _digits(numbers: pl.Series) -> pl.Series:
    return series_text(numbers).replace("", None) if numbers.dtype.is_float() else numbers


def _inert(text: pl.Series) -> pl.Series:
    """Text that no spreadsheet takes for a formula. Empty text becomes null, which is written without quotes."""
    risky = text.str.contains(_FORMULA)
    if risky.any():
        text = ("'" + text).zip_with(risky & ~text.str.contains(_NUMBER), text).alias(text.name)
    return text.replace("", None)


def _write_json_lines(spool: _Spool, file: IO[bytes]) -> None:
    for batch in spool:
        batch = pl.DataFrame([series_text(c) if c.dtype == pl.Binary else c for c in batch])
        file.write(batch.write_ndjson().encode())


def _write_parquet(spool: _Spool, file: IO[bytes]) -> None:
    from polars.io.plugins import register_io_source

    register_io_source(lambda *_: iter(spool), schema=spool.schema).sink_parquet(file)


def _write_workbook(spool: _Spool, file: IO[bytes]) -> None:
    from taxopath.formats.excel_writer import write_workbook

    write_workbook(spool, spool.schema.names(), file, spool.folder)


_WRITERS: dict[str, Callable[[_Spool, IO[bytes]], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
}
