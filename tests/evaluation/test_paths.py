import pytest
from synthetic import UNEVEN

from taxopath import Node, Taxonomy
from taxopath.evaluation.paths import LENGTHS, path_lengths, valid_paths
from taxopath.taxonomy import NodeSets


def sets(*rows, taxonomy=UNEVEN):
    codes = [row.split() for row in rows]
    return NodeSets.of(list(map(len, codes)), [taxonomy.ids[code] for own in codes for code in own])


def test_path_lengths():
    cases = {
        "B B.1 B.1.1": "Right",
        "B B.1 B.1.1 B.1.1.2": "Stopped late",
        "B B.1": "Stopped early",
        "B": "Stopped early",
        "B B.1.1": "Otherwise wrong",
        "B B.2": "Otherwise wrong",
        "B B.1 B.2 B.1.1": "Otherwise wrong",
        "": "Otherwise wrong",
    }
    kinds = path_lengths(sets(*["B B.1 B.1.1"] * len(cases)), sets(*cases), UNEVEN)
    assert [LENGTHS[kind] for kind in kinds] == list(cases.values())


@pytest.mark.parametrize(
    ("most_paths", "expected"), [(1, [1, 1, 0, 0, 0, 0, 0]), (2, [1, 1, 1, 0, 0, 0, 0])], ids=["one", "two"]
)
def test_valid_paths(most_paths, expected):
    rows = sets("B B.1 B.1.1", "C", "B B.1 B.2", "A B C", "B C.1", "B B.1.1", "")
    assert valid_paths(rows, UNEVEN, most_paths).tolist() == expected


def test_a_node_with_two_parents_may_be_reached_by_either_or_both():
    dag = Taxonomy([Node("a"), Node("b"), Node("both", parents=("a", "b"))])
    assert valid_paths(sets("a both", "b both", "a b both", "both", taxonomy=dag), dag).tolist() == [1, 1, 1, 0]
