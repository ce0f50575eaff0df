import numpy as np
import polars as pl
import pytest
from synthetic import UNEVEN

from taxopath import Node, Taxonomy
from taxopath.methods.per_node import NodeScores, PerNode


class Given(PerNode):
    fit = arrays = restore = None

    def node_scores(self, texts):
        scores = np.array([[self.settings.get(code, 0) for code in self.taxonomy.codes]] * len(texts), np.float32)
        return NodeScores(scores, np.ones(len(texts), np.float32), np.ones(len(texts), np.float32))


def shares(taxonomy, scores, inner=(), hint=None):
    ends = np.flatnonzero(taxonomy.is_leaf | np.isin(taxonomy.codes, inner)).astype(np.int32)
    ranking = Given(taxonomy, ends, scores).rank(
        pl.DataFrame({"text": ["x"]}), np.array([taxonomy.ids.get(hint, -1)]), 99
    )
    return {
        taxonomy.codes[node]: share
        for node, share in zip(ranking.nodes[0], ranking.shares[0], strict=True)
        if node >= 0
    }


def test_a_sure_node_with_unlikely_children_is_where_the_path_ends():
    found = shares(UNEVEN, {"C": 0.9, "A": 0.1, "C.1": 0.02, "C.2": 0.01}, inner=["C"])
    assert max(found, key=found.get) == "C"
    assert found["A"] == pytest.approx(0.1, abs=1e-4)
    assert sum(found.values()) == pytest.approx(1)


def test_a_hint_holds_even_where_every_score_is_zero():
    assert shares(UNEVEN, {"A": 1}, hint="B.1") == pytest.approx({"B.1.1.1": 0.5, "B.1.1.2": 0.5})


def test_a_hint_reaches_a_node_through_its_second_parent():
    dag = Taxonomy([Node("a"), Node("b"), Node("both", parents=("a", "b")), Node("b1", parents=("b",))])
    assert set(shares(dag, {"a": 0.5, "b": 0.5, "both": 0.5, "b1": 0.5}, hint="b")) == {"both", "b1"}


def test_every_parent_passes_its_share_to_a_child_that_they_have_in_common():
    dag = Taxonomy([Node("a"), Node("b"), Node("both", parents=("a", "b")), Node("b1", parents=("b",))])
    assert shares(dag, {"a": 1, "b": 1, "both": 1})["both"] == pytest.approx(1)
