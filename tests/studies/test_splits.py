import pytest
from synthetic import UNEVEN, collection

from taxopath import TaxopathError
from taxopath.examples import read_examples
from taxopath.studies.splits import Rows, sample


def rows(data, valid=None, test=None):
    taxonomy, examples, others = read_examples(*data, UNEVEN, None, validation=valid, testing=test)
    return Rows(taxonomy, examples, *others)


def titles(examples):
    return set(examples.texts["title"])


def test_a_tenth_each_is_set_aside_and_copies_stay_together():
    documents, labels = collection(1000)
    split = rows((documents * 2, labels * 2)).split(0.1, 0)
    assert list(split.sizes.values()) == pytest.approx([1600, 200, 200], abs=70)
    assert sum(len(titles(part)) for part in split.parts.values()) == len({row["title"] for row in documents})


def test_given_rows_are_used_without_those_that_repeat_others(caplog):
    data, valid, test = collection(70), collection(14, seed=1), collection(21, seed=2)
    leaky = [own + first[:3] + second[:2] for own, first, second in zip(test, data, valid, strict=True)]
    assert list(rows(data, valid, leaky).split(0.1, 0).sizes.values()) == [70, 14, 21]
    assert "Left out of testing: 5 rows" in caplog.text


def test_folds_test_each_row_once_and_never_a_validation_row():
    folds = rows(collection(300)).folds(3, 0.1, 0)
    [valid] = {frozenset(titles(fold.valid)) for fold in folds}
    tested = [title for fold in folds for title in titles(fold.test)]
    assert len(tested) == len(set(tested) - valid) == 300 - len(valid)
    assert all(titles(fold.train) == set(tested) - titles(fold.test) for fold in folds)


def test_with_test_rows_each_fold_is_only_left_out():
    folds = rows(collection(300), collection(7, seed=1), collection(21, seed=2)).folds(3, 0.1, 0)
    assert [len(fold.test.texts) for fold in folds] == [21] * 3
    assert sum(len(fold.train.texts) for fold in folds) == 600


def test_the_key_follows_the_text_the_labels_and_the_split():
    documents, labels = collection(100)
    retitled = [documents[0] | {"title": "other"}, *documents[1:]]
    cases = [(documents, labels, 0), (documents, labels, 1), (retitled, labels, 0), (documents, labels[::-1], 0)]
    keys = [rows(case[:2]).split(0.1, case[2]).key for case in [*cases, cases[0]]]
    assert len(set(keys)) == 4
    assert keys[0] == keys[-1]


def test_a_sample_does_not_follow_the_order_of_the_rows():
    documents, labels = collection(100)
    one, other = (sample(rows((documents[::step], labels[::step])).data, 30) for step in (1, -1))
    assert len(one.texts) == 30
    assert titles(one) == titles(other)


def test_too_few_rows_are_refused():
    with pytest.raises(TaxopathError, match="No row is left for"):
        rows(collection(2)).split(0.1, 0)
