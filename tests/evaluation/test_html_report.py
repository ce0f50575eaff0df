import json
import re
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from synthetic import LABELS, UNEVEN, clear, collection, words

from taxopath import Classifier, Node, Taxonomy, TaxopathError
from taxopath.evaluation import report
from taxopath.evaluation.findings import KINDS
from taxopath.runtime import extras

DOCUMENTS, TRUE = collection(400, seed=5, signal=0.1)
DOCUMENTS = [document | {"id": f"secret-{row}"} for row, document in enumerate(DOCUMENTS)]
MARKUP = "<img src=x.png> $x^$ 激光 {{ 7 }}"


@pytest.fixture
def found(monkeypatch):
    """Evaluate with a report, and give the findings that it would be drawn from."""

    def found(model, *arguments, **options):
        written = []
        monkeypatch.setattr(report, "_write", lambda path, subjects, *_, **more: written.extend(subjects))
        model.evaluate(*arguments, report="report.html", **options)
        return json.loads(json.dumps(written[0].findings, allow_nan=False))

    return found


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def page_on(model, *arguments, **options):
    model.evaluate(*arguments, report="report.html", **options)
    with open("report.html", encoding="utf-8") as file:  # noqa: PTH123
        return file.read()


def test_the_shares_answered_are_those_of_classify(noisy_model, found, caplog):
    entries = found(noisy_model, DOCUMENTS, TRUE)["precision"]
    assert not caplog.text
    assert sum(entries[0]["answered"]) > sum(entries[2]["answered"]) > 0
    for entry in entries:
        codes = noisy_model.classify(DOCUMENTS, precision=entry["asked"])["predicted"]
        given = [
            (len(UNEVEN.path(code)), code in UNEVEN.path(true)) for code, true in zip(codes, TRUE, strict=True) if code
        ]
        assert entry["answered"] == [sum(level == own for own, _ in given) for level in range(1, 5)]
        assert entry["right"] == [given.count((level, True)) for level in range(1, 5)]


def test_confusions_weak_nodes_and_hints_are_what_the_answers_show(noisy_model, found):
    findings, predicted = found(noisy_model, DOCUMENTS, TRUE), noisy_model.predict(DOCUMENTS)
    pairs = Counter(pair for pair in zip(TRUE, predicted, strict=True) if pair[0] != pair[1])
    assert [own["rows"] for own in findings["confused"]] == [n for _, n in pairs.most_common(12)]
    assert all(pairs[own["label"], own["answer"]] == own["rows"] for own in findings["confused"])

    def f1(node):
        true, said = (np.array([node in UNEVEN.path(code) for code in codes]) for codes in (TRUE, predicted))
        return round(2 * (true & said).sum() / (true.sum() + said.sum()), 4)

    ranked = sorted(f1(node) for node in UNEVEN.codes if node != "B.3")
    assert [weak["f1"] for weak in findings["weakest"]] == [f1(weak["code"]) for weak in findings["weakest"]] == ranked
    assert [own["given"] for own in findings["hints"]] == [0, 1, 2, 3]
    hinted = noisy_model.predict(DOCUMENTS, [UNEVEN.path(code)[:2][-1] for code in TRUE])
    assert findings["hints"][2]["exact"] == pytest.approx(np.mean(hinted == TRUE))


@pytest.mark.parametrize(
    ("answer", "label", "kind", "level"),
    [
        ("C.1", "A; C.1", "Right", 2),
        ("C", "A; C.2", "Stopped early", 2),
        ("B.1.1.1", "A; B.1", "Went too deep", 2),
        ("B.1.1.1", "A; B.1.1.2", "Other branch", 4),
        ("", "A", "No answer", 1),
    ],
)
def test_a_path_is_judged_by_the_nearest_label(model, found, answer, label, kind, level):
    lengths = found(model, [{"title": answer and clear(answer)}], [label])["lengths"]
    assert lengths == [{"level": level, "rows": [int(name == kind) for name in KINDS]}]


def test_no_document_is_quoted_unasked(noisy_model):
    page = page_on(noisy_model, DOCUMENTS, TRUE, [label[0] for label in TRUE])
    assert not any(word in page for word in ("secret", "://", *(word for label in LABELS for word in words(label))))
    assert "own hints" in page
    assert page.count("<svg") == 10


def test_mistakes_are_marked_as_classify_explains_them(noisy_model):
    articles = re.findall("<article>.*?</article>", page_on(noisy_model, DOCUMENTS, TRUE, mistakes=5), re.DOTALL)
    assert len(articles) == 5
    for article in articles:
        row = int(re.search(r"secret-(\d+)", article)[1])
        answer = noisy_model.classify(DOCUMENTS[row : row + 1], explain=True).row(0, named=True)
        assert answer["predicted"] != TRUE[row]
        assert sorted(re.findall("<mark.*?>(.*?)</mark>", article)) == sorted(w["text"] for w in answer["explanation"])
        assert DOCUMENTS[row]["abstract"] in re.sub("</?mark[^>]*>", "", article)


@pytest.mark.parametrize("title", ["", clear("x")], ids=["unanswered", "right"])
def test_one_row_a_flat_list_and_no_calibration_still_give_a_report(title):
    page = page_on(Classifier().fit(*collection(8, ["x", "y"])), [{"title": title}], ["x"], mistakes=3)
    assert all(words in page for words in ("too few examples", "No answer was wrong", "holds no text"))
    assert not re.search(r"\bnan\b|None", page)


def test_a_dag_learned_from_its_names_alone_gives_a_report_on_plain_texts():
    parents = {"a": (), "b": (), "a1": ("a",), "x": ("a1", "b"), "y": ("b",)}
    model = Classifier(Taxonomy(Node(code, clear(code), own) for code, own in parents.items())).fit([], [])
    page = page_on(model, [clear("x"), clear("y"), clear("y")], ["x", "x", "y"], "b", mistakes=1)
    assert page.count("<article>") == 1
    assert "<mark" in page


def test_a_networks_curves_are_drawn():
    pytest.importorskip("torch")
    model = Classifier(
        UNEVEN, "hmt", settings={"epochs": 2, "width": 8, "layers": 1, "vectors": "lookup", "precision": "full"}
    ).fit(*collection(70), valid=collection(14, seed=1))
    section = re.search('id="training".*?</section>', page_on(model, DOCUMENTS[:14], TRUE[:14]), re.DOTALL)[0]
    assert section.count("<svg") == 2
    assert "Level 4" in section


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"report": "report.pdf"}, r"End its name with \.html"),
        ({"report": "nowhere/report.html"}, "there is no folder"),
        ({"report": "folder.html"}, "not a file that may be replaced"),
        ({"report": "long" * 80 + ".html"}, "cannot be written"),
        ({"report": "report.html", "mistakes": 501}, "from 0 to 500"),
        ({"mistakes": 3}, "Add --report"),
        ({"report": "no extra.html"}, r'pip install "\.\[plots\]"'),
    ],
)
def test_a_report_that_cannot_be_made_is_refused_before_any_reading(model, tmp_path, monkeypatch, options, message):
    (tmp_path / "folder.html").mkdir()
    if "pip" in message:
        monkeypatch.setitem(extras.EXTRAS, "plots", ("not_installed",))
    batches = iter([pl.DataFrame()])
    with pytest.raises(TaxopathError, match=message):
        model.evaluate(batches, **options)
    assert len(list(batches)) == 1
    assert [file.name for file in tmp_path.iterdir()] == ["folder.html"]


def test_a_full_disk_leaves_the_old_report(model, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "report.html").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(TaxopathError, match="No space left"):
        page_on(model, DOCUMENTS[:7], TRUE[:7])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_it_opens_in_a_browser_with_no_request_and_markup_stays_text(tmp_path):
    from playwright.sync_api import sync_playwright

    taxonomy = Taxonomy(replace(node, name=f"{node.code} {MARKUP}") for node in UNEVEN.nodes)
    model = Classifier(taxonomy).fit(*collection(140))
    documents = [{"id": MARKUP, "title": f"{MARKUP} {clear(label)}"} for label in LABELS]
    page_on(model, documents, [*LABELS[1:], LABELS[0]], mistakes=2)
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-first-run", *(f"--disable-{name}" for name in quiet)]
        )
        page, requests, complaints = browser.new_page(viewport={"width": 400, "height": 800}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address := (tmp_path / "report.html").as_uri())
        assert (requests, complaints) == ([address], [])
        assert page.locator("h2").count() == 9
        assert all(plot.bounding_box()["height"] > 150 for plot in page.locator("svg").all())
        assert page.locator("img, script").count() == 0
        assert MARKUP in page.inner_text("#confused")
        assert page.inner_text("article .lead").startswith(MARKUP)
        assert page.inner_text("article bdi") == MARKUP
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        browser.close()
