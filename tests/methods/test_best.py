# ruff: noqa: F401, F811 (fixtures are imported)
import numpy as np
import polars as pl
import pytest
from encoders import graph, own_cache, tiny, write_encoder
from synthetic import LABELS, UNEVEN, clear, collection, words

from taxopath import Classifier, Node, Taxonomy, TaxopathError
from taxopath.methods import best
from taxopath.methods.base import Examples, Run
from taxopath.methods.best import Best
from taxopath.methods.best.members import PRIORS
from taxopath.methods.best.neighbours import Neighbours
from taxopath.methods.dense import log_votes
from taxopath.methods.embedding.encoder import Encoder, unit
from taxopath.methods.linear import Linear, LinearSettings
from taxopath.methods.linear.vocabulary import TERM_FREQUENCY
from taxopath.taxonomy import NodeSets

NOISY, NOISY_TEST = collection(700, signal=0.1), collection(700, seed=1, signal=0.1)


def fit(encoder, documents, labels, taxonomy=UNEVEN, n_jobs=1, valid=None, **settings):
    model = Classifier(taxonomy, "best", settings={"encoder": encoder, **settings}, n_jobs=n_jobs)
    return model.fit(documents, labels, valid=valid)


@pytest.fixture(scope="module")
def small(tiny):
    return fit(tiny, *collection(70))


@pytest.fixture
def encoded(monkeypatch):
    seen, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, texts, *more: seen.extend(texts) or encode(self, texts, *more))
    return seen


def test_with_few_rows_every_member_stays_and_a_hint_binds(small):
    documents, labels = collection(70, seed=1)
    assert list(small.describe()["members"]) == list(PRIORS)
    assert small.score(documents, labels) > 0.95
    assert all(code.startswith("C") for code in small.predict(documents, "C"))
    assert small.classes_[small.predict_proba(documents).argmax(axis=1)].tolist() == small.predict(documents).tolist()
    assert small.classify([]).is_empty()
    assert small.classify([f"we, {clear('A')}"], explain=True)["words"].item()[:7] in words("A")


def test_threads_change_nothing(tiny, small):
    other = fit(tiny, *collection(70), n_jobs=2)
    np.testing.assert_array_equal(other.predict_proba(NOISY[0][:30]), small.predict_proba(NOISY[0][:30]))


def test_a_taxonomy_alone_works_and_a_title_counts_for_more(tiny, tmp_path):
    taxonomy = Taxonomy([Node("T", "Top"), *(Node(label, clear(label), ("T",)) for label in LABELS)])
    fit(tiny, [], [], taxonomy).save(tmp_path / "model")
    model = Classifier.load(tmp_path / "model")
    answers = model.classify([words(label)[0] for label in LABELS])
    assert answers["predicted"].to_list() == LABELS
    assert answers["note"].str.contains("not calibrated").all()
    one, other = clear("A"), clear("C")
    assert model.predict([{"title": one, "abstract": other}, {"title": other, "abstract": one}]).tolist() == ["A", "C"]


@pytest.mark.parametrize("labels", [["A"], ["A", "A"], ["A; C.1", "B.2", "C"]])
def test_a_handful_of_rows_is_enough(tiny, labels):
    texts = [clear(label.partition(";")[0]) for label in labels]
    assert fit(tiny, texts, labels).predict(texts[:1])[0] in labels[0].split("; ")


def test_it_is_not_behind_linear_and_its_confidence_holds(tiny):
    model = fit(tiny, *NOISY)
    figures = model.evaluate(*NOISY_TEST)
    assert figures["exact"] > Classifier(UNEVEN).fit(*NOISY).score(*NOISY_TEST) - 0.01
    assert figures["calibration_error"] < 0.08
    assert abs(model.describe()["validation"]["exact"] - figures["exact"]) < 0.08


def test_an_encoder_that_fails_its_trial_is_not_paid_for(tmp_path, monkeypatch, encoded):
    monkeypatch.setattr(best, "_TRIAL_TOKENS", 3000)
    blind = write_encoder(tmp_path, graph(np.ones((64, 64), np.float32)))
    facts = fit(blind, *NOISY, valid=collection(60, seed=2)).describe()
    assert facts["member_gains"]["embedding trial"] < 0
    assert "embedding" not in facts["members"]
    assert 100 < len(encoded) < 300


def test_an_encoder_that_knows_what_the_words_do_not_is_kept(tmp_path, monkeypatch):
    """The labels differ in punctuation alone, which the word models cannot see."""
    monkeypatch.setattr(best, "_TRIAL_TOKENS", 1500)
    documents, _ = collection(600, signal=0)
    labels = ["A", "C"] * 300
    texts = [row["title"] + " ! ! !" * (label == "A") for row, label in zip(documents, labels, strict=True)]
    model = fit(write_encoder(tmp_path), texts[:500], labels[:500], valid=(texts[500:], labels[500:]))
    facts = model.describe()
    assert facts["member_gains"]["embedding trial"] > 0.3
    assert "embedding" in facts["members"]
    assert len(facts["members"]) < len(PRIORS)
    assert facts["validation"]["exact"] > 0.9


def test_past_its_allowance_nothing_is_encoded_and_with_none_no_encoder_is_needed(tiny, small, encoded):
    for encoder, allowance in ((tiny, 0.0001), ("./absent", 0)):
        assert "embedding" not in fit(encoder, *collection(14), allowance=allowance).describe()["members"]
    assert not encoded


def test_a_missing_encoder_stops_it_before_any_training(monkeypatch):
    monkeypatch.delattr(Linear, "_learn_forks")
    with pytest.raises(TaxopathError, match="neither a folder nor a name"):
        fit("./absent", *NOISY)


def test_a_saved_blend_gives_the_same_answers(small, tmp_path):
    small.save(tmp_path)
    loaded = Classifier.load(tmp_path)
    assert loaded.classify(NOISY[0][:30], top_k=3).equals(small.classify(NOISY[0][:30], top_k=3))
    assert loaded.describe() == small.describe()


def test_restore_refuses_arrays_that_do_not_fit(small):
    method = small._model.method
    arrays = method.arrays()
    own = [name for name in arrays if name.startswith("neighbours.") or "." not in name]
    changes = [{name: arrays[name][:-1]} for name in own] + [
        {"neighbours.entries": arrays["neighbours.entries"] + np.uint32(1 << 20)},
        {"neighbours.firsts": arrays["neighbours.firsts"][::-1]},
        {"unknown.weights": arrays["weights"]},
    ]
    for change in changes:
        with pytest.raises(ValueError, match="do not fit"):
            Best(UNEVEN, method.ends, method.settings).restore(arrays | change, 2)


def test_neighbours_agree_with_dense_arithmetic():
    documents, labels = collection(40, signal=0.3)
    ends = np.array(sorted(UNEVEN.ids[code] for code in [*LABELS, "B.3"]), np.int32)
    own = [UNEVEN.ids[label] for label in labels]
    examples = Examples(pl.DataFrame(documents), NodeSets.of([2] + [1] * 39, [UNEVEN.ids["A"], *own]))
    linear = Linear(UNEVEN, ends, LinearSettings())
    linear.fit(examples, Run())

    def dense(texts):
        starts, entries = linear.features(texts)[0]
        matrix = np.zeros((len(texts), len(linear.feature_weights)))
        matrix[NodeSets(starts, entries).rows, entries >> 8] = TERM_FREQUENCY[entries & 255]
        return unit(matrix * linear.feature_weights)

    texts, nodes = examples.with_names(UNEVEN, ends)
    queries = pl.DataFrame([*collection(5, seed=3)[0], {"title": "", "abstract": ""}])
    groups = [dense(texts)[nodes.rows[nodes.ids == end]] for end in ends]
    cosines = [dense(queries) @ group.T for group in groups]
    centroids, bests, votes = Neighbours.of(linear, examples).evidence(linear, queries)
    sums = unit(np.array([group.sum(axis=0) for group in groups]))
    np.testing.assert_allclose(centroids / 30, dense(queries) @ sums.T, atol=0.01)
    np.testing.assert_allclose(bests / 30, np.array([own.max(axis=1) for own in cosines]).T, atol=0.01)
    np.testing.assert_allclose(votes, log_votes(np.array([(own**4).sum(axis=1) for own in cosines]).T), atol=0.1)
