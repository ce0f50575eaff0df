"""Each kernel against a plain version of itself."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import clear, collection, tree

from taxopath import Classifier, Node, Taxonomy
from taxopath.methods.alphabet import alphabet
from taxopath.methods.linear import relevance
from taxopath.methods.linear.learning import WEIGHT_STEP
from taxopath.methods.linear.routing import WIDEST
from taxopath.methods.linear.search import _PULL
from taxopath.methods.linear.tokens import STEM_LETTERS, tokenize
from taxopath.methods.linear.vocabulary import Rows, learn_vocabulary
from taxopath.taxonomy import NodeSets

seeded = settings(max_examples=200, deadline=None, derandomize=True)


def terms_of(*texts):
    return tokenize(pl.DataFrame({"text": texts}, {"text": pl.String}), alphabet(), np.ones(1, np.int64))


def bag(text):
    terms = terms_of(text)
    return dict(zip(terms.keys.tolist(), terms.counts.tolist(), strict=True))


def plain_terms(text):
    terms = []
    for phrase in re.findall(r"[a-z][a-z -]*|[激光][激光 -]*", text.lower()):
        if phrase.isascii():
            words = re.findall("[a-z]+", phrase)
            stems = [word[:STEM_LETTERS] for word in words]
            terms += stems + [word for word in words if len(word) > STEM_LETTERS]
            terms += pairwise(stems)
        else:
            run = re.sub("[ -]", "", phrase)  # wrapped or segmented text gives the same runs
            terms += [run[i : i + n] for n in (1, 2, 3) for i in range(len(run) - n + 1)]
    return Counter(terms)


@seeded
@given(st.lists(st.sampled_from(["a", "B", "laser", "Lasers", " ", " ", "-", ".", "激", "光", "，"]), max_size=40))
def test_terms_are_stems_words_pairs_and_character_runs(pieces):
    text = "".join(pieces)
    assert sorted(bag(text).values()) == sorted(plain_terms(text).values())


@seeded
@given(st.lists(st.text(max_size=40), max_size=6))
def test_any_text_gives_the_same_terms_alone_or_among_others(texts):
    together = terms_of(*texts)
    for row, text in enumerate(texts):
        own = together.keys[together.starts[row] : together.starts[row + 1]].tolist()
        assert own == list(bag(text))
        assert len(own) <= len(text.encode()) + 1


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("Fibre OPTICS", "fibre\r\n  optics"),
        ("ＤＮＡ修复", "dna修复"),
        ("eﬃcient ﬁbres", "efficient fibres"),
        ("Straße", "STRASSE"),
        ("spectro\u00adscopy", "spectroscopy"),
        ("x-ray", "x\u00a0ray"),
        ("Étude 연구", unicodedata.normalize("NFD", "Étude 연구")),
    ],
)
def test_spellings_of_one_text_give_the_same_terms(text, same):
    assert bag(text) == bag(same)


def test_fields_have_weights_and_no_pair_spans_two():
    terms = tokenize(pl.DataFrame({"title": ["red"], "abstract": ["red sky"]}), alphabet(), np.array([4, 1]))
    assert dict(zip(terms.keys.tolist(), terms.counts.tolist(), strict=True)) == bag("red sky") | bag("red. " * 5)
    assert list(bag("a. " * 1000).values()) == [255]


@pytest.mark.parametrize("least", [1, 2, 3, 99])
def test_the_vocabulary_keeps_frequent_terms_in_order(least):
    texts = ["red. sky. red", "", "red. sea", "sea. red. fog", "sun"]
    parts = [slice(0, 2), slice(2, 3), slice(3, 5)]
    vocabulary, frequencies, rows = learn_vocabulary(lambda part: terms_of(*texts[part]), parts, least, 2)
    assert frequencies.tolist() == [count for count in (3, 2, 1, 1, 1) if count >= least]
    for row, text in enumerate(texts):
        entries = rows.entries[rows.starts[row] : rows.starts[row + 1]]
        found = dict(zip(vocabulary.keys[entries >> 8].tolist(), (entries & 255).tolist(), strict=True))
        assert found == {key: count for key, count in bag(text).items() if key in vocabulary.keys}
    assert vocabulary.encode(terms_of("red okapi", ""))[2].tolist() == [3 / 8 * (least < 99), 0]


def test_relevance_is_the_leave_one_out_gain():
    rng = np.random.default_rng(0)
    labels, present = np.sort(rng.integers(3, size=200)), rng.random((200, 30)) < 0.2
    present[:, 0], present[:, 29] = labels == 2, False
    rows = Rows(np.append(0, present.sum(axis=1).cumsum()), (np.nonzero(present)[1] << 8 | 1).astype(np.uint32))
    counter, classes = relevance.Counter(rows, 30), NodeSets.of(np.bincount(labels), np.arange(200))

    counts = np.array([present[labels == label, :29].sum(axis=0) for label in range(3)])
    priors = (np.bincount(labels)[:, None] + 0.5) / 201.5
    ratios = ((counts - 1).clip(0) / priors + 5) / (counts.sum(axis=0) - 1 + 5)
    gains = (counts * np.log(ratios)).sum(axis=0) / counts.sum(axis=0)
    for _ in range(2):  # the tallies are left clean
        found = counter.relevance(classes)
        assert found.features.tolist() == list(range(29))
        np.testing.assert_allclose(found.scores, gains.clip(0) / -(priors * np.log(priors)).sum(), atol=1e-5)
    assert found.scores[0] > 10 * found.scores[1:].max()


@pytest.fixture(scope="module")
def bushy():
    leaves = [f"{a}.{b}.{c}" for a in "ABC" for b in range(4) for c in range(11)]
    taxonomy = tree(*"ABC", *{leaf[:3] for leaf in leaves}, *leaves)
    method = Classifier(taxonomy).fit(*collection(1500, leaves, signal=0.4))._model.method
    return method, pl.DataFrame([*collection(40, leaves, seed=1, signal=0.3)[0], {"title": "", "abstract": ""}])


def plain_scores(method, texts):
    """(rows, columns), from dense weights and without the biases."""
    weights, routing = method.weights, method.routing
    table = np.zeros((len(method.feature_weights), len(routing.targets)))
    table[: len(weights.dense)] = weights.dense[:, : table.shape[1]]
    features = np.repeat(np.arange(len(table)), np.diff(weights.starts))
    table[features, weights.entries >> 8] = weights.entries.astype(np.uint8).view(np.int8)
    rows, *_ = method.vocabulary.encode(tokenize(texts, method.letters, method.field_weights))
    vectors = np.zeros((len(texts), len(table)))
    vectors[np.repeat(np.arange(len(texts)), np.diff(rows.starts)), rows.entries >> 8] = 1 + np.log(rows.entries & 255)
    vectors *= method.feature_weights
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9) @ table * WEIGHT_STEP


@pytest.mark.parametrize(("code", "hint", "n_choices"), [("C.3.7", None, 3), ("C.3", None, 2), ("C.3.7", "C", 2)])
def test_the_clues_add_up_to_the_scores_on_the_path(bushy, code, hint, n_choices):
    method, texts = bushy
    ids, routing = method.taxonomy.ids, method.routing
    path = [routing.columns[ids["C.3.7"]]]
    while routing.above[path[0]] >= 0:
        path.insert(0, routing.above[path[0]])
    path = path[bool(hint) :][:n_choices]
    clues = method.clues(texts, *(np.full(len(texts), ids.get(node, -1), np.int32) for node in (code, hint)))
    sums = [own.sum() for own in np.split(clues.weights, clues.starts[2:-1:2])]
    assert sums == pytest.approx(plain_scores(method, texts)[:, path].sum(axis=1), abs=1e-4)


def plain_shares(method, texts):
    """Every fork, and no search."""
    raw, weights, routing = plain_scores(method, texts), method.weights, method.routing
    scores = raw + weights.biases
    for first, last in pairwise(routing.first_columns):
        scores[:, first:last] -= np.logaddexp.reduce(scores[:, first:last], axis=1, keepdims=True)
        if first:
            scores[:, first:last] += scores[:, [routing.above[first]]] + _PULL * raw[:, first:last]
    shares = np.zeros((len(texts), len(method.taxonomy)))
    shares[:, method.ends] = np.exp(scores[:, routing.columns[method.ends]])
    return shares


@pytest.mark.parametrize("hints", [[None], ["B", None, "A.1", "B", "C.3.7"]])
def test_the_search_agrees_with_scoring_everything(bushy, hints):
    method, texts = bushy
    assert len(method.weights.dense) > 0 < len(method.weights.entries)
    hints = (hints * len(texts))[: len(texts)]
    expected = plain_shares(method, texts)
    expected *= [[code.startswith(hint or "") for code in method.taxonomy.codes] for hint in hints]
    expected /= expected.sum(axis=1, keepdims=True)
    hint_ids = np.array([method.taxonomy.ids.get(hint, -1) for hint in hints], np.int32)

    nodes, shares, *_ = method.rank(texts, hint_ids, len(method.ends))
    np.testing.assert_allclose(shares, np.take_along_axis(expected, nodes, 1) * (nodes >= 0), atol=1e-5)
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-5)
    nodes, shares, *_ = method.rank(texts[:-1], hint_ids[:-1], 16)
    assert nodes[:, 0].tolist() == expected[:-1].argmax(axis=1).tolist()


def test_a_wide_choice_is_made_among_clusters_of_like_codes():
    labels = [f"code {number}" for number in range(300)]
    documents, own = collection(1500, labels, signal=0.9)
    for document, label in zip(documents, own, strict=True):
        document["abstract"] += f" {clear(f'family {int(label[5:]) % 2}')}" * 3
    model = Classifier(Taxonomy(map(Node, labels))).fit(documents, own)
    routing = model._model.method.routing
    assert np.diff(routing.first_columns).max() <= WIDEST
    assert model.score([clear(label) for label in labels], labels) > 0.98
    clusters = routing.above[routing.columns[[model.taxonomy_.ids[label] for label in labels]]]
    families = np.array([np.bincount(clusters[family::2], minlength=clusters.max() + 1) for family in (0, 1)])
    assert families.max(axis=0).sum() > 0.95 * len(labels)
