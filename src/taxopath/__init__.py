"""File research proposals and papers under your own taxonomy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from taxopath.errors import TaxopathError

if TYPE_CHECKING:
    from taxopath.classifier import Classifier
    from taxopath.distributed.batches import BatchClassifier
    from taxopath.distributed.files import classify_on_ray
    from taxopath.formats.documents import iter_documents, read_documents
    from taxopath.formats.inspection import inspect_file
    from taxopath.formats.paperswithcode import import_paperswithcode
    from taxopath.formats.preview import preview_file
    from taxopath.formats.writers import write_answers
    from taxopath.studies.experiment import Experiment
    from taxopath.taxonomy import Node, Taxonomy

__version__ = "0.1.0"
__all__ = [
    "BatchClassifier",
    "Classifier",
    "Experiment",
    "Node",
    "Taxonomy",
    "TaxopathError",
    "classify_on_ray",
    "import_paperswithcode",
    "inspect_file",
    "iter_documents",
    "preview_file",
    "read_documents",
    "write_answers",
]

# Imported on first use, so that `taxopath --help` loads neither Polars nor numba.
_HOMES = {
    "BatchClassifier": "distributed.batches",
    "Classifier": "classifier",
    "Experiment": "studies.experiment",
    "Node": "taxonomy",
    "Taxonomy": "taxonomy",
    "classify_on_ray": "distributed.files",
    "import_paperswithcode": "formats.paperswithcode",
    "inspect_file": "formats.inspection",
    "iter_documents": "formats.documents",
    "preview_file": "formats.preview",
    "read_documents": "formats.documents",
    "write_answers": "formats.writers",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
