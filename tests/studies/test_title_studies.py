import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from synthetic import collection, words

from taxopath import Classifier, Experiment, Node, Taxonomy, TaxopathError
from taxopath.studies.titles.paper import TABLES

AREAS = ["a", "b", "c"]
FLAT = Taxonomy(Node(code, f"$\\{code}$ | <b>") for code in AREAS)
DATA, VALID, TEST = (collection(90, AREAS, seed, signal=0.3) for seed in range(3))


@pytest.fixture
def experiment():
    return Experiment(*DATA, taxonomy=FLAT, valid=VALID, test=TEST, n_jobs=1)


def keep(monkeypatch, number, cells):
    monkeypatch.setitem(TABLES, number, TABLES[number]._replace(cells=TABLES[number].cells[cells]))


def test_the_papers_figures_stand_in_their_cells():
    def published(number, method, **settings):
        return [cell.published for cell in TABLES[number].cells if (cell.method, cell.settings) == (method, settings)]

    assert [len(table.cells) for table in TABLES.values()] == [32, 36, 36, 63]
    assert published(1, "xgboost", features="tokens") == [66.8]
    assert published(2, "gru", width=512, layers=1) == [92.2]
    assert published(3, "electra", layers=2, heads=32, width=256) == [93.8]
    assert published(4, "bert", pooling="last", embedding_width=512, vectors="word2vec") == [80.7]


def test_table_1_has_the_auroc_of_raw_scores_on_titles_alone(experiment, tmp_path, monkeypatch):
    keep(monkeypatch, 1, slice(4, 6))
    experiment.reproduce_titles(tmp_path, tables=[1], folds=1)
    model = Classifier(FLAT, "complement-nb", fields=["title"]).fit(*DATA, valid=VALID)
    scores = model._model.method.node_scores(pl.DataFrame(TEST[0]).select("title")).scores
    tokens, tfidf = pl.read_csv(tmp_path / "table-1.csv").rows(named=True)
    assert tfidf["AUROC"] == pytest.approx(100 * roc_auc_score(np.array(TEST[1])[:, None] == AREAS, scores), abs=1e-3)
    assert (tokens["Paper"], tfidf["Paper"]) == (52.5, None)
    assert f"(52.5) | {tfidf['AUROC']:.1f} ± {tfidf['Margin']:.1f} ★ |" in (tmp_path / "report.md").read_text("utf-8")
    assert pl.read_csv(tmp_path / "top-n.csv")["Method"].to_list() == ["complement-nb", "linear"]

    assert experiment.reproduce_titles(tmp_path, tables=[1], folds=3)["finished"] == 7
    assert pl.read_csv(tmp_path / "table-1.csv")["Standard error"].min() > 0


def test_networks_that_stand_in_two_tables_run_once_and_the_figure_shows_only_given_text(
    experiment, tmp_path, monkeypatch
):
    for number, cells in ((2, slice(1, 2)), (3, slice(1)), (4, slice(0, None, 54))):
        keep(monkeypatch, number, cells)
    titles = [f"{words('a')[0]} $\\x$ 量子", "Unknown words"]
    result = experiment.reproduce_titles(tmp_path, tables=[2, 3, 4], titles=titles, settings={"epochs": 1})
    runs = [json.loads(line) for line in (tmp_path / "runs.jsonl").read_text().splitlines()]
    assert ([run["method"] for run in runs], result["failed"]) == (["linear", "electra", "rnn"], [])
    second, third, fourth = (pl.read_csv(tmp_path / f"table-{n}.csv")["AUROC"].to_list() for n in (2, 3, 4))
    assert fourth == second + third

    saliency = pl.read_csv(tmp_path / "saliency.csv")
    assert saliency["Token"].to_list() == [words("a")[0], "x", "量", "子", "Unknown", "words"]
    assert (saliency["Weight"] ** 2).sum() == pytest.approx(2, abs=0.01)
    assert (tmp_path / "saliency.png").read_bytes().startswith(b"\x89PNG")
    assert words("a")[0] not in (tmp_path / "runs.jsonl").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"titles": ["?"]}, "each with some words"), ({"tables": [5]}, "from 1 to 4"), ({"beside": "x"}, "no method")],
)
def test_bad_options_are_refused_before_any_training(experiment, tmp_path, options, message):
    with pytest.raises(TaxopathError, match=message):
        experiment.reproduce_titles(tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_several_fields_and_no_title_are_refused(tmp_path):
    documents = [{"keywords": row["title"], "abstract": row["abstract"]} for row in DATA[0]]
    with pytest.raises(TaxopathError, match="Choose one with --field"):
        Experiment(documents, DATA[1]).reproduce_titles(tmp_path, tables=[1])
