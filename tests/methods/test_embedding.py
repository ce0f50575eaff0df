"""The tests that use `english` download the default encoder (90 MB), once."""

# ruff: noqa: F401, F811 (fixtures are imported)
import copy
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnx
import pytest
from encoders import MATRIX, TABLE, VOCABULARY, graph, own_cache, tiny, write_encoder, write_tokenizer
from huggingface_hub import constants, snapshot_download
from onnx import helper, numpy_helper
from synthetic import LABELS, UNEVEN, clear, collection

from taxopath import Classifier, Node, Taxonomy, TaxopathError
from taxopath.methods.dense import thinned
from taxopath.methods.embedding import Embedding, reading, sources
from taxopath.methods.embedding.encoder import Encoder, unit
from taxopath.methods.embedding.graph import open_graph
from taxopath.methods.embedding.language import is_foreign, reads_only_english
from taxopath.methods.embedding.sources import load_encoder, load_tokenizer
from taxopath.runtime import extras
from taxopath.taxonomy import NodeSets

FIELDS = Taxonomy(
    [
        Node("L", "Life sciences"),
        Node("L1", "Botany", ("L",)),
        Node("L2", "Immunology", ("L",)),
        Node("P", "Physical sciences"),
        Node("P1", "Astronomy", ("P",)),
        Node("P2", "Panel 2", ("P",), "Earthquakes, volcanoes and rocks"),
    ]
)
TITLES = {
    "How orchids attract bees to their flowers": "L1",
    "Antibodies against a new influenza virus": "L2",
    "A survey of distant galaxies with a radio telescope": "P1",
    "Magma chambers beneath Iceland": "P2",
}
FOREIGN = [
    "Les effets de la sécheresse sur les forêts de montagne",
    "Réparation de l'ADN (DNA) dans les cellules",
    "Die Wirkung von Trockenheit auf Bergwälder",
    "Kuivuuden vaikutus vuoristometsiin",
    "Влияние засухи на леса",
    "DNA 修复的分子机制",
]


def fit(encoder, *examples, taxonomy=UNEVEN, n_jobs=1, **settings):
    model = Classifier(taxonomy, "embedding", settings={"encoder": encoder, **settings}, n_jobs=n_jobs)
    return model.fit(*examples or ([], []))


@pytest.fixture(scope="module")
def english():
    return load_encoder(reading.ENGLISH, 256)


@pytest.fixture(scope="module")
def trained(tiny):
    return fit(tiny, *collection(210))


def test_a_taxonomy_alone_gives_answers_that_say_they_are_not_calibrated(english):
    model = fit("auto", taxonomy=FIELDS)
    answers = model.classify([*TITLES, *FOREIGN])
    assert answers["predicted"].to_list() == [*TITLES.values(), *[""] * len(FOREIGN)]
    assert answers["note"][:4].str.contains("not calibrated").all()
    assert answers["note"][4:].str.contains("another language").all()
    assert model.describe()["encoder"] == reading.ENGLISH


def test_a_vector_does_not_depend_on_its_batch_or_on_threads(english):
    nouns = ["cats", "stars", "rivers", "genes", "laws", "bridges"]
    texts = [f"{'why ' * n}{one} and {other}" for n in (0, 5) for one in nouns for other in nouns[:3]]
    alone = np.vstack([english.encode([text]) for text in texts])
    np.testing.assert_allclose(english.encode(texts, threads=2), alone, atol=1e-6)


def test_8_bit_vectors_are_close_to_the_originals_and_cannot_saturate(english):
    source = snapshot_download(reading.ENGLISH, allow_patterns="onnx/model.onnx", local_files_only=True)
    content = onnx.load(f"{source}/onnx/model.onnx").SerializeToString()
    exact, texts = Encoder(content, english.tokenizer_text, english.recipe), [*TITLES, ". ".join([*TITLES] * 9)]
    assert (english.encode(texts) * exact.encode(texts)).sum(axis=1).min() > 0.99
    assert 3 * len(english.graph) < len(content)
    small = onnx.load_model_from_string(english.graph).graph
    used = {node.input[1] for node in small.node if node.op_type == "MatMulIntegerToFloat"}
    largest = [np.abs(numpy_helper.to_array(tensor)).max() for tensor in small.initializer if tensor.name in used]
    assert len(largest) == 36
    assert 2 * 255 * int(max(largest)) < 2**15


@pytest.mark.parametrize(
    "text", [*TITLES, "α-synuclein", "Schrödinger operators", "de Sitter space", "CRISPR/Cas9 IN ZEBRAFISH", "42", ""]
)
def test_english_with_odd_words_is_english(english, text):
    assert not is_foreign(text, english.tokenizer)


def test_another_language_gets_the_multilingual_encoder_or_a_refusal(english, tiny, monkeypatch, caplog):
    monkeypatch.setattr(reading, "MULTILINGUAL", tiny)
    assert reads_only_english(load_tokenizer(reading.ENGLISH))
    chinese = Taxonomy([Node("A", "数理科学"), Node("B", "生命科学")])
    assert fit("auto", taxonomy=chinese).describe()["encoder"] == tiny
    french = FOREIGN[:2], ["L1", "L2"]
    assert fit("auto", *french, taxonomy=FIELDS).predict(french[0]).all()
    with pytest.raises(TaxopathError, match="reads only English"):
        fit(reading.ENGLISH, *french, taxonomy=FIELDS)
    mostly = fit("auto", [*[*TITLES] * 5, FOREIGN[0]], [*[*TITLES.values()] * 5, "L1"], taxonomy=FIELDS)
    assert mostly.describe()["encoder"] == reading.ENGLISH
    assert "5% of the rows do not seem to be English" in caplog.text


def test_examples_are_learned_and_a_hint_binds(trained):
    documents, labels = collection(70, seed=1)
    assert trained.score(documents, labels) > 0.95
    assert all(code.startswith("B") for code in trained.predict(documents, "B"))
    np.testing.assert_allclose(trained.predict_proba(documents).sum(axis=1), 1, atol=1e-5)
    assert trained.describe()["calibrated"]
    assert trained.classify([f"we, {clear('A')}"], explain=True)["words"].item()[:7] in clear("A").split()
    assert trained.classify([]).is_empty()
    assert trained.classify(["", "?!"])["note"].to_list() == ["no text to classify"] * 2


def test_votes_find_a_label_that_is_two_clusters(tiny):
    """The mean of X's examples is that of Y's, so the discriminant alone is at chance."""
    rng, (a, b, c, d) = np.random.default_rng(0), map(clear, LABELS[:4])
    kinds = [(f"{a} {b}", "X"), (f"{c} {d}", "X"), (f"{a} {c}", "Y"), (f"{b} {d}", "Y")]
    texts = [f"{text} {' '.join(rng.choice(VOCABULARY[2:14], 4))}" for text, _ in kinds * 60]
    labels = [label for _, label in kinds * 60]
    assert fit(tiny, texts[40:], labels[40:], taxonomy=None).score(texts[:40], labels[:40]) > 0.9


def test_each_text_is_encoded_once_and_none_is_kept(tiny, trained, monkeypatch):
    seen, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, texts, *more: seen.extend(texts) or encode(self, texts, *more))
    documents, labels = collection(210)
    model = fit(tiny, documents, labels, n_jobs=2)
    assert len(seen) == len(set(seen)) > 400
    assert not model._model.method.reader._shared
    np.testing.assert_array_equal(model.predict_proba(documents), trained.predict_proba(documents))


def test_text_past_the_limit_is_flagged(tiny):
    model = fit(tiny, *collection(70), tokens=12)
    rows = [{"title": clear("A"), "abstract": "we " * n} for n in (11, 12, 100_000)]
    notes = model.classify([*rows, {"title": "we" + " " * 500 + "study"}])["note"].to_list()
    assert notes == ["", *["read only the start of abstract"] * 2, "read only the start of title"]


def test_a_saved_model_needs_no_other_file(tmp_path):
    documents, labels = collection(70)
    model = fit(write_encoder(tmp_path / "encoder"), documents, labels)
    model.save(tmp_path / "model")
    shutil.rmtree(tmp_path / "encoder")
    for other in (Classifier.load(tmp_path / "model"), copy.deepcopy(model)):
        assert other.classify(documents, top_k=3).equals(model.classify(documents, top_k=3))


def test_restore_refuses_any_array_that_is_cut_short(trained):
    method = trained._model.method
    for name, array in (arrays := method.arrays()).items():
        with pytest.raises(ValueError, match=r"do not|Expecting"):
            Embedding(UNEVEN, method.ends, method.settings).restore({**arrays, name: array[:-1]}, 2)


def test_a_graph_cannot_reach_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other").write_bytes(MATRIX.tobytes())
    plain, nested, operator = graph(), graph(), graph()
    tensor = plain.graph.initializer[1]
    onnx.external_data_helper.set_external_data(tensor, "other")
    tensor.ClearField("raw_data")
    branch = helper.make_graph([helper.make_node("Constant", [], ["c"], value=tensor)], "branch", [], [])
    nested.graph.node.append(helper.make_node("If", ["x"], ["z"], then_branch=branch, else_branch=branch))
    operator.graph.node.append(helper.make_node("EPContext", [], ["z"], domain="com.microsoft"))
    for model in (plain, nested, operator):
        with pytest.raises(ValueError, match=r"other files|not allowed"):
            open_graph(model.SerializeToString())


@pytest.mark.parametrize(
    ("pooling", "opset", "expected"),
    [
        ({}, 11, lambda states: states.mean(axis=0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, 17, lambda states: states[0]),
        ({"pooling_mode": "max"}, 18, lambda states: states.max(axis=0)),
        ({"pooling_mode_lasttoken": True}, 21, lambda states: states[-1]),
    ],
)
def test_a_folder_gives_its_pooling_length_and_case(tmp_path, pooling, opset, expected):
    files = {"1_Pooling/config.json": pooling, "sentence_bert_config.json": {"max_seq_length": 5, "do_lower_case": 1}}
    encoder = load_encoder(write_encoder(tmp_path, graph(opset=opset), files), 256, prefix="we ")
    assert b"MatMulIntegerToFloat" in encoder.graph
    assert encoder.encode(["STUDY the new method for"])[0] @ unit(expected(TABLE[1:6] @ MATRIX)) > 0.999


def test_an_encoder_that_8_bits_would_spoil_stays_in_32(tmp_path):
    model = graph(np.vstack([np.full((1, 64), 1e4, np.float32), MATRIX[1:]]))
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(TABLE * (np.arange(64) > 0), "table"))
    assert load_encoder(write_encoder(tmp_path, model), 256).graph == model.SerializeToString()


def test_a_checkpoint_without_onnx_is_exported_once(tmp_path, monkeypatch):
    import torch
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    network = BertModel(BertConfig(vocab_size=100, max_position_embeddings=40, initializer_range=0.2, **sizes)).eval()
    network.save_pretrained(tmp_path)
    write_tokenizer(tmp_path)
    with monkeypatch.context() as patch:
        patch.setitem(extras.EXTRAS, "bert", ("absent_module",))
        with pytest.raises(TaxopathError, match=r'no ONNX file.*pip install ".\[bert\]"'):
            load_encoder(str(tmp_path), 256)
    encoder = load_encoder(str(tmp_path), 256)
    expected = network(torch.tensor([[1, 2, 3, 4]])).last_hidden_state[0].mean(dim=0).detach().numpy()
    assert encoder.encode(["we study the", "the new data", "we"])[0] @ unit(expected) > 0.99
    assert encoder.recipe.most_tokens == 40
    monkeypatch.delattr(sources, "_export")
    assert load_encoder(str(tmp_path), 256).graph == encoder.graph


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.onnx", None, "neither model.onnx nor model.safetensors"),
        ("model.onnx", "not a graph", "do not run"),
        ("tokenizer.json", None, "no tokenizer.json"),
        ("modules.json", '[{"type": "models.Dense", "path": "2_Dense"}]', "module Dense"),
        ("1_Pooling/config.json", '{"pooling_mode": "weightedmean"}', "pooling, weightedmean"),
    ],
)
def test_an_unusable_folder_is_refused_with_the_reason(tmp_path, name, content, message):
    write_encoder(tmp_path)
    (tmp_path / name).write_text(content) if content else (tmp_path / name).unlink()
    with pytest.raises(TaxopathError, match=f"cannot be used: .*{message}"):
        fit(str(tmp_path))


def test_a_download_sends_only_the_name_and_a_path_is_never_sent(tmp_path, monkeypatch):
    requests = []

    class Missing(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(f"{self.path}\n{self.headers}".lower())
            self.send_error(404)

        def log_message(self, *details):
            pass

    monkeypatch.chdir(tmp_path)
    (tmp_path / "encoders").mkdir()
    with HTTPServer(("127.0.0.1", 0), Missing) as server:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for path in ("encoders/typo", "./typo", str(tmp_path / "typo"), "typo", ""):
            with pytest.raises(TaxopathError, match="neither a folder nor a name"):
                fit(path)
        assert not requests
        with pytest.raises(TaxopathError, match='"owner/absent" could not be downloaded'):
            fit("owner/absent", *collection(20))
        server.shutdown()
    assert requests
    assert all("owner/absent" in sent and "torch" not in sent and "authorization" not in sent for sent in requests)


def test_it_runs_without_torch_and_with_telemetry_off(tiny, tmp_path):
    code = (
        "import os, sys; from taxopath import Classifier;"
        "Classifier(method='embedding', settings={'encoder': sys.argv[1]}).fit(['we', 'data'], ['A', 'B']);"
        "assert 'torch' not in sys.modules and os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    environment = os.environ | {"HF_HOME": str(tmp_path), "ORT_DISABLE_TELEMETRY": "0"}
    subprocess.run([sys.executable, "-c", code, tiny], check=True, env=environment)


def test_thinning_keeps_a_share_of_every_set():
    kept = thinned(NodeSets.of([100, 0, 1, 20], np.arange(121)), 12)
    assert kept.sizes.tolist() == [10, 0, 1, 2]
    assert kept.ids[9] > 80
