import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score, top_k_accuracy_score
from synthetic import ROOT, UNEVEN, collection

from taxopath import Classifier, Node, Taxonomy, TaxopathError, read_documents, write_answers
from taxopath.evaluation import auroc, sample
from taxopath.evaluation.metrics import Tally, calibration_error, confidence_bins
from taxopath.taxonomy import NodeSets

SHARED = ROOT.parent / "shared"
DOCUMENTS, LABELS = collection(400, seed=5, signal=0.1)


def sets(matrix):
    return NodeSets.of(matrix.sum(axis=1), np.nonzero(matrix)[1])


def on_paths(codes):
    return np.array([[bool(code) and node in UNEVEN.path(code) for node in UNEVEN.codes] for code in codes])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 30))
def test_the_measures_agree_with_scikit_learn(seed, n_rows):
    rng = np.random.default_rng(seed)
    truth, said = rng.random((2, n_rows, 8)) < 0.3
    truth[:2, :2] = np.eye(2)
    tally, used = Tally.of(sets(truth), sets(said), 8), (truth | said).any(axis=0)
    assert tally.micro_f1() == pytest.approx(f1_score(truth, said, average="micro"))
    assert tally.macro_f1() == pytest.approx(f1_score(truth[:, used], said[:, used], average="macro", zero_division=0))

    scores = rng.choice(np.float32([0, 1e-20, 0.5, 0.999, 1]), truth.shape)  # with many ties
    expected = [
        roc_auc_score(*pair) if 0 < pair[0].sum() < n_rows else np.nan for pair in zip(truth.T, scores.T, strict=True)
    ]
    for seen in (auroc.Kept(sets(truth), 8), auroc.Binned(sets(truth), 8)):
        for rows in (slice(1, n_rows), slice(0, 1)):
            seen.add(rows, sets(scores[rows] >= 0), scores[rows].ravel())
        assert auroc.areas(sets(truth), seen.beaten(), 8) == pytest.approx(expected, nan_ok=True)


def test_calibration_error_weighs_bins_by_their_rows():
    confidences, right = np.array([1, 0.9, 0.95, 0.25]), np.array([True, False, True, False])
    [bins] = confidence_bins(confidences, right, np.zeros(4, int), 1)
    assert calibration_error(bins) == pytest.approx((0.85 + 0.25) / 4)


def test_a_models_figures_agree_with_scikit_learn(noisy_model):
    figures = noisy_model.evaluate(DOCUMENTS, LABELS)
    predicted, shares = noisy_model.predict(DOCUMENTS), noisy_model.predict_proba(DOCUMENTS)
    truth, said, summed = on_paths(LABELS), on_paths(predicted), shares @ on_paths(noisy_model.classes_)
    assert 0.3 < figures["exact"] == pytest.approx(np.mean(predicted == LABELS), abs=1e-4)
    top = top_k_accuracy_score(LABELS, shares, k=3, labels=noisy_model.classes_)
    assert figures["top_k"]["3"] == pytest.approx(top, abs=1e-4)
    assert [level["level"] for level in figures["levels"]] == [1, 2, 3, 4]

    for part in (figures, *figures["levels"]):
        nodes = np.flatnonzero((truth | said).any(axis=0) & (UNEVEN.levels == part.get("level", UNEVEN.levels)))
        for average in ("micro", "macro"):
            expected = f1_score(truth, said, labels=nodes, average=average)
            assert part[f"{average}_f1"] == pytest.approx(expected, abs=1e-4)
        areas = [roc_auc_score(truth[:, node], summed[:, node]) for node in nodes if truth[:, node].any()]
        assert part["macro_auroc"] == pytest.approx(np.mean(areas), abs=1e-4)
        if "level" in part:
            reaching = truth[:, nodes].any(axis=1)
            assert part["rows"] == reaching.sum()
            assert part["exact"] == pytest.approx((truth & said)[reaching][:, nodes].any(axis=1).mean(), abs=1e-4)


def test_figures_with_hints_stand_apart(noisy_model):
    plain = noisy_model.evaluate(DOCUMENTS, LABELS)
    hinted = noisy_model.evaluate(DOCUMENTS, LABELS, hints=[label[0] for label in LABELS])
    with_hints = hinted.pop("with_hints")
    assert hinted == plain
    assert with_hints["exact"] > plain["exact"] + 0.1
    assert (with_hints["levels"][0]["exact"], with_hints["levels"][0]["calibration_error"]) == (1, 0)


@pytest.mark.parametrize("most_rows", [1000, 90])
def test_batches_give_the_figures_of_the_whole(noisy_model, monkeypatch, most_rows):
    monkeypatch.setattr(sample, "MOST_ROWS", most_rows)
    hints = [label[0] if 100 <= row < 200 else "" for row, label in enumerate(LABELS)]  # in neither end's batches
    frame = pl.DataFrame(DOCUMENTS).with_columns(label=pl.Series(LABELS), hint=pl.Series(hints))
    whole = noisy_model.evaluate(DOCUMENTS, LABELS, hints)
    assert noisy_model.evaluate(frame) == noisy_model.evaluate(frame.iter_slices(37)) == whole
    assert whole["auroc"] == {"rows": min(most_rows, 400), "scores": "exact"}
    assert whole["with_hints"]["rows"] == 400


def test_a_stream_is_not_kept_and_its_sample_is_fair(model, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 200)
    monkeypatch.setattr(sample.Sampler, "sample", lambda self, real=sample.Sampler.sample: note(real(self)))
    frame, samples = pl.DataFrame(DOCUMENTS).with_columns(label=pl.Series(LABELS)), []

    def note(taken):
        samples.append(taken.places)
        return taken

    assert model.evaluate(frame for _ in range(20))["rows"] == 8000
    assert len(samples) > 5
    assert {len(places) for places in samples} == {200}
    assert np.bincount(samples[-1] // 2000) == pytest.approx([50] * 4, abs=20)


def test_many_scores_are_binned_and_too_many_are_not_asked_for(noisy_model, monkeypatch):
    exact = noisy_model.evaluate(DOCUMENTS, LABELS)
    monkeypatch.setattr(auroc, "EXACT_SCORES", 100)
    binned = noisy_model.evaluate(DOCUMENTS, LABELS)
    assert binned["auroc"] == {"rows": 400, "scores": "binned"}
    assert binned["macro_auroc"] == pytest.approx(exact["macro_auroc"], abs=5e-4)
    monkeypatch.setattr(auroc, "MOST_SCORES", 100 * len(UNEVEN))
    assert noisy_model.evaluate(DOCUMENTS, LABELS)["auroc"]["rows"] == 100


def test_a_node_on_several_paths_counts_once():
    dag = Taxonomy([Node("a"), Node("b"), Node("x", parents=("a", "b")), Node("y", parents=("a",))])
    model, (documents, _) = Classifier(dag).fit(*collection(60, ["x", "y"])), collection(2, ["x", "y"], seed=1)
    figures = model.evaluate(documents, ["x; y", "x"])  # true: a b x y and a b x; answered: a b x and a y
    assert (figures["micro_f1"], figures["exact"], figures["levels"][0]["exact"]) == (round(8 / 12, 4), 0.5, 1)


def test_hints_against_the_labels_are_counted_and_the_first_are_named(model, caplog):
    model.evaluate(DOCUMENTS[:14], LABELS[:14], "A")
    assert "in 12 rows: row 1, row 3, row 4, row 5, row 6, row 7, row 8, row 10 and 4 more." in caplog.text


@pytest.mark.parametrize("documents", [DOCUMENTS, pl.DataFrame(DOCUMENTS), "file.csv"])
def test_labels_may_be_left_out_only_if_the_documents_hold_them(model, documents):
    with pytest.raises(TaxopathError, match="There are no labels"):
        model.evaluate(documents)


def test_no_answer_counts_as_wrong(model):
    documents, labels = collection(3, seed=1)
    figures = model.evaluate([*documents, {"title": ""}], [*labels, "A"])
    assert (figures["exact"], figures["answered"]) == (0.75, 0.75)
    assert model.evaluate([""], ["A"])["calibration_error"] is None


def test_training_rows_are_counted_and_left_out(model, caplog):
    (old, old_labels), (new, new_labels) = collection(10), collection(5, seed=1)
    figures = model.evaluate([*old, *new, {"title": "unlabelled"}], [*old_labels, *new_labels, ""])
    assert (figures["rows"], figures["left_out"]) == (5, {"unlabelled": 1, "in_training_data": 10})
    assert "10 rows that the model was trained on" in caplog.text
    with pytest.raises(TaxopathError, match="Nothing is left to evaluate"):
        model.evaluate(old, old_labels)


def test_codes_from_a_newer_taxonomy_are_reported(model):
    with pytest.raises(TaxopathError, match=r'"D\.1" \(row 2\)'):
        model.evaluate(DOCUMENTS[:2], ["A", "D.1"])


@pytest.mark.skipif(not (SHARED / "score.py").exists(), reason="needs the benchmark data in ../shared")
@pytest.mark.parametrize(("name", "least_exact"), [("nsf", 0.62), ("arxiv", 0.75)])
def test_real_collections_score_as_the_independent_scorer_says(tmp_path, name, least_exact):
    folder = SHARED / "data" / name
    train, valid = pl.read_parquet(folder / "train.parquet"), read_documents(folder / "valid.parquet")
    model = Classifier(Taxonomy.read(folder / "taxonomy.csv")).fit(train, train["label"])
    write_answers(model.classify(valid), tmp_path / "answers.csv")
    files = [SHARED / "score.py", folder / "taxonomy.csv", folder / "valid.parquet", tmp_path / "answers.csv"]
    expected = json.loads(subprocess.check_output([sys.executable, *files]))
    figures = model.evaluate(valid, valid["label"])
    assert {key: figures[key] for key in expected} == expected
    assert figures["exact"] > least_exact
