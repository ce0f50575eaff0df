"""Codes that are to be checked. Unlike a label, a bad one is a finding and no reason to refuse the file."""

import numpy as np
import polars as pl

from taxopath.formats.labels.resolvers import Cell, CellError, InTaxonomy
from taxopath.formats.table import Table
from taxopath.taxonomy import Taxonomy

# Stands before a cell that the file stored as a number, which has lost any leading or trailing zeros.
_NUMBER = "\0"
#: A longer cell is prose from the wrong column, and is not searched for codes.
_LONGEST = 2000


def claim_cells(table: Table, column: str) -> pl.Series:
    cells = table.cells[column].str.replace_all(_NUMBER, "\ufffd", literal=True)
    return (_NUMBER + cells).zip_with(table.numbers[column], cells) if column in table.numbers else cells


def resolve_claims(cells: pl.Series, taxonomy: Taxonomy) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """For each cell: its codes, or its own text if they are unknown or ambiguous; the first one's id or -1; and
    whether it is such a bad one."""
    resolver = InTaxonomy(taxonomy, None)

    def resolve(key: str) -> tuple[str, int, bool]:
        if key in taxonomy:
            return key, taxonomy.ids[key], False
        text = key.removeprefix(_NUMBER)
        try:
            meaning = resolver.labels([Cell(text, text != key)]) if len(text) <= _LONGEST else None
        except CellError:
            meaning = None
        if meaning is None or meaning.unknown:
            return text.strip(), -1, True
        return resolver.join(meaning.codes), taxonomy.ids[meaning.codes[0]] if meaning.codes else -1, False

    cells = cells.fill_null("")
    distinct = pl.concat([cells, pl.Series([""])]).unique()
    written, ids, bad = zip(*map(resolve, distinct), strict=True)
    rows = cells.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
    return pl.Series(written).gather(rows), np.array(ids, np.int32)[rows], np.array(bad)[rows]
