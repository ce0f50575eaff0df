"""What holds for every neural method, and the maths of the baselines."""

import json
import os
import subprocess
import sys
from dataclasses import fields

import numpy as np
import polars as pl
import pytest
import torch
from synthetic import UNEVEN, clear, collection, tree, words

from taxopath import Classifier, TaxopathError
from taxopath.methods import METHODS, method_class
from taxopath.methods.neural import baselines
from taxopath.methods.neural.network import Sequence
from taxopath.methods.routes import Routes
from taxopath.runtime import extras

NEURAL = [name for name, (home, *_) in METHODS.items() if home.startswith("neural:")]
SMALL = {"width": 32, "embedding_width": 32, "head_width": 32, "heads": 2, "decoder_heads": 2}
SMALL |= {"epochs": 10, "rate": 0.005, "table_rate": 0.1, "precision": "full"}


def small(method, **settings):
    known = {field.name for field in fields(method_class(method).settings_class)}
    return Classifier(UNEVEN, method, settings={k: v for k, v in SMALL.items() if k in known} | settings, n_jobs=1)


@pytest.mark.parametrize("method", NEURAL)
def test_it_fits_a_small_set_scores_each_row_alone_and_survives_saving(method, tmp_path):
    model = small(method).fit(*collection(280, abstract_words=4, signal=0.85))
    assert model.score(*collection(70, seed=1, abstract_words=4, signal=0.85)) > 0.85

    unsure = [collection(7, seed=n, signal=0.1, abstract_words=n)[0][n % 7] for n in (0, 1, 30, 2, 90, 5)]
    unsure.append({"title": "", "abstract": "the data"})
    together = model.predict_proba(unsure)
    assert np.vstack([model.predict_proba([row]) for row in unsure]) == pytest.approx(together, abs=1e-4)
    assert model.predict_proba(unsure[::-1])[::-1] == pytest.approx(together, abs=1e-4)
    assert all(code.startswith("B.1.1.") for code in model.predict(unsure, hints="B.1") if code != "B.1")
    assert model.classify([]).is_empty()
    reasons = model.classify([f"the, {', '.join(words('C.1'))}"] * 2, [None, "C"], explain=True)["words"]
    assert {own[:7] for own in reasons} <= set(words("C.1"))
    assert model.classify(["?!", "全新的语言"])["predicted"].to_list() == ["", ""]

    model.save(tmp_path / "model")
    assert Classifier.load(tmp_path / "model").predict_proba(unsure) == pytest.approx(together, abs=1e-6)

    texts = pl.DataFrame({"title": ["We study", ""], "abstract": [f"the {clear('A')}", "new data"]})
    starts, spans, weights = model._model.method.saliency(texts, np.array([UNEVEN.ids["A"], UNEVEN.ids["C"]]))
    assert (starts.tolist(), spans[:2].tolist()) == ([0, 2, 9, 9, 11], [[0, 2], [3, 8]])
    assert (weights > 0).all()
    assert model._model.method.saliency(texts[1:], np.array([UNEVEN.ids["C"]])).weights == pytest.approx(
        weights[9:], rel=0.02
    )


def test_saliency_is_the_norm_of_the_gradient_at_the_embedding():
    method = small("gru", terms=1, embedding_width=4, epochs=2).fit(*collection(70))._model.method
    texts = pl.DataFrame({"title": [clear("A")], "abstract": [""]})
    node, table = UNEVEN.ids["A"], method.network.embedding.weight

    def logit(token, axis, change):
        table[token, axis] += change
        score = float(method.node_scores(texts).scores[0, node])
        table[token, axis] -= change
        return np.log(score / (1 - score))

    tokens = method.lexicon.encode(texts).ids[:, 0]
    slopes = [[(logit(token, axis, 0.02) - logit(token, axis, -0.02)) / 0.04 for axis in range(4)] for token in tokens]
    assert method.saliency(texts, np.array([node])).weights == pytest.approx(np.linalg.norm(slopes, axis=1), rel=0.05)


@pytest.mark.parametrize(("vectors", "learns"), [("word2vec", False), ("fasttext", False), ("lookup", True)])
def test_the_title_papers_pretrained_vectors_are_frozen(vectors, learns):
    one, other = (
        small("gru", preset="paper", table_rate=0, vectors=vectors, epochs=epochs).fit(*collection(70), valid=valid)
        for epochs, valid in [(1, collection(7, seed=1)), (3, collection(7, seed=1))]
    )
    tables = [model._model.method.arrays()["embedding.weight"] for model in (one, other)]
    assert tables[0][1:].any(axis=1).all()
    assert np.array_equal(*tables) != learns


def test_words_start_from_word2vec_on_the_users_text():
    method = small("hmt", frozen=True, terms=1, epochs=1).fit(*collection(1500, signal=0.9))._model.method
    texts = pl.DataFrame({"title": [" ".join(words("A")[:2] + words("C")[:1])], "abstract": [""]})
    word, kin, stranger = method.network.embedding.weight[method.lexicon.encode(texts).ids[:, 0]]
    assert torch.cosine_similarity(word, kin, 0) > torch.cosine_similarity(word, stranger, 0) + 0.5


@pytest.mark.parametrize(("method", "pooling"), [("bert", "last"), ("electra", "last")])
def test_last_token_pooling_learns(method, pooling):
    model = small(method, pooling=pooling, embedding_width=16).fit(*collection(280, abstract_words=4, signal=0.9))
    assert model.score(*collection(70, seed=1, abstract_words=4, signal=0.9)) > 0.8


def test_doc2vec_answers_alike_in_another_process(tmp_path):
    model, documents = small("hmcn-f", epochs=2).fit(*collection(70)), collection(5, seed=1, signal=0.2)[0]
    model.save(tmp_path / "model")
    code = f"import taxopath; print(taxopath.Classifier.load('model').predict_proba({documents}).tolist())"
    env = {**os.environ, "PYTHONHASHSEED": "123"}
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, check=True)
    assert json.loads(printed.stdout) == pytest.approx(model.predict_proba(documents), abs=1e-6)


@pytest.mark.parametrize(("parent", "child", "cost"), [(0.4, 0.9, 0.025), (0.9, 0.4, 0)])
def test_hmcn_pays_for_a_child_above_its_parent(parent, child, cost):
    head = baselines.HmcnF(Routes(tree("A", "A.1"), np.array([1])), 2, 2, 0)
    head.forward = lambda document: [torch.tensor([[parent, child]]).logit()] * 2
    loss, _ = head.loss(Sequence(None, None), torch.tensor([[0, -1]]))
    assert loss.item() == pytest.approx(-2 * np.log(parent * (1 - child)) + cost, abs=1e-5)


def test_text_past_the_limit_is_flagged():
    model = small("hmt", tokens=8, epochs=2).fit(*collection(700))
    notes = model.classify([{"title": clear("A"), "abstract": f"{clear('A')} " * n} for n in (1, 2)])["note"]
    assert notes.to_list() == ["", "read only the start of abstract"]


def test_the_taxonomy_alone_is_enough_to_train():
    taxonomy = tree("optics", "genes")
    model = Classifier(taxonomy, "hmt", settings={"preset": "paper", "layers": 1, "epochs": 1}).fit([], [])
    assert "not calibrated" in model.classify(["optics"])["note"][0]


def test_weights_of_another_shape_are_refused():
    method = small("hmt", epochs=1).fit(*collection(14))._model.method
    with pytest.raises(ValueError, match="do not fit"):
        method.restore({**method.arrays(), "head.levels.1.0.bias": np.zeros(1, np.float32)}, 2)


def test_without_the_extra_training_and_loading_give_the_install_command(tmp_path, monkeypatch):
    small("hmt", epochs=1).fit(*collection(14)).save(tmp_path / "model")
    monkeypatch.setitem(extras.EXTRAS, "neural", ("not_installed",))
    for attempt in (lambda: Classifier(UNEVEN, "hmt").fit(*collection(7)), lambda: Classifier.load(tmp_path / "model")):
        with pytest.raises(TaxopathError, match=r'^The method "hmt" needs .* pip install "\.\[neural\]"'):
            attempt()
