from datetime import date

import openpyxl
import pytest

from taxopath import TaxopathError
from taxopath.formats import excel
from taxopath.formats.excel_styles import shown
from taxopath.formats.tables import iter_tables


@pytest.fixture
def save(tmp_path):
    def save(edit=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(book)
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return save


@pytest.mark.parametrize(
    ("number", "code", "text"),
    [
        (7, "0000", "0007"),
        (12345, "0000", "12345"),
        (1.1, "0.00", "1.10"),
        (1.1, "00.00_ ;[Red]-0.00", "01.10"),
        (102, r'"P"00\-00', "P01-02"),
        (1.25, "0.0", None),
        (1250, "#,##0", None),
        (0.5, "0%", None),
    ],
)
def test_number_formats(number, code, text):
    assert shown(number, code) == text


def test_cells_as_excel_shows_them(save):
    def edit(book):
        book["s"]["B4"].number_format = "0000"

    rows = [
        [],
        [None, "Call 7"],
        [None, "id", "sum", "day"],
        [None, 7, 0.1 + 0.2, date(2026, 1, 2)],
        [],
        [None, "x", 2, "#N/A"],
    ]
    [table] = iter_tables(save(edit, s=rows))
    assert table.cells.to_dicts() == [
        {"id": "0007", "sum": "0.3", "day": "2026-01-02"},
        {"id": "x", "sum": "2", "day": "#N/A"},
    ]
    assert table.where(1, "id").endswith('a.xlsx row 6, column "id"')
    assert table.numbers["id"].to_list() == table.dates["day"].to_list() == [True, False]
    assert {name: values.to_list() for name, values in table.stored.items()} == {"sum": [0.3, 2]}


def test_a_cell_merged_down_fills_its_rows(save):
    path = save(lambda book: book["s"].merge_cells("B2:B4"), s=[["title", "label"], ["a", "P"], ["b"], [], ["c"]])
    assert next(iter_tables(path)).cells.rows() == [("a", "P"), ("b", "P"), ("c", "")]


def test_a_header_two_rows_tall(save):
    def merge(book):
        book["s"].merge_cells("A1:A2")
        book["s"].merge_cells("B1:C1")

    [table] = iter_tables(save(merge, s=[["title", "Subject"], [None, "Level 1", "Level 2"], ["a", "P", "P01"]]))
    assert (table.cells.to_dicts(), table.lines.to_list()) == ([{"title": "a", "Level 1": "P", "Level 2": "P01"}], [3])


def test_several_filled_sheets_need_a_choice(save):
    def hide(book):
        book["Lists"].sheet_state = "hidden"

    path = save(hide, Old=[["title"], ["a"]], Empty=[], New=[["title"], ["b"]], Lists=[["title"], ["c"]])
    with pytest.raises(TaxopathError, match=r'"Old" and "New" are filled.*--sheet'):
        list(iter_tables(path))
    with pytest.raises(TaxopathError, match='no sheet "Nwe"'):
        list(iter_tables(path, sheet="Nwe"))
    for sheet, titles in {"all": ["a", "b"], "new": ["b"], "Lists": ["c"]}.items():
        assert [table.cells.item() for table in iter_tables(path, sheet=sheet)] == titles


def test_a_formula_that_was_never_calculated_is_mentioned(save, caplog):
    list(iter_tables(save(s=[["title", "label"], ["a", "=A2"]])))
    assert "cell B2: formulas without a saved result" in caplog.text


def test_limits(save, monkeypatch):
    path = save(lambda book: book["s"].cell(1_000_000, 16_000, "x"), s=[["title"], ["a"]])
    with pytest.raises(TaxopathError, match="1,000,000 rows by 16,000 columns"):
        list(iter_tables(path))
    monkeypatch.setattr(excel, "MAX_UNPACKED", 1000)
    with pytest.raises(TaxopathError, match="unpacks to more than 1,000 bytes"):
        list(iter_tables(path))
