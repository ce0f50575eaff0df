"""The small saved model of each method, and copies of them that a stranger has changed."""

import hashlib
import json
import tarfile
from pathlib import Path

from safetensors import numpy as safetensors

ARCHIVES = Path(__file__).with_name("models") / "methods"
DOCUMENTS = json.loads((ARCHIVES / "documents.json").read_text(encoding="utf-8"))
#: One method of each kind of stored state.
FAMILIES = ["linear", "embedding", "best", "hmt", "hmcn-f", "lstm", "bert", "complement-nb", "knn", "lightgbm"]


def unpacked(method, parent):
    with tarfile.open(ARCHIVES / f"{method}.tar.xz") as archive:
        archive.extractall(parent, filter="data")
    return parent / method


def read_parts(folder):
    """The manifest, the list of nodes and the three sets of arrays, by name."""
    return {
        file.stem.partition("-")[0]: (json.loads if file.suffix == ".json" else safetensors.load)(file.read_bytes())
        for file in sorted(folder.iterdir())
    }


def forge(parts, folder):
    """Write the parts, whatever they hold, with checksums that fit."""
    folder.mkdir(exist_ok=True)
    for file in folder.iterdir():
        file.unlink()
    manifest = {key: value for key, value in parts["manifest"].items() if key != "checksum"} | {"checksums": {}}
    for name in ("taxonomy", "method", "calibration", "rows"):
        is_json = name == "taxonomy"
        content = json.dumps(parts[name]).encode() if is_json else safetensors.save(parts[name])
        checksum = manifest["checksums"][name] = hashlib.sha256(content).hexdigest()
        (folder / f"{name}-{checksum[:12]}.{'json' if is_json else 'safetensors'}").write_bytes(content)
    checksum = hashlib.sha256(json.dumps(manifest).encode()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest | {"checksum": checksum}))
    return folder
