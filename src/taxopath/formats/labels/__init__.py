"""Turn labels and hints, however they are written, into a taxonomy's codes."""

from taxopath.formats.labels.arrays import resolve_hints, resolve_labels
from taxopath.formats.labels.columns import LabelColumns, find_label_columns, is_label_header
from taxopath.formats.labels.reader import LabelReader

__all__ = ["LabelColumns", "LabelReader", "find_label_columns", "is_label_header", "resolve_hints", "resolve_labels"]
