"""Trees that are given by position: each entry lies under the last one that is less deep."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from taxopath.errors import TaxopathError
from taxopath.formats.spelling import fold
from taxopath.formats.taxonomies.names import with_codes_from_names
from taxopath.taxonomy import MAX_DEPTH, PATH_SEPARATOR, Node

#: A depth, on any scale, and a node without parents whose code may be empty.
Entry = tuple[int, Node]


def from_outline(entries: Iterable[Entry]) -> list[Node]:
    """Link the entries. One without a code takes that of an entry with the same path, or else the path itself."""
    entries = list(entries)
    nodes = with_codes_from_names([node for _, node in entries])
    parents = list(_parents(entries))
    paths: list[tuple[str, ...]] = []
    names: dict[tuple[str, ...], str] = {}
    codes: dict[tuple[str, ...], str] = {}
    for node, parent in zip(nodes, parents, strict=True):
        name = node.name or node.code
        path = (*(paths[parent] if parent is not None else ()), fold(name))
        paths.append(path)
        names[path] = min(name, names.get(path, name))  # of several spellings, the same in any row order
        if node.code:
            codes[path] = min(node.code, codes.get(path, node.code))

    linked: list[Node] = []
    for node, parent, path in zip(nodes, parents, paths, strict=True):
        if not node.code:
            code = codes.get(path) or PATH_SEPARATOR.join(names[path[: end + 1]] for end in range(len(path)))
            node = replace(node, code=code, name="" if path in codes else names[path])
        linked.append(node if parent is None else replace(node, parents=(linked[parent].code,)))
    return linked


def _parents(entries: Sequence[Entry]) -> Iterator[int | None]:
    """The index of each entry's parent."""
    above: list[int] = []
    for index, (depth, node) in enumerate(entries):
        while above and entries[above[-1]][0] >= depth:
            above.pop()
        if len(above) == MAX_DEPTH:
            raise TaxopathError(f"{node.where}: this lies more than {MAX_DEPTH} levels deep. Check the nesting.")
        yield above[-1] if above else None
        above.append(index)
