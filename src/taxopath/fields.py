"""Match documents' text to a model's fields, and keep a field that gives the label away out of training."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from taxopath.errors import TaxopathError, listed
from taxopath.formats.columns import TEXT, text_fields
from taxopath.methods.base import Examples
from taxopath.taxonomy import Taxonomy

_JOINT = ". "


def texts_for(documents: pl.DataFrame, fields: Mapping[str, int]) -> pl.DataFrame:
    """One column for each of a model's fields, which are given with their typical sizes."""
    present = text_fields(documents)
    if _joins(present, fields):
        return documents.select(pl.concat_str(present, separator=_JOINT, ignore_nulls=True).alias(TEXT))
    if not any(name in fields for name in present) and TEXT not in present:
        raise TaxopathError(f"The model reads {listed(fields)}, and the documents have {listed(present)}.")
    empty = pl.Series([""]).new_from_index(0, len(documents))
    columns = {name: documents[name] if name in present else empty for name in fields}
    columns = {name: cells.fill_null("") if cells.has_nulls() else cells for name, cells in columns.items()}
    if TEXT in present and TEXT not in fields:
        homes = _homes(documents[TEXT], fields)
        for place, name in enumerate(fields):
            columns[name] = documents[TEXT].zip_with(pl.Series(homes == place), columns[name])
    return pl.DataFrame(columns)


def origins(
    documents: pl.DataFrame, fields: Mapping[str, int], rows: np.ndarray, columns: np.ndarray, starts: np.ndarray
) -> tuple[pl.Series, np.ndarray]:
    """Undo `texts_for` for some characters of its cells: the documents' own field, and the offset there."""
    present, names = text_fields(documents), [*fields, TEXT]
    if _joins(present, fields):
        lengths = np.array([documents[name].str.len_chars().to_numpy() for name in present], float)
        room = np.nan_to_num(lengths + len(_JOINT)).astype(np.int64)  # a null takes none
        ends = room.cumsum(axis=0)
        names, columns = present, (ends[:, rows] <= starts).sum(axis=0)
        starts = starts - (ends - room)[columns, rows]
    elif TEXT in present and TEXT not in fields:
        columns = np.where(_homes(documents[TEXT], fields)[rows] == columns, len(fields), columns)
    return pl.Series(names).gather(columns), starts


def _joins(present: list[str], fields: Mapping[str, int]) -> bool:
    return list(fields) == [TEXT] and TEXT not in present


def _homes(text: pl.Series, fields: Mapping[str, int]) -> np.ndarray:
    """Plain text goes to the field that is nearest to it in length. -1 stands for no text."""
    lengths = text.str.len_bytes().to_numpy()  # NaN for a null
    nearest = np.abs(np.log((lengths[:, None] + 1) / np.array(list(fields.values())))).argmin(axis=1)
    return np.where(lengths > 0, nearest, -1)


def refuse_echoes(examples: Examples, taxonomy: Taxonomy) -> None:
    """Refuse a field whose cells are mostly just the row's own label. Its figures would be too good to be true."""
    texts, labels = examples.take(np.arange(0, len(examples.texts), len(examples.texts) // 200 + 1))
    own = [[taxonomy.codes[node] for node in nodes] for nodes in np.split(labels.ids, labels.starts[1:-1])]
    for field in texts.select(pl.exclude(TEXT)):
        echoes = [_is_echo(cell, codes, taxonomy) for cell, codes in zip(field, own, strict=False) if cell.strip()]
        if 2 * sum(echoes) > len(echoes):
            raise TaxopathError(
                f'The field "{field.name}" mostly repeats the row\'s own label, so the model would learn to copy it. '
                "Name the fields to use with --field (fields= in Python), and this one only if new documents have it."
            )


def _is_echo(cell: str, codes: list[str], taxonomy: Taxonomy) -> bool:
    """Whether the cell names one of the codes, and holds nothing but codes and names from their paths."""
    if len(cell) > 500:
        return False
    words = _words(cell)
    spellings = {code: (_words(code), _words(taxonomy[code].name)) for own in codes for code in taxonomy.path(own)}
    named = any(spelling and spelling <= words for code in codes for spelling in spellings[code])
    return named and words <= set().union(*(spelling for pair in spellings.values() for spelling in pair))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+|[^\W_a-z0-9]+", text.casefold()))
