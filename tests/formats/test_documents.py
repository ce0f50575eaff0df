from datetime import date, datetime
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from taxopath import Taxonomy, TaxopathError, iter_documents, read_documents, write_answers
from taxopath.formats import repeats, sources
from taxopath.formats.columns import text_fields
from taxopath.formats.writers import with_kept

CASES = Path(__file__).parents[1] / "cases"
PROSE = "Panels of living moss are tested in a lecture room, wet and dry. " * 3
CHINESE = {
    "id": ["99230001", "99230002", "99230003"],
    "label": ["X0101", "Y01", "X02"],
    ("title", 1): "夜间道路图像的去雾方法（续）",
    ("keywords", 1): "去雾、夜间图像",
    ("abstract", 0): "在室内水槽中改变弯道半径，记录床面高低的变化。",
}
# For each file: whole columns, and single cells by column and row.
EXPECTED = {
    "excel_semicolons.csv": {
        "id": ["0012", "0013", "0014"],
        "label": ["P02", "M0102", "S0102"],
        ("keywords", 0): "echo; tiles",
        ("title", 2): 'The "tip of the tongue" at 80',
    },
    "title_row.xlsx": {
        "id": ["99120017", "99120018", "U9912003"],
        "label": ["X0101", "X0102", "X02"],
        ("title", 0): "山区小河汛期的泥沙输移",
        ("keywords", 0): "泥沙；汛期",
        ("abstract", 0): "在三条小河上连续取样，比较暴雨前后的含沙量。",
    },
    "chinese_headers.csv": CHINESE,
    "chinese_gbk.csv": CHINESE,
    "na_and_empty.csv": {
        "id": ["NA", "n2", "n3", "n4", "n5", "n6"],
        "keywords": ["NA", "None", "", "", "N/A", ""],
        ("title", 1): "null",
        ("title", 4): "NaN",
        "_line": [2, 3, 4, 5, 8, 9],
    },
    "quoted_newlines.csv": {
        "id": ["q1", "q2", "q3", "q4"],
        ("title", 2): 'A 12" mirror for school lasers',
        "_line": [2, 6, 10, 11],
    },
    "duplicate_ids.csv": {"id": ["d1", "d2", "d3", "d2", "d3"], ("title", 4): "Splicing fibre in the cold"},
    "formula_and_markup.csv": {
        "id": ["f1", "f2", "f3", "f4", "f5"],
        ("title", 0): "=1+1 and other sums that children recall",
        ("title", 4): "Who is liable for <script>alert(1)</script> in a comment box?",
    },
    "scopus.csv": {
        "id": [f"2-s2.0-0000000000{n}" for n in (1, 2, 3)],
        ("title", 0): "Moss walls as sound absorbers",
        ("keywords", 0): "moss; absorption",
        ("abstract", 1): "",
    },
    "web_of_science.txt": {
        "id": [f"WOS:00000000000000{n}" for n in (1, 2, 3)],
        "keywords": ["dunes; resonance", "consent; plain language", ""],
        ("title", 0): '"Singing" sand and the size of its grains',
        ("abstract", 1): '"Sign here is all that many patients remember being told.',
        ("abstract", 2): "",
    },
    "references.ris": {
        "id": ["10.5555/example.21", "ref-88", "3"],
        ("keywords", 0): "odour; recall, cued",
        ("abstract", 0): "Volunteers sniff twelve jars and date the first memory each one brings.",
        ("title", 1): "Draining ditches against malaria",
        ("abstract", 1): "Village maps show where standing water was removed.",
    },
    "references.bib": {
        "id": ["author_naive_2021", "Author:2019b", "lasers-3"],
        "title": [
            "Naïve listeners judge MP3 sound in a café",
            "Privacy & the HIV clinic waiting room",
            "Bird scaring: green lasers @ 532 nm",
        ],
        ("abstract", 0): "Only 40% could tell the files apart, even with headphones.",
    },
    "openalex.jsonl": {
        "id": [f"https://openalex.org/W000000000{n}" for n in (1, 2, 3)],
        "abstract": ["The dome carries the whisper to the far wall.", "", "Short naps help pupils keep new words."],
        ("keywords", 0): "Dome; Sound focusing",
        ("title", 2): "",
    },
}


@pytest.fixture
def write(tmp_path):
    def write(text, name="a.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def roles(path, **options):
    """The header taken for each role."""
    seen = []
    read_documents(path, on_columns=lambda source, taken, unused: seen.append(taken), **options)
    [taken] = seen
    return {role: ", ".join(names) for role, names in taken.items()}


@pytest.mark.parametrize("name", EXPECTED)
def test_cases(name):
    taxonomy = "id_pid.json" if name.startswith(("chinese", "title_row")) else "fields.csv"
    frame = read_documents(
        CASES / "documents" / name,
        taxonomy=Taxonomy.read(CASES / "taxonomies" / taxonomy),
        labels="label" in EXPECTED[name],
        encoding="gbk" if "gbk" in name else "utf-8",
    )
    found = {key: frame[key].to_list() if isinstance(key, str) else frame[key[0]][key[1]] for key in EXPECTED[name]}
    assert found == EXPECTED[name]


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"chinese_gbk.csv"}))
def test_cases_suit_a_model_of_all_fields(name):
    assert "title" in read_documents(
        CASES / "documents" / name, model_fields=["title", "keywords", "abstract"], labels=False
    )


@pytest.mark.parametrize(
    ("name", "message"), [("chinese_gbk.csv", "--encoding"), ("unclosed_quote.csv", "line 3.*unclosed quote")]
)
def test_refused_cases(name, message):
    with pytest.raises(TaxopathError, match=f"{name}.*{message}"):
        read_documents(CASES / "documents" / name)


def test_one_warning_names_the_repeated_ids(caplog):
    read_documents(CASES / "documents/duplicate_ids.csv")
    [message] = caplog.messages
    assert '"d2" (lines 3 and 5) and "d3" (lines 4 and 6)' in message


@pytest.mark.parametrize("run", [1, 700, 10**6])
def test_repeats_are_found_however_few_ids_are_held(tmp_path, monkeypatch, caplog, run):
    monkeypatch.setattr(sources, "BLOCK", 2000)
    monkeypatch.setattr(repeats, "RUN", run)
    ids = ["", "", *map(str, range(5000)), "17", "4000", "17", ""]
    (tmp_path / "a.csv").write_text("id,title\n" + "".join(f"{name},a\n" for name in ids))
    assert read_documents(tmp_path / "a.csv")["id"].to_list() == ids
    [message] = caplog.messages
    assert (
        '2 ids are on more than one row, such as "17" (lines 21, 5004 and 5006) and "4000" (lines 4004 and' in message
    )
    read_documents([tmp_path / "a.csv"] * 2)
    assert "5,000 ids are on" in caplog.messages[1]


def test_reading_goes_on_without_a_temporary_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(repeats, "RUN", 1)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    assert len(read_documents([CASES / "documents/duplicate_ids.csv"] * 3)) == 15
    [message] = caplog.messages
    assert "Repeated ids are not looked for" in message


@pytest.mark.parametrize(
    ("header", "taken"),
    [
        (
            "AwardNumber,Title,NSFOrganization,Program(s),Abstract",
            {"id": "AwardNumber", "title": "Title", "abstract": "Abstract"},
        ),
        (
            "Search Criteria:\nProject Title:,bells\n\n"
            "Project Terms,Project Title,Application ID,Project Number,Project Abstract",
            {
                "id": "Application ID",
                "title": "Project Title",
                "keywords": "Project Terms",
                "abstract": "Project Abstract",
            },
        ),
        (
            "Article Title,Source Title,Author Keywords,Keywords Plus,UT (Unique WOS ID)",
            {"id": "UT (Unique WOS ID)", "title": "Article Title", "keywords": "Author Keywords"},
        ),
        ("PT,TI,ID,AB,PY", {"title": "TI", "abstract": "AB"}),
        ("Key,Title,Publication Title,Abstract Note,DOI", {"id": "Key", "title": "Title", "abstract": "Abstract Note"}),
        (
            "ＴＩＴＬＥ*,Abstract (200 words),研究方向,year,predicted",
            {"title": "ＴＩＴＬＥ*", "research_field": "研究方向", "abstract": "Abstract (200 words)"},
        ),
        ("title,text,a,b,c", {"title": "title", "abstract": "text"}),
        ("id,title,predicted,ID,Title", {"id": "id", "title": "title"}),
        ("id,title,AB,DE,UT", {"id": "id", "title": "title"}),
        ("Text,a,b,c,d", {"text": "Text"}),
    ],
)
def test_usual_headers(write, header, taken):
    assert roles(write(f"{header}\nv,w,x,y,z\n"), labels=False) == taken


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ('title\nBells, wet\n\n"Sand, dry"\n', ["Bells, wet", "Sand, dry"]),
        ('Bells, wet\n"Singing" sand\nMoss; a study\n', ["Bells, wet", '"Singing" sand', "Moss; a study"]),
        ("Bells heard across water\n", ["Bells heard across water"]),
    ],
)
def test_a_list_of_titles(write, text, titles):
    frame = read_documents(write(text, "a.txt"))
    assert frame["title"].to_list() == titles
    assert frame["id"].to_list() == [str(n + 1) for n in range(len(titles))]


def test_fields_choose_and_name_the_text(write):
    path = write('Nr,Title,Summary,Aims,Plan\n="07",a,b,c,d\n')
    frame = read_documents(path, fields=["summary", "aims", "method=Plan"], id_column="nr")
    assert frame.drop("_source", "_line").to_dicts() == [{"id": "07", "abstract": "b", "Aims": "c", "method": "d"}]
    frame = read_documents(path, model_fields=["abstract", "aims", "keywords"], fields=["abstract=Plan"])
    assert frame.drop("_source", "_line").to_dicts() == [{"id": "1", "title": "a", "abstract": "d", "aims": "c"}]


def test_an_absent_field_beside_unused_prose_is_refused(write):
    path, model_fields = write(f'title,Outline\na,"{PROSE}"\n'), ["title", "abstract"]
    with pytest.raises(TaxopathError, match='--field "abstract=Outline"'):
        read_documents(path, model_fields=model_fields)
    assert read_documents(path, model_fields=model_fields, fields=["abstract=Outline"])["abstract"].item() == PROSE
    assert text_fields(read_documents(path, model_fields=model_fields, fields=["abstract="])) == ["title"]
    assert text_fields(read_documents(write("title,Outline\na,b\n"), model_fields=model_fields)) == ["title"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "the file is empty"),
        ("Title,Project Title\na,b\n", {}, '"Title" and "Project Title" could each be the title.*--field title='),
        ("title,title\na,b\n", {}, r'"title \(column 2\)" could each'),
        ("id,ID,title\n1,2,a\n", {}, "--id-column"),
        ("id,Name\n1,SECRET\n", {}, 'The columns are "id" and "Name".*--field'),
        ("1,SECRET\n2,b\n", {}, "no column has a usual header"),
        ("1,SECRET\n2,b\n", {"fields": ["Aims"]}, 'no column "Aims"'),
        ("title\na\n", {"keep": ["Amount"]}, 'no column "Amount".*--keep'),
        ("title\na\n", {"model_fields": ["abstract"]}, "--field abstract=COLUMN"),
        ("title,Aims\na,b\n", {"model_fields": ["title", "abstract"], "fields": ["Aims"]}, "abstract=Aims"),
        ("title,label\na,b\n", {"fields": ["label"]}, "NAME=COLUMN"),
    ],
)
def test_refusals(write, text, options, message):
    with pytest.raises(TaxopathError, match=message) as caught:
        read_documents(write(text), **options)
    assert "SECRET" not in str(caught.value).partition("a.csv")[2]


def test_several_files(write):
    paths = [write("title,label\na,P\n"), write('{"abstract": "b", "label": "M"}', "b.jsonl")]
    frame = read_documents(paths)
    assert frame["id", "title", "abstract", "label"].rows() == [("1", "a", "", "P"), ("2", "", "b", "M")]
    assert frame["_source", "_line"].rows() == [(str(paths[0]), 2), (str(paths[1]), 1)]


def test_skipped_rows_leave_the_numbers_of_the_others(write):
    taxonomy = Taxonomy.read(CASES / "taxonomies/fields.csv")
    frame = read_documents(write("title,label\na,P\nb,Q\nc,\n"), taxonomy=taxonomy, skip_unknown=True)
    assert frame["id", "label"].rows() == [("1", "P"), ("3", "")]


def test_a_large_file_comes_in_batches(write, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 100_000)
    batches = list(iter_documents(write("title,x\n" + '"two\nlines",1\n' * 50_000)))
    assert len(batches) > 4
    assert pl.concat(batches)["_line"].to_list() == list(range(2, 100_002, 2))


def test_a_spreadsheet_comes_back_with_its_types(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ("Ref", "title", "Amount", "Due", "Code"),
        (1, " a ", 12.5, date(2026, 1, 2), 7),
        (2, "b", None, None, 12),
    ]:
        book.active.append(row)
    book.active["E2"].number_format = "00"
    book.save(tmp_path / "in.xlsx")
    documents = read_documents(tmp_path / "in.xlsx", keep="all", labels=False)
    write_answers(with_kept(documents["id", "title"], documents), tmp_path / "out.xlsx")
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values) == [
        ("id", "title", "Ref", "Amount", "Due", "Code"),
        ("1", " a ", 1, 12.5, datetime(2026, 1, 2), "07"),
        ("2", "b", 2, None, None, "12"),
    ]


def test_zotero_has_columns_for_patents_and_statutes(write):
    path = write("Key,Title,Manual Tags,Code,Application Number\nAB12,a,x,,\nCD34,b,y,,\nEF56,c,z,,US1\n")
    assert roles(path) == {"id": "Key", "title": "Title", "keywords": "Manual Tags"}


def test_placeholders_of_nih_reporter(write):
    path = write(
        "NIH Spending Categorization,Project Title,Project Abstract\n"
        "Cancer;Aging;,a,b\nNo NIH Category available.,c,No abstract available\n"
    )
    assert read_documents(path)["abstract", "label"].rows() == [("b", "Cancer; Aging"), ("", "")]


def test_web_of_science_categories_wrap(write):
    path = write("FN Web\nVR 1.0\nPT J\nAU A, B\n   C, D\nTI a\nWC Optics; Physics,\n   Applied\nER\nEF\n", "a.txt")
    assert read_documents(path, keep="AU")["label", "_keep:AU"].rows() == [("Optics; Physics, Applied", "A, B; C, D")]


def test_scopus_bibtex_has_two_kinds_of_keywords(write):
    path = write("@article{a, title={T}, author_keywords={moss}, keywords={Bryophyta}}\n", "a.bib")
    assert read_documents(path, keep="all")["keywords", "_keep:Index Keywords"].rows() == [("moss", "Bryophyta")]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "a.jsonl"])
def test_openalex_works_read_back_from_an_answers_file(tmp_path, name):
    works = read_documents(CASES / "documents/openalex.jsonl", keep="all", labels=False)
    write_answers(with_kept(works["id", "title"], works), tmp_path / name)
    again = read_documents(tmp_path / name, keep="all", labels=False)
    assert again["keywords", "abstract"].equals(works["keywords", "abstract"])
    assert again["_keep:abstract_inverted_index"][0] == works["_keep:abstract_inverted_index"][0]


def test_prose_that_training_would_miss_gets_a_warning(write, caplog):
    path = write(f'Title,Case for support\na,"{PROSE}"\n')
    read_documents(path, fields=["Title"])
    assert not caplog.messages
    read_documents(path)
    [message] = caplog.messages
    assert '"Case for support" of long text is unused' in message


def test_a_header_like_a_pattern_is_only_a_header(tmp_path):
    (tmp_path / "new.csv").write_text("title,^a.*$\nLasers,1\n")
    documents = read_documents(tmp_path / "new.csv", keep="all")
    assert documents.select("title", "_keep:^a.*$ (column 2)").rows() == [("Lasers", "1")]
