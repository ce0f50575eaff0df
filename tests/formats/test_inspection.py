import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from taxopath import Classifier, TaxopathError, inspect_file
from taxopath.cli.commands import app

CASES = Path(__file__).parent.parent / "cases"
FIELDS = CASES / "taxonomies" / "fields.csv"
BROKEN = {"orphan_parent.csv", "skos_cycle.ttl", "chinese_gbk.csv", "unclosed_quote.csv", "level_gap.csv"}


@pytest.mark.parametrize("path", sorted(p for p in CASES.glob("*/*") if p.name not in BROKEN), ids=lambda p: p.name)
def test_code_lists_are_told_from_documents(path):
    report = inspect_file(path)
    assert report["kind"] == ("taxonomy" if path.parent.name == "taxonomies" else "documents")
    assert json.loads(json.dumps(report)) == report


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("code,title\nA,Arts\nA1,Dance\n", "taxonomy"),
        ("code,name,description\nA,Arts,All of them\n", "taxonomy"),
        ("A,Arts\nA1,Dance\n", "taxonomy"),
        ("code,title\nA,Moss walls\nA,Ice lenses\n", "documents"),
        ("id,description,label\n1,We grow moss.,A\n", "documents"),
        ("Moss walls\nIce lenses\n", "documents"),
    ],
)
def test_headers_that_both_kinds_have(tmp_path, text, kind):
    (path := tmp_path / "file.csv").write_text(text)
    assert inspect_file(path)["kind"] == kind


def test_a_broken_code_list_is_refused_as_one():
    with pytest.raises(TaxopathError, match='the parent "G02"'):
        inspect_file(CASES / "taxonomies" / "orphan_parent.csv")


def test_documents(tmp_path):
    rows = ["1,Moss,2020,P0101; P02,P", "2,?,2020,M,", f"3,{'long ' * 60},2021,,", *["4,Ice,2021,Lasers,"] * 4]
    (path := tmp_path / "past.csv").write_text("\n".join(["ID,Title,Year,Label,Hint", *rows]))
    report = inspect_file(path, taxonomy=FIELDS)
    columns = {"id": ["ID"], "title": ["Title"], "hint": ["Hint"], "label": ["Label"]}
    assert report["tables"] == [{"source": str(path), "columns": columns, "unused": ["Year"]}]
    assert {name: n for name, n in report.items() if name.startswith("n_")} == {
        "n_rows": 7,
        "n_without_text": 1,
        "n_with_hint": 1,
        "n_labelled": 6,
        "n_with_several_labels": 1,
    }
    assert report["first_rows"][0] == {
        "line": 2,
        "cells": {"id": "1", "title": "Moss", "label": "P0101; P02", "hint": "P"},
    }
    assert [len(row["cells"]["title"]) for row in report["first_rows"]] == [4, 1, 200, 3, 3]
    assert report["taxonomy"]["levels"] == [
        {"level": 1, "n_nodes": 3, "n_used": 2, "n_rows": 6},
        {"level": 2, "n_nodes": 7, "n_used": 2, "n_rows": 5},
        {"level": 3, "n_nodes": 7, "n_used": 1, "n_rows": 5},
    ]
    used = {node["code"]: node["n_rows"] for node in report["taxonomy"]["nodes"] if node["n_rows"]}
    assert used == {"M": 1, "P": 5, "P01": 5, "P0101": 5, "P02": 1}
    assert report["thin_nodes"] == ["M", "P02"]
    assert len(report["empty_nodes"]) == 12


def test_the_tree_that_labels_give():
    assert inspect_file(CASES / "labels" / "paths.csv")["taxonomy"]["n_nodes"] == 8


def test_documents_without_labels():
    path = CASES / "documents" / "scopus.csv"
    assert inspect_file(path)["taxonomy"] is None
    assert len(inspect_file(path, taxonomy=FIELDS)["empty_nodes"]) == 17


def shown(*arguments):
    result = CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_the_command_shows_columns_rows_and_tree():
    path = CASES / "labels" / "level_columns.csv"
    text = shown(path, "--taxonomy", FIELDS)
    for part in [
        '"Level 1", "Level 2" and "Level 3"',
        "7 rows: 6 labelled.",
        "Creaking floors",
        "\n  P01  Optics  (2)\n",
    ]:
        assert part in text
    assert "8 nodes with no examples: M01, M0101, M0102, M0201, P0102, S0102, S02 and S03." in text
    assert json.loads(shown(path, "--taxonomy", FIELDS, "--json")) == inspect_file(path, taxonomy=FIELDS)


def test_the_command_shows_a_code_list():
    assert shown(FIELDS) == shown("--taxonomy", FIELDS)
    assert "a code list of 17 nodes" in shown(FIELDS)


def test_a_large_tree_is_shown_to_the_depth_that_fits(tmp_path):
    (path := tmp_path / "codes.csv").write_text("\n".join(["code", "A", *(f"A{n:03}" for n in range(300))]))
    assert shown(path).endswith("\nA\n\nThis is the top of the tree; --json lists every node.\n")


def test_users_text_stays_text(tmp_path):
    (path := tmp_path / "past.csv").write_text("title,label,[/x]\n[red]Moss\x1b[2J,[bold]A\x1b]0;x,\n")
    text = shown(path)
    assert "\x1b" not in text
    assert [part in text for part in ("[red]Moss", "[bold]A", "[/x]")] == [True] * 3


def test_the_command_shows_a_model(tmp_path):
    Classifier().fit(["laser light", "malaria fever"] * 20, ["Physics > Optics", "Medicine"] * 20).save(tmp_path / "m")
    text = shown(tmp_path / "m")
    assert "Method: linear" in text
    assert text.endswith("\nMedicine\nPhysics\n  Optics\n")
    assert json.loads(shown(tmp_path / "m", "--json"))["taxonomy"]["n_nodes"] == 3
