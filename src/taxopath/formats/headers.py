"""Find the header among a file's first rows, and give each column a name of its own."""

import logging
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

from taxopath.formats.table import Table

log = logging.getLogger(__name__)

#: Says whether a row looks like the header or, as a number, how much.
IsHeader = Callable[[Sequence[str]], int]
#: How far down a header is looked for.
HEADER_ROWS = 100
# With more rows than this above it that are as full as itself, a row is data, whatever words it holds.
_FULL_ROWS_ABOVE = 3


@lru_cache(maxsize=4096)
def header_key(name: str) -> str:
    """The form in which headers are compared: `Award  Title*` and `award_title` are both `awardtitle`."""
    name = re.sub(r" \(column \d+\)$", "", name)
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def matching_headers(headers: Sequence[str], name: str) -> list[str]:
    """The headers that a user may mean by `name`: that very one, or else those that are spelled alike."""
    if name in headers:
        return [name]
    return [other for other in headers if header_key(other) == header_key(name) != ""]


def n_filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def best_header(rows: Sequence[Sequence[str]], is_header: IsHeader | None) -> tuple[tuple[int, ...], int] | None:
    """The merit and index of the row that `is_header` likes best; of equals, the fullest and then the first."""
    candidates, fullest = [], [0] * (_FULL_ROWS_ABOVE + 1)
    for i, row in enumerate(rows):
        size = n_filled(row)
        if size > min(fullest):
            fullest = [*sorted(fullest)[1:], size]
            if is_header and (score := is_header([cell.strip() for cell in row])):
                candidates.append(((int(score), size, len(row)), i))
    return max(candidates, key=lambda candidate: candidate[0], default=None)


def plausible_header(rows: Sequence[Sequence[str]]) -> int:
    """The index of the first row that is more than half as full as the fullest."""
    sizes = [n_filled(row) for row in rows]
    return next((i for i, size in enumerate(sizes) if 2 * size > max(sizes)), 0)


def warn_of_rows_above(rows: Sequence[Sequence[str]], header: int, place: str) -> None:
    """Banners are skipped in silence, but not rows that could be data."""
    if any(n_filled(row) >= n_filled(rows[header]) for row in rows[:header]):
        log.warning("%s: this is taken as the header, and what stands above it is not read.", place)


def column_names(header: Sequence[str]) -> list[str]:
    """Distinct names: a blank third header is `(column 3)`, and a repeated one `title (column 3)`.

    So is one such as `^a$`, which Polars would take for a pattern.
    """
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = " ".join(cell.replace("\ufeff", "").split())
        while not name or name in names or (name[0], name[-1]) == ("^", "$"):
            name = f"{name} (column {number})".lstrip()
        names[name] = None
    return list(names)


def is_unnamed(name: str) -> bool:
    return name.startswith("(column ")


def without_repeated_header(table: Table, header: Sequence[str]) -> Table:
    """Drop the copies of the header that joining several exports leaves among the rows."""
    named = {name: cell for name, cell in zip(column_names(header), header, strict=True) if cell.strip()}
    if len(named) < 2:
        return table
    same = None
    for name, cell in named.items():
        equal = (table.cells[name] == cell) | (table.cells[name] == f"\ufeff{cell}")
        same = equal if same is None else same & equal
        if not same.any():
            return table
    assert same is not None
    return table.take(~same)
