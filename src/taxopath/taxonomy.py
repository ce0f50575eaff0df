"""A tree or DAG of codes: text outside, integer ids and arrays inside."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taxopath.errors import TaxopathError, listed

if TYPE_CHECKING:
    from taxopath.formats.lookup import Lookup

MAX_NODES = 1_000_000
MAX_DEPTH = 100
MAX_ANCESTORS = 1_000
PATH_SEPARATOR = " > "
LABEL_SEPARATOR = "; "


@dataclass(frozen=True, slots=True)
class Node:
    """One entry of a code list. `where` is its place in a file, such as `codes.csv line 5`, for messages.

    `cells` holds the header and value of its further columns, such as a panel, by which answers can be grouped.
    """

    code: str
    name: str = ""
    parents: tuple[str, ...] = ()
    description: str = ""
    aliases: tuple[str, ...] = ()
    where: str = field(default="", compare=False, repr=False)
    cells: tuple[tuple[str, str], ...] = field(default=(), compare=False, repr=False)


class NodeSets(NamedTuple):
    """A set of node ids for each row: those of row `i` are `ids[starts[i]:starts[i + 1]]`."""

    starts: np.ndarray  # (rows + 1,) int64
    ids: np.ndarray  # int32

    @classmethod
    def of(cls, sizes: np.ndarray | Sequence[int], ids: np.ndarray | Sequence[int]) -> "NodeSets":
        return cls(np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64), np.array(ids, np.int32))

    @classmethod
    def join(cls, parts: "Sequence[NodeSets]") -> "NodeSets":
        return cls.of(np.concatenate([part.sizes for part in parts]), np.concatenate([part.ids for part in parts]))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def rows(self) -> np.ndarray:
        """The row of each entry of `ids`."""
        return np.repeat(np.arange(len(self.starts) - 1), self.sizes)

    def take(self, rows: np.ndarray) -> "NodeSets":
        sizes = self.starts[rows + 1] - self.starts[rows]
        shifts = self.starts[rows] - (np.cumsum(sizes) - sizes)
        return NodeSets.of(sizes, self.ids[np.repeat(shifts, sizes) + np.arange(sizes.sum())])

    def find(self, rows: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """The place in `self.ids` of each pair of a row and an id, or -1 where the row does not hold the id."""
        keys, wanted = (
            np.append(self.rows << 32 | self.ids, np.iinfo(np.int64).max),
            (rows.astype(np.int64) << 32) + ids,
        )
        order = np.argsort(keys, kind="stable")
        places = order[np.searchsorted(keys[order], wanted)]
        return np.where(keys[places] == wanted, places, -1)

    def holds(self, rows: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return self.find(rows, ids) >= 0

    def transposed(self, n_ids: int) -> "NodeSets":
        """For each id, the rows that hold it, in order."""
        return NodeSets.of(np.bincount(self.ids, minlength=n_ids), self.rows[np.argsort(self.ids, kind="stable")])


class Taxonomy:
    """A code list: flat, a tree of any depth, or a DAG.

    Ids follow the order of the codes as text, so the order of a file's rows changes nothing. Entries that repeat a
    code add their parents to it. A parent that is also the ancestor of another parent adds nothing and is dropped.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        by_code = _merge(nodes)
        above: dict[str, frozenset[str]] = {}
        self._paths: dict[str, tuple[str, ...]] = {}
        for code in _parents_first(by_code):
            node = by_code[code]
            implied = frozenset().union(*(above[parent] for parent in node.parents))
            parents = tuple(sorted(set(node.parents) - implied))
            above[code] = implied.union(parents)
            if len(above[code]) > MAX_ANCESTORS:
                raise _refusal(node, f'"{code}" lies below more than {MAX_ANCESTORS:,} nodes. Check its parents.')
            if parents != node.parents:
                by_code[code] = replace(node, parents=parents)
            self._paths[code] = (*max((self._paths[parent] for parent in parents), key=len, default=()), code)
            if len(self._paths[code]) > MAX_DEPTH:
                raise _refusal(node, f'"{code}" lies more than {MAX_DEPTH} levels deep. Check its parents.')

        self.codes = tuple(sorted(by_code))
        self.nodes = tuple(by_code[code] for code in self.codes)
        self.ids = {code: node_id for node_id, code in enumerate(self.codes)}
        #: The level of each node, from 1 at the top. In a DAG it is the length of the longest path.
        self.levels = np.array([len(self._paths[code]) for code in self.codes], np.int32)
        lineages = [sorted(self.ids[member] for member in (*above[code], code)) for code in self.codes]
        #: For each node, itself and its ancestors by every route.
        self.lineages = NodeSets.of([len(lineage) for lineage in lineages], list(chain.from_iterable(lineages)))
        self.is_leaf = np.bincount(self.lineages.ids) == 1
        self._children: dict[str | None, list[str]] = {}
        for node in self.nodes:
            for parent in node.parents or (None,):
                self._children.setdefault(parent, []).append(node.code)

    @classmethod
    def read(cls, path: str | PathLike[str], **options: Any) -> "Taxonomy":
        """Read a code list from a file. The options are `encoding` and `sheet`."""
        from taxopath.formats.taxonomies import read_taxonomy

        return read_taxonomy(path, **options)

    @classmethod
    def from_paths(cls, paths: Iterable[Sequence[str]]) -> "Taxonomy":
        """The tree that paths of names span. Each node's code is its path, as in `Physics > Optics`."""
        prefixes = {tuple(path[:length]) for path in paths for length in range(1, min(len(path), MAX_DEPTH + 1) + 1)}
        return cls(
            Node(PATH_SEPARATOR.join(path), path[-1], (PATH_SEPARATOR.join(path[:-1]),) if path[:-1] else ())
            for path in prefixes
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __contains__(self, code: object) -> bool:
        return code in self.ids

    def __getitem__(self, code: str) -> Node:
        return self.nodes[self.ids[code]]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Taxonomy) and self.nodes == other.nodes

    def __hash__(self) -> int:
        return hash(self.codes)

    def __repr__(self) -> str:
        return f"<Taxonomy of {len(self):,} nodes, {self.depth} deep>"

    @property
    def depth(self) -> int:
        return int(self.levels.max())

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The headers of the code list's further columns."""
        return tuple(sorted({header for node in self.nodes for header, _ in node.cells}))

    @cached_property
    def parents(self) -> NodeSets:
        """For each node, the ids of all those directly above it."""
        codes = [node.parents for node in self.nodes]
        return NodeSets.of(list(map(len, codes)), [self.ids[code] for own in codes for code in own])

    @cached_property
    def lookup(self) -> "Lookup":
        """Finds nodes by name, path or another spelling of the code."""
        from taxopath.formats.lookup import Lookup

        return Lookup(self)

    def children(self, code: str | None = None) -> tuple[str, ...]:
        """The codes directly below `code`, or the top ones."""
        return tuple(self._children.get(code, ()))

    def ancestors(self, code: str) -> tuple[str, ...]:
        """The codes above `code`, by every route."""
        starts, ids = self.lineages
        node_id = self.ids[code]
        return tuple(self.codes[i] for i in ids[starts[node_id] : starts[node_id + 1]] if i != node_id)

    def path(self, code: str, through: str | None = None) -> tuple[str, ...]:
        """The codes from the top down to `code`. In a DAG, the longest route, or one that passes `through`."""
        if through is None or through in self._paths[code]:
            return self._paths[code]
        if through not in self.ancestors(code):
            raise TaxopathError(f'No path to "{code}" passes through "{through}".')
        parent = next(p for p in self[code].parents if p == through or through in self.ancestors(p))
        return (*self.path(parent, through), code)

    def path_name(self, code: str, through: str | None = None) -> str:
        """The path in names, as in `Physics > Optics > Lasers`."""
        return PATH_SEPARATOR.join(self[step].name for step in self.path(code, through))

    def describe(self) -> dict[str, Any]:
        """The size, the nodes on each level and every node, ready for JSON."""
        return {
            "n_nodes": len(self),
            "levels": [{"level": i, "n_nodes": n} for i, n in enumerate(np.bincount(self.levels).tolist()) if i],
            "columns": list(self.columns),
            "nodes": [
                {
                    "code": node.code,
                    "name": node.name,
                    "level": level,
                    "parents": list(node.parents),
                    "description": node.description,
                    "aliases": list(node.aliases),
                }
                for node, level in zip(self.nodes, self.levels.tolist(), strict=True)
            ],
        }

    def level_of(self, ids: np.ndarray) -> np.ndarray:
        """With 0 for the id -1."""
        return np.where(ids >= 0, self.levels[ids], 0)

    def covers(self, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
        """Whether each id in `upper` is at or above its partner in `lower`, where -1 lies below nothing."""
        above = self.lineages.take(lower.clip(0).ravel())
        found = np.bincount(above.rows[above.ids == upper.ravel()[above.rows]], minlength=lower.size)
        return (found > 0).reshape(lower.shape) & (lower >= 0)

    def with_ancestors(self, sets: NodeSets) -> NodeSets:
        """Add to each row every node above its own. The ids of a row come out sorted."""
        lineages = self.lineages.take(sets.ids)
        rows, ids = np.divmod(np.unique(sets.rows[lineages.rows] * len(self) + lineages.ids, sorted=True), len(self))
        return NodeSets.of(np.bincount(rows, minlength=len(sets.starts) - 1), ids)


def _refusal(node: Node, problem: str) -> TaxopathError:
    return TaxopathError(f"{node.where}: {problem}" if node.where else problem)


def _merge(nodes: Iterable[Node]) -> dict[str, Node]:
    """One node per code, each with a name."""
    by_code: dict[str, Node] = {}
    for node in nodes:
        if not isinstance(node.code, str):
            raise _refusal(node, f"the code {node.code!r} is not text. Put it in quotes.")
        if isinstance(node.parents, str):
            raise _refusal(node, f'give the parents of "{node.code}" as a tuple of codes, not as one text.')
        if not node.code:
            raise _refusal(node, "a node has no code. Give it one or remove it.")
        if first := by_code.get(node.code):
            if first.name and node.name and first.name != node.name:
                raise _refusal(
                    node,
                    f'the code "{node.code}" has two names, "{first.name}"'
                    f'{f" ({first.where})" if first.where else ""} and "{node.name}". Give each its own code.',
                )
            node = replace(
                first,
                name=first.name or node.name,
                parents=first.parents + node.parents,
                description=max(first.description, node.description),
                aliases=first.aliases + node.aliases,
                cells=tuple(sorted({*first.cells, *node.cells})),
            )
        by_code[node.code] = node
        if len(by_code) > MAX_NODES:
            raise _refusal(node, f"the taxonomy has more than {MAX_NODES:,} nodes. Use a part of it.")
    if not by_code:
        raise TaxopathError("The taxonomy has no nodes.")
    return {
        code: replace(node, name=node.name or code, aliases=tuple(sorted(set(node.aliases))))
        if node.aliases or not node.name
        else node
        for code, node in by_code.items()
    }


def _parents_first(by_code: dict[str, Node]) -> list[str]:
    for node in by_code.values():
        for parent in node.parents:
            if parent not in by_code:
                raise _refusal(
                    node, f'the parent "{parent}" of "{node.code}" is not in the taxonomy. Add it or correct it.'
                )
    try:
        return list(TopologicalSorter({code: node.parents for code, node in by_code.items()}).static_order())
    except CycleError as error:
        cycle = sorted(set(error.args[1]))
        raise _refusal(
            by_code[cycle[0]], f"the parents of {listed(cycle)} form a cycle. Remove one of these links."
        ) from None
