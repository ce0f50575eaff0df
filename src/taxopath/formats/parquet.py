"""Parquet, read batch by batch."""

from collections.abc import Iterator

import polars as pl

from taxopath.errors import TaxopathError
from taxopath.formats.cells import column_of_series, table_of
from taxopath.formats.sources import AnyPath, open_bytes, source_name
from taxopath.formats.table import BATCH_ROWS, Table


def read_parquet(path: AnyPath) -> Iterator[Table]:
    source, n_rows = source_name(path), 0

    def table(frame: pl.DataFrame) -> Table:
        lines = pl.int_range(n_rows + 1, n_rows + len(frame) + 1, eager=True)
        return table_of({column.name: column_of_series(column) for column in frame}, lines, source, "row")

    # Given a name, Polars would expand patterns and fetch URLs.
    with open_bytes(path) as file:
        try:
            scan = pl.scan_parquet(file)
            for frame in scan.collect_batches(chunk_size=BATCH_ROWS):
                yield table(frame)
                n_rows += len(frame)
            if not n_rows:
                yield table(pl.DataFrame(schema=scan.collect_schema()))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise TaxopathError(f"{source}: this is not a whole Parquet file. Copy or export it again.") from None
