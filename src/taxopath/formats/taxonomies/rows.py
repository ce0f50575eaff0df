"""The rows of a code list, with or without a header."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from taxopath.errors import TaxopathError
from taxopath.formats.headers import is_unnamed
from taxopath.formats.spelling import tidy
from taxopath.formats.table import Table
from taxopath.formats.taxonomies.roles import header_score
from taxopath.taxonomy import MAX_NODES


@dataclass(frozen=True)
class Row:
    """A row's cells as they stand, and which of them were stored as numbers or dates."""

    cells: dict[str, str]
    where: str
    numbers: frozenset[str] = frozenset()
    dates: frozenset[str] = frozenset()

    def __getitem__(self, column: str | None) -> str:
        if column in self.dates:
            raise TaxopathError(
                f'{self.where}, column "{column}": a code has become the date {self.cells[column]}. '
                "Format the column as text and enter the code again."
            )
        return tidy(self.cells.get(column or "", ""))

    @cached_property
    def filled(self) -> list[str]:
        return [column for column, cell in self.cells.items() if cell.strip()]


def rows_of(tables: Iterable[Table]) -> list[Row]:
    """The filled rows of all batches and sheets. With no usual header, the columns are `(column 1)` and so on."""
    rows: list[Row] = []
    source = None
    for table in tables:
        headers = table.cells.columns
        if not table.header_line or header_score(headers):
            rows += _rows(table)
        else:
            if table.source != source:
                cells = {h: "" if is_unnamed(h) else re.sub(r" \(column \d+\)$", "", h) for h in headers}
                rows.append(_by_position(Row(cells, f"{table.source} {table.unit} {table.header_line}")))
            rows += map(_by_position, _rows(table))
        source = table.source
        if len(rows) > MAX_NODES:
            raise TaxopathError(f"{source}: there are more than {MAX_NODES:,} rows. Use a part of the list.")
    return [row for row in rows if any(map(str.isalnum, "".join(row.cells.values())))]  # not rules such as `---`


def _rows(table: Table) -> Iterator[Row]:
    numbers, dates = ({name: flags.to_list() for name, flags in kind.items()} for kind in (table.numbers, table.dates))
    for i, (line, cells) in enumerate(
        zip(table.lines, table.cells.iter_rows(named=True), strict=table.cells.width > 0)
    ):
        yield Row(
            cells,
            f"{table.source} {table.unit} {line}",
            frozenset(name for name in numbers if numbers[name][i]),
            frozenset(name for name in dates if dates[name][i]),
        )


def _by_position(row: Row) -> Row:
    names = {header: f"(column {number})" for number, header in enumerate(row.cells, 1)}
    numbers, dates = (frozenset(names[h] for h in kind if h in names) for kind in (row.numbers, row.dates))
    return Row({names[header]: cell for header, cell in row.cells.items()}, row.where, numbers, dates)
