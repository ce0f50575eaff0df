import math
import pickle

import numpy as np
import pytest
from synthetic import LABELS, UNEVEN, clear, collection, tree, words

from taxopath import Classifier, Node, Taxonomy, TaxopathError
from taxopath.answers.precision import DOUBT, Promise, Steps, lowest_threshold, p_values

GRID = tree(*"ABC", *(f"{a}.{b}" for a in "ABC" for b in "123"))
LEAVES = [code for code in GRID.codes if "." in code]


def graded(n_rows, seed):
    """From clear to hopeless; a third of the texts show only their parent."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(LEAVES, n_rows).tolist()
    pool = [word for code in GRID.codes for word in words(code)]

    def text(label):
        own, signal = words(label[0]) + words(label) * (rng.random() < 0.67), rng.random()
        return " ".join(rng.choice(own if rng.random() < signal else pool) for _ in range(10))

    return list(map(text, labels)), labels


@pytest.fixture(scope="module")
def graded_model():
    return Classifier(GRID).fit(*graded(3000, 0), valid=graded(3000, 1))


@pytest.fixture(scope="module")
def fresh():
    return graded(4000, 2)


@pytest.mark.parametrize("precision", [0.5, 0.9, 0.99])
def test_p_values_are_the_binomial_tails(precision):
    right = np.random.default_rng(0).random(120) < 0.85
    for own in (right, ~right):
        tails = [
            sum(math.comb(n, k) * (1 - precision) ** k * precision ** (n - k) for k in range(int(mistakes) + 1))
            for n, mistakes in enumerate(np.cumsum(~own), 1)
        ]
        assert p_values(own, precision) == pytest.approx(tails, abs=1e-9)


def test_a_threshold_is_rarely_too_low_even_if_the_chances_boast():
    rng, too_low, found = np.random.default_rng(0), 0, 0
    for _ in range(400):
        true = rng.uniform(0.6, 1, 1500)
        threshold = lowest_threshold(np.minimum(true + 0.02, 1), rng.random(1500) < true, 0.9)
        found += np.isfinite(threshold)
        too_low += (max(threshold - 0.02, 0.6) + 1) / 2 < 0.9
    assert found > 350
    assert too_low <= 1.5 * DOUBT * 400


def test_it_takes_29_right_rows_to_promise_nine_in_ten():
    assert [lowest_threshold(np.full(n, 0.99), np.ones(n, bool), 0.9) for n in (0, 28, 29)] == [np.inf, np.inf, 0]


@pytest.mark.parametrize("precision", [0.8, 0.9])
def test_the_promise_holds_at_each_depth_and_answers_are_starts_of_the_plain_ones(graded_model, fresh, precision):
    texts, labels = fresh
    codes = graded_model.classify(texts, precision=precision)["predicted"]
    assert all(plain.startswith(code) for plain, code in zip(graded_model.predict(texts), codes, strict=True))
    for length in (1, 3):
        right = [label.startswith(code) for label, code in zip(labels, codes, strict=True) if len(code) == length]
        assert len(right) > 300
        assert np.mean(right) >= precision


def test_it_holds_under_hints(graded_model, fresh):
    texts, labels = fresh
    answers = graded_model.classify(texts, [label[0] for label in labels], precision=0.9)
    deeper = (answers["predicted"] != answers["given"]).to_numpy()
    assert 0.1 < deeper.mean() < 0.9
    assert (answers["predicted"].to_numpy() == labels)[deeper].mean() >= 0.9
    assert set(answers.filter(~deeper)["note"]) == {"only the hint: too uncertain for 90 % precision"}


def test_whole_answers_are_exact_or_empty(graded_model, fresh):
    texts, labels = fresh
    codes = graded_model.classify(texts, precision=0.9, shorten=False)["predicted"].to_numpy()
    assert set(codes) == {"", *LEAVES}
    assert (codes == labels)[codes != ""].mean() >= 0.9


def test_it_applies_to_the_panel(graded_model, fresh):
    texts, labels = fresh
    answers = graded_model.classify(texts, precision=0.95, group_by=1)
    routed = (answers["panel"] != "").to_numpy()
    assert 0.3 < routed.mean() < 1
    assert (answers["panel"].to_numpy() == [label[0] for label in labels])[routed].mean() >= 0.95
    assert answers["predicted"].to_list() == list(graded_model.predict(texts))
    assert set(answers.filter(~routed)["note"]) == {"left for a person: the panel is too uncertain for 95 % precision"}
    assert answers.filter(~routed)["panel_2"].equals(graded_model.classify(texts, group_by=1).filter(~routed)["panel"])


def test_tied_children_stop_at_their_parent_and_the_guess_is_the_first_alternative(model):
    tied = {"title": "", "abstract": " ".join([clear("B.1.1.1"), clear("B.1.1.2")] * 2)}
    [row] = model.classify([tied], precision=0.9, top_k=3).to_dicts()
    assert (row["predicted"], row["note"]) == ("B.1.1", "cut short: too uncertain for 90 % precision")
    assert row["confidence"] > 0.9
    assert {row["predicted_2"], row["predicted_3"]} == {"B.1.1.1", "B.1.1.2"}


def test_a_sure_choice_on_an_unproven_level_is_not_called_uncertain(caplog):
    def steps(*chances):
        n = len(chances)
        return Steps(np.tile([0, 1], (n, 1)), np.array(chances), np.zeros((n, 2), bool), np.zeros(n, int), np.ones(n))

    promise = Promise(0.9, steps(*[(0.99, 0.5)] * 100, *[(0.99, 0.99)] * 5), np.ones((105, 2), bool))
    kept, _, notes = promise.apply(steps((0.99, 0.99), (0.99, 0.5)))
    assert kept.tolist() == [0, 0]
    assert notes[0].startswith("cut short: the checked rows are too few")
    assert notes[1].startswith("cut short: too uncertain")
    assert not caplog.text


def test_what_holds_a_code_is_never_shown_as_less_likely_than_it():
    model = Classifier(GRID).fit(*graded(300, 3))
    model._model.calibration.own_curve[:, -4] += 1  # the constant: the two curves now disagree
    texts, _ = graded(200, 4)
    plain = model.classify(texts)
    answers = model.classify(texts, check=plain["predicted"], group_by=1, levels=True)
    least = plain["confidence"]
    assert (answers["checked_probability"] >= least - 1e-4).all()
    assert (answers["panel_probability"] >= least).all()
    assert (answers["panel_probability"] >= answers["panel_probability_2"]).all()
    assert all(step["confidence"] >= own for path, own in zip(answers["levels"], least, strict=True) for step in path)
    cut = model.classify(texts, precision=0.7)["confidence"]
    assert cut.count() > 50
    assert (cut >= least).all()


def test_rows_without_text_and_leaf_hints_are_as_ever(model):
    documents, hints = ["", "", "", clear("A")], [None, "B", "B.2", "C.1"]
    assert model.classify(documents, hints, precision=0.9).equals(model.classify(documents, hints))
    whole = model.classify(documents, hints, precision=0.9, shorten=False)
    assert whole["predicted"].to_list() == ["", "", "B.2", "C.1"]


@pytest.mark.parametrize(("n_rows", "precision"), [(0, 0.5), (21, 0.5), (140, 0.999)])
def test_too_few_rows_promise_nothing(n_rows, precision, caplog):
    answers = Classifier(UNEVEN).fit(*collection(n_rows)).classify([f"Name {clear('A')}"], precision=precision)
    assert answers.row(0)[2:6] == ("", "", "", None)
    assert "too few" in answers["note"][0]
    assert "withheld" in caplog.text


@pytest.mark.parametrize("precision", [0, 1, 90, -1, "0.9", float("nan"), True])
def test_a_bad_precision_is_refused(model, precision):
    with pytest.raises(TaxopathError, match="between 0 and 1"):
        model.classify(["x"], precision=precision)


def test_all_options_give_the_same_alone_in_a_batch_and_after_saving(noisy_model, tmp_path):
    documents, labels = collection(30, seed=5, signal=0.2)
    documents = [{**d, "id": i, "code": label} for i, (d, label) in enumerate(zip(documents, labels, strict=True))]
    options = {"precision": 0.7, "check": "code", "levels": True, "top_k": 2}
    answers = noisy_model.classify(documents, **options)
    assert [noisy_model.classify([d], **options).row(0) for d in documents] == answers.rows()
    assert noisy_model.classify([], **options).schema == answers.schema
    noisy_model.save(tmp_path / "model")
    for other in (Classifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(noisy_model))):
        assert other.classify(documents, **options).equals(answers)


def test_levels_fall_from_the_top_and_pass_through_the_hint():
    nodes = [*UNEVEN.nodes, Node("B.1.1.2", parents=("C",))]
    model = Classifier(Taxonomy(nodes)).fit(*collection(420, [label for label in LABELS if label != "C"]))
    plain, hinted, none = model.classify([clear("B.1.1.2")] * 2 + [""], [None, "C", None], levels=True)["levels"]
    assert [step["code"] for step in plain] == ["B", "B.1", "B.1.1", "B.1.1.2"]
    chances = [step["confidence"] for step in plain]
    assert chances == sorted(chances, reverse=True)
    assert [(step["code"], step["given"]) for step in hinted] == [("C", True), ("B.1.1.2", False)]
    assert len(none) == 0
