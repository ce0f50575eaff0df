"""Tables that show the tree by their layout: levels in columns, paths, level numbers or indents."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from taxopath.errors import TaxopathError
from taxopath.formats.headers import is_unnamed
from taxopath.formats.levels import Level
from taxopath.formats.spelling import PLACEHOLDERS, fold, split_path
from taxopath.formats.taxonomies.names import are_codes
from taxopath.formats.taxonomies.outlines import Entry, code_key, from_outline
from taxopath.formats.taxonomies.rows import Row
from taxopath.taxonomy import Node

_BULLET = re.compile(r"^[-*+•]\s+")


def staircase_entries(rows: Sequence[Row], headers: Sequence[str]) -> list[Entry]:
    """Rows of a name, or of a code and a name, where each level starts one column further right; else nothing."""
    depths, sizes = [headers.index(row.filled[0]) for row in rows], {len(row.filled) for row in rows}
    if depths[0] or not any(depths):
        return []
    if sizes == {1} and all(map(is_unnamed, headers)):
        return list(zip(depths, (Node("", row[row.filled[0]], where=row.where) for row in rows), strict=True))
    nodes = [Node(row[row.filled[0]], row[row.filled[1]], where=row.where) for row in rows] if sizes == {2} else []
    if nodes and are_codes([node.code for node in nodes]) and not are_codes([nodes[0].name]):
        return list(zip(depths, nodes, strict=True))
    return []


def indented_entries(rows: Sequence[Row], nodes: Sequence[Node], column: str) -> list[Entry]:
    """The entries of a list that has bullets or is indented, or else nothing. One space is a slip."""
    cells = (row.cells.get(column, "").replace("\u3000", "  ").expandtabs(4) for row in rows)
    indents = [(len(cell) - len(cell.lstrip())) // 2 for cell in cells]
    if not any(indents) and not all(_BULLET.match(node.name) for node in nodes):
        return []
    return [
        (indent, replace(node, name=_BULLET.sub("", node.name))) for indent, node in zip(indents, nodes, strict=True)
    ]


def level_entries(rows: Sequence[Row], leaves: Sequence[Node], levels: Sequence[Level]) -> Iterator[Entry]:
    """A column for each level. Empty cells to the left repeat the row above."""

    def text(row: Row, column: str | None) -> str:
        return "" if column not in levels[0] and fold(row[column]) in PLACEHOLDERS else row[column]

    only = [level.name for level in levels if not level.code]
    holds_codes = len(only) == len(levels) and _are_own_codes([[text(row, c) for c in only] for row in rows])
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
        while len(steps) > 1 and _repeats(steps[-1], steps[-2]):
            steps.pop()
        if not filled and not leaf.name:
            raise TaxopathError(f"{row.where}: every level is empty. Fill them in or remove the row.")
        last = steps[:]
        yield from enumerate(_ending_in(steps, leaf))


def _identity(node: Node) -> str:
    return code_key(node.code) or fold(node.name)


def _repeats(step: Node, above: Node) -> bool:
    return _identity(step) == _identity(above) and fold(step.name) in ("", fold(above.name))


def _are_own_codes(paths: Sequence[Sequence[str]]) -> bool:
    """Whether levels hold codes that each have one parent, unlike numbers that start again under each."""
    links = {link for path in paths for link in pairwise(path) if all(link) and link[0] != link[1]}
    codes = [code for path in paths for code in path if code]
    return are_codes(codes) and len({child for _, child in links} - {path[0] for path in paths}) == len(links)


def _ending_in(steps: list[Node], leaf: Node) -> list[Node]:
    """A path with what the rest of its row says: that describes its last step, unless it names a further one."""
    end = steps[-1] if steps else Node("")
    if leaf.code and end.code:
        is_further = code_key(leaf.code) != code_key(end.code)
    else:
        is_further = bool(leaf.name) and fold(leaf.name) != fold(end.name or end.code)
    if is_further:
        return [*steps, leaf]
    end = replace(
        leaf, code=end.code or leaf.code, name=end.name or leaf.name, description=leaf.description or end.description
    )
    return [*steps[:-1], end]


def path_entries(rows: Sequence[Row], leaves: Sequence[Node], column: str | None) -> Iterator[Entry]:
    for row, leaf in zip(rows, leaves, strict=True):
        names = split_path(row[column] if column else leaf.name)
        if "" in names or not (names or leaf.name):
            raise TaxopathError(f'{row.where}: the path has an empty step. Write it as "A > B > C".')
        steps = [Node("", name, where=row.where) for name in names]
        yield from enumerate(_ending_in(steps, leaf if column else replace(leaf, name="")))


def by_depth(rows: Sequence[Row], nodes: Sequence[Node], column: str) -> list[Node]:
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
