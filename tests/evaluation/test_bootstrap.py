import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from taxopath.evaluation.bootstrap import Bootstrap, margin
from taxopath.evaluation.metrics import Tally
from taxopath.taxonomy import NodeSets

N_ROWS, N_NODES = 200, 6


def sets(dense):
    return NodeSets.of(dense.sum(axis=1), np.nonzero(dense)[1])


@pytest.fixture(scope="module")
def bootstrap():
    return Bootstrap(N_ROWS)


def rows_of(bootstrap, draw):
    """The rows of one resample, found through the public measure."""
    counts = [bootstrap.share(np.arange(N_ROWS) == row)[draw] * N_ROWS for row in range(N_ROWS)]
    return np.repeat(np.arange(N_ROWS), np.rint(counts).astype(int))


@pytest.mark.parametrize("draw", [0, 1, 1000])
def test_each_draw_is_the_plain_measure_on_its_rows(bootstrap, draw):
    rng, rows = np.random.default_rng(1), rows_of(bootstrap, draw)
    assert len(rows) == N_ROWS
    assert (len(set(rows)) == N_ROWS) == (draw == 0)
    true = rng.random((N_ROWS, N_NODES)) < [0.5, 0.3, 0.1, 0.005, 0, 1]
    scores = (true + rng.normal(size=true.shape)).round()  # with many ties
    some = np.arange(N_NODES) > 1
    tally = Tally(*np.array(Tally.of(sets(true[rows]), sets(scores[rows] > 0), N_NODES))[:, some])
    f1 = bootstrap.f1(sets(true), sets(scores > 0), [~some, some])
    assert f1[1, :, draw] == pytest.approx([tally.micro_f1(), tally.macro_f1()])

    mixed = [node for node in range(N_NODES) if 0 < true[rows, node].sum() < N_ROWS]
    expected = np.mean([roc_auc_score(true[rows, node], scores[rows, node]) for node in mixed])
    assert bootstrap.macro_auroc(sets(true), scores)[draw] == pytest.approx(expected)


def test_the_margin_of_a_share_is_the_textbooks_and_pairing_narrows_it(bootstrap):
    one, other = (bootstrap.share(np.arange(N_ROWS) < n_right) for n_right in (100, 110))
    assert margin(one) == pytest.approx(1.96 * (0.25 / N_ROWS) ** 0.5, rel=0.1)
    assert margin(other - one) < 0.05 < margin(one)


def test_auroc_is_unknown_where_no_node_has_both_outcomes(bootstrap):
    draws = bootstrap.macro_auroc(sets(np.ones((N_ROWS, 1), bool)), np.zeros((N_ROWS, 1)))
    assert np.isnan(draws).all()
    assert np.isnan(margin(draws))
