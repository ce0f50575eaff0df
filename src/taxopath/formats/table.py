"""What every reader yields: a batch of rows as text, with the place of each."""

from dataclasses import dataclass, field

import polars as pl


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

    def where(self, row: int, column: str | None = None) -> str:
        """The place of a row or cell, as in `new.csv line 3, column "hint"`."""
        place = f"{self.source} {self.unit} {self.lines[row]}".strip()
        return f'{place}, column "{column}"' if column else place
