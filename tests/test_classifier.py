import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from synthetic import CASES, LABELS, UNEVEN, clear, collection, tree

from taxopath import Classifier, Node, Taxonomy, TaxopathError, read_documents

DOCUMENTS, OWN = collection(70, seed=1)
COLUMNS = ["id", "title", "predicted", "predicted_name", "predicted_path", "confidence", "note"]


def test_each_depth_wins_on_its_own_example(model):
    answers = model.classify([clear(label) for label in LABELS])
    assert answers.columns == COLUMNS
    assert answers["predicted"].to_list() == LABELS
    assert answers.row(2)[3:5] == ("Name B.1.1.2", "Name B > Name B.1 > Name B.1.1 > Name B.1.1.2")
    assert answers["confidence"].min() > 0.9
    assert set(answers["note"]) == {""}


def test_each_probability_stays_with_its_code(model):
    assert list(model.classes_) == sorted([*LABELS, "B.3"])
    shares = model.predict_proba(DOCUMENTS)
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-5)
    assert list(model.classes_[shares.argmax(axis=1)]) == OWN


@pytest.mark.parametrize(
    "form", [list, pl.DataFrame, pd.DataFrame, pa.Table.from_pylist, lambda rows: pl.DataFrame(rows).rename(str.upper)]
)
def test_every_form_of_documents_gives_the_same_model(model, form):
    documents, labels = collection(420)
    other = Classifier(UNEVEN).fit(form(documents), labels)
    assert other.classify(form(DOCUMENTS)).equals(model.classify(DOCUMENTS))


def test_a_document_scores_the_same_alone_in_a_batch_or_reordered(noisy_model):
    documents, _ = collection(3000, seed=2, signal=0.1)
    together = noisy_model.classify(documents, top_k=3).drop("id")
    assert noisy_model.classify(documents[::-1], top_k=3).drop("id").reverse().equals(together)
    for row in (0, 1234, 2999):
        assert noisy_model.classify([documents[row]], top_k=3).drop("id").equals(together[row])


def test_white_space_case_and_width_change_no_score():
    english, documents = Classifier.load(), read_documents(CASES / "documents/quoted_newlines.csv")
    texts = [
        "Efficient lasers for cafés",
        "  EFFICIENT\r\nlasers\u00a0for   cafe\u0301s ",
        "Eﬃcient ｌａｓｅｒｓ for cafés",
    ]
    assert len(np.unique(english.predict_proba(texts), axis=0)) == 1
    assert english.classify(texts)["confidence"].n_unique() == 1
    np.testing.assert_array_equal(*english.predict_proba(documents[[0, 3]]))


def test_threads_share_one_model(model):
    with ThreadPoolExecutor(4) as pool:
        assert all(list(codes) == OWN for codes in pool.map(model.predict, [DOCUMENTS] * 8))


def test_top_k_lists_other_codes_in_order(noisy_model):
    documents, _ = collection(30, seed=3, signal=0.1)
    answers = noisy_model.classify(documents, top_k=10)
    assert answers[COLUMNS].equals(noisy_model.classify(documents))
    for row in answers.iter_rows(named=True):
        assert sorted([row["predicted"], *(row[f"predicted_{k}"] for k in range(2, 9))]) == list(noisy_model.classes_)
        confidences = [row["confidence"], *(row[f"confidence_{k}"] for k in range(2, 9))]
        assert confidences == sorted(confidences, reverse=True)
        assert (row["predicted_9"], row["confidence_9"]) == ("", None)


@pytest.mark.parametrize("top_k", [0, 101, 1.5])
def test_top_k_has_a_range(model, top_k):
    with pytest.raises(TaxopathError, match="from 1 to 100"):
        model.classify(DOCUMENTS, top_k=top_k)


def test_no_documents_give_no_rows(model):
    assert model.classify([]).shape == (0, len(COLUMNS))
    assert model.predict_proba([]).shape == (0, 8)


class TestMissingText:
    def test_rows_without_words_keep_their_place_and_get_no_answer(self, model):
        titles = ["", clear("A"), "  \n", "?! … —", None, clear("B.2").replace(" ", "\r\n")]
        answers = model.classify([{"id": f"d{row}", "title": title} for row, title in enumerate(titles)])
        assert answers["id"].to_list() == [f"d{row}" for row in range(6)]
        assert answers["predicted"].to_list() == ["", "A", "", "", "", "B.2"]
        assert answers[3].select("confidence", "note").row(0) == (None, "no text to classify")

    def test_missing_null_and_empty_fields_are_alike(self, model):
        title = {"title": clear("C.1")}
        forms = [title, {**title, "abstract": None}, {**title, "abstract": ""}, {**title, "abstract": float("nan")}]
        answers = [model.classify([form]) for form in forms]
        assert answers[0]["predicted"][0] == "C.1"
        assert all(other.equals(answers[0]) for other in answers)

    def test_any_one_field_is_enough(self, model):
        assert list(model.predict([{"abstract": clear("C.2")}])) == ["C.2"]

    def test_a_very_long_document_is_read_to_its_end(self, model):
        assert list(model.predict([{"abstract": "the " * 50_000 + clear("B.2")}])) == ["B.2"]

    def test_a_model_of_plain_text_joins_the_fields(self):
        documents, labels = collection(140)
        plain = Classifier(UNEVEN).fit([" ".join(document.values()) for document in documents], labels)
        assert list(plain.predict(DOCUMENTS)) == OWN

    def test_a_renamed_field_is_found_again(self):
        documents, labels = collection(140)
        table = pl.DataFrame(documents).rename({"abstract": "Aims"})
        renamed = Classifier(UNEVEN, fields=["abstract=Aims"]).fit(table, labels)
        assert renamed.fields_ == ["abstract"]
        assert renamed.score(table, labels) == renamed.score(DOCUMENTS, OWN) == 1

    @pytest.mark.parametrize("form", [list, tuple, iter, pl.DataFrame, pl.LazyFrame, pd.DataFrame])
    @pytest.mark.parametrize(
        ("field", "column"), [("abstract=main aims", "Main Aims"), ("Summary", "Summary"), ("Body", "Body")]
    )
    def test_the_column_that_it_learned_from_is_read_and_not_a_more_usual_one(self, field, column, form):
        documents, labels = collection(140)
        own = Classifier(UNEVEN, fields=[field]).fit([{column: row["abstract"]} for row in documents], labels)
        later = [{"abstract": ""}, {"abstract": " ".join([clear("A")] * 5), column: clear("C.2")}]
        assert list(own.predict(form(later))) == ["", "C.2"]

    def test_a_field_may_be_declared_absent(self, model):
        later = [{"title": clear("C.2"), "Remarks": " ".join([clear("A")] * 5)}]
        with pytest.raises(TaxopathError, match='"abstract=" to go without'):
            model.predict(later)
        assert list(copy(model).set_params(fields=["abstract="]).predict(later)) == ["C.2"]


@pytest.mark.parametrize(
    "foreign",
    [
        "DNA损伤修复的分子机制研究",
        "Étude de la réplication du DNA dans les cellules souches",
        "Untersuchung der DNA Reparatur in menschlichen Zellen",
    ],
)
def test_another_language_gets_no_answer_or_only_its_hint(foreign):
    english = Classifier.load()
    alone, hinted = english.classify([foreign] * 2, hints=["", "BIO"]).iter_rows(named=True)
    assert (alone["predicted"], alone["confidence"]) == ("", None)
    assert (hinted["predicted"], hinted["confidence"]) == ("BIO", None)
    assert "another language" in alone["note"]
    assert hinted["note"].startswith("only the hint")
    assert english.predict(["Repair of DNA damage in yeast cells"])[0].startswith("BIO.")


class TestHints:
    @pytest.mark.parametrize("hint", UNEVEN.codes)
    def test_every_code_starts_with_the_hint_however_unlikely(self, model, hint):
        answers = model.classify(DOCUMENTS, hints=hint, top_k=4)
        codes = {code for name in ("predicted", "predicted_2", "predicted_4") for code in answers[name]} - {""}
        assert all(hint in UNEVEN.path(code) for code in codes)
        assert set(answers["given"]) == {hint}
        if not UNEVEN.children(hint):
            assert set(answers.select("predicted", "confidence").rows()) == {(hint, 1.0)}

    def test_probabilities_are_conditional_on_it(self, noisy_model):
        shares = noisy_model.predict_proba(DOCUMENTS, hints="B")
        below = np.char.startswith(noisy_model.classes_.astype(str), "B")
        np.testing.assert_allclose(shares[:, below].sum(axis=1), 1, atol=1e-5)
        assert not shares[:, ~below].any()
        chances = noisy_model.predict_node_proba(DOCUMENTS, hints="B.1")
        assert (chances[:, [UNEVEN.ids["B"], UNEVEN.ids["B.1"]]] == 1).all()
        assert not chances[:, UNEVEN.ids["B.2"]].any()

    def test_a_rows_own_hint_comes_before_the_common_one(self, model):
        rows = [{"title": clear("A"), "hint": "B.2"}, {"title": clear("A")}]
        assert list(model.predict(rows, hints="C.1")) == ["B.2", "C.1"]
        assert list(model.predict(rows)) == ["B.2", "A"]

    def test_an_unknown_hint_is_refused(self, model):
        with pytest.raises(TaxopathError, match=r'"B\.9" is not in the taxonomy'):
            model.predict(DOCUMENTS, hints="B.9")

    def test_the_hints_case(self, caplog):
        taxonomy = Taxonomy.read(CASES / "taxonomies/fields.csv")
        past = read_documents(CASES / "labels/code_spellings.csv", taxonomy=taxonomy)
        new = read_documents(CASES / "labels/hints.csv", taxonomy=taxonomy)
        small = Classifier(taxonomy).fit(past, past["label"])
        for code, hint in zip(small.predict(new), ["M", "S01", "P01", None, "M0102", "S"], strict=True):
            assert hint is None or hint in taxonomy.path(code)
        assert "with_hints" in small.evaluate(new, new["label"])
        assert "contradicts the label in 1 row" in caplog.text
        assert "hints.csv line 7" in caplog.text

    def test_a_node_with_two_parents_is_found_under_each(self):
        taxonomy = Taxonomy.read(CASES / "taxonomies/skos_parents.ttl")
        dag = Classifier(taxonomy).fit(*collection(80, ["K1", "K2", "B1"]))
        answers = dag.classify([clear("K2")] * 3, hints=["", "A", "B"], top_k=3)
        assert answers["predicted"].to_list() == ["K2"] * 3
        assert answers["predicted_path"][1:].to_list() == ["Life > Cells > Enzymes", "Matter > Molecules > Enzymes"]
        assert "K2" not in {*answers["predicted_2"], *answers["predicted_3"]}
        chances = dict(zip(taxonomy.codes, dag.predict_node_proba([clear("K2")])[0], strict=True))
        assert min(chances["A"], chances["B"]) >= chances["K2"] > 0.9


@pytest.fixture(scope="module")
def several():
    documents, labels = collection(600)
    for row in range(0, 600, 3):
        other = LABELS[(row + 1 + row // 21 % 6) % 7]
        documents[row]["abstract"] += f" {clear(other)}" * 3
        documents[row]["title"] += f" {clear(other)}"
        labels[row] = [labels[row], other]
    return Classifier(UNEVEN).fit(documents, labels)


class TestSeveralLabels:
    def test_both_branches_are_answered(self, several):
        both = {"title": f"{clear('A')} {clear('B.2')}", "abstract": f"{clear('A')} {clear('B.2')} " * 3}
        answers = several.classify([both, DOCUMENTS[1]])
        assert sorted(answers["predicted"][0].split("; ")) == ["A", "B.2"]
        assert sorted(answers["predicted_name"][0].split("; ")) == ["Name A", "Name B.2"]
        assert answers["predicted"][1] == "A"
        assert (several.predict_node_proba([both])[0, [UNEVEN.ids["A"], UNEVEN.ids["B.2"]]] > 0.8).all()

    def test_a_hint_binds_every_code(self, several):
        assert several.classify([f"{clear('A')} {clear('B.2')}"], hints="B")["predicted"][0] == "B.2"

    def test_a_model_of_single_labels_gives_one(self, model):
        assert model.classify([f"{clear('A')} {clear('B.2')}"])["predicted"][0] in ("A", "B.2")

    def test_no_answer_holds_a_node_and_its_ancestor(self, several):
        mixtures = [f"{clear('C')} " * n + f"{clear('C.1')} " * m for n in range(1, 9) for m in range(1, 9)]
        answers = several.classify(mixtures, top_k=2)
        assert answers["confidence_2"].max() > 0.5
        assert set(answers["predicted"]) == {"C", "C.1"}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.data())
def test_any_dag_and_any_text_give_sound_probabilities(data):
    nodes = []
    for number in range(data.draw(st.integers(1, 12))):
        parents = data.draw(st.sets(st.sampled_from([node.code for node in nodes]), max_size=2)) if nodes else ()
        nodes.append(Node(f"n{number}", parents=tuple(parents)))
    taxonomy = Taxonomy(nodes)
    labels = data.draw(st.lists(st.sampled_from(taxonomy.codes), min_size=1, unique=True))
    model = Classifier(taxonomy).fit(*collection(data.draw(st.sampled_from([1, 10, 80])), labels))
    texts = [data.draw(st.text(max_size=30)), clear(labels[0]) * 50, clear(labels[-1])]
    hint = data.draw(st.sampled_from(["", *taxonomy.codes]))

    shares, chances = model.predict_proba(texts, hint), model.predict_node_proba(texts, hint)
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-5)
    assert ((shares >= 0) & (shares <= 1)).all()
    assert ((chances >= 0) & (chances <= 1)).all()
    for node in taxonomy.nodes:
        for parent in node.parents:
            assert (chances[:, taxonomy.ids[node.code]] <= chances[:, taxonomy.ids[parent]]).all()
    for code, path in model.classify(texts, hint).select("predicted", "predicted_path").rows():
        assert not hint or hint in path.split(" > ")
        assert path.endswith(code)


class TestScikitLearn:
    def test_clone_is_untrained_and_keeps_the_parameters(self, model):
        copy = clone(model)
        assert is_classifier(copy)
        assert copy.get_params() == model.get_params()
        assert not hasattr(copy, "classes_")
        with pytest.raises(TaxopathError, match="not trained"):
            copy.predict(["text"])

    def test_refitting_starts_afresh(self):
        refitted = Classifier().fit(*collection(30, ["x", "y"])).fit(*collection(30, ["p", "q"]))
        assert list(refitted.classes_) == ["p", "q"]

    @pytest.mark.parametrize("scoring", [None, "accuracy", "f1_macro"])
    @pytest.mark.parametrize("form", [list, pd.DataFrame, pl.DataFrame])
    def test_cross_val_score(self, scoring, form):
        assert cross_val_score(Classifier(UNEVEN), form(DOCUMENTS), OWN, cv=2, scoring=scoring).min() > 0.9

    def test_cross_val_predict(self):
        assert list(cross_val_predict(Classifier(UNEVEN), DOCUMENTS, OWN, cv=2)) == OWN

    def test_grid_search_reaches_the_methods_settings(self):
        grid = {"settings__prune": [10, 0.1]}  # the first keeps no weights
        search = GridSearchCV(Classifier(UNEVEN), grid, cv=2).fit(DOCUMENTS, OWN)
        assert search.best_params_ == {"settings__prune": 0.1}

    def test_a_label_that_a_fold_never_saw_is_a_mistake(self):
        flat = Classifier().fit(*collection(30, ["x", "y"]))
        assert flat.score([clear("x"), clear("y")], ["x", "z"]) == 0.5
        assert flat.score([clear("x"), clear("y"), clear("y")], ["x", "z", None]) == 0.5

    def test_a_trained_model_can_be_sent_to_a_worker(self, model):
        assert pickle.loads(pickle.dumps(model)).classify(DOCUMENTS).equals(model.classify(DOCUMENTS))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"taxonomy": {"A": ["B"]}}, "The taxonomy is a dict. Give a Taxonomy"),
        ({"settings": ["epochs=2"]}, "Give the settings as a dict"),
        ({"method": "svm"}, 'no method "svm". The methods are: linear'),
        ({"settings": {"epoch": 3}}, 'no setting "epoch". It has epochs, rate'),
        ({"settings": {"epochs": "many"}}, "a whole number from 1 to 1000"),
        ({"settings": {"dropout": float("nan")}}, "a number from 0 to 0.9"),
        ({"random_state": -1}, "The seed must be a whole number"),
    ],
)
def test_bad_parameters_are_named(arguments, message):
    with pytest.raises(TaxopathError, match=message):
        Classifier(**{"taxonomy": tree("A")} | arguments).fit(["text"], ["A"])


@pytest.mark.parametrize("form", [list, pl.DataFrame])
def test_validation_rows_need_their_labels(form):
    with pytest.raises(TaxopathError, match=r"rows for validation as a pair: \(documents, labels\)"):
        Classifier(UNEVEN).fit(DOCUMENTS, OWN, valid=form(DOCUMENTS))


def test_a_saved_model_reads_the_column_that_was_chosen_over_a_more_usual_one(tmp_path):
    documents, labels = collection(140)
    rows = [{"Summary": document["abstract"], "Abstract": clear("A")} for document in documents]
    Classifier(UNEVEN, fields=["Summary"]).fit(rows, labels).save(tmp_path / "model")
    assert Classifier.load(tmp_path / "model").predict([{"Abstract": clear("A"), "Summary": clear("C.1")}]) == ["C.1"]


def test_the_confidences_of_rivals_sum_to_at_most_one(model):
    texts = [f"{clear(one)} {clear(other)}" for one in LABELS for other in LABELS]
    confidences = model.classify(texts, top_k=4).select("^confidence.*$").to_numpy()
    assert confidences.sum(axis=1).max() <= 1.0002
    assert (np.diff(confidences) <= 0).all()
