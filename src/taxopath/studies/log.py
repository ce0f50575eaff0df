"""The log of finished runs, from which an interrupted experiment resumes. It holds no text of any document."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np

from taxopath.errors import TaxopathError
from taxopath.runtime.atomic import replacing

LOG_FILE = "runs.jsonl"


class Record(NamedTuple):
    facts: dict[str, Any]  # one line of the log
    arrays: dict[str, np.ndarray]  # what the model predicted, if a study needs that


class RunLog:
    def __init__(self, folder: Path) -> None:
        self.file, self.checkpoints = folder / LOG_FILE, folder / "checkpoints"
        self._facts: dict[str, dict[str, Any]] = {}
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with self.file.open("a+b") as file:
                file.seek(0)
                lines = file.readlines()
                if lines and not lines[-1].endswith(b"\n"):
                    file.write(b"\n")
        except OSError as error:
            raise TaxopathError(f"{folder}: runs cannot be logged here: {error.strerror}. Choose another.") from None
        for line in lines:
            with suppress(ValueError, LookupError, TypeError):  # a line that was cut short: its run is done again
                facts = json.loads(line)
                self._facts[facts["key"]] = facts

    def get(self, key: str) -> Record | None:
        try:
            facts = self._facts[key]
            if not facts["predictions"]:
                return Record(facts, {})
            with self._arrays_file(key).open("rb") as file:
                return Record(facts, dict(np.load(file, allow_pickle=False)))
        except (LookupError, OSError, ValueError, EOFError, BadZipFile, ZlibError):
            return None

    def add(self, key: str, record: Record) -> None:
        if record.arrays:
            self._arrays_file(key).parent.mkdir(exist_ok=True)
            with replacing(self._arrays_file(key)) as draft:
                np.savez_compressed(draft, allow_pickle=False, **record.arrays)
        self._facts[key] = {"key": key, **record.facts, "predictions": bool(record.arrays)}
        with self.file.open("ab", buffering=0) as file:
            file.write(json.dumps(self._facts[key]).encode() + b"\n")

    def _arrays_file(self, key: str) -> Path:
        return self.file.parent / "predictions" / f"{key}.npz"
