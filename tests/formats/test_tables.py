"""Delimited text, JSON, Parquet and bibliographies, as cells."""

import csv
import gzip
import io
import json
import traceback
from datetime import date, datetime
from unittest.mock import patch

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from taxopath import TaxopathError
from taxopath.formats import delimited, parquet, records, sources
from taxopath.formats.tables import iter_tables

CLEAN = [{"id": "01", "title": "Bells, wet"}, {"id": "02", "title": "激光"}]
quick = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def is_header(row):
    return sum(cell.lower() in ("id", "title", "abstract") for cell in row)


def read(path, **options):
    """The rows and their lines."""
    batches = list(iter_tables(path, is_header=is_header, **options))
    return [row for t in batches for row in t.cells.to_dicts()], [line for t in batches for line in t.lines]


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.CSV", 'id,title\n01,"Bells, wet"\n02,激光', [2, 3]),
        ("a.csv", 'id,title\r01,"Bells, wet"\r02,激光\r', [2, 3]),
        ("a.csv", 'id,title\r\r\n01,"Bells, wet"\r\r\n02,激光\r\r\n', [3, 5]),
        ("a.csv", "\ufeffsep=;\r\nid;title\r\n01;Bells, wet\r\n02;激光\r\n", [3, 4]),
        ("a.csv", "id|title\n01|Bells, wet\n\n | \n02|激光\n", [2, 5]),
        ("a.csv", "id\ttitle\t\n01\tBells, wet\t\t\n02\t激光\n", [2, 3]),
        ("a.tsv", 'id, title\n01, "Bells, wet"\n02, 激光\n', [2, 3]),
        ("a.csv", "Call 7, 2026;\nTitle\n;\nid;title\n01;Bells, wet\n02;激光\n", [5, 6]),
        ("a.csv", 'id,title\n01,"Bells, wet"\n\ufeffid,title\n02,激光\n', [2, 4]),
        ("a.txt", "id\ttitle\n01\tBells, wet\n02\t激光\n", [2, 3]),
        ("a.csv.GZ", gzip.compress("id;title\n01;Bells, wet\n02;激光\n".encode(), mtime=0), [2, 3]),
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, CLEAN)), [1, 3]),
        ("a.txt", "\n".join(map(json.dumps, CLEAN)), [1, 2]),
        ("a.json", "\n".join(map(json.dumps, CLEAN)), [1, 2]),
        ("a.json", json.dumps(CLEAN, indent=2), [1, 2]),
        ("a.jsonl", json.dumps(CLEAN, indent=2), [1, 2]),
        ("a.json", json.dumps({"meta": {"count": 2}, "results": CLEAN, "group_by": [{"key": 1}]}), [1, 2]),
        ("a.json", json.dumps({"title": "Call 7", "response": {"award": CLEAN}}), [1, 2]),
        ("a.json", json.dumps({"id": ["01", "02"], "title": ["Bells, wet", "激光"]}), [1, 2]),
    ],
)
def test_ways_of_saving_a_table(write, name, content, lines):
    assert read(write(name, content)) == (CLEAN, lines)


@pytest.mark.parametrize(
    "content", ["id;title\n01;Bells, wet\n02;激光\n", json.dumps(CLEAN), "\n".join(map(json.dumps, CLEAN))]
)
def test_standard_input_is_utf8_and_stays_open(monkeypatch, content):
    stdin = io.TextIOWrapper(io.BytesIO(content.encode()), "ascii")
    monkeypatch.setattr("sys.stdin", stdin)
    assert read("-")[0] == CLEAN
    assert not stdin.closed


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030"])
def test_named_encodings(write, encoding):
    path = write("a.txt", "id\ttitle\n01\tBells, wet\n02\t激光\n".encode(encoding))
    assert read(path, encoding=encoding)[0] == CLEAN
    with pytest.raises(TaxopathError, match=r"a\.txt: .*--encoding"):
        read(path)


def test_blank_and_repeated_headers_get_names_and_short_rows_are_padded(write):
    rows, _ = read(write("a.csv", ',title,"Full\nname",title,\n0,a,b,c\n1,d\n'))
    assert rows == [
        {"(column 1)": "0", "title": "a", "Full name": "b", "title (column 4)": "c"},
        {"(column 1)": "1", "title": "d", "Full name": "", "title (column 4)": ""},
    ]


def test_unknown_headers_below_a_banner(write):
    assert read(write("a.csv", "Codes\n\nKey;Term;Above\nA;Bells, wet;\n")) == (
        [{"Key": "A", "Term": "Bells, wet", "Above": ""}],
        [4],
    )


def test_a_word_among_the_data_is_not_a_header(write):
    rows, _ = read(write("a.csv", "Ref,Kind\n1,a\n2,b\n3,c\n4,Abstract\n5,d\n"))
    assert [row["Ref"] for row in rows] == list("12345")


def test_skipped_rows_that_could_be_data_are_mentioned(write, caplog):
    assert read(write("a.csv", "Call,7\nid,title\n1,a\n"))[1] == [3]
    assert "a.csv line 2: this is taken as the header" in caplog.text


def test_stray_quotes_do_not_join_the_lines_of_a_tab_file(write):
    rows, _ = read(write("a.tsv", 'id\ttitle\n1\t"Sign here\n2\tA mirror of 12"\n'))
    assert [row["title"] for row in rows] == ['"Sign here', 'A mirror of 12"']


def test_quotes_that_make_no_sense_in_a_tab_file_are_plain_characters(write):
    rows, _ = read(write("a.tsv", 'id\ttitle\n1\t"Singing" sand\n2\t"Sign here\n'))
    assert [row["title"] for row in rows] == ['"Singing" sand', '"Sign here']


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,title\n1,a\n2,SECRET, wet\n", "line 3: the row has 3 cells, but the header has 2"),
        ("a.csv", 'id,title\n1,"SECRET\n2,b\n', "line 2: .*unclosed quote"),
        ("a.csv", b"id,title\n1,SECRET\xff\n", "--encoding"),
        pytest.param("a.csv", b"id,title\n" + b"1,a\n" * 9999 + b"1,SECRET\xff\n", "--encoding", id="late byte"),
        ("a.csv", "id,title\n".encode("utf-16-le"), "--encoding"),
        ("a.csv.gz", gzip.compress(b"id,title\n1,SECRET\n", mtime=0)[:-9], "not a whole gzip"),
        ("a.jsonl", '{"title": "a"}\n{"title": "SECRET\n', "line 2: this is not valid JSON"),
        ("a.json", '[\n{"title": "a"},\n{"title": SECRET}]', "line 3: this is not valid JSON"),
        ("a.jsonl", '{"title": "a"}\n["SECRET"]\n', "line 2: this is not a record"),
        ("a.jsonl", '{"title": "SECRET\\ud800"}', "half of a character"),
        pytest.param("a.json", "[" * 100_000, "nested", id="deep"),
        ("a.json", '{"title": {"0": "SECRET"}}', 'orient="records"'),
        ("a.json", json.dumps({"train": CLEAN, "test": CLEAN}), "train and test"),
        ("a.parquet", "SECRET", "not a whole Parquet"),
        ("a.xlsx", "SECRET", "not a whole .xlsx"),
        ("a.xls", "SECRET", "Save it as .xlsx"),
        ("a.ris", "TY  - JOUR\nTI  - a\nER  -\nTY  - JOUR\nTI  - SECRET\n", "line 4: the record has no end"),
        ("a.ris", "TY  - JOUR\nTI  - SECRET\nTY  - JOUR\nTI  - b\nER  -\n", "line 1: the record has no end"),
        ("a.ris", "TY  - JOUR\nER  -\nTI  - SECRET\nER  -\n", "line 3: this lies outside a record"),
        ("a.bib", "@misc{a, title={a}}\n@misc{b, title={SECRET\n@misc{c, title={c}}", "line 2: the entry is broken"),
        ("a.bib", "@misc{a, title={a} abstract={SECRET}}", "line 1: the entry is broken"),
    ],
)
def test_refusals_name_the_place_and_quote_no_text(write, caplog, name, content, message):
    with pytest.raises(TaxopathError, match=f"{name}.*{message}") as caught:
        read(write(name, content))
    assert "SECRET" not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_only_local_files_are_opened(tmp_path):
    with pytest.raises(TaxopathError, match="no such file"):
        read(tmp_path / "*.parquet")
    with pytest.raises(TaxopathError, match="cannot be read"):
        read(tmp_path)
    pl.DataFrame(CLEAN).write_parquet(tmp_path / "a[1].parquet")
    assert read(tmp_path / "a[1].parquet") == (CLEAN, [1, 2])


def test_a_long_field_is_read_and_one_past_the_limit_is_refused(write):
    assert len(read(write("a.csv", f'id,title\n1,5" {"a" * 300_000}\n'))[0][0]["title"]) == 300_003
    with pytest.raises(TaxopathError, match="line 2: a cell is longer than 10,000,000"):
        read(write("a.csv", f"id,title\n1,{'a' * (delimited.MAX_FIELD + 1)}\n"))


def test_typed_parquet_columns(tmp_path):
    columns = {
        "id": [7.0, float("nan")],
        "day": [date(2026, 1, 2), None],
        "at": [datetime(2026, 1, 2, 3, 4), datetime(2026, 1, 2)],
        "keywords": [["a", None, "b"], None],
        "topics": [[{"display_name": "Dome", "score": 1}], []],
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "a.parquet")
    [table] = iter_tables(tmp_path / "a.parquet")
    assert table.cells.rows() == [
        ("7", "2026-01-02", "2026-01-02 03:04:00", "a; b", "Dome"),
        ("", "", "2026-01-02", "", ""),
    ]
    assert (list(table.numbers), list(table.dates)) == (["id"], ["day", "at"])


def test_json_numbers_keep_their_digits_and_are_flagged(write):
    [table] = iter_tables(write("a.json", '[{"c": 1.10}, {"c": "01"}, {"c": 7.0}, {"c": 12345678901234567890123}]'))
    assert table.cells["c"].to_list() == ["1.10", "01", "7", "12345678901234567890123"]
    assert table.numbers["c"].to_list() == [True, False, True, True]


def test_later_batches_keep_the_columns_of_earlier_ones(write, monkeypatch):
    monkeypatch.setattr(records, "BATCH_ROWS", 1)
    assert read(write("a.jsonl", '{"id": "a"}\n{"title": "b"}\n'))[0] == [{"id": "a"}, {"id": "", "title": "b"}]


def test_web_of_science_plain_text(write):
    text = "FN Clarivate\r\nVR 1.0\r\nPT J\r\nTI Singing\r\n   sand\r\n"
    text += "DE dunes; wet\r\n   sand\r\nID FLOW\r\nUT WOS:1\r\nER\r\n\r\nEF"
    [row], lines = read(write("savedrecs.txt", text))
    assert (row["id"], row["title"], row["keywords"], lines) == ("WOS:1", "Singing sand", "dunes; wet sand", [3])


def test_ris_below_a_banner_with_repeated_tags(write):
    [row], _ = read(
        write("a.txt", "Provider: A\n\nTY  - JOUR\nTI - Bells\nAB  - One.\nAB  - Two.\nKW  - a\nb\nER  -\n")
    )
    assert (row["title"], row["abstract"], row["keywords"]) == ("Bells", "One. Two.", "a; b")


def test_bibtex_as_exporters_write_it(write):
    text = r"""@string{Sand = "sand"}
    @misc{a, title = "Singing " # sand # { dunes}, abstract = {A {5} % rise in $\alpha$ & R\&D, {\"U}ber}}
    @misc{a, title = {A 12" mirror}, keywords = {x}, keywords = {y}}"""
    rows, _ = read(write("a.bib", text))
    assert [tuple(row.values()) for row in rows] == [
        ("a", "Singing sand dunes", "A 5 % rise in α & R&D, Über", ""),
        ("a", 'A 12" mirror', "", "x; y"),
    ]


cell = st.text(alphabet=list('a0,;\t|"\n\r 激é=\\'), max_size=6)
grid = st.lists(st.tuples(cell, cell).filter(lambda row: "".join(row).strip()), max_size=6)


@quick
@given(grid, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.integers(20, 200))
def test_a_table_reads_back_from_every_format(tmp_path_factory, rows, separator, quoting, block):
    if separator == "\t":  # a quoted tab can make a file whose quotes might as well be plain characters
        rows = [tuple(cell.replace("\t", " ") for cell in row) for row in rows]
    folder, names = tmp_path_factory.mktemp("grid"), ("id", "title")
    with (folder / "a.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([names, *rows])
    frame = pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")
    frame.write_parquet(folder / "a.parquet")
    frame.write_ndjson(folder / "a.jsonl")
    frame.write_json(folder / "a.json")
    with xlsxwriter.Workbook(folder / "a.xlsx", {"strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([names, *rows]):
            sheet.write_row(i, 0, row)
    with patch.object(sources, "BLOCK", 200 if separator == "\t" else block):
        for path in folder.iterdir():
            assert read(path)[0] == frame.to_dicts(), path.name


@settings(quick, max_examples=400)
@given(
    st.lists(st.sampled_from(['"', '""', ",", "\n", "\r\n", "\r", "a", " ", "激", "x^", '"a,\n"'])), st.integers(1, 40)
)
def test_any_text_is_read_as_the_csv_module_reads_it(tmp_path_factory, pieces, block):
    text = "".join(pieces)
    reader, expected, line = csv.reader(io.StringIO(text, newline=""), strict=True), [], 2
    try:
        for row in reader:
            if "".join(row[3:]).strip():
                raise csv.Error
            if "".join(row).strip():
                expected.append((line, *[*row, "", "", ""][:3]))
            line = reader.line_num + 2
    except csv.Error:
        expected = None
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(f"id,title,abstract\n{text}".encode())
    with patch.object(sources, "BLOCK", block):
        try:
            found = [(line, *row.values()) for row, line in zip(*read(path), strict=True)]
        except TaxopathError:
            found = None
    assert found == expected


def test_standard_input_takes_only_plain_text(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"id,title\n1,a\n", mtime=0))))
    with pytest.raises(TaxopathError, match=r"standard input: .*gzipped file by its name"):
        list(iter_tables("-"))


def test_parquet_is_read_in_batches_across_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 4)
    pl.select(title=pl.int_range(10)).write_parquet(tmp_path / "a.parquet", row_group_size=3)
    tables = list(iter_tables(tmp_path / "a.parquet"))
    assert [table.lines.to_list() for table in tables] == [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10]]
    assert pl.concat(table.cells for table in tables)["title"].str.join().item() == "0123456789"


JSON_VALUES = st.sampled_from(
    [
        *(
            '"a b"',
            '""',
            '"激"',
            r'"\u6fc0\n\"\\\/\u0000"',
            r'"\ud83d\ude00"',
            r'"\ud83d"',
            '"\t"',
            '"1"',
            '"\u2028"',
            "null",
        ),
        *("0", "-7", "-0", "1.10", "1e3", "9" * 18, "9" * 19, "true", "NaN", "007"),
        *("[]", '["a", "b"]', '[""]', '["a", null]', "[1]", '{"name": "a"}', '"a", "title": "b"', '"a"}\n\n{"a": "b"'),
    ]
)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(JSON_VALUES, min_size=1, max_size=3), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_json_lines_are_read_as_the_json_module_reads_them(values, end, is_closed):
    block = (end.join(f'{{"标题 (1)": "a", "title":{value}}}' for value in values) + end * is_closed).encode()

    def contents():
        try:
            [table] = records.read_json_lines(iter([block]), "a.jsonl", None)
        except TaxopathError as error:
            return str(error)
        parts = table.cells.to_dict(), {"": table.lines}, table.numbers, table.stored
        return [{name: (column.dtype, column.to_list()) for name, column in part.items()} for part in parts]

    with patch.object(records, "_plain_table", return_value=None):
        expected = repr(contents())
    assert repr(contents()) == expected


def test_plain_json_lines_go_to_polars():
    block = (
        rb'{"id": 7, "\u6807\u9898": null, "keywords": ["a", "b"]}' + '\n{"id":8,"标题":"激","keywords":[]}'.encode()
    )
    assert records._plain_table(block, "a.jsonl", 3).cells.rows() == [("7", "", "a; b"), ("8", "激", "")]
