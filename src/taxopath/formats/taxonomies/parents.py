"""Link the rows of a code list through its parent column."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from taxopath.errors import TaxopathError, listed
from taxopath.formats.lookup import may_have_lost_zeros
from taxopath.formats.spelling import PLACEHOLDERS, fold, split_labels
from taxopath.taxonomy import PATH_SEPARATOR, Node, Taxonomy

# What stands for "no parent", unless a node is called so.
_NO_PARENT = {"", "0", "0.0", "-1", "#", "root", "top", *PLACEHOLDERS}


def with_parents(nodes: Sequence[Node], cells: Sequence[str], are_numbers: Sequence[bool]) -> list[Node]:
    """Each cell names a node's parents by code or by name, in any spelling that labels may have."""
    flat = Taxonomy(nodes)

    def find(text: str, is_number: bool = False) -> tuple[str, ...]:
        if is_number:
            return flat.lookup.same_number(text) or flat.lookup.find(text)
        return flat.lookup.find(text) or (flat.lookup.same_number(text) if may_have_lost_zeros(text) else ())

    linked = []
    for node, cell, is_number in zip(nodes, cells, are_numbers, strict=True):
        parents = []
        for text in split_labels(cell, lambda text: bool(find(text))):
            found = find(text, is_number)
            if len(found) > 1:
                codes = listed(f'"{code}"' for code in found)
                raise TaxopathError(f'{node.where}: the parent "{text}" fits {codes}. Give its code, stored as text.')
            if found or fold(text) not in _NO_PARENT:
                parents.append(found[0] if found else text)
        linked.append(replace(node, parents=tuple(parents)))
    if all(node.parents for node in linked):  # some lists mark a top node as its own parent
        return [replace(node, parents=()) if node.parents == (node.code,) else node for node in linked]
    return linked


def with_parents_by_name(nodes: Sequence[Node], cells: Sequence[str]) -> list[Node]:
    """For nodes without codes. A name under two parents is two nodes, and each node's code is its path."""
    uses = Counter(name for name, _ in {(fold(node.name), fold(cell)) for node, cell in zip(nodes, cells, strict=True)})
    coded = [
        replace(node, code=cell + PATH_SEPARATOR + node.name if cell and uses[fold(node.name)] > 1 else node.name)
        for node, cell in zip(nodes, cells, strict=True)
    ]
    tree = Taxonomy(with_parents(coded, cells, [False] * len(cells)))
    return [
        replace(node, code=tree.path_name(node.code), parents=tuple(map(tree.path_name, node.parents)))
        for node in tree.nodes
    ]
