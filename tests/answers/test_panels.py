import json

import pytest
from synthetic import UNEVEN, clear, collection

from taxopath import Classifier, TaxopathError, read_documents, write_answers

PANELS = {"A": "Stars", "B": "Life", "B.1.1.2": "stars ", "C.1": "Rocks", "C.2": "n/a"}


@pytest.fixture(scope="module", params=["csv", "json"])
def routed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("panels")
    rows = [
        {"code": n.code, "name": n.name, "parent": "".join(n.parents), "Review panel": PANELS.get(n.code, "")}
        for n in UNEVEN.nodes
    ]
    lines = "\n".join(map(",".join, [rows[0], *(row.values() for row in rows)]))
    (file := folder / f"codes.{request.param}").write_text(lines if request.param == "csv" else json.dumps(rows))
    Classifier(file).fit(*collection(420)).save(folder / "model")
    return Classifier.load(folder / "model")


def test_a_column_is_inherited_downwards_until_a_node_has_its_own(routed):
    panels = {code: panel for code, (panel, _) in routed.panels("review_panel").items() if panel}
    life = dict.fromkeys(["B", "B.1", "B.1.1", "B.1.1.1", "B.2", "B.3"], "Life")
    assert panels == {"A": "Stars", "B.1.1.2": "Stars", "C.1": "Rocks", **life}
    answers = routed.classify([clear("B.1.1.2"), clear("B.2"), clear("C.2"), ""], group_by="Review panel")
    assert answers["panel"].to_list() == ["Stars", "Life", "", ""]
    assert answers["note"][2] == "the likeliest codes have no panel"


def test_a_level_sums_its_nodes(noisy_model):
    documents, _ = collection(50, seed=3, signal=0.1)
    answers, chances = noisy_model.classify(documents, group_by="1"), noisy_model.predict_node_proba(documents)
    for row, own in zip(answers.to_dicts(), chances, strict=True):
        first, second, _ = sorted("ABC", key=lambda code: -own[UNEVEN.ids[code]])
        assert (row["panel"], row["panel_name"], row["panel_2"]) == (first, f"Name {first}", second)
        least = row["confidence"] if row["predicted"][0] in (first, second) else 0
        assert row["panel_probability"] == pytest.approx(max(own[UNEVEN.ids[first]], least), abs=1e-3)


def test_a_path_that_ends_above_the_level_is_its_own_panel_and_a_hint_may_settle_it(model):
    answers = model.classify([clear("A"), clear("A"), ""], [None, "B.1.1", "B.1"], group_by=2)
    assert answers["panel"].to_list() == ["A", "B.1", "B.1"]
    assert answers[["panel_probability", "panel_2"]].rows()[1:] == [(1, ""), (1, "")]


@pytest.mark.parametrize("group_by", [0, 5, "faculty", "²"])
def test_an_unknown_grouping_lists_the_choices(routed, group_by):
    with pytest.raises(TaxopathError, match=r'from 1 to 4, .*"Review panel"'):
        routed.classify(["x"], group_by=group_by)


def test_guessed_panels_are_never_taken_for_labels(model, tmp_path):
    write_answers(model.classify(collection(7)[0], group_by=1, explain=True), tmp_path / "answers.csv")
    assert "label" not in read_documents(tmp_path / "answers.csv", taxonomy=UNEVEN)
