"""An encoder's ONNX graph: made 8-bit, checked, and opened in ONNX Runtime."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when the runtime starts
import onnxruntime

onnxruntime.disable_telemetry_events()

_CONTRIB = "com.microsoft"
#: The operators that may be used besides the standard ones. Some others open files.
_CONTRIB_OPERATORS = {
    "Attention", "BiasGelu", "DynamicQuantizeMatMul", "EmbedLayerNormalization", "FastGelu", "FusedMatMul", "Gelu",
    "MatMulIntegerToFloat", "MatMulNBits", "MultiHeadAttention", "SkipLayerNormalization",
}  # fmt: skip
#: A processor without VNNI adds two products in 16 bits. With weights up to this, they cannot overflow.
_LARGEST_WEIGHT = 63
#: A table with this many rows holds the tokens' vectors.
_LONG_TABLE = 2000


def open_graph(content: bytes) -> Any:
    """A session on one thread, which several threads may run at once. The graph can reach nothing outside itself."""
    for part in _parts(onnx.load_model_from_string(content)):
        if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
            raise ValueError("its ONNX graph refers to other files")
        if not _is_allowed(part):
            raise ValueError("its ONNX graph has an operator that is not allowed")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.load_model_format", "ONNX")  # the format that was checked
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=0)


def _is_allowed(part: Any) -> bool:
    """Loops may never end. Functions and sparse tensors are expanded, to any size."""
    if not isinstance(part, onnx.NodeProto):
        return not isinstance(part, onnx.FunctionProto | onnx.SparseTensorProto)
    if part.domain in ("", "ai.onnx"):
        return part.op_type not in ("Loop", "Scan", "SequenceMap")
    return part.domain == _CONTRIB and part.op_type in _CONTRIB_OPERATORS


def _parts(message: Any) -> Iterator[Any]:
    """A protobuf message and every one within it, subgraphs and functions included."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(inner)


def quantized(content: bytes) -> bytes:
    """The graph with 8-bit products and token vectors.

    The runtime's own dynamic quantising takes one scale for a whole batch, so a vector depends on its neighbours. Here
    each token has its own scale, which is also closer to the original.
    """
    model = onnx.load_model_from_string(content)
    rewriter = _Rewriter(model)
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.input[1] in rewriter.matrices:
            rewriter.product(*node.input, *node.output)
        elif node.op_type == "Gather" and rewriter.is_table(node):
            rewriter.lookup(*node.input, *node.output)
        else:
            rewriter.nodes.append(node)
    nodes = (part for node in rewriter.nodes for part in _parts(node) if isinstance(part, onnx.NodeProto))
    used = {name for node in nodes for name in node.input}
    constants = [tensor for tensor in (*model.graph.initializer, *rewriter.constants) if tensor.name in used]
    inputs = [entry for entry in model.graph.input if entry.name not in rewriter.stored]
    graph = helper.make_graph(rewriter.nodes, "encoder", inputs, model.graph.output, constants)
    opsets = [*(opset for opset in model.opset_import if opset.domain != _CONTRIB), helper.make_opsetid(_CONTRIB, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=max(model.ir_version, 4)).SerializeToString()


class _Rewriter:
    def __init__(self, model: Any) -> None:
        self.stored = {tensor.name: tensor for tensor in model.graph.initializer}
        self.matrices = {
            name for name, tensor in self.stored.items() if len(tensor.dims) == 2 and tensor.data_type == tensor.FLOAT
        }
        self.opset = max(opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx"))
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._inputs: dict[str, tuple[str, str]] = {}
        self._step, self._zero = self._constant(np.float32(1 / 127)), self._constant(np.uint8(128))

    def is_table(self, node: Any) -> bool:
        by_row = not any(attribute.i for attribute in node.attribute)
        return by_row and node.input[0] in self.matrices and self.stored[node.input[0]].dims[0] >= _LONG_TABLE

    def product(self, states: str, matrix: str, result: str) -> None:
        if states not in self._inputs:
            magnitudes = self._node("Abs", states)  # (texts, tokens, width)
            if self.opset < 18:
                scales = self._node("ReduceMax", magnitudes, axes=[-1])
            else:
                scales = self._node("ReduceMax", magnitudes, self._constant(np.array([-1], np.int64)))
            levels = self._node("QuantizeLinear", self._node("Div", states, scales), self._step, self._zero)
            self._inputs[states] = levels, scales
        levels, scales = self._inputs[states]
        weights, steps = self._rounded(matrix, 0, _LARGEST_WEIGHT)
        operands = levels, self._constant(weights), self._step, self._constant(steps[0]), self._zero
        product = self._node("MatMulIntegerToFloat", *operands, domain=_CONTRIB)
        self.nodes.append(helper.make_node("Mul", [product, scales], [result]))

    def lookup(self, table: str, ids: str, result: str) -> None:
        levels, steps = (self._node("Gather", self._constant(part), ids) for part in self._rounded(table, 1, 127))
        rows = self._node("Cast", levels, to=onnx.TensorProto.FLOAT)
        self.nodes.append(helper.make_node("Mul", [rows, steps], [result]))

    def _rounded(self, matrix: str, axis: int, largest: int) -> tuple[np.ndarray, np.ndarray]:
        values = numpy_helper.to_array(self.stored[matrix])
        steps = np.abs(values).max(axis=axis, keepdims=True).clip(1e-20) / largest
        return np.rint(values / steps).astype(np.int8), steps

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"taxopath/constant{len(self.constants)}"))
        return self.constants[-1].name

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [f"taxopath/value{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]
