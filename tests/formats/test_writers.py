import csv
import io
import json
import re
import subprocess
import sys
from contextlib import closing
from datetime import date, datetime, time
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from taxopath import TaxopathError, write_answers
from taxopath.formats import excel_writer
from taxopath.formats.cells import common_schema, harmonised
from taxopath.formats.tables import iter_tables
from taxopath.formats.writers import with_kept

EXTENSIONS = ["csv", "TSV", "xlsx", "parquet", "jsonl"]
ANSWERS = pl.DataFrame(
    {"id": ["007", "8"], "title": ['激光, "wet"\nsand', ""], "predicted": ["01; 1.10", ""], "confidence": [0.25, None]}
)
CELLS = [("007", '激光, "wet"\nsand', "01; 1.10", "0.25"), ("8", "", "", "")]


def cells(path):
    return pl.concat(table.cells for table in iter_tables(path))


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_batches_read_back(tmp_path, extension):
    path = tmp_path / f"a.{extension}"
    assert write_answers(iter([ANSWERS, ANSWERS.clear(), ANSWERS]), path) == 4
    assert cells(path).columns == ANSWERS.columns
    assert cells(path).rows() == CELLS * 2
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_batches_may_differ_in_columns_and_types(tmp_path, extension):
    batches = [pl.DataFrame({"id": "a", "n": 1}), pl.DataFrame({"id": "b", "n": "x", "late": "y"})]
    write_answers(batches, tmp_path / f"a.{extension}")
    assert cells(tmp_path / f"a.{extension}").rows() == [("a", "1", ""), ("b", "x", "y")]


@pytest.mark.parametrize("extension", EXTENSIONS[:4])
def test_no_rows_still_give_a_header(tmp_path, extension):
    assert write_answers(ANSWERS.clear(), tmp_path / f"a.{extension}") == 0
    assert cells(tmp_path / f"a.{extension}").columns == ANSWERS.columns


def test_a_file_has_a_byte_order_mark_and_a_pipe_has_none(tmp_path, monkeypatch):
    write_answers(ANSWERS, tmp_path / "a.csv")
    stdout = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr("sys.stdout", stdout)
    write_answers(ANSWERS, None)
    expected = 'id,title,predicted,confidence\n007,"激光, ""wet""\nsand",01; 1.10,0.25\n8,,,\n'
    assert stdout.buffer.getvalue() == expected.encode()
    assert (tmp_path / "a.csv").read_bytes() == expected.encode("utf-8-sig")
    assert pl.read_csv(tmp_path / "a.csv", infer_schema=False)["id"].to_list() == ["007", "8"]


def test_formulas_stay_text(tmp_path):
    titles = ["=1+1 and", "-40 degrees", "@home", "+3 dB", " =A1", "<script>", "-40.5", "<r><t>a</t></r>", "{=A1}"]
    for extension in ("csv", "xlsx", "jsonl"):
        write_answers(pl.DataFrame({"=title": titles}), tmp_path / f"a.{extension}")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [cell for [cell] in csv.reader(file)] == ["'=title", *["'" + title for title in titles[:5]], *titles[5:]]
    assert [json.loads(line)["=title"] for line in (tmp_path / "a.jsonl").read_text().splitlines()] == titles
    column = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in column] == [(text, "s") for text in ["=title", *titles]]


def test_a_workbook_is_readable_and_keeps_types(tmp_path):
    frame = ANSWERS.with_columns(day=date(2026, 1, 2), big=10**17 + 1, long=pl.lit("a" * 500), done=True)
    write_answers(frame, tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    values = {header.value: cell.value for header, cell in zip(sheet[1], sheet[2], strict=True)}
    assert (values["id"], values["confidence"], values["done"]) == ("007", 0.25, True)
    assert (values["day"].date(), values["big"]) == (date(2026, 1, 2), "100000000000000001")
    assert sheet.freeze_panes == "A2"
    assert (
        sheet.column_dimensions["A"].width
        < sheet.column_dimensions["B"].width
        < sheet.column_dimensions["G"].width
        < 62
    )


def test_what_a_sheet_would_cut_is_refused(tmp_path, monkeypatch):
    write_answers(pl.DataFrame({"title": ["激" * 32_767]}), tmp_path / "a.xlsx")
    with pytest.raises(TaxopathError, match='row 3, column "title": a cell holds 32,767'):
        write_answers(pl.DataFrame({"title": ["a", "😀" * 16_384]}), tmp_path / "a.xlsx")
    monkeypatch.setattr(excel_writer, "MAX_ROWS", 4)
    with pytest.raises(TaxopathError, match="a sheet holds 4 rows"):
        write_answers([ANSWERS, ANSWERS], tmp_path / "a.xlsx")
    assert cells(tmp_path / "a.xlsx").item() == "激" * 32_767


@pytest.mark.parametrize("extension", [*EXTENSIONS, None])
def test_a_failure_leaves_no_partial_output(tmp_path, capsys, extension):
    def batches():
        yield from [ANSWERS, ANSWERS]
        raise TaxopathError("bad hint")

    path = tmp_path / f"a.{extension}"
    path.write_text("old")
    with pytest.raises(TaxopathError, match="bad hint"):
        write_answers(batches(), extension and path)
    assert (path.read_text(), list(tmp_path.iterdir()), capsys.readouterr().out) == ("old", [path], "")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.pdf", r"\.csv, \.tsv"),
        ("no/a.csv", "no folder"),
        ("dir.csv", "not a file"),
        ("dir.csv/../in.csv", "an input"),
    ],
)
def test_the_path_is_checked_before_any_work(tmp_path, name, message):
    (tmp_path / "dir.csv").mkdir()
    (tmp_path / "in.csv").touch()
    with pytest.raises(TaxopathError, match=message):
        write_answers(map(pytest.fail, ["a batch was asked for"]), tmp_path / name, inputs=["-", tmp_path / "in.csv"])


def test_kept_columns_go_beside_the_answers():
    kept = {
        "id": ["007", "8"],
        "title": ["x", "y"],
        "title_input": [1, 2],
        "predicted": ["a", "b"],
        "Amount": [1.5, None],
    }
    frame = with_kept(ANSWERS, pl.DataFrame({"abstract": ["", ""]} | {f"_keep:{k}": v for k, v in kept.items()}))
    assert frame.columns == [*ANSWERS.columns, "title_input_input", "title_input", "predicted_input", "Amount"]
    assert frame.row(0) == (*ANSWERS.row(0), "x", 1, "a", 1.5)


@pytest.mark.parametrize("extension", [*EXTENSIONS, None])
def test_a_full_disk_is_named_and_keeps_the_earlier_output(tmp_path, extension):
    resource = pytest.importorskip("resource")
    path, limits = tmp_path / f"a.{extension}", resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_text("old")
    batch = pl.select(title=pl.int_range(20_000).hash().cast(pl.String))
    script = (
        "import resource, sys, polars, taxopath; batch = polars.read_ipc(sys.stdin.buffer.read())\n"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, {limits[1]}))\n"
        f"try: taxopath.write_answers([batch] * 5, {extension and str(path)!r})\n"
        "except taxopath.TaxopathError as error: sys.exit(str(error))"
    )
    result = subprocess.run([sys.executable, "-c", script], input=batch.write_ipc(None).getvalue(), capture_output=True)
    place = re.escape(str(path)) if extension else "The temporary folder .*"
    assert re.fullmatch(rf"{place}: cannot be written \(File too large\)\. Make room .*\n", result.stderr.decode())
    assert (path.read_text(), list(tmp_path.iterdir()), result.stdout) == ("old", [path], b"")


TEXTS = st.text('a ,\t"\r\n<&>=\0\x1b_x041\ufeff激😀', max_size=8)
VALUES = {
    pl.String: TEXTS,
    pl.Int64: st.integers(-9, 9),
    pl.Float64: st.sampled_from([0.5, -2.0]),
    pl.Date: st.just(date(2026, 1, 2)),
}


@st.composite
def batches(draw):
    n_rows = draw(st.integers(0, 3))
    dtypes = draw(st.dictionaries(st.sampled_from("abc"), st.sampled_from(list(VALUES)), min_size=1))
    values = {n: draw(st.lists(VALUES[t] | st.none(), min_size=n_rows, max_size=n_rows)) for n, t in dtypes.items()}
    return pl.DataFrame(values, schema=dtypes)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(batches(), min_size=1, max_size=3))
def test_batches_are_written_as_their_whole_would_be(tmp_path_factory, parts):
    folder, schema = tmp_path_factory.mktemp("widening"), common_schema(part.schema for part in parts)
    whole = pl.concat(harmonised(part, schema) for part in parts)
    readers = {"csv": Path.read_bytes, "parquet": lambda path: pl.read_parquet(path).to_dicts()}
    readers["jsonl"] = lambda path: list(map(json.loads, path.read_bytes().splitlines()))
    for extension, read in readers.items():
        write_answers(parts, folder / f"parts.{extension}")
        write_answers(whole, folder / f"whole.{extension}")
        assert read(folder / f"parts.{extension}") == read(folder / f"whole.{extension}")


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(TEXTS, max_size=20))
@example(["_x0041_", "_x0041_x0042_", "_x0041\0", "_x005F_", " a\r\n", "<r>a</r>"])
def test_any_text_comes_back_from_a_workbook(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("workbook") / "a.xlsx"
    write_answers(pl.DataFrame({"title": pl.Series(texts, dtype=pl.String)}).with_row_index("<r>id</r>"), path)
    rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert rows == [["<r>id</r>", "title"], *map(list, enumerate(texts))]


def test_a_workbook_keeps_moments_and_knows_its_extent(tmp_path):
    values = {"at": datetime(2026, 1, 2, 3, 4, 5), "time": time(23, 59, 58), "tiny": 1e-9, "no": False, "text": "007"}
    write_answers([pl.DataFrame(values)] * 2, tmp_path / "a.xlsx")
    with closing(openpyxl.load_workbook(tmp_path / "a.xlsx", read_only=True)) as book:
        assert list(book.active.values)[1:] == [tuple(values.values())] * 2
        assert book.active.calculate_dimension() == "A1:E3"
        assert [cell.number_format for cell in book.active[3]] == [
            "yyyy-mm-dd hh:mm:ss",
            "hh:mm:ss",
            *["General"] * 2,
            "@",
        ]
