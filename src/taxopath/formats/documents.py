"""Read documents from files, as frames with the same few columns whatever the file calls them."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from os import PathLike
from typing import Any

import polars as pl

from taxopath.errors import TaxopathError
from taxopath.formats.cells import common_schema, harmonised, with_json_unpacked
from taxopath.formats.columns import (
    CHECKED,
    KEPT,
    TEXT,
    Header,
    Wanted,
    guessed_panels,
    usual_role,
)
from taxopath.formats.headers import header_key
from taxopath.formats.labels import (
    LabelColumns,
    LabelReader,
    claim_cells,
    find_label_columns,
    is_export_without,
    is_label_header,
)
from taxopath.formats.repeats import RepeatedIds
from taxopath.formats.sources import AnyPath, source_name
from taxopath.formats.table import Table
from taxopath.formats.tables import iter_tables
from taxopath.taxonomy import Taxonomy

log = logging.getLogger(__name__)

#: Told, for each file or sheet: its name, the headers taken for each role, and the unused ones.
OnColumns = Callable[[str, dict[str, tuple[str, ...]], tuple[str, ...]], None]
_NO_ABSTRACT = ("[No abstract available]", "No abstract available")  # Scopus, NIH RePORTER


def read_documents(paths: AnyPath | Sequence[AnyPath], **options: Any) -> pl.DataFrame:
    """All documents as one frame. The options and columns are those of `iter_documents`."""
    batches = list(iter_documents(paths, **options))
    if all(batch.schema == batches[0].schema for batch in batches):
        return pl.concat(batches)
    schema = common_schema(batch.schema for batch in batches)
    frame = pl.concat(harmonised(batch, schema) for batch in batches)
    return frame.with_columns(pl.col(pl.String).exclude(f"^{KEPT}.*$").fill_null(""))


def iter_documents(
    paths: AnyPath | Sequence[AnyPath],
    *,
    taxonomy: Taxonomy | None = None,
    fields: Sequence[str] | None = None,
    model_fields: Sequence[str] | None = None,
    id_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    hint_column: str | None = None,
    check_column: str | None = None,
    labels: bool = True,
    hints: bool = True,
    keep: str | Sequence[str] = (),
    encoding: str = "utf-8",
    sheet: str | None = None,
    skip_unknown: bool = False,
    recode: Any = None,
    on_columns: OnColumns | None = None,
) -> Iterator[pl.DataFrame]:
    """Yield the documents of one or more files in batches, in order.

    A batch has `id`, the text fields, `label` and `hint` where the file has them, `_source`, `_line`, and the user's
    own cells as `_keep:<header>` for each column in `keep` (or `"all"`). `_check` holds the codes of
    `check_column`, for `classify` to check. An empty cell is `""`. Files with different columns give batches with
    different columns.

    `fields` chooses the text, as `COLUMN` or `NAME=COLUMN`. Given a trained model's `model_fields`, those are read
    (and the title, for display), and `fields` only says where to find them. Labels and hints are resolved against
    `taxonomy`; unknown labels are refused together, after the last batch.
    """
    wanted = Wanted(_several(fields), model_fields, id_column, hint_column, hints)
    finder = _Finder(wanted, taxonomy, _several(label_column), labels, _several(keep), check_column)
    resolver = LabelReader(taxonomy, skip_unknown=skip_unknown, recode=recode)
    n_rows = 0
    paths = [paths] if isinstance(paths, str | PathLike) else paths
    if not paths:
        raise TaxopathError("There is no file to read. Name at least one.")
    with closing(RepeatedIds()) as repeats:
        for path in paths:
            plan, tables = None, iter_tables(path, encoding=encoding, sheet=sheet, is_header=finder.score)
            for table in finder.tables(tables, path):
                if plan is None or (plan.source, plan.names) != (table.source, table.cells.columns):
                    plan, earlier = finder.plan(table), plan
                    if on_columns and (not earlier or (earlier.source, earlier.roles) != (plan.source, plan.roles)):
                        on_columns(table.source, plan.roles, plan.unused)
                batch = _batch(table, plan, resolver, n_rows)
                n_rows += len(batch)
                if "id" in plan.found:
                    repeats.add(batch)
                has_unknown = plan.labels and batch["label"].has_nulls()
                yield batch.filter(batch["label"].is_not_null()) if has_unknown else batch
        resolver.finish()
        repeats.warn()


def known_headers(row: Iterable[str], named: Collection[str]) -> int:
    """How many different headers of a row are usual ones, or have one of the keys that are `named`."""
    short = {cell for cell in row if len(cell) <= 200}
    return sum(bool(header_key(cell) in named or usual_role(cell) or is_label_header(cell)) for cell in short)


def _several(names: str | Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else names or ()


@dataclass(frozen=True)
class _Plan:
    """What is taken from one file or sheet."""

    source: str
    names: list[str]
    found: dict[str, str]
    labels: LabelColumns | None
    kept: Sequence[str]
    checked: str | None

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        roles: dict[str, tuple[str, ...]] = {role: (name,) for role, name in self.found.items()}
        return roles | ({"label": self.labels.names} if self.labels else {})

    @property
    def unused(self) -> tuple[str, ...]:
        used = set(chain.from_iterable(self.roles.values()))
        return tuple(name for name in self.names if name not in used)


@dataclass(frozen=True)
class _Finder:
    """Finds a file's header and the columns to take."""

    wanted: Wanted
    taxonomy: Taxonomy | None
    label_columns: Sequence[str]
    labels: bool
    keep: Sequence[str]
    check_column: str | None

    @cached_property
    def named(self) -> set[str]:
        """The keys of the headers that options and the model name."""
        wanted = self.wanted
        names = [field.rpartition("=")[2] for field in wanted.fields]
        names += [*(wanted.model_fields or ()), *self.label_columns, wanted.id_column or "", wanted.hint_column or ""]
        return set(map(header_key, [*names, self.check_column or ""])) - {""}

    def score(self, row: Sequence[str]) -> int:
        return known_headers(row, self.named)

    def tables(self, tables: Iterator[Table], path: AnyPath) -> Iterator[Table]:
        """Leave out batches without columns, and give a bare list of titles its header."""
        empty, last_source = True, None
        for table in tables:
            names = table.cells.columns
            if len(names) == 1 and not self.wanted.fields and not self.score(names):
                table = self._list_of_titles(table, is_first=table.source != last_source)
            if names:
                empty, last_source = False, table.source
                yield with_json_unpacked(table)
        if empty:
            raise TaxopathError(f"{source_name(path)}: the file is empty. Give one with a header and documents.")

    def _list_of_titles(self, table: Table, *, is_first: bool) -> Table:
        model_fields = self.wanted.model_fields
        name = "title" if model_fields is None or "title" in model_fields else TEXT
        cells, lines = table.cells.to_series().alias(name), table.lines
        if is_first and table.header_line:
            log.warning(
                "%s: there is no usual header, so the first %s is read as a title too.", table.source, table.unit
            )
            cells = pl.concat([pl.Series(name, table.cells.columns), cells])
            lines = pl.concat([pl.Series([table.header_line]), lines])
        return Table(cells.to_frame(), lines, table.source, table.unit)

    def plan(self, table: Table) -> _Plan:
        names = table.cells.columns
        header = Header(names, table.source, table.cells.get_column, not table.header_line or self.score(names) > 0)
        asked = self.label_columns if self.labels and not is_export_without(table, self.label_columns) else ()
        reserved = [header.named(name, "--label-column") for name in asked]
        checked = None if self.check_column is None else header.named(self.check_column, "--check")
        found = self.wanted.find(header, [*reserved, checked or ""])
        taken = [*found.values(), *guessed_panels(names)]
        labels = find_label_columns(table, taken, reserved, self.taxonomy) if self.labels else None
        keep_all = "all" in self.keep and "all" not in names
        kept = names if keep_all else list(dict.fromkeys(header.named(name, "--keep") for name in self.keep))
        plan = _Plan(table.source, names, found, labels, kept, checked)
        unused = [name for name in plan.unused if not is_label_header(name) and name != checked]
        self.wanted.check_unused(header, found, unused)
        return plan


def _batch(table: Table, plan: _Plan, resolver: LabelReader, n_before: int) -> pl.DataFrame:
    n_rows = len(table.lines)
    columns = {role: table.cells[name] for role, name in plan.found.items() if role != "hint"}
    if "id" in columns:
        columns["id"] = _ids(columns["id"])
    else:
        columns = {"id": pl.int_range(n_before + 1, n_before + n_rows + 1, eager=True).cast(pl.String)} | columns
    if "abstract" in columns and any((columns["abstract"] == text).any() for text in _NO_ABSTRACT):
        columns["abstract"] = columns["abstract"].replace(list(_NO_ABSTRACT), "")
    if plan.labels:
        columns["label"] = resolver.labels(table, plan.labels)
    if "hint" in plan.found:
        columns["hint"] = resolver.hints(table, plan.found["hint"])
    if plan.checked:
        columns[CHECKED] = claim_cells(table, plan.checked)
    columns["_source"] = pl.Series([table.source], dtype=pl.Categorical).new_from_index(0, n_rows)
    columns["_line"] = table.lines
    return pl.DataFrame(columns | {KEPT + name: table.stored.get(name, table.cells[name]) for name in plan.kept})


def _ids(cells: pl.Series) -> pl.Series:
    """Without padding, or the `="0123"` with which exports keep Excel from dropping zeros."""
    cells = cells.str.strip_chars()
    return cells.str.replace(r'^="(.*)"$', "$1") if cells.str.starts_with('="').any() else cells
