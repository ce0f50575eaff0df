"""Every later version opens a saved model of each method, and gives the answers that it gave."""

import json

import numpy as np
import pytest
from saved import ARCHIVES, DOCUMENTS, unpacked

from taxopath import Classifier, TaxopathError
from taxopath.methods import METHODS

SAVED = sorted(file.name.removesuffix(".tar.xz") for file in ARCHIVES.glob("*.tar.xz"))


def test_every_method_has_a_saved_model():
    assert set(METHODS) <= set(SAVED), "Run scripts/add_fixtures.py."


@pytest.mark.parametrize("method", SAVED)
def test_a_saved_model_gives_its_recorded_answers(method, tmp_path):
    recorded = json.loads((ARCHIVES / f"{method}.json").read_text(encoding="utf-8"))
    model = Classifier.load(unpacked(method, tmp_path))
    answers, shares = model.classify(DOCUMENTS), np.array(recorded["shares"])
    assert model.predict_proba(DOCUMENTS) == pytest.approx(shares, abs=2e-3)
    assert answers["confidence"].to_list() == pytest.approx(recorded["confidence"], abs=2e-3)
    for found, codes, own in zip(answers["predicted"], recorded["predicted"], np.sort(shares), strict=True):
        assert found == codes or (codes and own[-1] - own[-2] < 2e-3)  # a processor's rounding may break a tie
    with pytest.raises(TaxopathError, match="1 row that the model was trained on"):
        model.evaluate([recorded["trained_on"]], ["A"])
