import numpy as np
import openpyxl
import pytest
from synthetic import LABELS, clear, collection, tree

from taxopath import Classifier, Node, Taxonomy, TaxopathError, read_documents

COLUMNS = ["checked", "verdict", "parts_at_level"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("B.1.1.2", ("B.1.1.2", "agrees", None)),
        (" name b.1.1.2 ", ("B.1.1.2", "agrees", None)),
        ("B.1.1.2; A", ("B.1.1.2; A", "agrees", None)),
        ("B.1", ("B.1", "too general", 3)),
        ("B.1.1.1", ("B.1.1.1", "other branch", 4)),
        ("B.2", ("B.2", "other branch", 2)),
        ("A", ("A", "other branch", 1)),
        ("Z9", ("Z9", "unknown code", None)),
        ("A; Z9", ("A; Z9", "unknown code", None)),
        ("x" * 5000, ("x" * 5000, "unknown code", None)),
        ("", ("", "", None)),
        (None, ("", "", None)),
    ],
    ids=lambda value: str(value)[:12],
)
def test_verdicts(model, cell, expected):
    answers = model.classify([{"title": clear("B.1.1.2"), "abstract": "", "Own code": cell}], check="own_code")
    assert answers[COLUMNS].row(0) == expected
    chance = answers["checked_probability"][0]
    assert {"agrees": True, "too general": True, "other branch": False}.get(expected[1]) == (chance and chance > 0.5)


def test_a_code_below_the_answer_agrees_and_a_row_with_no_answer_gets_no_verdict(model):
    answers = model.classify([clear("C"), "", ""], check=["C.1", "A", "Z9"])
    assert answers["verdict"].to_list() == ["agrees", "", "unknown code"]


def test_swapped_codes_are_the_most_doubted_also_beyond_the_short_list():
    codes = [f"{a}.{b}" for a in "ABCDEF" for b in range(6)]
    model = Classifier(tree(*"ABCDEF", *codes)).fit(*collection(720, codes, signal=0.4))
    documents, labels = collection(200, codes, seed=1, signal=0.4)
    labels[:10] = labels[15:25]
    assert set(np.argsort(model.classify(documents, check=labels)["checked_probability"])[:10]) == set(range(10))


def test_codes_that_a_workbook_made_numbers(tmp_path):
    codes = ["01", "02", "1.1", "1.10"]
    model = Classifier(Taxonomy(map(Node, codes))).fit(*collection(80, codes))
    book = openpyxl.Workbook()
    for row in [("Title", "Chosen"), (clear("02"), 2), (clear("1.1"), 1.1), (clear("1.1"), "1.1")]:
        book.active.append(row)
    book.save(tmp_path / "new.xlsx")
    answers = model.classify(read_documents(tmp_path / "new.xlsx", check_column="chosen"))
    assert answers[COLUMNS[:2]].rows() == [("02", "agrees"), ("1.1", "unknown code"), ("1.1", "agrees")]


def test_a_missing_column_or_too_few_codes_are_refused(model):
    with pytest.raises(TaxopathError, match='no column "code"'):
        model.classify([{"title": "x"}], check="code")
    with pytest.raises(TaxopathError, match="7 codes to check for 1 document"):
        model.classify(["x"], check=LABELS)
