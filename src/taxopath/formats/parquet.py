"""Parquet, read batch by batch."""

from collections.abc import Iterator
from os import SEEK_END
from typing import IO

import polars as pl

from taxopath.errors import TaxopathError
from taxopath.formats.cells import column_of_series, table_of
from taxopath.formats.sources import AnyPath, open_bytes, source_name
from taxopath.formats.table import BATCH_ROWS, Table

_FETCH_BYTES, _FETCH_BATCHES = 64 << 20, 6


def read_parquet(path: AnyPath) -> Iterator[Table]:
    source, n_rows = source_name(path), 0
    with open_bytes(path) as file:
        try:
            for frame in parquet_frames(file):
                lines = pl.int_range(n_rows + 1, n_rows + len(frame) + 1, eager=True)
                yield table_of({column.name: column_of_series(column) for column in frame}, lines, source, "row")
                n_rows += len(frame)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise TaxopathError(f"{source}: this is not a whole Parquet file. Copy or export it again.") from None


def parquet_frames(file: IO[bytes]) -> Iterator[pl.DataFrame]:
    """At least one frame. It takes an open file because, given a name, Polars would expand patterns and fetch URLs."""
    n_bytes = file.seek(0, SEEK_END)
    file.seek(0)
    scan = pl.scan_parquet(file)
    n_rows = max(scan.select(pl.len()).collect().item(), 1)
    # Asked for all its batches, Polars would fetch far ahead of a slow consumer. But each fetch decodes its row groups
    # anew, so short rows come several batches at a time.
    step = BATCH_ROWS * min(max(_FETCH_BYTES * n_rows // (n_bytes * BATCH_ROWS), 1), _FETCH_BATCHES)
    for start in range(0, n_rows, step):
        frame = scan.slice(start, step).collect()
        yield from frame.iter_slices(BATCH_ROWS) if len(frame) else [frame]
