"""The map from retired codes to current ones."""

import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

from taxopath.errors import TaxopathError
from taxopath.formats.cells import value_text
from taxopath.formats.headers import header_key
from taxopath.formats.lookup import may_have_lost_zeros, number_key
from taxopath.formats.spelling import fold
from taxopath.formats.tables import iter_tables
from taxopath.taxonomy import Taxonomy

Recode = str | PathLike[str] | Mapping[Any, Any]

_OLD = re.compile(r"(old|from|retired|former|previous|source|旧|原).*|.*old(code)?")
_NEW = re.compile(r"(new|to|current|replace|target|新|现).*|.*new(code)?")
# The name has no digit or separator, so it cannot hide a further label.
_CODE_AND_NAME = re.compile(r"([\w.]*\d)[ .:–-]++(?:[^\W\d]|[ &'()-])+")


class Recoding:
    """Each old label's replacement: the text of a label cell, which may be empty or hold several."""

    def __init__(self, recode: Recode, taxonomy: Taxonomy | None) -> None:
        #: The old code, the new text and their place in the file, by the old code's folded spelling.
        self.entries: dict[str, tuple[str, str, str]] = {}
        self._numbers: dict[str, list[str]] = {}
        for old, new, where in _pairs(recode, taxonomy):
            if not old:
                raise TaxopathError(f"{where}: there is no old code. Fill it in or remove the row.")
            _, first, first_place = self.entries.setdefault(fold(old), (old, new, where))
            if fold(first) != fold(new):
                raise TaxopathError(
                    f'{where}: "{old}" already has a new code ({first_place}). '
                    'Keep one row, and join its new codes with "; " if the documents should have them all.'
                )
        for old, _, _ in self.entries.values():
            self._numbers.setdefault(number_key(old), []).append(old)

    def get(self, label: str) -> str | None:
        entry = self.entries.get(fold(label))
        if entry is None and (named := _CODE_AND_NAME.fullmatch(label.strip())):
            entry = self.entries.get(fold(named[1]))
        return entry[1] if entry else None

    def same_number(self, text: str) -> list[str]:
        """The old codes that a spreadsheet would store as this number."""
        return self._numbers.get(number_key(text), []) if may_have_lost_zeros(text) else []


def _pairs(recode: Recode, taxonomy: Taxonomy | None) -> Iterator[tuple[str, str, str]]:
    if isinstance(recode, Mapping):
        yield from ((value_text(old).strip(), value_text(new).strip(), "recode") for old, new in recode.items())
        return
    for batch, table in enumerate(iter_tables(recode, is_header=lambda row: _named(row) is not None)):
        columns: Sequence[str] | None = _named(table.cells.columns)
        if columns is None:
            columns = table.cells.columns
            if len(columns) != 2 or taxonomy is None:
                raise TaxopathError(f'{table.source}: give it two columns with the headers "old" and "new".')
            if batch == 0 and taxonomy.lookup.find(columns[1]):  # there is no header
                yield columns[0], columns[1], f"{table.source} {table.unit} {table.header_line}"
        for row, (old, new) in enumerate(table.cells[list(columns)].iter_rows()):
            yield old.strip(), new.strip(), table.where(row)


def _named(headers: Sequence[str]) -> tuple[str, str] | None:
    """The columns of old and new codes, if the headers say which they are."""
    codes_first = sorted(headers, key=lambda header: not re.search("code|代码", header_key(header)))
    old, new = (next((h for h in codes_first if role.fullmatch(header_key(h))), None) for role in (_OLD, _NEW))
    return (old, new) if old and new and old != new else None
