"""Turn labels and hints, however they are written, into a taxonomy's codes."""

from taxopath.formats.labels.arrays import given_claims, resolve_hints, resolve_labels
from taxopath.formats.labels.claims import claim_cells, resolve_claims
from taxopath.formats.labels.columns import LabelColumns, find_label_columns, is_export_without, is_label_header
from taxopath.formats.labels.reader import LabelReader

__all__ = [
    "LabelColumns",
    "LabelReader",
    "claim_cells",
    "find_label_columns",
    "given_claims",
    "is_export_without",
    "is_label_header",
    "resolve_claims",
    "resolve_hints",
    "resolve_labels",
]
