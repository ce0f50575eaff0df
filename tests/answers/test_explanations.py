"""Explanations cite the user's own text, and the words that the model really went by."""

import random
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from synthetic import FILLER, LABELS, UNEVEN, clear, collection, words

from taxopath import Classifier, Node, Taxonomy
from taxopath.answers.citing import MOST_WORDS
from taxopath.answers.explanations import explain
from taxopath.methods.base import Clues, GivesClues
from taxopath.methods.linear.tokens import trace
from taxopath.methods.sequences import Lexicon

SETTINGS = {"linear": {}, "complement-nb": {}, "hmt": {"width": 32, "heads": 2, "decoder_heads": 2, "epochs": 8}}
SETTINGS["hmcn-f"] = {"width": 32, "head_width": 32, "epochs": 10, "rate": 0.005}


@pytest.fixture(scope="module", params=SETTINGS)
def each_way(request):
    """Exact contributions, occlusion, and gradients at the embedding and at a document's vector."""
    model = Classifier(UNEVEN, request.param, settings=SETTINGS[request.param], n_jobs=1)
    return model.fit(*collection(280, abstract_words=8))


def cited(model, documents, hints=None):
    """Each row's explanation, once its offsets, order and signs are found right."""
    rows = model.classify(documents, hints, explain=True)["explanation"].to_list()
    for document, places in zip(documents, rows, strict=True):
        cells = document if isinstance(document, dict) else {"text": document}
        assert all(cells[p["field"]][p["start"] : p["end"]] == p["text"] != "" for p in places)
        weights = [place["weight"] for place in places]
        assert weights == sorted(weights, reverse=True)
        assert min(weights, default=1) > 0
    return rows


def named(places):
    return {word for place in places for word in place["text"].split()}


def for_node(model, documents, code):
    texts, nodes = pl.DataFrame(documents), np.full(len(documents), model.taxonomy_.ids[code])
    return explain(model._model, texts, texts, nodes, np.full(len(texts), -1, np.int32), 1)["explanation"].to_list()


def test_removing_the_named_words_costs_far_more_than_removing_others(each_way):
    rng, documents = random.Random(0), []
    for label in LABELS * 3:
        tokens = [*words(label)[:5] * 2, *FILLER, *(rng.choice(words(other)) for other in LABELS if other != label)]
        tokens += [f"{n}x" for n in range(rng.choice([0, 25]))]  # too many words for occlusion to try each
        documents.append({"title": "", "abstract": " ".join(rng.sample(tokens, len(tokens)))})
    without_named, without_others = [], []
    for document, places in zip(documents, cited(each_way, documents), strict=True):
        tokens, own = document["abstract"].split(), named(places)
        others = rng.sample(sorted(set(tokens) - own), len(own))
        for kept, gone in ((without_named, own), (without_others, others)):
            kept.append({"title": "", "abstract": " ".join(token for token in tokens if token not in gone)})
    answers = range(len(documents)), [list(each_way.classes_).index(code) for code in each_way.predict(documents)]
    whole, hurt, spared = (
        each_way.predict_proba(own)[answers].mean() for own in (documents, without_named, without_others)
    )
    assert hurt < 0.25 * whole
    assert spared > 0.9 * whole


def test_no_answer_or_only_the_hint_has_no_words(each_way):
    documents = ["", "?!", "全新的语言", clear("A"), "", clear("C.1"), clear("C.1")]
    answers = each_way.classify(documents, [None, None, None, "A", "C", "C", None], explain=True)
    assert [bool(own) for own in answers["words"]] == [False] * 5 + [True] * 2
    assert [bool(own) for own in answers["explanation"].to_list()] == [False] * 5 + [True] * 2
    for nothing in ([], [""], ["", "?"]):
        assert each_way.classify(nothing, explain=True).schema["explanation"] == answers.schema["explanation"]


def test_an_inner_node_is_explained_by_the_words_of_all_below_it(each_way):
    below = {words("B.2")[0], words("B.1.1.1")[0]}
    documents = [{"title": "", "abstract": ", ".join([*sorted(below), words("A")[0], words("C.1")[0]])}]
    assert named(for_node(each_way, documents, "B")[0]) == below


def test_offsets_survive_folding_and_any_script(each_way):
    one, two, three, *_ = words("A")
    wide, soft = "".join(chr(ord(letter) + 0xFEE0) for letter in two.upper()), f"{three[:3]}\u00ad{three[3:]}"
    [places] = cited(each_way, [{"title": f"İß 👩‍🔬 {one.title()}!", "abstract": f"𠮷量子ﬁ\r\n\0（{wide}）{soft}"}])
    assert named(places) >= {one.title(), wide, soft}


def test_random_text_is_cited_exactly_and_alike_alone_or_together(model):
    rng = random.Random(0)
    pieces = [*words("A"), *words("C.1"), *"  -.\n\0é量子𠮷😀\u00ad\u0301ﬃ", " ", "; "]
    documents = [
        {name: "".join(rng.choices(pieces, k=rng.randrange(60))) for name in model.fields_} for _ in range(2500)
    ]
    together = cited(model, documents)
    assert sum(map(bool, together)) > 500
    assert [cited(model, [document])[0] for document in documents[-40:]] == together[-40:]

    texts, method = pl.DataFrame(documents), model._model.method
    trail, tokens = trace(texts, method.letters, method.field_weights)[1], Lexicon.learn(texts[:0], 999).tokenize(texts)
    assert np.array_equal(trail.starts, tokens.starts)
    assert np.array_equal(trail.spans, tokens.spans)


def test_plain_text_is_cited_as_text_whichever_field_read_it(model):
    rows = cited(model, [words("A")[0], f"{clear('A')}, " * 5])
    assert [{place["field"] for place in places} for places in rows] == [{"text"}] * 2
    documents = pl.DataFrame({"title": [clear("A"), None], "text": [None, clear("A")], "id": ["1", "2"], "_line": 1})
    places = model.classify(documents, explain=True)["explanation"].to_list()
    assert [{place["field"] for place in own} for own in places] == [{"title"}, {"text"}]


def test_joined_fields_are_cited_as_the_users_own():
    documents, labels = collection(140)
    model = Classifier(UNEVEN).fit([document["title"] for document in documents], labels)
    one, two, three, *_ = words("A")
    documents = [{"title": title, "keywords": f"é {two}", "abstract": three} for title in (f"量子 {one}", "", None)]
    fields = [{place["field"] for place in places} for places in cited(model, documents)]
    assert fields == [{"title", "keywords", "abstract"}, *[{"keywords", "abstract"}] * 2]


def test_chinese_is_cited_by_whole_words():
    rng, terms = random.Random(0), {"A": ["激光", "光纤", "量子"], "B.2": ["基因", "细胞", "蛋白质"]}
    labels, common = [*terms] * 100, ["方法", "研究", "机制", "分析", "模型", "系统"]
    titles = ["".join(rng.sample([rng.choice(terms[label]), *rng.sample(common, 2)], 3)) for label in labels]
    answers = Classifier(UNEVEN).fit(titles, labels).classify(["模型蛋白质研究", "激光系统机制"], explain=True)
    assert answers["words"].to_list() == ["蛋白质", "激光"]


class Weighed(GivesClues):
    """Gives each token the weight that a table names."""

    fit = rank = arrays = restore = None

    def __init__(self, table):
        self.table = table

    def clues(self, texts, nodes, hints) -> Clues:
        tokens, text = Lexicon.learn(texts, 9999).tokenize(texts), texts.item()
        return tokens.clues(np.array([[self.table.get(text[start:end].lower(), 0)] for start, end in tokens.spans]))


def summary(model, text, **weights):
    texts, stub = pl.DataFrame({"text": [text]}), replace(model._model, method=Weighed(weights), fields={"text": 9})
    columns = explain(stub, texts, texts, np.array([0]), np.array([-1]), 1)
    return columns["words"].item(), [(own["text"], own["weight"]) for own in columns["explanation"].to_list()[0]]


def test_a_repeated_word_is_ranked_by_its_total_named_once_and_cited_everywhere(model):
    found = summary(model, "Laser, ion-trap no lasers; dust. LASER", laser=2, lasers=2, ion=2, trap=3, no=-9, dust=0.5)
    assert found == ("Laser; ion-trap", [("ion-trap", 5), ("Laser", 2), ("lasers", 2), ("LASER", 2)])


def test_words_and_phrases_are_limited_but_places_are_not(model):
    weights = {letter * 2: 20 - n for n, letter in enumerate("abcdefghijkl")}
    assert summary(model, " ".join(weights), **weights)[0] == "aa bb cc dd; ee ff gg hh"
    shown, places = summary(model, ", ".join([*reversed(weights)] * 50), **weights)
    assert shown.split("; ") == list(weights)[:MOST_WORDS]
    assert places == [place for place in list(weights.items())[:MOST_WORDS] for _ in range(50)]


def test_a_node_with_several_parents_is_explained_by_either_route():
    nodes = [Node("P"), Node("Q"), Node("R"), Node("S"), Node("P.1", parents=("P",)), Node("Q.1", parents=("Q",))]
    taxonomy = Taxonomy([*nodes, Node("both", parents=("P", "Q", "R"))])
    model = Classifier(taxonomy).fit(*collection(200, ["P.1", "Q.1", "both", "S"], signal=0.9))
    documents = [{"title": "", "abstract": f"{words(label)[0]}, {words('S')[0]}"} for label in ("both", "Q.1")]
    assert named(for_node(model, documents, "R")[0]) == {words("both")[0]}
    assert [named(own) for own in cited(model, documents, "Q")] == [{words("both")[0]}, {words("Q.1")[0]}]
