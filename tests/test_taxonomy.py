import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxopath import Node, Taxonomy, TaxopathError
from taxopath.taxonomy import MAX_DEPTH, NodeSets

# K lies under A1 and B, and has a shortcut to A.
NODES = [
    Node("A", "Life"),
    Node("A1", "Cells", ("A",)),
    Node("B", "Matter"),
    Node("K", "Enzymes", ("B", "A", "A1")),
    Node("K1", parents=("K",)),
]
DAG = Taxonomy(NODES)


def test_structure():
    assert (len(DAG), DAG.depth, DAG.levels.tolist()) == (5, 4, [1, 2, 1, 3, 4])
    assert (DAG.children(), DAG.children("A"), DAG.children("K1")) == (("A", "B"), ("A1",), ())
    assert DAG["K"].parents == ("A1", "B")
    assert DAG.ancestors("K1") == ("A", "A1", "B", "K")


def test_a_path_is_the_longest_or_passes_a_given_node():
    assert DAG.path_name("K1") == "Life > Cells > Enzymes > K1"
    assert DAG.path("K1", through="B") == ("B", "K", "K1")


def test_with_ancestors():
    sets = DAG.with_ancestors(NodeSets.of([1, 0, 2], [3, 2, 1]))
    assert (sets.starts.tolist(), sets.ids.tolist()) == ([0, 4, 4, 7], [0, 1, 2, 3, 0, 1, 2])
    assert sets.take(np.array([2, 1])).ids.tolist() == [0, 1, 2]


def test_repeated_entries_add_up():
    taxonomy = Taxonomy(
        [Node("A"), Node("B"), Node("K", "", ("A",), aliases=("y",)), Node("K", "k", ("B",), "d", ("x",))]
    )
    assert taxonomy["K"] == Node("K", "k", ("A", "B"), "d", ("x", "y"))


def test_from_paths():
    assert Taxonomy.from_paths([["a", "x"], ["b", "x"]]).codes == ("a", "a > x", "b", "b > x")


def test_a_copy_finds_nodes_too():
    assert DAG.lookup.find("cells") == copy.deepcopy(DAG).lookup.find("cells") == ("A1",)


def test_describe():
    description = DAG.describe()
    assert [level["n_nodes"] for level in description["levels"]] == [2, 1, 1, 1]
    assert description["nodes"][1] == {
        "code": "A1",
        "name": "Cells",
        "level": 2,
        "parents": ["A"],
        "description": "",
        "aliases": [],
    }


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([], "no nodes"),
        ([Node("", "x")], "no code"),
        ([Node(1)], "not text"),
        ([Node("A"), Node("B", parents="A")], "a tuple of codes"),
        ([Node("A", "x"), Node("A", "y")], 'the code "A" has two names'),
        ([Node("A", parents=("Z",))], 'the parent "Z" of "A"'),
        ([Node("A", parents=("B",)), Node("B", parents=("A",))], "A and B form a cycle"),
        ([Node(str(n), parents=(str(n - 1),) * (n > 0)) for n in range(MAX_DEPTH + 1)], "more than 100 levels"),
    ],
)
def test_refusals(nodes, message):
    with pytest.raises(TaxopathError, match=message):
        Taxonomy(nodes)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.permutations(NODES))
def test_the_order_of_nodes_changes_nothing(nodes):
    taxonomy = Taxonomy(nodes)
    assert taxonomy == DAG
    assert taxonomy.path("K1") == DAG.path("K1")
    assert taxonomy.lineages.ids.tolist() == DAG.lineages.ids.tolist()


def test_a_node_below_very_many_is_refused():
    tops = [Node(f"T{number}") for number in range(1001)]
    with pytest.raises(TaxopathError, match='"X" lies below more than 1,000 nodes'):
        Taxonomy([*tops, Node("X", parents=tuple(top.code for top in tops))])
