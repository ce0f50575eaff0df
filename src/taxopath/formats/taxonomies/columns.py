"""Decide what each column of a code list holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from taxopath.errors import TaxopathError
from taxopath.formats.columns import quoted
from taxopath.formats.headers import header_key, is_unnamed
from taxopath.formats.spelling import split_labels, tidy
from taxopath.formats.taxonomies.names import are_codes, looks_like_code
from taxopath.formats.taxonomies.roles import are_rivals, roles
from taxopath.formats.taxonomies.rows import Row
from taxopath.taxonomy import Node

_USUAL_HEADERS = 'Call the columns "code", "name" and "parent", or "Level 1", "Level 2" and so on.'


@dataclass(frozen=True)
class Columns:
    """The header of each thing that a row says of its node."""

    code: str | None
    name: str | None
    description: str | None
    id: str | None
    parent: str | None
    path: str | None
    depth: str | None
    aliases: Sequence[str]
    other_names: Sequence[str]

    @property
    def taken(self) -> set[str | None]:
        single = {self.code, self.name, self.description, self.id, self.parent, self.path, self.depth}
        return {*single, *self.aliases, *self.other_names}

    def node(self, row: Row) -> Node:
        name, description = row[self.name], row[self.description]
        aliases = {row[header] for header in self.other_names}
        for header in self.aliases:
            aliases.update(split_labels(row.cells.get(header, ""), lambda _: False))
        own = self.taken.difference(self.other_names)
        cells = tuple((header, tidy(row.cells[header])) for header in row.filled if header not in own)
        description *= description != name
        return Node(row[self.code], name, (), description, tuple(aliases - {"", name}), row.where, cells)


def find_columns(headers: Sequence[str], rows: Sequence[Row], source: str, *, has_levels: bool) -> Columns:
    """Go by the headers and, for codes and parents under other headers, by the cells."""
    found = roles(headers) if has_levels or not all(map(is_unnamed, headers)) else _roles_by_position(headers, rows)
    for role in ("code", "parent"):
        if are_rivals(found.get(role, ())):
            raise TaxopathError(
                f'{source}: {quoted(found[role][:2])} could each be the {role}. Call one of them "{role}" '
                "and the other something else."
            )
    main = {role: columns[0] for role, columns in found.items()}
    others = [header for header in headers if not any(header in columns for columns in found.values())]
    code, name, description = main.get("code") or main.get("id"), main.get("name"), main.get("description")
    if not code and others and others[0] == headers[0] and are_codes([row[others[0]] for row in rows]):
        code = others.pop(0)
    if code and "parent" not in main and not has_levels:
        for header in others:
            if _holds_parents(header, code, rows):
                main.setdefault("parent", header)
    if code and not name:  # `Panel` beside `Panel code`
        name = next((header for header in others if header_key(code) == header_key(header) + "code"), None)
    if not name and not has_levels and "path" not in main:
        name = next((header for header in others if code and header != main.get("parent")), None)
        if description:
            name, description = description, None
    if not (code or name or has_levels or "path" in main):
        raise TaxopathError(
            f"{source}: no column holds codes or names. The columns are {quoted(headers)}. {_USUAL_HEADERS}"
        )
    # A column such as `category` beside the names may be a grouping, and is no other name for the node.
    other_names = [h for h in found.get("name", [])[1:] if re.search("name|title|label|名称", header_key(h))]
    id_column, parent, path, depth = map(main.get, ("id", "parent", "path", "depth"))
    return Columns(code, name, description, id_column, parent, path, depth, found.get("aliases", ()), other_names)


def _holds_parents(header: str, code: str, rows: Sequence[Row]) -> bool:
    codes = {row[code] for row in rows}
    cells = [(row.cells[header].strip(), row[code]) for row in rows if header in row.filled]
    return 2 * sum(cell in codes and cell != own for cell, own in cells) > len(cells)


def _roles_by_position(headers: Sequence[str], rows: Sequence[Row]) -> dict[str, list[str]]:
    """With no header, one column is a plain list, and the first of several must be codes."""
    if len(headers) == 1:
        return {"name": [headers[0]]}
    first, *others = (row[headers[0]] for row in rows)
    is_like_others = looks_like_code(first) and (len(first) < 3 or not first.isalpha())
    if not first or not (is_like_others or any(other.startswith(first) and other != first for other in others)):
        raise TaxopathError(f"{rows[0].where}: this is not a header that a code list has. {_USUAL_HEADERS}")
    return {"code": [headers[0]]}
