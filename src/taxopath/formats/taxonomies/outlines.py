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
    # Of several spellings of a name or a code the least is kept, which is the same in any row order.
    names: dict[tuple[str, ...], str] = {}
    codes: dict[tuple[str, ...], dict[str, str]] = {}
    for node, parent in zip(nodes, parents, strict=True):
        name = node.name or node.code
        path = (*(paths[parent] if parent is not None else ()), fold(name))
        paths.append(path)
        names[path] = min(name, names.get(path, name))
        if node.code:
            spellings = codes.setdefault(path, {})
            spellings[code_key(node.code)] = min(node.code, spellings.get(code_key(node.code), node.code))

    linked: list[Node] = []
    for node, parent, path in zip(nodes, parents, paths, strict=True):
        if path in codes:
            code = codes[path][code_key(node.code)] if node.code else min(codes[path].values())
        else:
            code = PATH_SEPARATOR.join(names[path[: end + 1]] for end in range(len(path)))
        above = () if parent is None else (linked[parent].code,)
        linked.append(replace(node, code=code, name=node.name and names[path], parents=above))
    return linked


def code_key(code: str) -> str:
    """The form in which a code that a file repeats is recognised."""
    return fold(code).rstrip(".")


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
