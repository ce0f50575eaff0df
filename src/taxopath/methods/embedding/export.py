"""An ONNX graph from a checkpoint's safetensors weights. Only this file needs torch."""

import io
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers


class _States(torch.nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, input_ids: torch.Tensor) -> torch.Tensor:
        return self.network(input_ids=input_ids).last_hidden_state  # (texts, tokens) -> (texts, tokens, width)


def export(folder: Path) -> bytes:
    """The graph takes no mask, since batches are never padded. No code or pickle in the folder is run."""
    content = io.BytesIO()
    transformers.logging.disable_progress_bar()
    with warnings.catch_warnings(action="ignore"):  # the tracer remarks on every test of a shape
        network = transformers.AutoModel.from_pretrained(
            folder, local_files_only=True, use_safetensors=True, trust_remote_code=False,
            attn_implementation="eager", dtype=torch.float32,
        )  # fmt: skip
        torch.onnx.export(
            _States(network).eval(),
            (torch.full((2, 7), 5),),
            content,  # type: ignore[arg-type]
            input_names=["input_ids"],
            output_names=["last_hidden_state"],
            dynamic_axes={name: {0: "texts", 1: "tokens"} for name in ("input_ids", "last_hidden_state")},
            opset_version=17,
            dynamo=False,
        )
    return content.getvalue()
