import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from taxopath import TaxopathError
from taxopath.formats.columns import text_fields
from taxopath.formats.memory import as_documents

ROWS = [
    {"ID": 7, "Project Title": "Bells", "keywords": ["a", "b"], "hint": "P", "label": "P01", "year": 2020},
    {"ID": 8, "Project Title": None, "keywords": None, "hint": None, "label": "P02", "year": 2021},
]


@pytest.mark.parametrize(
    "make",
    [list, tuple, iter, np.array, pd.Series, lambda texts: pd.Series(texts, dtype="string"), pl.Series, pa.array],
)
def test_plain_strings(make):
    frame = as_documents(make(["Bells", None]), model_fields=["title"])
    assert frame.to_dict(as_series=False) == {"id": ["1", "2"], "text": ["Bells", ""]}


def test_nan_and_nothing():
    assert as_documents(["a", float("nan")])["text"].to_list() == ["a", ""]
    assert as_documents([]).schema == {"id": pl.String, "text": pl.String}


@pytest.mark.parametrize("make", [list, np.array, pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.Table.from_pylist])
def test_tables(make):
    frame = as_documents(make(ROWS))
    assert frame.columns == ["id", "title", "keywords", "hint"]
    assert frame.rows() == [("7", "Bells", "a; b", "P"), ("8", "", "", "")]


def test_dicts_may_have_different_keys():
    assert as_documents([{"title": "a"}, {"abstract": "b"}, {}]).rows() == [
        ("1", "a", ""),
        ("2", "", "b"),
        ("3", "", ""),
    ]


def test_a_frame_that_was_read_passes_through():
    frame = pl.DataFrame({"id": "a", "Aims": "b", "title": "c", "label": "P", "_source": "f", "_line": 2, "_keep:x": 1})
    assert as_documents(frame).equals(frame.drop("label"))
    assert text_fields(as_documents(frame, fields=["Aims"])) == ["Aims"]


@pytest.mark.parametrize(
    "documents", ["Bells", {"title": "Bells"}, None, [1], ["Bells", {"title": "a"}], [["Bells"]], ["Bells\ud800"]]
)
def test_refusals(documents):
    with pytest.raises(TaxopathError) as caught:
        as_documents(documents)
    assert "Bells" not in str(caught.value)


def test_pandas_without_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import pandas as pd
from taxopath.formats.memory import as_documents
assert as_documents(pd.DataFrame({"id": [7, None], "title": ["a", None]})).rows() == [("7", "a"), ("", "")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
