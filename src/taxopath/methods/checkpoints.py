"""Work in progress, kept in a folder so that an interrupted run can resume. Nothing in it is code."""

import hashlib
import json
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from taxopath import __version__
from taxopath.runtime.atomic import replacing, sweep

logger = logging.getLogger(__name__)


class Checkpoint:
    """One file, named by everything that its content depends on: other data or settings never resume from it."""

    def __init__(self, folder: Path | None, kind: str, *inputs: Any) -> None:
        """`inputs` are arrays, or values with a full `repr`. With no `folder`, nothing is kept."""
        self.file = folder / f"{kind}-{digest(*inputs)}.safetensors" if folder else None

    def load(self) -> tuple[dict[str, np.ndarray], Any] | None:
        """The arrays and facts that were saved, or None if there are none that can be read."""
        try:
            arrays = load(self.file.read_bytes()) if self.file else {}
            return arrays, json.loads(arrays.pop("facts").tobytes())
        except (OSError, LookupError, ValueError, SafetensorError):
            return None

    def save(self, arrays: Mapping[str, np.ndarray], facts: Any = None) -> None:
        if self.file is None:
            return
        try:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(self.file) as draft:
                draft.write_bytes(save({**arrays, "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8)}))
        except OSError as error:
            problem = f"{self.file.parent}: nothing could be kept here ({error.strerror})"
            logger.warning("%s. The work goes on, but cannot be resumed or reused.", problem)
            self.file = None


def digest(*inputs: Any) -> str:
    hashed = hashlib.sha256(__version__.encode())
    for value in inputs:
        hashed.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
        hashed.update(b"\0")
    return hashed.hexdigest()[:16]


def clear_checkpoints(folder: str | Path, kind: str = "[a-z]+") -> None:
    """Remove checkpoints, and then their folder if it holds nothing else."""
    sweep(folder)
    for file in Path(folder).glob("*.safetensors"):
        if re.fullmatch(rf"{kind}-[0-9a-f]{{16}}", file.stem):
            file.unlink()
    with suppress(OSError):
        Path(folder).rmdir()
