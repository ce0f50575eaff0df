"""Get an encoder from a folder or from Hugging Face, and keep it ready for the next time."""

import json
import logging
import re
from pathlib import Path
from typing import Any

from huggingface_hub import constants, snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars
from tokenizers import Tokenizer, normalizers

from taxopath.errors import TaxopathError
from taxopath.methods.checkpoints import Checkpoint
from taxopath.methods.embedding.encoder import POOLINGS, Encoder, Recipe
from taxopath.methods.embedding.graph import quantized
from taxopath.runtime.extras import require_extras

logger = logging.getLogger(__name__)
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_SETTINGS = ("config.json", "modules.json", "sentence_bert_config.json", "tokenizer*.json", "*Pooling/config.json")
#: How older checkpoints name their pooling.
_POOLING_FLAGS = {"mean_tokens": "mean", "mean_sqrt_len_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}
#: An encoder stays in 32 bits unless its 8-bit vectors of these texts have this mean cosine to the original's.
_LEAST_COSINE = 0.99
_PROBES = (
    "Number theory",
    "Collaborative research: the response of coral reefs to a warming ocean",
    "We measure the spin of 40 black holes, and compare the results with two models of how galaxies merge.",
    "Les effets de la sécheresse sur les forêts de montagne",
    "高温超导材料的电子结构研究",
)


def load_encoder(name: str, most_tokens: int, prefix: str = "") -> Encoder:
    """`name` is a folder, or a name on Hugging Face. The encoder's own limit on tokens holds too."""
    folder = _fetch(name, *_SETTINGS, *_GRAPHS)
    if not any((folder / graph).is_file() for graph in _GRAPHS):
        folder = _fetch(name, "model.safetensors")
    try:
        recipe = Recipe(name, _pooling(folder), min(most_tokens, _own_limit(folder)), prefix, _cost(folder))
        tokenizer = _tokenizer(folder).to_str()
        return Encoder(_graph(folder, tokenizer, recipe), tokenizer, recipe)
    except TaxopathError:
        raise
    except Exception as error:  # four libraries read these files, and they hold none of the user's text
        raise _unusable(name, error) from None


def load_tokenizer(name: str) -> Any:
    folder = _fetch(name, *_SETTINGS)
    try:
        return _tokenizer(folder)
    except Exception as error:
        raise _unusable(name, error) from None


def _unusable(name: str, error: Exception) -> TaxopathError:
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    return TaxopathError(f'The encoder "{name}" cannot be used: {reason}. Choose another with the setting "encoder".')


def _fetch(name: str, *files: str) -> Path:
    """The encoder's folder. Only its name leaves this computer, and nothing that looks like a path does."""
    if (folder := Path(name).expanduser()).is_dir() and name:
        return folder
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name, re.ASCII) or folder.parent.is_dir():
        raise TaxopathError(
            f'The encoder "{name}" is neither a folder nor a name on Hugging Face, such as OWNER/MODEL.'
        )
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        with disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=list(files), token=False))
    except Exception:  # the client lets its HTTP library's errors through
        raise TaxopathError(
            f'The encoder "{name}" could not be downloaded from Hugging Face. Check the name and the connection, '
            'or copy its files to a folder and give that as the setting "encoder".'
        ) from None


def _graph(folder: Path, tokenizer: str, recipe: Recipe) -> bytes:
    """The graph to run. It is made once for each file of weights."""
    source = next((file for name in (*_GRAPHS, "model.safetensors") if (file := folder / name).is_file()), None)
    if source is None:
        raise ValueError("it has neither model.onnx nor model.safetensors")
    cache, status = Path(constants.HF_ASSETS_CACHE, "taxopath"), source.stat()
    kept = Checkpoint(cache, "encoder", source.resolve(), status.st_size, status.st_mtime_ns, recipe.pooling)
    if found := kept.load():
        return found[0]["graph"].tobytes()
    if source.suffix != ".onnx":
        require_extras(f'The encoder "{recipe.name}" has no ONNX file, and making one', "bert")
    logger.info("Preparing the encoder %s. It takes a few seconds, the first time only.", recipe.name)
    exact = Encoder(source.read_bytes() if source.suffix == ".onnx" else _export(folder), tokenizer, recipe)
    small = Encoder(quantized(exact.graph), tokenizer, recipe)
    chosen = small if (small.encode(_PROBES) * exact.encode(_PROBES)).sum(axis=1).mean() >= _LEAST_COSINE else exact
    kept.save({"graph": chosen.arrays()["graph"]})
    return chosen.graph


def _export(folder: Path) -> bytes:
    from taxopath.methods.embedding.export import export

    return export(folder)


def _tokenizer(folder: Path) -> Any:
    if not (folder / "tokenizer.json").is_file():
        raise ValueError("it has no tokenizer.json")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if _read(folder / "sentence_bert_config.json").get("do_lower_case"):
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [tokenizer.normalizer])])
    return tokenizer


def _pooling(folder: Path) -> str:
    modules = {module["type"].rpartition(".")[2]: module["path"] for module in _read(folder / "modules.json")}
    if others := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise ValueError(f"its module {min(others)} is not supported")
    given = _read(folder / modules.get("Pooling", "1_Pooling") / "config.json")
    flags = [key.removeprefix("pooling_mode_") for key, on in given.items() if on is True and "pooling_mode_" in key]
    mode = given.get("pooling_mode") or "+".join(_POOLING_FLAGS.get(flag, flag) for flag in flags) or "mean"
    if str(mode) not in POOLINGS:
        raise ValueError(f"its pooling, {mode}, is not supported")
    return mode


def _own_limit(folder: Path) -> int:
    return _read(folder / "sentence_bert_config.json").get("max_seq_length") or min(
        _read(folder / "tokenizer_config.json").get("model_max_length", 512),
        _read(folder / "config.json").get("max_position_embeddings", 512),
    )


def _cost(folder: Path) -> float:
    sizes = _read(folder / "config.json")
    return sizes.get("num_hidden_layers", 6) / 6 * (sizes.get("hidden_size", 384) / 384) ** 2


def _read(file: Path) -> Any:
    return json.loads(file.read_bytes()) if file.is_file() else {}
