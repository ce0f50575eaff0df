"""What every reader yields: a batch of rows as text, with the place of each."""

from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

#: Rows in a batch, for the formats that are not read by size.
BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Table:
    """Rows of one file or sheet. Every column is text, and an empty cell is `""`."""

    cells: pl.DataFrame
    #: The physical line, sheet row or record number at which each row starts, from 1.
    lines: pl.Series
    #: The file's name for messages, with the sheet's where that is needed; `""` for data in memory.
    source: str = ""
    #: What `lines` counts: "line", "row" or "record".
    unit: str = "line"
    #: For the columns that have any, which cells were stored as numbers and so may have lost zeros.
    numbers: dict[str, pl.Series] = field(default_factory=dict)
    #: For the columns that have any, which cells were stored as dates, as spreadsheets do to codes such as `1-2`.
    dates: dict[str, pl.Series] = field(default_factory=dict)
    #: For the columns that were not stored as text, the values as they were stored.
    stored: dict[str, pl.Series] = field(default_factory=dict)
    #: The line or sheet row of the header; 0 in formats whose records name their own fields.
    header_line: int = 0

    def take(self, rows: pl.Series | slice) -> "Table":
        """The rows that a mask or a slice selects."""

        def part(values: Any) -> Any:
            return values[rows] if isinstance(rows, slice) else values.filter(rows)

        return replace(
            self,
            cells=part(self.cells),
            lines=part(self.lines),
            numbers={name: part(flags) for name, flags in self.numbers.items()},
            dates={name: part(flags) for name, flags in self.dates.items()},
            stored={name: part(values) for name, values in self.stored.items()},
        )

    def without_empty_rows(self) -> "Table":
        """Drop the rows that hold nothing but white space."""
        empty = None
        for column in self.cells:
            if "!" <= str(column.min()) <= str(column.max()) < "\x7f":  # as with most ids; quicker than a pattern
                return self
            blank = ~column.str.contains(r"\S")
            empty = blank if empty is None else empty & blank
            if not empty.any():
                return self
        return self.take(slice(0) if empty is None else ~empty)

    def where(self, row: int, column: str | None = None) -> str:
        """The place of a row or cell, as in `new.csv line 3, column "hint"`."""
        place = f"{self.source} {self.unit} {self.lines[row]}".strip()
        return f'{place}, column "{column}"' if column else place
