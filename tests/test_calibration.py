import numpy as np
import pytest
from synthetic import UNEVEN, clear, collection

from taxopath import Classifier


def gap(answers, labels):
    """Mean confidence minus the share right."""
    return answers["confidence"].mean() - np.mean(answers["predicted"].to_numpy() == labels)


@pytest.mark.parametrize("signal", [0.9, 0.08])
def test_confidence_matches_accuracy_among_thirty_classes(signal):
    labels = [f"class {number}" for number in range(30)]
    model = Classifier().fit(*collection(1500, labels, signal=signal))
    documents, own = collection(1500, labels, seed=1, signal=signal)
    assert abs(gap(model.classify(documents), own)) < 0.05


def test_titles_alone_are_calibrated_too():
    model = Classifier(UNEVEN).fit(*collection(2000, signal=0.15, abstract_words=80))
    documents, labels = collection(2000, seed=1, signal=0.15, abstract_words=80)
    whole, titles = model.classify(documents), model.classify([{"title": row["title"]} for row in documents])
    assert whole["confidence"].mean() > titles["confidence"].mean() + 0.2
    assert abs(gap(whole, labels)) < 0.04
    assert abs(gap(titles, labels)) < 0.04


def test_hinted_answers_are_calibrated_too(noisy_model):
    documents, labels = collection(2000, seed=1, signal=0.1)
    assert abs(gap(noisy_model.classify(documents, hints=[label[0] for label in labels]), labels)) < 0.04


def test_a_few_right_answers_are_not_certainty():
    model = Classifier(UNEVEN).fit(*collection(70, signal=1))
    assert 0.9 < model.classify(collection(50, seed=1, signal=1)[0])["confidence"].mean() < 0.999


def test_too_few_rows_give_answers_that_say_so(caplog):
    model = Classifier(UNEVEN).fit(*collection(30))
    code, note = model.classify([clear("A")]).select("predicted", "note").row(0)
    assert code == "A"
    assert "not calibrated" in note
    assert "not calibrated" in caplog.text
    assert model.describe()["calibrated"] is False
