"""A tiny sentence encoder with random weights, which knows the words of `synthetic`."""

import json

import numpy as np
import onnx
import pytest
from huggingface_hub import constants
from onnx import helper, numpy_helper
from synthetic import FILLER, LABELS, words
from tokenizers import Tokenizer, models, pre_tokenizers, processors

VOCABULARY = ["[UNK]", "[CLS]", *FILLER, *(word for label in LABELS for word in words(label))]
TABLE, MATRIX = (np.random.default_rng(0).normal(size=(rows, 64)).astype(np.float32) for rows in (2000, 64))


def write_tokenizer(folder):
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(VOCABULARY)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(single="[CLS] $A", special_tokens=[("[CLS]", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))


def graph(matrix=MATRIX, opset=17):
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["x"]), helper.make_node("MatMul", ["x", "w"], ["y"])]
    inputs = [helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, ["texts", "tokens"])]
    outputs = [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["texts", "tokens", 64])]
    weights = [numpy_helper.from_array(TABLE, "table"), numpy_helper.from_array(matrix, "w")]
    own = helper.make_graph(nodes, "tiny", inputs, outputs, weights)
    return helper.make_model(own, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def write_encoder(folder, model=None, files=None):
    """`files` holds more JSON files, by name."""
    (folder / "1_Pooling").mkdir(parents=True)
    write_tokenizer(folder)
    (folder / "model.onnx").write_bytes((model or graph()).SerializeToString())
    for name, content in (files or {}).items():
        (folder / name).write_text(json.dumps(content))
    return str(folder)


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    """Prepared encoders stay out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path_factory.mktemp("assets")))
        yield


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder"))
