"""The model in use, and its replacement when its folder changes."""

import logging
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from taxopath import Classifier, TaxopathError
from taxopath.runtime.faults import fault

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Served:
    classifier: Classifier
    version: str
    name: str


class Serving:
    """Read `current` once for each request, so that all of a reply comes from one model."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._seen = folder, _files(folder)
        self.current = _open(folder)
        #: Why the model in the folder is not the one in use.
        self.error: str | None = None

    def watch(self) -> NoReturn:
        while True:
            time.sleep(POLL_SECONDS)
            self.refresh()

    def refresh(self) -> None:
        """Take up the folder's model if its files have changed, and only once it has answered."""
        if (files := _files(self._folder)) == self._seen:
            return
        self._seen = files
        try:
            served = _open(self._folder)
        except BaseException as error:  # a panic in Polars is no `Exception`
            if _files(self._folder) == files:  # or else a save overtook the load, and the next look gets its model
                self.error = str(error) if isinstance(error, TaxopathError) else f"It fails with {fault(error)}."
                log.warning("Version %s stays in use, as the new model is unfit. %s", self.current.version, self.error)
            return
        if served.version != self.current.version:
            self.current = served
            log.info("Version %s of the model is now in use.", served.version)
        self.error = None


def _open(folder: Path | None) -> Served:
    classifier = Classifier.load(folder)
    _warm_up(classifier)
    name = Path(os.path.abspath(folder)).name if folder else "built-in"  # noqa: PTH100 (a link keeps its own name)
    return Served(classifier, classifier.describe()["version"], name)


def _warm_up(classifier: Classifier) -> None:
    """Compile the kernels and fill the caches, which would otherwise hold up the first requests."""
    nodes = classifier.taxonomy_.nodes[:8]
    names, codes = [node.name for node in nodes], [node.code for node in nodes]
    classifier.classify(names, top_k=2, explain=True, check=codes, group_by=1, levels=True)
    classifier.classify(names[:1], codes[0])


def _files(folder: Path | None) -> dict[str, tuple[int, int, int]]:
    """All files count, not only the manifest: a copy that is under way may bring that first."""
    try:
        stats = {file.name: file.stat() for file in folder.iterdir() if file.name[0] != "."} if folder else {}
    except OSError:
        return {}
    return {name: (stat.st_ino, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}
