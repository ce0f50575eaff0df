"""Uploads, decisions and exports, through the routes that the page uses."""

import gzip
import io
import json
import logging
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import polars as pl
import pytest
from fastapi.testclient import TestClient
from synthetic import CASES, UNEVEN, clear, collection, tree

from taxopath import Classifier, TaxopathError, preview_file, read_documents
from taxopath.server.app import create_app
from taxopath.server.models import Serving
from taxopath.server.review import sheets

SECRET = "a cure that nobody may hear of"
#: Ids repeat, and the sheet's own `label` is what the applicants chose.
SHEET = pl.DataFrame(
    {
        "id": ["7", "7", "8", "9", "10"],
        "title": [clear("A"), clear("B.2"), clear("C.1"), clear("C.2"), ""],
        "label": ["A", "C.1", "C", "Z9", ""],
        "Remarks": ["=1+1", "<b>x</b>", "007", SECRET, "-"],
    }
)


@pytest.fixture
def serving(model, tmp_path):
    model.save(tmp_path / "model")
    return Serving(tmp_path / "model")


@pytest.fixture
def client(serving, tmp_path):
    (tmp_path / "data").mkdir()
    with TestClient(create_app(serving, tmp_path / "data" / "reviews.sqlite"), "http://localhost") as client:
        yield client


def send(client, content, name="round.csv", **options):
    content = content.write_csv() if isinstance(content, pl.DataFrame) else content
    return client.post("/v1/reviews", params={"name": name, **options}, content=content)


def upload(client, content=SHEET, name="round.csv", **options):
    reply = send(client, content, name, **options)
    assert reply.status_code == 201, reply.text
    return f"/v1/reviews/{reply.json()['id']}"


def decide(client, review, row, code, revision=0, reviewer="first"):
    return client.put(f"{review}/rows/{row}", json={"code": code, "revision": revision, "reviewer": reviewer})


def decided(client, review, *keys):
    decisions = client.get(f"{review}/decisions").json()["decisions"]
    return {d["row"]: tuple(d[key] for key in keys or ("code", "chosen_by")) for d in decisions if d["code"]}


def workbook(**rows_by_sheet):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in rows_by_sheet.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def test_the_queue_and_a_row_hold_the_librarys_answers(client, model):
    review = upload(client, check_column="label")
    queue = client.get(review).json()
    expected = model.classify(SHEET, check="label", group_by=1)
    assert queue["rows"] == expected.select(list(queue["rows"])).to_dict(as_series=False)
    assert queue["rows"]["verdict"] == ["agrees", "other branch", "too general", "unknown code", ""]
    assert (queue["groupings"], queue["panels"]["B.1.1"]) == (["1", "2", "3"], ["B", "Name B"])
    assert client.get(review, params={"group_by": 2}).json()["rows"]["panel"] == ["A", "B.2", "C.1", "C.2", ""]

    row = client.get(f"{review}/rows/1").json()
    assert row["answer"] == model.classify(SHEET[1], check="label", top_k=5, explain=True, levels=True).row(
        0, named=True
    )
    assert (row["line"], row["cells"]) == (3, SHEET.row(1, named=True))


@pytest.mark.parametrize("file", sorted((CASES / "documents").iterdir()), ids=lambda file: file.name)
def test_every_kind_of_file_is_read_as_the_preview_offers(client, model, file):
    options = {"encoding": "gb18030" if "gbk" in file.name else "utf-8"}
    seen = send(client, file.read_bytes(), file.name, preview=True, **options).json()
    if file.name == "unclosed_quote.csv":
        assert seen["error"].startswith("unclosed_quote.csv line ")
        return
    [sheet] = seen["sheets"]
    fields = [f"{name}={sheet['roles'][name] or ''}" for name in model.fields_]
    queue = client.get(upload(client, file.read_bytes(), file.name, field=fields, **options)).json()
    expected = read_documents(file, model_fields=model.fields_, labels=False, **options)
    assert queue["rows"]["id"] == expected["id"].to_list()
    assert queue["n_rows"] == sheet["n_rows"] == len(expected)


def test_the_preview_shows_sheets_and_columns_that_need_a_choice(client, tmp_path):
    rows = [["Call"], ["Title", "Project Title", "Goals", "Score", "Choice"], ["x", "y", clear("A") * 3, 1, "Name B.2"]]
    content = workbook(Notes=[["Read me"], ["first"]], Round=rows)
    notes, own = send(client, content, "call.xlsx", preview=True).json()["sheets"]
    assert (notes["sheet"], notes["n_rows"], notes["columns"]) == ("Notes", 2, {})
    assert own["roles"] == {"id": None, "title": "Title", "abstract": None, "hint": None, "check": "Choice"}
    assert own["columns"]["Goals"] == clear("A") * 3
    assert not any((tmp_path / "data").iterdir())

    chosen = {"sheet": "Round", "field": ["title=Title", "abstract=Goals"], "check_column": "Choice"}
    rows = client.get(upload(client, content, "call.xlsx", **chosen)).json()["rows"]
    assert (rows["predicted"], rows["checked"]) == (["A"], ["B.2"])


@pytest.mark.parametrize(
    ("header", "cell", "offered"), [("Applicant's code", "11", True), ("Choice", "01", True), ("Score", "11", False)]
)
def test_numbers_are_offered_as_codes_only_with_a_telling_header_or_a_leading_zero(tmp_path, header, cell, offered):
    (file := tmp_path / "call.csv").write_text(f"title,{header}\nx,{cell}\n")
    [sheet] = preview_file(file, taxonomy=tree("01", "11"), model_fields=["title"], most_rows=9, most_bytes=999)
    assert sheet["roles"]["check"] == (header if offered else None)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "标题\n激光".encode("gbk"),
            "a.csv: this is not utf-8 text. Choose the encoding in which it was saved.",
        ),
        ("a.xlsx", workbook(A=[["title"], ["x"]], B=[["title"], ["y"]]), '"A" and "B" are filled. Choose a sheet'),
        ("a.csv", f"title,Goals\nx,{SECRET * 9}", 'column "Goals" of long text is unused. Choose the columns to read.'),
        ("a.csv", "title,Project Title\nx,y", "could each be the title. Choose the columns to read."),
        ("a.csv", "title,hint\nx,Q", 'a.csv line 2, column "hint": "Q" is not in the taxonomy'),
        ("C:\\calls\\a.docx", SECRET, "a.docx: .docx files cannot be read."),
        ("../../a.xlsx", SECRET, "a.xlsx: this is not a whole .xlsx workbook"),
        ("a.csv", "", "a.csv: there are no documents."),
        ("a.csv", "title,abstract\n", "a.csv: there are no documents."),
        ("a.csv", "title\n" + "x\n" * 11, "a.csv: there are more than 10 rows."),
    ],
    ids=range(10),
)
def test_a_reading_problem_is_told_in_the_pages_words(client, tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(sheets, "MAX_ROWS", 10)
    reply = send(client, content, name)
    assert reply.status_code == 422
    assert message in reply.json()["error"]
    assert not any(text in reply.text for text in ("--", SECRET, str(tmp_path)))
    assert not any((tmp_path / "data").iterdir())


def test_warnings_reach_the_page_and_odd_sheets_come_back_whole(client):
    assert send(client, SHEET).json()["warnings"] == [
        'round.csv: 1 id is on more than one row, such as "7" (lines 2 and 3). Every row is kept.'
    ]
    sheet = pl.DataFrame({"title": ["x"], "all": ["y"], "hint": ["Q"], "_line": ["z"], "confidence": ["high"]})
    review = upload(client, gzip.compress(sheet.write_csv().encode()), "第一轮.CSV.gz", hint_column="")
    reply = client.get(f"{review}/export", params={"format": "jsonl"})
    assert list(json.loads(reply.text).items())[:5] == [
        *sheet[:, :4].row(0, named=True).items(),
        ("confidence_input", "high"),
    ]
    assert reply.headers["content-disposition"].endswith("''%E7%AC%AC%E4%B8%80%E8%BD%AE-reviewed.jsonl")


def test_of_two_people_at_one_row_only_one_is_stored(client):
    review, other = upload(client), upload(client)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: decide(client, review, 1, "B.3", reviewer=str(n)), range(8)))
    statuses = [reply.status_code for reply in replies]
    assert sorted(statuses) == [200] + [409] * 7
    [(reviewer, revision)] = decided(client, review, "reviewer", "revision").values()
    assert reviewer == str(statuses.index(200))

    assert decide(client, review, 1, "C.1; A", revision).status_code == 200
    assert decided(client, review, "code", "name") == {1: ("C.1; A", "Name C.1; Name A")}
    assert decided(client, other) == {}
    assert client.get(f"{review}/decisions", params={"since": revision + 1}).json()["decisions"] == []


def test_bad_requests_change_nothing(client):
    review = upload(client)
    replies = [
        decide(client, review, 0, "Z9"),
        decide(client, review, 0, "A; "),
        decide(client, review, 0, "A", reviewer="x" * 101),
        decide(client, review, -1, "A"),
        decide(client, review, 0, "A", 10**30),
        client.put(
            f"{review}/rows/0",
            content=r'{"code":"A","revision":0,"reviewer":"\ud800"}',
            headers={"content-type": "application/json"},
        ),
        client.post(f"{review}/acceptances", json={"precision": 90}),
        client.get(review, params={"group_by": "9"}),
        client.get(f"{review}/export", params={"format": "exe"}),
        decide(client, review, 5, "A"),
        decide(client, "/v1/reviews/9", 0, "A"),
        client.get("/static/..%2Froutes.py"),
    ]
    assert [reply.status_code for reply in replies] == [422] * 9 + [404] * 3
    assert all(reply.json()["error"] for reply in replies)
    assert decided(client, review) == {}


def test_accepting_takes_the_open_rows_that_meet_the_precision_and_can_be_undone(
    client, serving, noisy_model, tmp_path
):
    noisy_model.save(tmp_path / "model")
    serving.refresh()
    documents, labels = collection(200, seed=5, signal=0.1)
    sheet = pl.DataFrame(documents).with_columns(label=pl.Series(labels))
    answers = noisy_model.classify(sheet, precision=0.6, shorten=False, check="label").with_row_index()
    sure = answers.filter(pl.col("predicted") != "")
    undisputed = sure.filter(pl.col("verdict") != "other branch")
    assert 10 < len(undisputed) < len(sure) < 200

    review, (first, second) = upload(client, sheet, check_column="label"), undisputed["index"][:2]
    decide(client, review, first, "B.3")
    counted = client.post(f"{review}/acceptances", json={"precision": 0.6, "disputed": True, "preview": True}).json()
    assert (counted["n_rows"], counted["step"]) == (len(sure) - 1, None)
    step = client.post(f"{review}/acceptances", json={"precision": 0.6}).json()["step"]
    by_model = {row: (code, "model") for row, code in undisputed["index", "predicted"].rows()}
    assert decided(client, review) == by_model | {first: ("B.3", "person")}

    decide(client, review, second, "B.1", *decided(client, review, "revision")[second])
    assert client.delete(f"{review}/steps/{step}").json() == {"n_rows": len(undisputed) - 2}
    assert decided(client, review) == {first: ("B.3", "person"), second: ("B.1", "person")}
    refused = client.post(f"{review}/acceptances", json={"precision": 0.9999}).json()
    assert refused["n_rows"] == 0
    assert "to promise 99.99 % precision" in refused["note"]


@pytest.mark.parametrize("format", ["xlsx", "csv", "parquet", "jsonl"])
def test_an_export_trains_on_peoples_codes_only_and_can_be_uploaded_again(client, tmp_path, caplog, format):
    review = upload(client, check_column="label")
    decide(client, review, 1, "B.3")
    decide(client, review, 2, "C.1; A", reviewer="=second")
    client.post(f"{review}/acceptances", json={"precision": 0.8})
    file = tmp_path / f"export.{format}"
    file.write_bytes(client.get(f"{review}/export", params={"format": format}).content)

    with caplog.at_level(logging.WARNING):
        read = read_documents(file, taxonomy=UNEVEN, keep="all")
    assert read["label"].to_list() == ["", "B.3", "C.1; A", "", ""]
    assert "took only the codes that a person chose, and left out 2 others" in caplog.text
    assert read_documents(file, label_column="Final Code")["label"].to_list() == ["", "B.3", "C.1; A", "", ""]
    assert read_documents(file, label_column="label")["label"].to_list() == SHEET["label"].to_list()
    assert 'the labels are from "label", as asked, and not the decisions' in caplog.text
    (past := tmp_path / "past.csv").write_text("title,Officer's choice\nx,B.2\n")
    together = read_documents([past, file], label_column="Officer's choice")
    assert together["label"].to_list() == ["B.2", "", "B.3", "C.1; A", "", ""]

    table, guard = sheets.own_columns(read), "'" * (format == "csv")
    assert table[:, :4].equals(SHEET.with_columns(pl.col("Remarks").str.replace("^=", f"{guard}=")))
    assert table["final_code", "final_panel", "chosen_by", "chosen_by_name", "predicted"].rows() == [
        ("A", "A", "model", "", "A"),
        ("B.3", "B", "person", "first", "B.2"),
        ("C.1; A", "C", "person", f"{guard}=second", "C.1"),
        ("C.2", "C", "model", "", "C.2"),
        ("", "", "", "", ""),
    ]

    [seen] = send(client, file.read_bytes(), file.name, preview=True).json()["sheets"]
    assert seen["roles"]["check"] == "label"
    again = upload(client, file.read_bytes(), file.name)
    assert decided(client, again) == decided(client, review)
    file.write_bytes(client.get(f"{again}/export", params={"format": format}).content)
    assert read_documents(file, keep="all").drop("label").equals(read.drop("label"))


@pytest.mark.parametrize("asked", [None, "Final code"])
def test_a_sheets_own_column_for_final_codes_does_not_hide_the_decisions(client, tmp_path, asked):
    review = upload(client, SHEET.drop("label").with_columns(pl.lit("").alias("Final code")))
    decide(client, review, 1, "B.3")
    (file := tmp_path / "export.csv").write_bytes(client.get(f"{review}/export", params={"format": "csv"}).content)
    assert read_documents(file, label_column=asked)["label"].to_list() == ["", "B.3", "", "", ""]
    assert decided(client, upload(client, file.read_bytes(), file.name)) == decided(client, review)


def test_an_export_that_was_edited_by_hand(client, tmp_path):
    edited = SHEET.with_columns(
        final_code=pl.Series(["name b.2", "OLD", "C.1", "A", ""]),
        final_name=pl.lit("Old name"),
        chosen_by=pl.Series([" Person", "model", "", "me", "person"]),
    )
    reply = send(client, edited).json()
    assert reply["warnings"][-1].startswith("Left open: 2 rows with a final code")
    assert decided(client, f"/v1/reviews/{reply['id']}", "code", "name", "chosen_by") == {
        0: ("B.2", "Name B.2", "person"),
        1: ("OLD", "Old name", "model"),
    }
    edited.write_csv(file := tmp_path / "edited.csv")
    assert read_documents(file, taxonomy=UNEVEN)["label"].to_list() == ["B.2", "", "", "", ""]
    edited.drop("chosen_by").write_csv(file)
    with pytest.raises(TaxopathError, match='lost its column "chosen_by"'):
        read_documents(file)


def test_decisions_outlive_a_model_with_other_codes_and_fields(client, serving, tmp_path):
    review = upload(client, SHEET.with_columns(hint=pl.Series(["", "B", "", "", ""])), check_column="label")
    decide(client, review, 1, "B.3")
    before = client.get(review).json()["model_version"]
    documents, labels = collection(60, ["A", "X"])
    Classifier(tree("A", "X"), fields=["aims=abstract"]).fit(documents, labels).save(tmp_path / "model")
    serving.refresh()

    queue = client.get(review).json()
    assert queue["model_version"] != before
    assert (queue["rows"]["predicted"][0], queue["rows"]["verdict"][1]) == ("A", "unknown code")
    assert client.get(f"{review}/rows/0").json()["answer"]["words"]
    assert decided(client, review, "code", "name", "model") == {1: ("B.3", "Name B.3", before)}
    assert "B.3,Name B.3,,person,first" in client.get(f"{review}/export", params={"format": "csv"}).text
    assert decide(client, review, 0, "B.2").status_code == 422


def test_a_row_with_only_a_hint_and_a_model_of_plain_texts(client, serving, tmp_path):
    Classifier(UNEVEN).fit([clear("A"), clear("B.2")] * 20, ["A", "B.2"] * 20).save(tmp_path / "model")
    serving.refresh()
    sheet = pl.DataFrame({"Name": ["😀", ""], "Summary": [clear("B.2"), ""], "hint": ["", "C"]})
    review = upload(client, sheet, field=["title=Name", "abstract=Summary", "text="])
    first, second = (json.loads(client.get(f"{review}/rows/{row}").text, parse_constant=pytest.fail) for row in (0, 1))
    [span, *_] = first["answer"]["explanation"]
    assert first["texts"][span["field"]][span["start"] : span["end"]] == span["text"]
    assert (first["answer"]["predicted"], second["answer"]["predicted"]) == ("B.2", "C")


def test_a_deleted_upload_leaves_nothing_behind(client, tmp_path):
    kept, review = upload(client, "title\nx"), upload(client, SHEET, f"{SECRET}.csv")
    decide(client, kept, 0, "A")
    decide(client, review, 0, "A", reviewer=SECRET)
    client.get(f"{review}/export")
    [file] = (tmp_path / "data").iterdir()
    assert (file.read_bytes().count(SECRET.encode()) > 1, file.read_bytes().count(b"PAR1")) == (True, 4)

    assert client.delete(review).status_code == 204
    assert list((tmp_path / "data").iterdir()) == [file]
    assert (file.read_bytes().count(SECRET.encode()), file.read_bytes().count(b"PAR1")) == (0, 2)
    assert [client.get(review + end).status_code for end in ("", "/rows/0", "/decisions", "/export")] == [404] * 4
    assert [(own["name"], own["n_decided"]) for own in client.get("/v1/reviews").json()["reviews"]] == [
        ("round.csv", 1)
    ]
    assert upload(client) != review  # a page that is still open must not write into another upload
