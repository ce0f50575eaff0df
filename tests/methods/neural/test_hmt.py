"""Each part of HMT does its job."""

import random

import numpy as np
import polars as pl
import pytest
import torch
from synthetic import LABELS, UNEVEN, clear, collection, tree, words
from torch import nn

from taxopath import Classifier, Node, Taxonomy, TaxopathError
from taxopath.methods.neural.hmt import Attention, Shape, Transformer
from taxopath.methods.neural.network import Dropout, Sequence

SMALL = {"width": 32, "heads": 2, "decoder_heads": 2, "epochs": 8, "rate": 0.004, "precision": "full"}


def fit(documents, labels, taxonomy=UNEVEN, method="hmt", **settings):
    return Classifier(taxonomy, method, settings=SMALL | settings, n_jobs=1).fit(documents, labels)


@pytest.fixture(scope="module")
def deep():
    """With two layers of each kind, and still unsure of many rows."""
    return fit(*collection(300, signal=0.3), layers=2, decoder_layers=2, epochs=5)


@pytest.fixture(scope="module")
def free():
    """As in the paper, each label competes with its whole level."""
    return fit(*collection(420, abstract_words=4, signal=0.5), siblings=False, epochs=12)


def free_paths(model, text, hint=None):
    texts = pl.DataFrame({"title": [text], "abstract": [text]})
    paths = model._model.method.free_paths(texts, np.array([UNEVEN.ids.get(hint, -1)]))
    return [UNEVEN.codes[node] for node in paths.ids]


def test_the_papers_preset_has_its_settings():
    model = Classifier(UNEVEN, "hmt", settings={"preset": "paper", "epochs": 1}, n_jobs=1).fit(*collection(14))
    stated = {"layers": 8, "width": 64, "heads": 8, "decoder_layers": 1, "decoder_heads": 8, "tokens": 50}
    stated |= {"dropout": 0.2, "rate": 1e-3, "batch": 512, "weight_decay": 1e-5, "warmup": 1000, "vectors": "word2vec"}
    assert stated.items() <= model.describe()["settings"].items()
    encoder = model._model.method.network.encoder
    assert len(encoder.words.transformer) == len(encoder.fields) == 8


@pytest.mark.parametrize("plain", [{}, {"preset": "paper", "layers": 1, "batch": 16, "warmup": 10}])
def test_a_label_that_depends_on_which_field_holds_a_word_is_learned(plain):
    def swapped(n_rows, seed):
        rng, documents = random.Random(seed), []
        for row in range(n_rows):
            pair = [" ".join([word, *rng.sample(words("noise", 30), 2)]) for word in ("apple", "pear")]
            documents.append(dict(zip(("title", "abstract"), pair[:: 1 if row % 2 else -1], strict=True)))
        return documents, ["A" if row % 2 else "B" for row in range(n_rows)]

    # Both words stand in every document, so word2vec could not tell them apart. A bag of words would score 0.5.
    model = fit(*swapped(300, 0), tree("A", "B"), epochs=20, patience=0, vectors="lookup", **plain)
    assert model.score(*swapped(100, 1)) > 0.85


def test_word_order_is_seen():
    rng = random.Random(0)
    texts = [f"{('dog bites man', 'man bites dog')[row % 2]} {rng.choice(words('noise', 99))}" for row in range(300)]
    model = fit(texts, ["A", "B"] * 150, tree("A", "B"), terms=1, term_dropout=0, layers=2, epochs=12, patience=0)
    assert model.predict(["dog bites man", "man bites dog"]).tolist() == ["A", "B"]


def test_no_level_sees_a_later_label(deep):
    decoder = deep._model.method.network.head
    document = Sequence(torch.randn(1, 2, 32).expand(2, -1, -1), torch.ones(2, 2, dtype=torch.bool))
    paths = decoder.paths[[UNEVEN.ids["B.1.1"], UNEVEN.ids["B.2"]], :4]
    one, other = decoder(paths, Sequence(*(part.to(paths.device) for part in document))).cpu()
    assert torch.allclose(one[:2], other[:2], atol=1e-6)  # the root and B
    assert not torch.allclose(one[2], other[2], atol=1e-2)


def test_the_beam_gives_the_chances_that_training_maximised(deep):
    method, texts = deep._model.method, pl.DataFrame(collection(5, seed=3, signal=0.2)[0])
    ranking, expected = method.rank(texts, np.full(5, -1), 99), np.empty((5, len(method.ends)))

    def follow(rows, document):
        for place in range(len(method.ends)):
            nodes = torch.tensor(ranking.nodes[rows, place], device=method.device).long()
            expected[rows, place] = method.network.head.score(document, nodes).exp().cpu()

    method._each_batch(texts, follow)
    assert ranking.shares == pytest.approx(expected, abs=1e-5)


def test_a_hint_changes_what_follows(free):
    text = f"{clear('B.2')} {clear('C.1')}"
    assert free_paths(free, text, "B")[:2] == ["B", "B.2"]
    assert free_paths(free, text, "C")[:2] == ["C", "C.1"]
    assert free.predict([{"title": text, "abstract": text}] * 2, hints=["B", "C"]).tolist() == ["B.2", "C.1"]


def test_the_stop_label_is_learned_without_help_from_the_taxonomy(free):
    assert [free_paths(free, clear(label)) for label in LABELS] == [list(UNEVEN.path(label)) for label in LABELS]
    assert free.predict([{"title": clear(label), "abstract": clear(label)} for label in LABELS]).tolist() == LABELS


def test_a_document_with_several_labels_trains_on_each_path():
    documents, labels = collection(420)
    model = fit(documents, [f"{label}; B.3" if label == "C.1" else label for label in labels])
    answer = model.classify([{"title": clear("C.1"), "abstract": clear("C.1")}])["predicted"][0]
    assert set(answer.split("; ")) == {"C.1", "B.3"}


@pytest.mark.parametrize("seed", range(4))
def test_in_any_dag_every_end_node_below_the_hint_has_a_share(seed):
    rng = random.Random(seed)
    parents = [{f"n{rng.randrange(k)}" for _ in range(rng.randrange(3) if k else 0)} for k in range(14)]
    dag = Taxonomy(Node(f"n{k}", parents=tuple(own)) for k, own in enumerate(parents))
    model = fit(*collection(20, rng.sample(dag.codes, 4)), dag, epochs=1, vectors="lookup", beam=1)
    hints = ["", *dag.codes]
    shares = model.predict_proba(["words"] * len(hints), hints)
    below = [[hint in ("", end, *dag.ancestors(end)) for end in model.classes_] for hint in hints]
    assert (shares > 0).tolist() == below
    assert shares.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_narrow_beam_finds_what_the_whole_search_does():
    taxonomy = tree(*(f"{a}{b}" for a in range(12) for b in ("", *(f".{k}" for k in range(12)))))
    labels = [f"{a}.{a}" for a in range(12)]
    model, (documents, _) = fit(*collection(360, labels), taxonomy), collection(48, labels, seed=1)
    assert model.predict(documents).tolist() == model.classes_[model.predict_proba(documents).argmax(axis=1)].tolist()
    assert model.classify(documents, top_k=60)["predicted_60"].str.len_chars().min() > 0


def test_chinese_is_learned_from_single_characters():
    rng, topics = random.Random(0), {"A": "激光晶体光谱", "B": "基因蛋白细胞"}
    texts = ["".join(rng.choices(topics[label] + "的研究", k=9)) for label in "AB" * 80]
    assert fit(texts, list("AB" * 80), tree("A", "B")).predict(["激光研究", "蛋白的基因"]).tolist() == ["A", "B"]


@pytest.mark.parametrize("length", [1, 3, 9])
def test_the_encoder_equals_pytorchs_own_transformer(length):
    torch.manual_seed(length)
    own = Transformer(2, Shape(16, 4, 2, 0.0)).eval()
    x, mask = torch.randn(5, length, 16), torch.arange(length) < torch.randint(1, length + 1, (5, 1))
    expected = x
    for layer in own:
        plain, attention = nn.TransformerEncoderLayer(16, 4, 32, 0.0, batch_first=True), layer.attend.inner
        nn.init.normal_(attention.value.bias)
        weights = torch.cat([attention.query.weight, attention.key.weight, attention.value.weight])
        biases = torch.cat([attention.query.bias, torch.zeros(16), attention.value.bias])
        plain.self_attn.in_proj_weight, plain.self_attn.in_proj_bias = nn.Parameter(weights), nn.Parameter(biases)
        plain.self_attn.out_proj, plain.linear1, plain.linear2 = attention.out, *layer.feed.inner[::2]
        expected = plain(expected, src_key_padding_mask=~mask)
    assert torch.allclose(own(x, mask), expected, atol=1e-5)
    assert torch.allclose(own(x, mask, first_only=True), expected[:, :1], atol=1e-5)


def test_attention_in_bfloat16_masks_as_in_full_precision():
    torch.manual_seed(0)
    attention, x, mask = Attention(16, 4), torch.randn(3, 6, 16), (torch.arange(6) < 2)[None, None]
    with torch.autocast("cpu", torch.bfloat16):
        mixed = attention(x, x, mask)
    assert torch.allclose(mixed.float(), attention(x, x, mask), atol=0.03)


def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.2)(torch.ones(50_001, 8))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.2] * 8, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.005)


def test_a_width_that_the_heads_do_not_divide_is_refused():
    with pytest.raises(TaxopathError, match='must be a multiple of "heads"'):
        fit(*collection(7), width=30, heads=4)
