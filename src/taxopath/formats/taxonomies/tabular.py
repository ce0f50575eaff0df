"""Code lists as tables and plain lists: choose what gives the tree."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

from taxopath.errors import TaxopathError
from taxopath.formats.columns import quoted
from taxopath.formats.headers import header_key, is_unnamed
from taxopath.formats.levels import Level, named_levels, numbered_levels, paired_levels
from taxopath.formats.spelling import PLACEHOLDERS, fold, split_path
from taxopath.formats.table import Table
from taxopath.formats.taxonomies import layouts
from taxopath.formats.taxonomies.columns import Columns, find_columns
from taxopath.formats.taxonomies.names import are_codes, with_codes_from_names
from taxopath.formats.taxonomies.outlines import from_outline
from taxopath.formats.taxonomies.parents import with_parents, with_parents_by_name
from taxopath.formats.taxonomies.prefixes import with_parents_from_codes
from taxopath.formats.taxonomies.roles import roles
from taxopath.formats.taxonomies.rows import Row, rows_of
from taxopath.taxonomy import Node

log = logging.getLogger(__name__)


def nodes_of_tables(tables: Iterable[Table], source: str) -> list[Node]:
    """Several sheets make one list."""
    rows = rows_of(tables)
    if not rows:
        return []
    headers = list(dict.fromkeys(header for row in rows for header in row.cells))
    if "abstract" in map(header_key, headers):
        raise TaxopathError(f"{source}: this has abstracts, so it holds documents. Give the code list as the taxonomy.")
    levels = []
    if "parent" not in roles(headers):
        if staircase := layouts.staircase_entries(rows, headers):
            return from_outline(staircase)
        levels = numbered_levels(headers) or named_levels(headers) or paired_levels(headers)
    free = [header for header in headers if not any(header in level for level in levels)]
    groupings = _groupings(free, rows, levels) if levels else []
    columns = find_columns([h for h in free if h not in groupings], rows, source, has_levels=bool(levels))
    if columns.code == columns.id and any(level.code for level in levels):
        columns = replace(columns, code=None)  # it only numbers the rows
    nodes = [columns.node(row) for row in rows]
    _check_codes(nodes, rows, columns)
    if columns.parent:
        return _linked(nodes, rows, columns)

    if unused := [h for h in free if h not in columns.taken and any(h in row.filled for row in rows)]:
        remedy = 'If a column gives the tree, call it "parent" or "Level 1"'
        log.warning("%s: kept only for --group-by: %s. %s.", source, quoted(unused), remedy)
    if levels:
        return from_outline(layouts.level_entries(rows, nodes, levels))
    if columns.path or (not columns.code and any(len(split_path(node.name)) > 1 for node in nodes)):
        return from_outline(layouts.path_entries(rows, nodes, columns.path))
    if columns.depth:
        return layouts.by_depth(rows, nodes, columns.depth)
    if columns.code:
        return with_parents_from_codes(nodes, source)
    return _plain_list(nodes, rows, columns.name or "", source)


def _groupings(headers: Sequence[str], rows: Sequence[Row], levels: Sequence[Level]) -> list[str]:
    """Columns such as `Faculty name` that never change within a top node, and so name nothing below it."""
    columns = [level.code or level.name or "" for level in levels]
    paths = [tuple(row.cells.get(column) for column in columns) for row in rows]
    n_tops = len({path[0] for path in paths})
    if len(set(paths)) == n_tops:
        return []
    found = roles(headers)
    return [
        header
        for header in (*found.get("code", ()), *found.get("name", ()))
        if len({(path[0], row.cells.get(header)) for path, row in zip(paths, rows, strict=True)}) == n_tops
    ]


def _plain_list(nodes: Sequence[Node], rows: Sequence[Row], column: str, source: str) -> list[Node]:
    """One column of names, of codes or of both, perhaps indented."""
    if indented := layouts.indented_entries(rows, nodes, column):
        return from_outline(indented)
    if are_codes([node.name for node in nodes]):
        return with_parents_from_codes([replace(node, code=node.name) for node in nodes], source)
    nodes = with_codes_from_names(nodes)
    if nodes[0].code:
        return with_parents_from_codes(nodes, source)
    if is_unnamed(column):
        log.warning('%s: this is read as a node. If it is a header, change it to "name".', rows[0].where)
    return from_outline((0, node) for node in nodes)


def _check_codes(nodes: Sequence[Node], rows: Sequence[Row], columns: Columns) -> None:
    """Refuse what spreadsheets leave in a column of codes: notes, and numbers that lost their zeros."""
    first: dict[str, tuple[Node, Row]] = {}
    notes = [node for node, row in zip(nodes, rows, strict=True) if node.code.count(" ") > 1 and len(row.filled) == 1]
    if notes and columns.name and sum(" " in node.code for node in nodes) == len(notes):
        raise TaxopathError(f"{notes[0].where}: this looks like a note, not a code. Remove it, or give it a name.")
    for node, row in zip(nodes, rows, strict=True):
        other, other_row = first.setdefault(node.code, (node, row))
        if node.code and other.name != node.name and columns.code in row.numbers | other_row.numbers:
            raise TaxopathError(
                f'{row.where}, column "{columns.code}": the number {node.code} is the code of "{node.name}" and of '
                f'"{other.name}" ({other.where}). A number drops zeros, so that 1.10 becomes 1.1. '
                "Format the column as text and give each its own code."
            )


def _linked(nodes: Sequence[Node], rows: Sequence[Row], columns: Columns) -> list[Node]:
    cells = [row[columns.parent] for row in rows]
    if not columns.code:
        if header_key(columns.name or "") == "child":  # a list of links, in which a top node has no row
            known = {"", *PLACEHOLDERS, *(fold(node.name) for node in nodes)}
            tops = {fold(cell): Node("", cell, where=row.where) for cell, row in zip(cells, rows, strict=True)}
            nodes = [*nodes, *(node for key, node in tops.items() if key not in known)]
            cells += [""] * (len(nodes) - len(cells))
        return with_parents_by_name(nodes, cells)
    are_numbers = [columns.parent in row.numbers for row in rows]
    if columns.id not in (None, columns.code):  # the parents may be given by id
        codes = {row[columns.id]: node.code for row, node in zip(rows, nodes, strict=True) if row[columns.id]}
        known = set(codes.values())
        by_id, by_code = sum(cell in codes for cell in cells), sum(cell in known for cell in cells)
        if by_id > by_code or (by_id == by_code and header_key(columns.parent or "").endswith("id")):
            cells, are_numbers = [codes.get(cell, cell) for cell in cells], [False] * len(cells)
    return with_parents(nodes, cells, are_numbers)
