"""A model as a folder of JSON and safetensors files. Nothing in it is code.

`manifest.json` names the other files, whose names hold their checksums. Saving over a model therefore puts the new
files beside the old, replaces the manifest in one step, and only then removes the old files.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
from safetensors.numpy import load as load_arrays
from safetensors.numpy import save as save_arrays

from taxopath import __version__
from taxopath.calibration import Calibration, HeldAside, end_nodes
from taxopath.decoding import Decoder
from taxopath.errors import TaxopathError, listed
from taxopath.methods import METHODS, method_class
from taxopath.methods.base import checked, require
from taxopath.model import Model
from taxopath.runtime.atomic import exclusive, scratch, settle, sweep
from taxopath.taxonomy import Node, Taxonomy

FORMAT = 1
MANIFEST = "manifest.json"
MAX_FIELDS = 1000
BUILT_IN = Path(__file__).with_name("builtin")
_PARTS = {"taxonomy": "json", "method": "safetensors", "calibration": "safetensors", "rows": "safetensors"}
_PART_NAME = re.compile(rf"({'|'.join(_PARTS)})-[0-9a-f]{{12}}\.(json|safetensors)")
#: What file managers leave in any folder that they show.
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_COUNT, _POSITIVE, _FIGURE = range(1 << 63), range(1, 1 << 63), (float, NoneType)
_FIGURES = {"rows": _COUNT, "exact": _FIGURE, "micro_f1": _FIGURE, "macro_f1": _FIGURE, "top_k": {str: _FIGURE}}
#: What the library relies on, as `_fits` reads it.
_MANIFEST_FORM = {
    "facts": {
        "method": str,
        "seed": _COUNT,
        "training_rows": _COUNT,
        "calibrated": bool,
        "validation": (NoneType, {**_FIGURES, "levels": [_FIGURES]}),
    },
    "settings": dict,
    "fields": {str: _POSITIVE},
    "decoder": {"least_familiarity": float, "further_confidence": float, "most_labels": _POSITIVE},
}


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
    if len(model.fields) > MAX_FIELDS:
        raise TaxopathError(f"A saved model has at most {MAX_FIELDS:,} fields. Join some, and train it again.")
    nodes = [[n.code, n.name, n.parents, n.description, n.aliases, *n.cells] for n in model.taxonomy.nodes]
    parts = {
        "taxonomy": ("[\n" + ",\n".join(json.dumps(node, ensure_ascii=False) for node in nodes) + "\n]\n").encode(),
        "method": save_arrays(model.method.arrays()),
        "calibration": save_arrays(model.calibration.arrays()),
        "rows": save_arrays({**model.held_aside.arrays(), "seen": model.seen}),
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
    folder.parent.mkdir(parents=True, exist_ok=True)
    sweep(folder.parent)
    with scratch(folder if folder.exists() else folder.parent) as private:
        draft = private / "model"
        draft.mkdir()
        for name, content in files.items():
            with (draft / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if not folder.exists():
            draft.rename(folder)
            return
        with exclusive(folder):  # or two saves could each remove the other's files
            for name in files:
                (draft / name).replace(folder / name)
                settle(folder)
            for old in folder.iterdir():
                if _PART_NAME.fullmatch(old.name) and old.name not in files:
                    with suppress(OSError):  # the model is saved, and the next save tries again
                        old.unlink()


def load(folder: str | os.PathLike[str]) -> tuple[Model, str]:
    """The model and its version. It may come from a stranger, so nothing in it is taken on trust."""
    manifest, contents = _read(Path(folder))
    parts = {}
    for part, content in contents.items():
        with _blaming(Path(folder, _file_name(part, manifest))):
            if hashlib.sha256(content).hexdigest() != manifest["checksums"][part]:
                raise ValueError("its checksum differs")
            parts[part] = json.loads(content) if part == "taxonomy" else load_arrays(content)
    contents.clear()
    with _blaming(Path(folder)):
        return _assemble(manifest, parts), _checksum(manifest)[:12]


def _read(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest and its files' contents. If a save removes them meanwhile, it starts again on the new ones."""
    file = folder / MANIFEST
    while os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on a folder that may not be read)
        with _blaming(file):
            stamp, manifest, contents = _stamp(file), _manifest(file), {}
            paths = {part: folder / _file_name(part, manifest) for part in _PARTS}
        for part, path in paths.items():
            with _blaming(path):
                try:
                    contents[part] = _content(path)
                except FileNotFoundError:
                    if _stamp(file) == stamp:
                        raise
                    break
        else:
            return manifest, contents
    raise TaxopathError(f"{folder}: there is no model here (no {MANIFEST}). Give the folder that training wrote.")


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_ino, status.st_mtime_ns


def _content(file: Path) -> bytes:
    """A link to a device or a pipe would never end."""
    if not stat.S_ISREG(file.stat().st_mode):
        raise ValueError("it is not a plain file")
    with file.open("rb") as stream:
        return stream.read(os.fstat(stream.fileno()).st_size)


def _manifest(file: Path) -> dict[str, Any]:
    manifest = json.loads(_content(file))
    if int(manifest["format"]) != FORMAT:
        raise _UnsupportedError(
            f"{file}: the model has format {manifest['format']}, and Taxopath {__version__} reads format {FORMAT}. "
            "Upgrade Taxopath, or train the model again."
        )
    if manifest.pop("checksum") != _checksum(manifest):
        raise ValueError("its checksum differs")
    if not _fits(manifest, _MANIFEST_FORM) or not 0 < len(manifest["fields"]) <= MAX_FIELDS:
        raise ValueError("a value is missing or of the wrong kind")
    return manifest


def _fits(value: Any, form: Any) -> bool:
    """Whether JSON has a form. That is a range of whole numbers, a type, a tuple of choices, a list of one form for
    every item, or a dict of forms by key, in which the key `str` stands for every one."""
    if isinstance(form, tuple):
        return any(_fits(value, choice) for choice in form)
    if isinstance(form, list):
        return type(value) is list and all(_fits(item, *form) for item in value)
    if isinstance(form, dict):
        if str in form and type(value) is dict:
            return all(_fits(key, str) and _fits(item, form[str]) for key, item in value.items())
        return type(value) is dict and all(key in value and _fits(value[key], own) for key, own in form.items())
    if isinstance(form, range):
        return type(value) is int and value in form
    if form is float:
        return type(value) in (int, float) and abs(value) < 1e30
    return type(value) is form and (form is not str or value.isascii() or not _SURROGATE.search(value))


class _UnsupportedError(TaxopathError):
    """The model may be whole, but it cannot be opened here."""


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    """Many libraries read a model, and each has its own errors for nonsense."""
    try:
        yield
    except (_UnsupportedError, MemoryError, ImportError):
        raise
    except PermissionError as error:
        raise TaxopathError(f"{file}: {error.strerror}. Ask its owner for access.") from None
    except Exception as error:
        reason = error.strerror if isinstance(error, OSError) else error if type(error) is ValueError else "bad content"
        raise TaxopathError(f"{file}: the model is damaged ({reason}). Restore it, or train it again.") from None


def _assemble(manifest: dict[str, Any], parts: dict[str, Any]) -> Model:
    name = manifest["facts"]["method"]
    if name not in METHODS:
        raise _UnsupportedError(f'The model needs a later Taxopath, which has the method "{name[:40]}".')
    try:
        kind = method_class(name)
    except TaxopathError as error:  # its extra is missing
        raise _UnsupportedError(str(error)) from None
    taxonomy = Taxonomy(_node(*entry) for entry in parts["taxonomy"])
    calibration = Calibration.restore(parts["calibration"], taxonomy)
    held_aside = HeldAside.restore(parts["rows"], len(calibration.node_terms), taxonomy)
    method = kind(taxonomy, end_nodes(calibration.examples, taxonomy), kind.settings_class.parse(manifest["settings"]))
    method.restore(parts["method"], len(manifest["fields"]))
    decoder, seen = Decoder(**manifest["decoder"]), checked(parts["rows"]["seen"], np.uint64, None)
    return Model(taxonomy, manifest["fields"], method, calibration, decoder, held_aside, seen, manifest["facts"])


def _node(code: str, name: str, parents: list[str], description: str, aliases: list[str], *cells: list[str]) -> Node:
    "".join(chain((code, name, description), parents, aliases, *cells)).encode()  # fails on anything but text
    return Node(
        code, name, tuple(parents), description, tuple(aliases), cells=tuple((key, cell) for key, cell in cells)
    )


def _file_name(part: str, manifest: dict[str, Any]) -> str:
    name = f"{part}-{manifest['checksums'][part][:12]}.{_PARTS[part]}"
    require(_PART_NAME.fullmatch(name))
    return name


def _checksum(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest).encode()).hexdigest()
