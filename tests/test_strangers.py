"""A model whose checksums fit, but whose content is hostile, is refused or does no harm."""

import os
from contextlib import suppress
from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from fuzzing import fuzzed
from hypothesis import strategies as st
from saved import DOCUMENTS, FAMILIES, forge, read_parts, unpacked

from taxopath import Classifier, TaxopathError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # huge weights may overflow
JSON_VALUES = [None, True, -1, 0, 1, 7, 4096, 10**30, 0.5, float("nan"), "", "A", "../x", "\ud800", [], ["A"], {}]


@pytest.fixture(scope="module")
def parts_of(tmp_path_factory):
    parent = tmp_path_factory.mktemp("originals")
    original = cache(lambda method: read_parts(unpacked(method, parent)))
    return lambda method: deepcopy(original(method))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("forged")


def mutated(array, rng):
    if array.dtype.kind == "f":
        values = [0, -1, 1e-30, 1e4, np.finfo(array.dtype).max, np.finfo(array.dtype).min, np.nan]
    else:
        limits = np.iinfo(np.uint8 if array.dtype == bool else array.dtype)
        largest = int(array.max(initial=0))
        values = [v for v in (0, 1, -1, -2, largest + 1, limits.max, limits.min) if limits.min <= v <= limits.max]
    flat, how = array.flatten(), rng.choice(["one", "one", "one", "all", "shuffle", "shape", "type"])
    if how == "shape":
        return rng.choice(
            [array[:-1], array[:0], array[..., :-1], array[..., :0], array[None], np.tile(array, 2)]
        ).copy()
    if how == "type":
        return array.astype(rng.choice([np.int8, np.int64, np.uint32, np.float32]))
    if how == "shuffle":
        np.random.default_rng(rng.randrange(99)).shuffle(flat)
    elif len(flat):
        flat[slice(None) if how == "all" else rng.choice([0, -1, rng.randrange(len(flat))])] = rng.choice(values)
    return flat.reshape(array.shape)


def mutate(holder, rng):
    key = rng.choice(sorted(holder) if isinstance(holder, dict) else range(len(holder)))
    if isinstance(holder[key], np.ndarray):
        holder[key] = mutated(holder[key], rng)
    elif holder[key] and isinstance(holder[key], dict | list) and rng.random() < 0.9:
        mutate(holder[key], rng)
    elif rng.random() < 0.1:
        del holder[key]
    else:
        holder[key] = rng.choice(JSON_VALUES)


def use(folder):
    model = Classifier.load(folder, n_jobs=1)
    documents = [{"text": f"{row['title']} {row['abstract']}"} for row in DOCUMENTS[::2]]
    hints, top = [""] * 3 + [model.taxonomy_.codes[1]], model.taxonomy_.codes[0]
    answers = model.classify(documents, hints, top_k=3, precision=0.5, check=[top] * 4, levels=True)
    assert answers["confidence"].is_between(0, 1).all()
    model.classify(documents[:2], precision=0.5, group_by=1, explain=True)
    assert model.predict_proba(documents, hints).sum(axis=1) == pytest.approx(1, abs=1e-3)


@fuzzed(100, st.sampled_from(["manifest", "taxonomy", "calibration", "rows"]), st.randoms(use_true_random=True))
def test_a_changed_part_that_every_model_has(parts_of, folder, part, rng):
    parts = parts_of("linear")
    mutate(parts[part], rng)
    with suppress(TaxopathError):
        use(forge(parts, folder))


@fuzzed(100, st.sampled_from([*FAMILIES, "random-forest", "adaboost", "xgboost"]), st.randoms(use_true_random=True))
def test_a_changed_array_or_setting_of_a_method(parts_of, folder, method, rng):
    parts = parts_of(method)
    mutate(parts["method"] if rng.random() < 0.85 else parts["manifest"]["settings"], rng)
    with suppress(TaxopathError):
        use(forge(parts, folder))


@pytest.mark.parametrize(
    ("method", "part", "name", "change"),
    [
        ("linear", "rows", "nodes", lambda nodes: nodes + 1000),
        ("linear", "rows", "hints", np.zeros_like),
        ("linear", "rows", "ids", lambda ids: -ids),
        ("linear", "rows", "starts", lambda starts: starts << 40),
        ("linear", "rows", "rounds", lambda rounds: rounds + 1),
        ("linear", "calibration", "narrowing", lambda logs: logs + 100),
        ("linear", "manifest", "decoder", lambda decoder: decoder | {"most_labels": "all"}),
        ("linear", "manifest", "facts", lambda facts: facts | {"calibrated": [1]}),
        ("linear", "manifest", "fields", lambda fields: dict.fromkeys(fields, 0)),
        ("knn", "manifest", "fields", lambda fields: {f"field {i}": 1 for i in range(2000)}),
        ("linear", "taxonomy", 0, lambda node: [node[0], 5, *node[2:]]),
        # Each of these would take hours, or more memory than there is.
        ("linear", "method", "first_columns", lambda old: np.array([0, 2e9, -2e9, 0, old[-1]], np.int32)),
        ("linear", "method", "keys", lambda keys: np.arange(len(keys), dtype=np.uint32)),
        ("random-forest", "method", "roots", np.zeros_like),
        ("random-forest", "method", "topics", lambda topics: np.tile(topics, 100)),
        ("knn", "method", "vote_sizes", lambda sizes: np.bincount([0], [sizes.sum()], len(sizes)).astype(np.int32)),
        ("hmt", "manifest", "settings", lambda settings: settings | {"width": 4096, "layers": 64, "expansion": 16}),
        ("bert", "manifest", "settings", lambda settings: settings | {"width": 4096, "layers": 64}),
    ],
)
def test_it_is_refused_on_loading(parts_of, folder, method, part, name, change):
    parts = parts_of(method)
    parts[part][name] = change(parts[part][name])
    with pytest.raises(TaxopathError, match="the model is damaged"):
        Classifier.load(forge(parts, folder))


def test_weights_that_overflow_give_an_error_in_place_of_answers(parts_of, folder):
    parts = parts_of("hmcn-f")
    parts["method"]["embedding.spread"] *= 0
    with pytest.raises(TaxopathError, match="scores that are not numbers"):
        use(forge(parts, folder))


@pytest.mark.parametrize("operator", ["Loop", "Scan", "SequenceMap"])
def test_an_encoder_may_not_loop(parts_of, folder, operator):
    import onnx

    parts = parts_of("embedding")
    graph = onnx.load_model_from_string(parts["method"]["graph"].tobytes())
    graph.graph.node.append(onnx.helper.make_node(operator, [], ["z"]))
    parts["method"]["graph"] = np.frombuffer(graph.SerializeToString(), np.uint8)
    with pytest.raises(TaxopathError, match="an operator that is not allowed"):
        Classifier.load(forge(parts, folder))


def test_a_tokenizer_that_panics_is_refused(parts_of, folder):
    parts = parts_of("embedding")
    text = parts["method"]["tokenizer"].tobytes().replace(b'{"id":"[CLS]","type_id"', b'{"id":"[X]","type_id"')
    parts["method"]["tokenizer"] = np.frombuffer(text, np.uint8)
    with pytest.raises(TaxopathError, match="do not run"):
        Classifier.load(forge(parts, folder))


@pytest.mark.parametrize("method", ["embedding", "best"])
def test_the_name_of_the_encoder_is_never_followed(parts_of, folder, monkeypatch, method):
    monkeypatch.setattr("taxopath.methods.embedding.sources._fetch", lambda name, *_: pytest.fail(name))
    parts = parts_of(method)
    parts["manifest"]["settings"]["encoder"] = str(folder / "elsewhere")
    use(forge(parts, folder))


@pytest.mark.skipif(os.name != "posix", reason="needs pipes")
@pytest.mark.parametrize("part", ["manifest", "method"])
def test_a_pipe_in_place_of_a_file_is_not_waited_for(parts_of, tmp_path, part):
    [file] = forge(parts_of("linear"), tmp_path).glob(f"{part}*")
    file.unlink()
    os.mkfifo(file)
    with pytest.raises(TaxopathError, match=r"not a plain file|no model here"):
        Classifier.load(tmp_path)
