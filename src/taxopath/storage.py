"""A model as a folder of JSON and safetensors files. Nothing in it is code.

`manifest.json` names the other files, whose names hold their checksums. Saving over a model therefore puts the new
files beside the old, replaces the manifest in one step, and only then removes the old files.
"""

import hashlib
import json
import os
import re
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load as load_arrays
from safetensors.numpy import save as save_arrays

from taxopath import __version__
from taxopath.calibration import Calibration, HeldAside, end_nodes
from taxopath.decoding import Decoder
from taxopath.errors import TaxopathError, listed
from taxopath.methods import METHODS, method_class
from taxopath.methods.base import Ranking, require
from taxopath.model import Model
from taxopath.taxonomy import Node, NodeSets, Taxonomy

FORMAT = 1
MANIFEST = "manifest.json"
BUILT_IN = Path(__file__).with_name("builtin")
_PARTS = {"taxonomy": "json", "method": "safetensors", "calibration": "safetensors", "rows": "safetensors"}
_PART_NAME = re.compile(rf"({'|'.join(_PARTS)})-[0-9a-f]{{12}}\.(json|safetensors)")
#: What file managers leave in any folder that they show.
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_destination(folder: str | os.PathLike[str]) -> None:
    """Refuse a place at which saving a model would fail, or replace anything else."""
    path = Path(folder)
    try:
        if not path.exists():
            parent = next(parent for parent in path.absolute().parents if parent.exists())
            if not parent.is_dir() or not os.access(parent, os.W_OK):
                raise TaxopathError(f"{folder}: no folder can be made in {parent}. Choose another place.")
            return
        names = {entry.name for entry in path.iterdir()} - _CLUTTER
    except OSError as error:
        raise TaxopathError(f"{folder}: {error.strerror}. Choose a new or empty folder for the model.") from None
    others = {name for name in names if not _PART_NAME.fullmatch(name) and not name.startswith(".taxopath-")}
    if others != names:  # a manifest is a model's only beside a model's files
        others.discard(MANIFEST)
    if others:
        raise TaxopathError(
            f"{folder} holds files that are not a model's: {listed(sorted(others), 3)}. Choose a new or empty folder."
        )


def save(model: Model, folder: str | os.PathLike[str]) -> str:
    """Return the model's version."""
    check_destination(folder)
    held = model.held_aside
    nodes = [[n.code, n.name, n.parents, n.description, n.aliases, *n.cells] for n in model.taxonomy.nodes]
    rows = {**held.ranking._asdict(), "hints": held.hints, "rounds": held.rounds, **held.labels._asdict()}
    parts = {
        "taxonomy": ("[\n" + ",\n".join(json.dumps(node, ensure_ascii=False) for node in nodes) + "\n]\n").encode(),
        "method": save_arrays(model.method.arrays()),
        "calibration": save_arrays(model.calibration.arrays()),
        "rows": save_arrays({**rows, "seen": model.seen}),
    }
    manifest = {
        "format": FORMAT,
        "written_by": __version__,
        "facts": model.facts,
        "settings": asdict(model.method.settings),
        "fields": model.fields,
        "decoder": asdict(model.decoder),
        "checksums": {part: hashlib.sha256(content).hexdigest() for part, content in parts.items()},
    }
    files = {_file_name(part, manifest): content for part, content in parts.items()}
    files[MANIFEST] = json.dumps({**manifest, "checksum": _checksum(manifest)}, indent=2).encode() + b"\n"
    try:
        _write(files, Path(os.path.realpath(folder)))
    except OSError as error:
        raise TaxopathError(f"{folder}: the model was not saved: {error.strerror}. Choose another place.") from None
    return _checksum(manifest)[:12]


def _write(files: dict[str, bytes], folder: Path) -> None:
    """The manifest is the last of `files`."""
    exists = folder.exists()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".taxopath-", dir=folder if exists else folder.parent) as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        for name, content in files.items():
            with (draft / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if not exists:
            draft.rename(folder)
            return
        for name in files:
            (draft / name).replace(folder / name)
    for old in folder.iterdir():
        if _PART_NAME.fullmatch(old.name) and old.name not in files:
            old.unlink()


def load(folder: str | os.PathLike[str]) -> tuple[Model, str]:
    """The model and its version."""
    if not Path(folder, MANIFEST).is_file():
        raise TaxopathError(f"{folder}: there is no model here (no {MANIFEST}). Give the folder that training wrote.")
    file = Path(folder, MANIFEST)
    try:
        manifest = json.loads(file.read_bytes())
        if manifest["format"] != FORMAT:
            raise _UnsupportedError(
                f"{file}: the model has format {manifest['format']}, and Taxopath {__version__} reads format {FORMAT}. "
                "Upgrade Taxopath, or train the model again."
            )
        if manifest.pop("checksum") != _checksum(manifest):
            raise ValueError("its checksum differs")
        parts = {}
        for part in _PARTS:
            file = Path(folder, _file_name(part, manifest))
            content = file.read_bytes()
            if hashlib.sha256(content).hexdigest() != manifest["checksums"][part]:
                raise ValueError("its checksum differs")
            parts[part] = json.loads(content) if part == "taxonomy" else load_arrays(content)
        file = Path(folder)
        return _assemble(manifest, parts), _checksum(manifest)[:12]
    except _UnsupportedError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RecursionError, SafetensorError) as error:
        reason = error.strerror if isinstance(error, OSError) else error if type(error) is ValueError else "bad content"
        raise TaxopathError(f"{file}: the model is damaged ({reason}). Restore it, or train it again.") from None


class _UnsupportedError(TaxopathError):
    """The model may be whole, but this version cannot open it."""


def _assemble(manifest: dict[str, Any], parts: dict[str, Any]) -> Model:
    taxonomy = Taxonomy(
        Node(code, name, tuple(parents), description, tuple(aliases), cells=tuple((key, cell) for key, cell in cells))
        for code, name, parents, description, aliases, *cells in parts["taxonomy"]
    )
    calibration = Calibration.restore(parts["calibration"], taxonomy)
    name = manifest["facts"]["method"]
    if name not in METHODS:
        raise _UnsupportedError(f'The model needs a later Taxopath, which has the method "{name}".')
    try:
        kind = method_class(name)
    except TaxopathError as error:  # its extra is missing
        raise _UnsupportedError(str(error)) from None
    method = kind(taxonomy, end_nodes(calibration.examples, taxonomy), kind.settings_class.parse(manifest["settings"]))
    method.restore(parts["method"], len(manifest["fields"]))
    rows = parts["rows"]
    ranking = Ranking(*(rows[name] for name in Ranking._fields))
    held_aside = HeldAside(ranking, rows["hints"], rows["rounds"], NodeSets(rows["starts"], rows["ids"]))
    decoder = Decoder(**manifest["decoder"])
    return Model(
        taxonomy, manifest["fields"], method, calibration, decoder, held_aside, rows["seen"], manifest["facts"]
    )


def _file_name(part: str, manifest: dict[str, Any]) -> str:
    name = f"{part}-{manifest['checksums'][part][:12]}.{_PARTS[part]}"
    require(_PART_NAME.fullmatch(name))
    return name


def _checksum(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest).encode()).hexdigest()
