import re
import subprocess
import sys
from functools import cache

import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost
from scipy.sparse import issparse
from sklearn.decomposition import LatentDirichletAllocation, TruncatedSVD
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import ComplementNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.tree import ExtraTreeClassifier
from synthetic import LABELS, UNEVEN, clear, collection, tree

from taxopath import Classifier, Node, Taxonomy, TaxopathError
from taxopath.methods import method_class
from taxopath.methods.base import Examples, Run
from taxopath.methods.classical import bayes
from taxopath.methods.classical.features import Features, FeatureSettings
from taxopath.methods.classical.topics import lda_mixtures, learn_topics
from taxopath.taxonomy import NodeSets

#: Each library's own model, with the settings of `quick`.
ORIGINALS = {
    "gaussian-nb": GaussianNB,
    "complement-nb": ComplementNB,
    "extra-tree": lambda: ExtraTreeClassifier(random_state=0),
    "random-forest": lambda: RandomForestClassifier(8, random_state=0),
    "knn": KNeighborsClassifier,
    "adaboost": lambda: AdaBoostClassifier(n_estimators=8, random_state=0),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=8, n_jobs=1, verbosity=-1),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=8, n_jobs=1),
}
FEATURES = ["tfidf", "tokens", "lsa", "lda"]
SMALL = tree("A", "B", "B.1", "B.2", "C")
each_method = pytest.mark.parametrize("name", ORIGINALS)


def quick(name, **settings):
    return settings | ({"trees": 8} if hasattr(method_class(name).settings_class, "trees") else {})


def examples(n_rows, seed):
    documents, labels = collection(n_rows, ["A", "B.1", "B.2"], seed, signal=0.2, abstract_words=8)
    return Examples(pl.DataFrame(documents), NodeSets.of([1] * n_rows, [SMALL.ids[label] for label in labels]))


PAST, NEW = examples(90, 0), examples(20, 1).texts


def blank(name, features):
    kind = method_class(name)
    settings = kind.settings_class.parse(quick(name, features=features, topics=5, max_tokens=8))
    return kind(SMALL, np.flatnonzero(SMALL.is_leaf).astype(np.int32), settings)


@cache
def fitted(name, features="tfidf", threads=1):
    method = blank(name, features)
    method.fit(PAST, Run(threads=threads))
    return method


def matrix(features, texts):
    return features.matrix(features.lexicon.encode(texts), texts.width)


@each_method
@pytest.mark.parametrize("features", FEATURES)
def test_scores_are_the_librarys_own_in_any_batch(name, features, monkeypatch):
    monkeypatch.setattr(bayes, "_CELLS", 10_000)
    method = fitted(name, features)
    past, new = (matrix(method.features, texts).astype(np.float64) for texts in (PAST.texts, NEW))
    if name == "gaussian-nb" and issparse(past):
        past, new = past.toarray(), new.toarray()
    if (name, features) == ("complement-nb", "lsa"):
        past, new = (np.hstack([own, -own]).clip(0) for own in (past, new))
    scores = method.node_scores(NEW).scores
    targets = SMALL.covers(np.full(90, SMALL.ids["B"]), PAST.labels.ids)
    original = ORIGINALS[name]().fit(past, targets)
    assert scores[:, SMALL.ids["B"]] == pytest.approx(original.predict_proba(new)[:, 1], abs=1e-5)
    assert not scores[:, SMALL.ids["C"]].any()
    assert np.array_equal(np.vstack([method.node_scores(NEW[row : row + 1]).scores for row in range(20)]), scores)
    assert method.node_scores(NEW[:0]).scores.shape == (0, len(SMALL))


@each_method
def test_threads_change_nothing(name):
    one, two = fitted(name).arrays(), fitted(name, threads=2).arrays()
    assert all(np.array_equal(one[key], two[key]) for key in one)


@each_method
def test_it_has_all_that_a_classifier_offers(name, tmp_path):
    dag = Taxonomy([*UNEVEN.nodes, Node("D"), Node("B.2", parents=("D",))])
    documents, labels = collection(280, signal=1, abstract_words=0)
    documents += [{"title": f"{clear('A')} {clear('C.1')} {i}", "abstract": ""} for i in range(40)]
    steps = []
    model = Classifier(dag, name, settings=quick(name) if name == "random-forest" else {}, n_jobs=1)
    model.fit(documents, labels + ["A; C.1"] * 40, progress=steps.append)
    assert steps[-2] == pytest.approx(0.95)
    new, truth = collection(70, seed=1, signal=1, abstract_words=0)
    assert model.score(new, truth) > 0.7
    assert set(model.classify([documents[-1]])["predicted"].item().split("; ")) == {"A", "C.1"}
    assert model.predict([clear("A")], hints="D")[0] == "B.2"
    assert set(model.predict(new, hints="B.1")) <= {"B.1.1.1", "B.1.1.2"}
    assert model.classify([f"we, {clear('A')}"], explain=True)["words"].item()[:7] in clear("A").split()
    assert list(model.predict(["", "qqq xxx"])) == ["", ""]
    assert model.classify([]).is_empty()
    model.save(tmp_path / "model")
    assert Classifier.load(tmp_path / "model").classify(new).equals(model.classify(new))
    assert not any(clear("A")[:7].encode() in file.read_bytes() for file in (tmp_path / "model").iterdir())


@each_method
@pytest.mark.parametrize("features", FEATURES)
def test_rows_that_teach_nothing_still_give_a_model(name, features):
    method = blank(name, features)
    for labels in (["A", "B.1"], ["A", "A"]):
        method.fit(
            Examples(pl.DataFrame({"text": ["x", "x"]}), NodeSets.of([1, 1], [*map(SMALL.ids.get, labels)])), Run()
        )
        scores = method.node_scores(pl.DataFrame({"text": ["x", "", "y"]})).scores
        assert scores[:, SMALL.ids["A"]] == pytest.approx(labels.count("A") / 2, abs=0.2)  # a forest resamples


def test_tfidf_is_scikit_learns_over_the_lexicons_terms():
    features, found = Features.learn(PAST.texts, FeatureSettings(), Run())
    rows = [features.lexicon.encode(PAST.texts[row : row + 1]).ids.ravel() for row in range(90)]
    expected = TfidfVectorizer(analyzer=lambda ids: ids[ids > 0].tolist(), sublinear_tf=True).fit_transform(rows)
    assert found[:, 1:].toarray() == pytest.approx(expected.toarray(), abs=1e-6)


def test_lsa_is_scikit_learns():
    weights = Features.learn(PAST.texts, FeatureSettings(), Run())[1]
    found = Features.learn(PAST.texts, FeatureSettings(features="lsa", topics=5), Run())[1]
    expected = normalize(TruncatedSVD(5, random_state=0).fit_transform(weights))
    assert found @ found.T == pytest.approx(expected @ expected.T, abs=1e-3)


def test_lda_is_scikit_learns_and_is_learned_once(tmp_path):
    counts = CountVectorizer(dtype=np.float32).fit_transform(PAST.texts["abstract"])
    said = []
    for _ in range(2):
        topics = learn_topics("lda", counts, 4, Run(status=said.append, checkpoints=tmp_path))
    assert said == ["finding topics"]
    expected = LatentDirichletAllocation(4, random_state=0).fit_transform(counts.astype(np.float64))
    assert lda_mixtures(counts, topics) == pytest.approx(expected, abs=1e-4)


def test_the_papers_preset_numbers_tokens_and_notes_a_cut():
    settings = FeatureSettings.parse({"preset": "paper"})
    features, _ = Features.learn(pl.DataFrame({"title": ["GPT-3 reads", "reads 图像"]}), settings, Run())
    assert matrix(features, pl.DataFrame({"title": ["Reads, anew: 像 gpt"]})).tolist() == [[4, 1, 6, 2, *[0] * 60]]
    model = Classifier(UNEVEN, "knn", settings={"preset": "paper"}).fit([*map(clear, LABELS)], LABELS)
    notes = model.classify([clear("A"), " ".join([clear("A")] * 11)])["note"]
    assert ["read only the start" in note for note in notes] == [False, True]


def test_chinese_needs_no_segmenter():
    model = Classifier(method="complement-nb").fit(
        ["激光器的研究", "光纤激光", "基因表达的研究", "植物基因"], [*"PPLL"]
    )
    assert list(model.predict(["激光材料", "基因编辑"])) == ["P", "L"]


def test_a_taxonomy_alone_points_to_other_methods():
    with pytest.raises(TaxopathError, match=r'labelled documents only.*"linear"'):
        Classifier(UNEVEN, "knn").fit([], [])


def test_too_much_work_is_refused_before_it_starts():
    steps, labels = [], [f"c{row}" for row in range(1_300)]
    with pytest.raises(TaxopathError, match=r'limit of 1 million. Use the method "linear".*limit=2'):
        Classifier(method="random-forest", settings={"limit": 1}).fit(
            [f"text {row}" for row in range(1_300)], labels, progress=steps.append
        )
    assert not steps


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        *(("extra-tree", "jumps", value) for value in (0, -1, 2**31 - 1)),
        *(("extra-tree", key, 10**6) for key in ("columns", "roots", "tree_counts")),
        ("extra-tree", "roots", -1),
        ("extra-tree", "priors", 2),
        *(("knn", key, value) for key in ("rows", "votes", "column_sizes", "vote_sizes") for value in (-1, 10**6)),
        ("gaussian-nb", "weights", np.nan),
        ("complement-nb", "table", 0),
    ],
)
def test_a_number_out_of_bounds_is_refused(name, key, value):
    arrays = fitted(name).arrays()
    arrays[key] = arrays[key].copy()
    arrays[key].flat[0] = value
    with pytest.raises(ValueError, match="do not fit"):
        blank(name, "tfidf").restore(arrays, 2)


@each_method
def test_any_array_that_is_cut_short_is_refused(name):
    arrays = fitted(name, "lsa").arrays()
    for key, array in arrays.items():
        with pytest.raises((ValueError, LookupError)):
            blank(name, "lsa").restore({**arrays, key: array[: len(array) // 50]}, 2)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("lightgbm", rb"left_child=-?\d+", b"left_child=0"),
        ("lightgbm", rb"split_feature=\d+", b"split_feature=99999"),
        ("lightgbm", rb"leaf_value=\S+", b"leaf_value=1e300"),
        ("xgboost", rb'"left_children":\[1', b'"left_children":[0'),
        ("xgboost", rb'"right_children":\[2', b'"right_children":[' + b"9" * 30),
    ],
)
def test_a_boosters_text_is_checked(name, before, after):
    arrays = fitted(name).arrays()
    arrays["booster.0"] = np.frombuffer(re.sub(before, after, arrays["booster.0"].tobytes(), count=1), np.uint8)
    with pytest.raises(ValueError, match=r"do not fit|out of range"):
        blank(name, "tfidf").restore(arrays, 2)


def test_the_boosters_are_imported_only_to_train():
    code = "import sys, taxopath.methods.classical; sys.exit('lightgbm' in sys.modules or 'xgboost' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
