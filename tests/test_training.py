import random
import tracemalloc

import numpy as np
import polars as pl
import pytest
from synthetic import FILLER, LABELS, UNEVEN, clear, collection, tree

from taxopath import Classifier, Node, Taxonomy, TaxopathError, splitting
from taxopath.splitting import split
from taxopath.text import fingerprints


def saved(model, folder):
    model.save(folder)
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_one_seed_gives_one_model_on_any_number_of_threads(tmp_path):
    data = collection(3000, signal=0.2)
    one, many, other = (
        saved(Classifier(UNEVEN, random_state=seed, n_jobs=threads).fit(*data), tmp_path / f"{seed}-{threads}")
        for seed, threads in ((5, 1), (5, 7), (6, 1))
    )
    assert one == many != other


def test_listing_a_labels_ancestors_changes_nothing(tmp_path):
    documents, labels = collection(100)
    paths = [list(UNEVEN.path(label)) for label in labels]
    short, long = (Classifier(UNEVEN).fit(documents, form) for form in (labels, paths))
    assert saved(short, tmp_path / "short") == saved(long, tmp_path / "long")


@pytest.mark.parametrize(
    ("template", "terms"),
    [
        ("{} research on {} systems", ("AI", "5G")),
        ("{}关于{}的研究", ("激光", "基因")),
        ("{}基于{}的研究", ("DNA", "MRI")),
        ("{}การศึกษา{}ในประเทศ", ("ข้าว", "ปลา")),
    ],
)
def test_one_short_term_tells_classes_apart(template, terms):
    texts = [template.format(row, terms[row % 2]) for row in range(40)]
    model = Classifier().fit(texts, ["first", "second"] * 20)
    assert list(model.predict([template.format("", term) for term in terms])) == ["first", "second"]


def test_codes_that_look_like_numbers_stay_apart(tmp_path):
    codes = ["01", "1", "1.1", "1.10"]
    Classifier(Taxonomy(map(Node, codes))).fit(*collection(40, codes)).save(tmp_path)
    assert list(Classifier.load(tmp_path).predict([clear(code) for code in codes])) == codes


def test_empty_and_thin_nodes_are_listed_and_can_be_predicted(caplog):
    taxonomy = Taxonomy([Node("A"), Node("B"), Node("C"), Node("D", "Volcanoes", description="magma and eruptions")])
    documents, labels = collection(40, ["A", "B"])
    model = Classifier(taxonomy).fit([*documents, {"title": clear("C")}], [*labels, "C"])
    assert "1 code with no example: D." in caplog.text
    assert "1 code with only one or two examples: C." in caplog.text
    assert list(model.predict([clear("C"), "magma eruptions"])) == ["C", "D"]


def test_answers_stop_where_the_labels_do():
    taxonomy = tree("A", "B", *(f"{top}.{number}" for top in "AB" for number in range(20)))
    model = Classifier(taxonomy).fit(*collection(10, ["A", "B"]))
    assert set(model.predict([clear("A") + " name", clear("B") + " name"])) == {"A", "B"}


def test_the_taxonomy_alone_gives_a_model():
    taxonomy = Taxonomy([Node("O", "Optics", aliases=("lasers",)), Node("G", "Geology", description="rocks")])
    answers = Classifier(taxonomy).fit([], []).classify(["Old rocks", "Red lasers"])
    assert answers["predicted"].to_list() == ["G", "O"]
    assert all("not calibrated" in note for note in answers["note"])


def test_a_taxonomy_without_words_knows_nothing():
    assert list(Classifier(Taxonomy([Node("?"), Node("!")])).fit([], []).predict(["anything"])) == [""]


def test_rows_without_a_label_or_text_are_counted(caplog):
    documents, labels = collection(20)
    model = Classifier(UNEVEN).fit([*documents, {"title": "words"}, {"title": "…"}, {}], [*labels, None, "A", "A"])
    assert model.describe()["training_rows"] == 20
    assert "1 row with no label" in caplog.text
    assert "2 rows with no text" in caplog.text


@pytest.mark.parametrize(
    ("documents", "labels", "message"),
    [(["a", "b"], ["A"], "2 documents and 1 label"), (["", "b"], ["A", ""], "nothing to learn from")],
)
def test_unusable_data_is_refused(documents, labels, message):
    with pytest.raises(TaxopathError, match=message):
        Classifier(UNEVEN).fit(documents, labels)


@pytest.mark.parametrize("spell", ["{code}", "name {code}", "{code}: Name {code}", "{path}"])
def test_a_field_that_repeats_the_label_must_be_asked_for(spell):
    documents, labels = collection(60)
    for document, label in zip(documents, labels, strict=True):
        document["research_field"] = spell.format(code=label, path=UNEVEN.path_name(label))
    with pytest.raises(TaxopathError, match=r'"research_field" mostly repeats .* --field'):
        Classifier(UNEVEN).fit(documents, labels)
    assert Classifier(UNEVEN, fields=["research_field"]).fit(documents, labels).fields_ == ["research_field"]


def test_keywords_may_mention_the_label():
    documents, labels = collection(60)
    for document, label in zip(documents, labels, strict=True):
        document["keywords"] = f"Name {label}; {clear(label)}"
    assert Classifier(UNEVEN).fit(documents, labels).fields_ == ["title", "keywords", "abstract"]


def test_progress_rises_to_one():
    shares = []
    Classifier(UNEVEN).fit(*collection(100), progress=shares.append)
    assert shares == sorted(shares)
    assert len(shares) > 10
    assert shares[-1] == 1


def test_memory_grows_no_faster_than_the_data():
    def peak(n_rows):
        rng = np.random.default_rng(0)
        texts = [" ".join(map(hex, row)) for row in rng.integers(n_rows * 2, size=(n_rows, 15))]
        tracemalloc.start()
        Classifier(UNEVEN, n_jobs=1).fit(texts, rng.choice(LABELS, n_rows))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(100)  # loads the kernels
    assert peak(40_000) < 4.5 * peak(10_000)


class TestHonestFigures:
    def test_resubmissions_do_not_flatter_the_figures(self):
        rng = random.Random(0)
        titles = [" ".join(f"w{rng.randrange(10**6)}x" for _ in range(5)) for _ in range(400)]
        labels = [rng.choice("AB") for _ in titles]
        again = [{"title": f" {title.upper()}.", "abstract": "revised study"} for title in titles]
        documents = [{"title": title, "abstract": "first study"} for title in titles] + again
        assert Classifier().fit(documents, labels * 2).describe()["validation"]["exact"] < 0.6

    def test_a_rare_label_is_not_given_away_by_its_own_count(self):
        # The text says only which family of 12 codes it is, and each family's one row has a random one of them.
        rng = random.Random(0)
        nodes = [Node(f"{family}.{n}", clear(f"family {family}")) for family in range(200) for n in range(12)]
        texts, labels = zip(*((clear(f"family {f}"), f"{f}.{rng.randrange(12)}") for f in range(200)), strict=True)
        assert Classifier(Taxonomy(nodes)).fit(texts, labels).describe()["validation"]["exact"] < 0.2

    def test_small_data_is_scored_out_of_fold_and_then_all_used(self, model):
        facts = model.describe()
        assert (facts["validation_from"], facts["training_rows"], facts["validation"]["rows"]) == (
            "out of fold",
            420,
            420,
        )

    def test_large_data_sets_rows_aside_for_good(self, monkeypatch):
        monkeypatch.setattr(splitting, "LARGE", 10_000)
        facts = Classifier(UNEVEN).fit(*collection(10_000, abstract_words=1)).describe()
        assert facts["validation_from"] == "held aside"
        assert facts["training_rows"] + facts["validation"]["rows"] == 10_000

    def test_the_sample_is_fair_in_a_sorted_file_and_ignores_its_order(self):
        texts = pl.DataFrame({"title": [f"proposal {row}" for row in range(100_000)]})
        [(_, aside)] = split(texts, fingerprints(texts), 0)
        assert np.histogram(aside, 10, (0, 100_000))[0].tolist() == pytest.approx([200] * 10, abs=50)
        [(_, backwards)] = split(texts.reverse(), fingerprints(texts.reverse()), 0)
        assert set(99_999 - backwards) == set(aside)
        assert set(split(texts, fingerprints(texts), 1)[0][1]) != set(aside)

    @pytest.mark.parametrize("title", ["", "Untitled"])
    def test_rows_without_a_title_of_their_own_are_still_split(self, title):
        documents, labels = collection(100)
        documents[1:] = [{**document, "title": title} for document in documents[1:]]
        assert Classifier(UNEVEN).fit(documents, labels).describe()["validation"]["exact"] > 0.9

    def test_validation_rows_never_train_the_model(self, caplog):
        documents, labels = collection(100, ["A", "B.2"])
        valid, valid_labels = collection(60, ["A", "C.1"], seed=1)
        model = Classifier(UNEVEN).fit(documents, labels, valid=(valid + documents[:3], valid_labels + labels[:3]))
        facts = model.describe()
        assert (facts["training_rows"], facts["validation"]["rows"], facts["validation"]["exact"]) == (100, 60, 0.5)
        assert "3 rows also in the training data" in caplog.text
        assert model.evaluate(valid, valid_labels)["exact"] == 0.5

    def test_validation_on_the_training_rows_is_refused(self):
        data = collection(30)
        with pytest.raises(TaxopathError, match="absent from the training data"):
            Classifier(UNEVEN).fit(*data, valid=data)

    def test_the_held_aside_scores_are_kept_without_text(self, model, tmp_path):
        content = b"".join(saved(model, tmp_path).values())
        assert not any(word.encode() in content for word in [*clear("A").split(), FILLER[-1]])
        held = Classifier.load(tmp_path)._model.held_aside
        unhinted = held.take(np.flatnonzero(held.hints < 0))
        assert len(unhinted.hints) == 420
        assert (
            np.mean(unhinted.ranking.nodes[np.arange(420), unhinted.ranking.shares.argmax(1)] == unhinted.labels.ids)
            > 0.99
        )
