"""Code lists as tables and plain lists."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from taxopath.errors import TaxopathError
from taxopath.formats.columns import quoted
from taxopath.formats.headers import header_key, is_unnamed
from taxopath.formats.levels import Level, named_levels, numbered_levels, paired_levels
from taxopath.formats.sources import AnyPath
from taxopath.formats.spelling import PLACEHOLDERS, fold, split_labels, split_path, tidy
from taxopath.formats.table import Table
from taxopath.formats.tables import iter_tables
from taxopath.formats.taxonomies.columns import are_rivals, header_score, roles
from taxopath.formats.taxonomies.names import looks_like_code, with_codes_from_names
from taxopath.formats.taxonomies.outlines import Entry, from_outline
from taxopath.formats.taxonomies.parents import with_parents, with_parents_by_name
from taxopath.formats.taxonomies.prefixes import with_parents_from_codes
from taxopath.taxonomy import MAX_NODES, Node

log = logging.getLogger(__name__)

_BULLET = re.compile(r"^[-*+•]\s+")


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


def read_table(path: AnyPath, encoding: str, sheet: str | None) -> list[Node]:
    return nodes_of_tables(iter_tables(path, encoding=encoding, sheet=sheet, is_header=header_score))


def nodes_of_tables(tables: Iterable[Table]) -> list[Node]:
    """Several sheets make one list."""
    rows: list[Row] = []
    source = ""
    for _, batches in groupby(tables, lambda table: table.source):
        for batch, table in enumerate(batches):
            source, headers = source or table.source, table.cells.columns
            if batch == 0 and table.header_line and not header_score(headers):
                cells = {h: "" if is_unnamed(h) else re.sub(r" \(column \d+\)$", "", h) for h in headers}
                rows.append(_by_position(Row(cells, f"{table.source} {table.unit} {table.header_line}")))
            rows += map(_by_position, _rows(table)) if table.header_line and not header_score(headers) else _rows(table)
            if len(rows) > MAX_NODES:
                raise TaxopathError(f"{table.source}: there are more than {MAX_NODES:,} rows. Use a part of the list.")
    rows = [row for row in rows if row.filled]
    return _nodes(rows, source) if rows else []


def _rows(table: Table) -> Iterator[Row]:
    numbers, dates = ({name: flags.to_list() for name, flags in kind.items()} for kind in (table.numbers, table.dates))
    for i, (line, cells) in enumerate(zip(table.lines, table.cells.iter_rows(named=True), strict=True)):
        yield Row(
            cells,
            f"{table.source} {table.unit} {line}",
            frozenset(name for name in numbers if numbers[name][i]),
            frozenset(name for name in dates if dates[name][i]),
        )


def _by_position(row: Row) -> Row:
    """The row of a file with no header, with its columns called `(column 1)` and so on."""
    names = {header: f"(column {number})" for number, header in enumerate(row.cells, 1)}
    numbers, dates = (frozenset(names[h] for h in kind if h in names) for kind in (row.numbers, row.dates))
    return Row({names[header]: cell for header, cell in row.cells.items()}, row.where, numbers, dates)


def _nodes(rows: Sequence[Row], source: str) -> list[Node]:
    headers = list(dict.fromkeys(header for row in rows for header in row.cells))
    if steps := _staircase(rows, headers):
        return from_outline(steps)
    found = roles(headers)
    levels = [] if "parent" in found else numbered_levels(headers) or named_levels(headers) or paired_levels(headers)
    in_levels = {header for level in levels for header in level}
    free = [header for header in headers if header not in in_levels]
    columns = _Columns.find(free, rows, source, has_levels=bool(levels))
    entries = [columns.node(row) for row in rows]

    if columns.parent:
        return _linked(entries, rows, columns)
    if unused := [h for h in free if h not in columns.taken and any(h in row.filled for row in rows)]:
        log.warning(
            '%s: %s not read. Call a column of parents "parent".',
            source,
            f"{quoted(unused)} {'is' if len(unused) == 1 else 'are'}",
        )
    if levels:
        return from_outline(_level_entries(rows, entries, levels))
    if columns.path or (not columns.code and any(len(split_path(node.name)) > 1 for node in entries)):
        return from_outline(_path_entries(rows, entries, columns.path))
    if columns.depth:
        return _by_depth(rows, entries, columns.depth)
    indents = [_indent(row.cells.get(columns.name or columns.code or "", "")) for row in rows]
    if not columns.code and _is_indented(indents):
        return from_outline(
            (indent, replace(node, name=_BULLET.sub("", node.name)))
            for indent, node in zip(indents, entries, strict=True)
        )
    nodes = with_codes_from_names(entries)
    if not columns.code and _are_codes([node.name for node in nodes]):
        nodes = [replace(node, code=node.code or node.name) for node in nodes]
    if any(node.code for node in nodes):
        return with_parents_from_codes(nodes, source)
    return from_outline((0, node) for node in nodes)


@dataclass(frozen=True)
class _Columns:
    """The header of each thing that a row says of its node."""

    code: str | None
    name: str | None
    id: str | None
    parent: str | None
    path: str | None
    depth: str | None
    description: str | None
    aliases: Sequence[str]
    other_names: Sequence[str]

    @classmethod
    def find(cls, headers: Sequence[str], rows: Sequence[Row], source: str, *, has_levels: bool) -> "_Columns":
        found = (
            _unnamed_roles(headers, rows, source)
            if all(map(is_unnamed, headers)) and not has_levels
            else roles(headers)
        )
        for role in ("code", "parent"):
            if are_rivals(found.get(role, ())) and not is_unnamed(found[role][0]):
                raise TaxopathError(
                    f'{source}: {quoted(found[role][:2])} could each be the {role}. Call one of them "{role}" '
                    "and the other something else."
                )
        first = {role: columns[0] for role, columns in found.items()}
        others = [header for header in headers if not any(header in columns for columns in found.values())]
        code = first.get("code") or first.get("id")
        if code is None and others[:1] == list(headers[:1]) != [] and _are_codes([row[headers[0]] for row in rows]):
            code = others.pop(0)
        if code and "parent" not in first and not has_levels:
            codes = {row[code] for row in rows}
            for header in others:
                cells = [(row.cells.get(header, "").strip(), row[code]) for row in rows if header in row.filled]
                if cells and all(cell in codes and cell != own for cell, own in cells):
                    first["parent"] = header
        name, description = first.get("name"), first.get("description")
        if name is None and not has_levels and "path" not in first:
            name = next((header for header in others if header != first.get("parent") and code), None)
            if name is None or description:
                name, description = description, None
        if not (code or name or has_levels or "path" in first):
            raise TaxopathError(
                f"{source}: no column holds codes or names. The columns are {quoted(headers)}. "
                'Call them "code", "name" and "parent", or "Level 1", "Level 2" and so on.'
            )
        # A column such as `category` beside the names may be a grouping, and is no other name for the node.
        other_names = [h for h in found.get("name", [])[1:] if re.search("name|title|label|名称", header_key(h))]
        parent, path, depth, id_column = (first.get(role) for role in ("parent", "path", "depth", "id"))
        return cls(code, name, id_column, parent, path, depth, description, found.get("aliases", ()), other_names)

    @property
    def taken(self) -> set[str | None]:
        return {
            self.code,
            self.name,
            self.id,
            self.path,
            self.depth,
            self.description,
            *self.aliases,
            *self.other_names,
        }

    def node(self, row: Row) -> Node:
        name = row[self.name]
        aliases = {row[header] for header in self.other_names}
        aliases.update(a for header in self.aliases for a in split_labels(row.cells.get(header, ""), lambda _: False))
        description = row[self.description]
        return Node(
            row[self.code],
            name,
            description="" if description == name else description,
            aliases=tuple(aliases - {"", name}),
            where=row.where,
        )


def _unnamed_roles(headers: Sequence[str], rows: Sequence[Row], source: str) -> dict[str, list[str]]:
    """With no header, one column is a plain list, and the first of several must be codes."""
    if len(headers) == 1:
        return {"name": list(headers)}
    first, *others = (row[headers[0]] for row in rows)
    if not (looks_like_code(first) or any(other.startswith(first) for other in others)) or " " in first or not first:
        raise TaxopathError(
            f"{rows[0].where}: this is not a header that a code list has. "
            'Call the columns "code", "name" and "parent", or "Level 1", "Level 2" and so on.'
        )
    return {"code": [headers[0]]}


def _are_codes(texts: Sequence[str]) -> bool:
    return all(map(looks_like_code, texts)) and 2 * sum(any(map(str.isdigit, text)) for text in texts) >= len(texts)


def _linked(nodes: Sequence[Node], rows: Sequence[Row], columns: _Columns) -> list[Node]:
    cells = [row[columns.parent] for row in rows]
    if not columns.code:
        return with_parents_by_name(nodes, cells)
    are_numbers = [columns.parent in row.numbers for row in rows]
    if columns.id not in (None, columns.code):  # the parents may be given by id
        codes = {row[columns.id]: node.code for row, node in zip(rows, nodes, strict=True) if row[columns.id]}
        known = set(codes.values())
        by_id, by_code = sum(cell in codes for cell in cells), sum(cell in known for cell in cells)
        if by_id > by_code or (by_id == by_code and header_key(columns.parent or "").endswith("id")):
            cells, are_numbers = [codes.get(cell, cell) for cell in cells], [False] * len(cells)
    return with_parents(nodes, cells, are_numbers)


def _staircase(rows: Sequence[Row], headers: Sequence[str]) -> list[Entry]:
    """Rows of a code and then a name, where each level starts one column further right."""
    if not all(len(row.filled) == 2 for row in rows) or len({row.filled[0] for row in rows}) < 2:
        if all(map(is_unnamed, headers)) and len(headers) > 1 and all(len(row.filled) == 1 for row in rows):
            return [(headers.index(row.filled[0]), Node("", row[row.filled[0]], where=row.where)) for row in rows]
        return []
    if rows[0].filled[0] != headers[0] or "parent" in roles(headers):
        return []
    nodes = [Node(row[row.filled[0]], row[row.filled[1]], where=row.where) for row in rows]
    if not _are_codes([node.code for node in nodes]) or _are_codes([node.name for node in nodes[:1]]):
        return []
    return [(headers.index(row.filled[0]), node) for row, node in zip(rows, nodes, strict=True)]


def _level_entries(rows: Sequence[Row], leaves: Sequence[Node], levels: Sequence[Level]) -> Iterator[Entry]:
    """A column for each level. Empty cells to the left repeat the row above."""

    def text(row: Row, column: str | None) -> str:
        return "" if column not in levels[0] and fold(row[column]) in PLACEHOLDERS else row[column]

    only = [level.name for level in levels if not level.code]
    holds_codes = len(only) == len(levels) and _are_codes([t for row in rows for c in only if (t := text(row, c))])
    last: list[Node] = []
    for row, leaf in zip(rows, leaves, strict=True):
        steps = [
            Node(text(row, code), text(row, name), description=row[description], where=row.where)
            for code, name, description in ([Level(name, None) for name in only] if holds_codes else levels)
        ]
        filled = [depth for depth, step in enumerate(steps) if step.code or step.name]
        steps = steps[: filled[-1] + 1] if filled else last[:]
        for depth, step in enumerate(steps):
            if step.code or step.name:
                continue
            if depth >= len(last) or list(map(_identity, steps[:depth])) != list(map(_identity, last[:depth])):
                raise TaxopathError(
                    f'{row.where}, column "{levels[depth].code or levels[depth].name}": '
                    "this level is empty, but a lower one is filled. Fill it in."
                )
            steps[depth] = last[depth]
        while len(steps) > 1 and _identity(steps[-1]) == _identity(steps[-2]):
            steps.pop()
        if not filled and not leaf.name:
            raise TaxopathError(f"{row.where}: every level is empty. Fill them in or remove the row.")
        last = steps[:]
        yield from enumerate(_ending_in(steps, leaf))


def _identity(node: Node) -> str:
    return node.code or fold(node.name)


def _ending_in(steps: list[Node], leaf: Node) -> list[Node]:
    """A path with what the rest of its row says: that describes its last step, unless it names a further one."""
    if not steps or (
        leaf.name and fold(leaf.name) != fold(steps[-1].name) and (not leaf.code or leaf.code != steps[-1].code)
    ):
        return [*steps, leaf]
    end = steps[-1]
    end = replace(
        leaf, code=end.code or leaf.code, name=end.name or leaf.name, description=leaf.description or end.description
    )
    return [*steps[:-1], end]


def _path_entries(rows: Sequence[Row], leaves: Sequence[Node], column: str | None) -> Iterator[Entry]:
    for row, leaf in zip(rows, leaves, strict=True):
        names = split_path(row[column] if column else leaf.name)
        if "" in names or not (names or leaf.name):
            raise TaxopathError(f'{row.where}: the path has an empty step. Write it as "A > B > C".')
        steps = [Node("", name, where=row.where) for name in names]
        yield from enumerate(_ending_in(steps, leaf if column else replace(leaf, name="")))


def _by_depth(rows: Sequence[Row], nodes: Sequence[Node], column: str) -> list[Node]:
    """A column of level numbers. The parent is the code of the level above that starts alike, or else the row above."""
    depths = []
    for row in rows:
        if not (number := re.fullmatch(r"\D*(\d{1,3})\D*", row[column])):
            raise TaxopathError(
                f'{row.where}, column "{column}": write the level as a number, or add a "parent" column.'
            )
        depths.append(int(number[1]))
    top, at = min(depths), {node.code: depth for node, depth in zip(nodes, depths, strict=True)}
    starts = [
        [node.code[:end] for end in range(1, len(node.code)) if at.get(node.code[:end]) == depth - 1]
        for node, depth in zip(nodes, depths, strict=True)
    ]
    if "" not in at and all(len(found) == 1 or depth == top for found, depth in zip(starts, depths, strict=True)):
        return [replace(node, parents=tuple(found)) for node, found in zip(nodes, starts, strict=True)]
    is_sorted = depths == sorted(depths) and depths.count(top) > 1
    for row, depth, before in zip(rows, depths, [top - 1, *depths], strict=False):
        if depth > before + 1 or (is_sorted and depth > top):
            raise TaxopathError(f'{row.where}: neither its code nor its place shows its parent. Add a "parent" column.')
    return from_outline(zip(depths, nodes, strict=True))


def _indent(cell: str) -> int:
    cell = cell.replace("\u3000", "  ").expandtabs(4)
    return len(cell) - len(cell.lstrip())


def _is_indented(indents: Sequence[int]) -> bool:
    """One stray space is no indent."""
    return max(indents) - min(indents) > 1 and 1 not in {indent - min(indents) for indent in indents}
