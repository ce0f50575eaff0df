from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxopath import Node, Taxonomy, TaxopathError, read_documents
from taxopath.formats.labels import LabelColumns, LabelReader, find_label_columns, resolve_hints, resolve_labels
from taxopath.formats.table import Table

CASES = Path(__file__).parents[1] / "cases"
FIELDS = Taxonomy.read(CASES / "taxonomies" / "fields.csv")


def flat(*codes):
    return Taxonomy(Node(code) for code in codes)


def case(name, taxonomy=FIELDS, **options):
    return read_documents(CASES / "labels" / name, taxonomy=taxonomy, **options)


def table(columns, source="past.csv"):
    cells = pl.DataFrame(columns)
    return Table(cells, pl.int_range(2, len(cells) + 2, eager=True), source)


def read(columns, taxonomy=FIELDS, asked=None, **options):
    rows = table({"label": columns} if isinstance(columns, list) else columns)
    reader = LabelReader(taxonomy, **options)
    labels = reader.labels(rows, find_label_columns(rows, (), asked, taxonomy))
    reader.finish()
    return labels.to_list()


def resolved(labels, taxonomy=FIELDS, **options):
    taxonomy, (starts, ids) = resolve_labels(labels, taxonomy, **options)
    return [[taxonomy.codes[i] for i in row] for row in np.split(ids, starts[1:-1])]


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("code_spellings.csv", "P0101,P02,P0102,M0102,M0101,S01,S0101,P0101,P0102"),
        ("level_columns.csv", "P0101,P01,P02,M,S0101,M02,"),
        ("several_labels.csv", "P0101; M0102,P02; S0102,P0101; P0102,S0102,S02; M0101,S03,M0101; M0102"),
    ],
)
def test_cases(name, labels):
    assert case(name)["label"].to_list() == labels.split(",")


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("level_gap.csv", ['line 3, column "Level 2"']),
        ("bad_hints.csv", ['line 3, column "hint"', "P09"]),
        (
            "ambiguous_name.csv",
            ["line 4", "Medicine > Mental health > Depression", "sciences > Psychology > Depression"],
        ),
        (
            "unknown_labels.csv",
            [
                "4 rows",
                '"Acoustcs" (lines 3 and 6): perhaps "Acoustics"',
                '"PO101" (line 4): perhaps "P0101"',
                '"P0103" (line 5)',
                "--skip-unknown",
            ],
        ),
    ],
)
def test_refused_cases(name, parts):
    with pytest.raises(TaxopathError, match=name) as refusal:
        case(name)
    assert [part for part in parts if part not in str(refusal.value)] == []


def test_paths_tell_nodes_of_one_name_apart(tmp_path):
    lines = (CASES / "labels" / "ambiguous_name.csv").read_bytes().splitlines(keepends=True)
    (path := tmp_path / "past.csv").write_bytes(b"".join(lines[:3] + lines[4:]))
    assert read_documents(path, taxonomy=FIELDS)["label"].to_list() == ["M0201", "S0101", "S0102"]


def test_hints_case():
    assert case("hints.csv")["hint"].to_list() == ["M", "S01", "P01", "", "M0102", "S"]


def test_numbers_from_excel_get_their_zeros_back(caplog):
    documents = case("numbers_from_excel.xlsx", Taxonomy.read(CASES / "taxonomies" / "leading_zeros.xlsx"))
    assert documents["id"].to_list() == ["0007", "202400000123", "9003", "0042", "9005", "9006"]
    assert documents["label"].to_list() == ["010101", "0101", "010102", "0102", "1001", "01"]
    (warning,) = caplog.messages
    assert "rows 2, 3 and 4" in warning
    assert "3 rows" in warning


def test_paths_give_the_tree():
    labels = case("paths.csv", None)["label"]
    assert resolved(labels, None) == [
        ["Medicine > Infectious diseases > HIV/AIDS"],
        ["Medicine > Depression"],
        ["Psychology > Depression"],
        ["Law, ethics and society"],
        ["Medicine > Infectious diseases"],
        ["Psychology > Memory"],
        ["Medicine > Depression", "Psychology > Memory"],
    ]
    taxonomy, _ = resolve_labels(labels, None)
    assert len(taxonomy) == 8
    assert taxonomy.children() == ("Law, ethics and society", "Medicine", "Psychology")


def test_skipped_rows_are_counted(caplog):
    assert case("unknown_labels.csv", skip_unknown=True)["id"].to_list() == ["k1", "k6"]
    assert "4 rows skipped" in caplog.text


def test_unknown_labels_of_all_batches_and_files_are_refused_together():
    reader = LabelReader(FIELDS)
    for source in ("a.csv", "b.csv"):
        assert reader.labels(table({"x": ["P", "P; Q9"]}, source), LabelColumns(("x",))).to_list() == ["P", None]
    with pytest.raises(TaxopathError, match=r'a.csv and b.csv: 2 rows .*\n  "Q9" \(a.csv lines 3 and 1 more\)'):
        reader.finish()


@pytest.mark.parametrize(
    ("cell", "codes"),
    [
        ("P; P01; P0101", "P0101"),
        ("Psychology > Depression", "S0101"),
        ("Medicine → Depression", "M0201"),
        ("P -> P01 -> Lasers >", "P0101"),
        ("Medicine/Mental health/Depression", "M0201"),
        ("HIV / AIDS", "M0101"),
        ("[P02] Acoustics", "P02"),
        ("P02\nMemory", "P02; S0102"),
        ("P02、S0102", "P02; S0102"),
        ("P02 S0102", "P02; S0102"),
        ("Memory, Law, ethics and society", "S0102; S02"),
        ("Social sciences > Archives; libraries; Malaria", "S03; M0102"),
        ("['P02', 'Archives; libraries']", "P02; S03"),
        ("['P02' 'M']", "P02; M"),
        ('["P02","M"]', "P02; M"),
        ("P\u200b02", "P02"),
        *((blank, "") for blank in ("", " ", ";", "[]", "NA", "#N/A")),
    ],
)
def test_spellings(cell, codes):
    assert read([cell]) == [codes]


@pytest.mark.parametrize(
    "cell", ["P0101 Acoustics", "Physics > Memory", "Physics/Memory", "Lasers, big", "P > > P0101"]
)
def test_nothing_is_guessed(cell):
    assert read([cell], skip_unknown=True) == [None]


def test_a_name_wins_over_an_alias_and_a_node_over_a_placeholder():
    taxonomy = Taxonomy([Node("1", "Bees", aliases=("Apiculture", "Honey")), Node("2", "Honey"), Node("NA")])
    assert read(["apiculture", "honey", "NA"], taxonomy) == ["1", "2", "NA"]


def test_text_keeps_the_zeros_that_it_has():
    assert read(["01", "1", "1.1", "1.10"], flat("01", "1", "1.1", "1.10")) == ["01", "1", "1.1", "1.10"]
    assert read(["1.10", "01", "1.0", "1,1"], flat("1", "1.1"), skip_unknown=True) == [None, None, "1", None]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (1.1, 'the number 1.1 fits the codes "1.1" and "1.10"'),
        (1, 'the number 1 fits the codes "01" and "1"'),
        (date(2024, 2, 3), 'a code has become the date 2024-02-03. Codes that fit: "2-3"'),
    ],
)
def test_excel_cells_that_lost_their_code(tmp_path, value, message):
    book = openpyxl.Workbook()
    for row in (["title", "label"], ["Moss", "1.1"], ["Birds", value]):
        book.active.append(row)
    book.save(path := tmp_path / "past.xlsx")
    with pytest.raises(TaxopathError, match=f'row 3, column "label": {message}'):
        read_documents(path, taxonomy=flat("01", "1", "1.1", "1.10", "2-3"))


@pytest.mark.parametrize(
    ("cells", "taxonomy"),
    [
        (["We will secretly grow moss on the walls of concert halls; secret aim", "P"], FIELDS),
        (["Secret moss", "More secret moss"], FIELDS),
        (["secret苔藓墙", "secret吸声"], FIELDS),
        ([f"Secret aim number {n} of many" for n in range(600)], FIELDS),
        (["A secret. " * 30], None),
    ],
)
def test_text_from_the_wrong_column_is_not_quoted(cells, taxonomy):
    with pytest.raises(TaxopathError, match="line 2") as refusal:
        read(cells, taxonomy)
    assert "secret" not in str(refusal.value).lower()


def test_levels_are_read_below_their_parent():
    taxonomy = Taxonomy([Node("B", "Life"), Node("B.X", "Life", ("B",)), Node("C"), Node("C.X", "Other", ("C",))])
    levels = {"Level 1": ["Life", "Life", "C", "C; B"], "Level 2": ["", "Life", "X", "Other"]}
    assert read(levels, taxonomy) == ["B", "B.X", "C.X", "B; C.X"]


def test_levels_that_contradict_each_other_are_unknown():
    with pytest.raises(TaxopathError, match=r'"P > M01" \(line 2\)'):
        read({"Level 1": ["P"], "Level 2": ["M01"]})


def test_levels_give_the_tree():
    levels = {"l1": ["Arts", "ARTS ", "Arts", "Arts", ""], "l2": ["Dance", "dance; Song", "Arts", "Arts > Mime", "NA"]}
    assert read(levels, None) == ["Arts > Dance", "Arts > Dance; Arts > Song", "Arts", "Arts > Mime", ""]
    with pytest.raises(TaxopathError, match='line 2, column "l1": this level has several labels'):
        read({"l1": ["Arts; Birds"], "l2": ["Song"]}, None)


def test_numbered_columns_are_further_labels_or_levels(caplog):
    assert read({"申请代码1": ["P02", "M"], "申请代码2": ["M01", "M01"]}) == ["P02; M01", "M01"]
    assert read({"label 1": ["a", "b"], "label 2": ["b", ""]}, None) == ["a; b", "b"]
    assert read({"Faculty": ["a", "b"], "Unit": ["x", ""]}, None, ["faculty", "unit"]) == ["a > x", "b"]
    assert ["separate labels" in caplog.messages[0], "as levels" in caplog.messages[1]] == [True, True]


PIVOT = {
    "year": ["2020", "2021", "2021"],
    "Optics": ["1", "0", "1"],
    "Malaria": ["0", "1.0", ""],
    "Archives; libraries": ["FALSE", "no", "x"],
    "funded": ["1", "0", "1"],
}


def test_one_column_for_each_label(caplog):
    assert read(PIVOT | {"pilot": ["1", "1", "0"]}) == ["P01", "M0102", "P01; S03"]
    assert '"pilot" name no node' in caplog.text
    assert resolved(read(PIVOT, None), None) == [["Optics"], ["Malaria"], ["Optics", "Archives; libraries"]]


def test_a_pivot_table_may_have_a_label_that_is_a_usual_header():
    assert read({"Classification": ["1", "0"], "Audio": ["0", "1"], "Video": ["0", "1"]}, None) == [
        "Classification",
        "Audio; Video",
    ]


def test_doubtful_pivot_tables_are_refused():
    with pytest.raises(TaxopathError, match='line 4, column "Optics"'):
        read(PIVOT | {"Optics": ["1", "0", "2"]})
    with pytest.raises(TaxopathError, match='without the 0/1 column "pilot"'):
        read({"a": ["1", "0"] * 6, "b": ["0", "1"] * 6, "pilot": ["0", "0", "1"] * 4}, None)


@pytest.mark.parametrize(
    ("headers", "names"),
    [
        ("year, predicted, predicted_path, confidence", None),
        ("Labels , predicted", "Labels "),
        ("label, label_name, subject, code", "label"),
        ("申请代码, 学科名称", "申请代码"),
        ("label, Division, Group", "label"),
        ("Level 2, Level 1", "Level 1, Level 2"),
        ("L1 name, L1 code, L2 name, L2 code", "L1 code, L2 code"),
        ("一级学科, 二级学科", "一级学科, 二级学科"),
        ("Category, Sub-category", "Category, Sub-category"),
        ("label, sublabel", "label, sublabel"),
        ("Secondary category, Primary category", "Primary category, Secondary category"),
        ("NSFOrganization, Program(s), NSFDirectorate", "NSFDirectorate, NSFOrganization"),
        ("NIH Spending Categorization, Activity", "NIH Spending Categorization"),
        ("Main category, Subcategory", "Main category, Subcategory"),
        ("Category, Sub-category 1, Sub-category 2", "Category, Sub-category 1, Sub-category 2"),
        ("FoR 1, FoR 1 %, FoR 2, FoR 2 %", "FoR 1, FoR 2"),
        ("学科门类, 申请代码", "申请代码"),
        ("primary_topic, topics, concepts", "primary_topic"),
        ("WoS Categories, Research Areas", "WoS Categories"),
    ],
)
def test_usual_headers(headers, names):
    found = find_label_columns(table({header: ["a"] for header in headers.split(", ")}), (), None)
    assert (found and ", ".join(found.names)) == names


@pytest.mark.parametrize(
    "headers", ["label, category", "label, Level 1, Level 2", "label, label (column 3)", "topic, code"]
)
def test_two_columns_that_could_be_meant(headers):
    with pytest.raises(TaxopathError, match=r"past.csv: .* could each be the label.*--label-column"):
        find_label_columns(table({header: ["a"] for header in headers.split(", ")}), (), None)


@pytest.mark.parametrize("taxonomy", [FIELDS, None])
def test_stray_flags_are_no_labels(taxonomy):
    flags = table({"pilot": ["1", "0", "0"], "abroad": ["0", "0", "1"], "funded": ["1", "1", "0"]})
    assert find_label_columns(flags, (), None, taxonomy) is None


def test_a_column_is_taken_by_name():
    assert read({"label": ["M"], "predicted": ["P"]}, asked="Predicted") == ["P"]
    with pytest.raises(TaxopathError, match='no column "area"'):
        read(["M"], asked="area")


@pytest.mark.parametrize(
    "text",
    [
        "old,new\nQ1,P02\nP01,M; S\nQ2,\n007,P\n",
        "Q1,P02\nP01,M; S\nQ2,\n007,P\n",
        "Revision\nNew code\tOld name\tOld code\nP02\tx\tQ1\nM; S\tx\tP01\n\tx\tQ2\nP\tx\t007\n",
    ],
)
def test_recode(tmp_path, text):
    (path := tmp_path / "recode.csv").write_text(text)
    assert read(["q1", "P01", "Q2", "Q1, M", "7", "P02"], recode=path) == ["P02", "M; S", "", "P02; M", "P", "P02"]


def test_recode_from_a_mapping_and_without_a_taxonomy():
    assert read(["Sound", "Light"], None, recode={"sound": "Physics > Acoustics"}) == ["Physics > Acoustics", "Light"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("old,new\nQ1,P09\n", 'line 2: "P09", the new code for "Q1", is not in the taxonomy'),
        ("old,new\nQ1,P\nQ1,M\n", 'line 3: "Q1" already has a new code'),
        ("a,b,c\n1,2,3\n", '"old" and "new"'),
    ],
)
def test_bad_recode_files(tmp_path, text, message):
    (path := tmp_path / "recode.csv").write_text(text)
    with pytest.raises(TaxopathError, match=message):
        LabelReader(FIELDS, recode=path)


JOINED, LISTS = ["S; P02", None, "M"], [["S", "P02"], [], ["M"]]


@pytest.mark.parametrize(
    "labels",
    [
        JOINED,
        LISTS,
        [("S", "P02"), float("nan"), np.str_("M")],
        np.array(["S; P02", "", "M"]),
        pd.Series(JOINED, index=[7, 8, 9], dtype="string"),
        pd.Series(JOINED, dtype="category"),
        pd.Series(list(map(np.array, LISTS))),
        pd.DataFrame({"y": JOINED}),
        pl.Series(JOINED),
        pl.Series(LISTS),
        pa.array(JOINED),
        pa.chunked_array([LISTS]),
    ],
)
def test_labels_in_memory(labels):
    assert resolved(labels) == resolved(labels, None) == LISTS


def test_numbers_in_memory():
    assert resolved(np.array([3.0, np.nan, 10.0]), None) == [["3"], [], ["10"]]
    assert resolved(np.array([101, 2]), flat("0101", "2")) == [["0101"], ["2"]]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["P", "Q9"], r'"Q9" \(row 2\)'),
        ("P", "one str"),
        (None, "one NoneType"),
        (["P", {"code": "P"}], "row 2: a label is of type dict"),
        (np.eye(3), "matrix of 0 and 1"),
    ],
)
def test_bad_labels_in_memory(labels, message):
    with pytest.raises(TaxopathError, match=message):
        resolve_labels(labels, FIELDS)


def test_skipped_and_absent_labels_in_memory():
    assert resolved(["P", "Q9"], skip_unknown=True) == [["P"], []]
    assert resolve_labels([], FIELDS)[1].starts.tolist() == [0]
    with pytest.raises(TaxopathError, match="No document has a label"):
        resolve_labels([None], None)


def test_hints_in_memory():
    optics = FIELDS.ids["P01"]
    assert resolve_hints(None, FIELDS, 2).tolist() == [-1, -1]
    assert resolve_hints("optics", FIELDS, 2).tolist() == [optics, optics]
    assert resolve_hints(["P01", None, ""], FIELDS, 3).tolist() == [optics, -1, -1]
    assert resolve_hints([], FIELDS, 0).dtype == np.int32


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ("P09", 'The hint: "P09" is not in the taxonomy'),
        ("Depression", "Mental health > Depression.*Psychology > Depression"),
        (["P", "P; M"], "row 2.*a hint is one node"),
        (["P"], "1 hint for 2 documents"),
    ],
)
def test_bad_hints(hints, message):
    with pytest.raises(TaxopathError, match=message):
        resolve_hints(hints, FIELDS, 2)


def test_exact_codes_build_no_index():
    taxonomy = Taxonomy(FIELDS.nodes)
    resolve_labels(["P02; M", ["S", "P"], "", "M01"], taxonomy)
    resolve_hints(["P", ""], taxonomy, 2)
    assert not {"_codes", "_names", "_numbers"} & set(vars(taxonomy.lookup))


NAMES = st.sampled_from(["a", "b", "a; b", "b; a", "a, b", "a|b", "[a]", "水"])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.lists(NAMES, min_size=1, max_size=2).map(" > ".join), min_size=1, max_size=3), min_size=1))
def test_joined_labels_read_back_whatever_their_codes_hold(rows):
    taxonomy, _ = resolve_labels(rows, None)
    expected = [
        [code for code in dict.fromkeys(row) if not any(c.startswith(f"{code} > ") for c in row)] for row in rows
    ]
    cells = [str(row) for row in rows]
    for known in (taxonomy, None):
        assert resolved(rows, known) == expected
        assert resolved(read(cells, known), known) == expected


def test_a_retired_code_with_its_name_is_recoded():
    cells = ["P0103 Masers", "P0103 - Masers; Memory", "P0103 M0101", "P0103 Masers, Memory"]
    assert read(cells, recode={"P0103": "P0101"}, skip_unknown=True) == [
        "P0101",
        "P0101; S0102",
        "P0101; M0101",
        "P0101; S0102",
    ]


def test_codes_that_an_export_shields_from_excel():
    assert read(['="01"', '="0101"'], flat("01", "0101")) == read(['="01"', '="0101"'], None) == ["01", "0101"]


def test_a_flag_apart_from_the_block_gets_a_warning(caplog):
    columns = {"Optics": ["1", "0"], "Law": ["0", "1"], "Year": ["2020", "2021"], "Memory": ["1", "0"]}
    assert read(columns, None) == ["Optics", "Law"]
    assert '"Memory" stand apart' in caplog.text
