import logging

import polars as pl
from synthetic import ROOT
from typer.testing import CliRunner

from taxopath.cli.commands import app
from taxopath.studies.titles.paper import TABLES

EXAMPLES = ROOT / "examples"


def reproduce(paper, folder, options):
    files = EXAMPLES / "past.csv", "--taxonomy", EXAMPLES / "taxonomy.csv", "--test", EXAMPLES / "checked.csv"
    arguments = ["reproduce", paper, *files, "-o", folder, *options.split()]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_hmt_gives_its_estimate_first_and_can_report_without_training(tmp_path, caplog):
    caplog.set_level(logging.INFO, "taxopath")
    options = "--study 6 --budget 0.02 --set epochs=1 --set width=8 --set layers=1 --set vectors=lookup"
    assert "from 0 of 3 runs" in reproduce("hmt", tmp_path, f"{options} --no-training")
    assert "from 3 of 3 runs" in reproduce("hmt", tmp_path, options)
    estimate, *runs = [message for message in caplog.messages if "to do" in message or "trained in" in message]
    assert estimate.startswith("3 runs to do. Their training steps take at most 0.04 minutes")
    assert len(runs) == 3
    assert [file.name for file in tmp_path.glob("*.png")] == ["6-curves.png"]


def test_titles_takes_its_tables_folds_and_other_methods(tmp_path, monkeypatch):
    monkeypatch.setitem(TABLES, 1, TABLES[1]._replace(cells=TABLES[1].cells[:2]))
    assert "from 6 of 6 runs" in reproduce("titles", tmp_path, "--table 1 --folds 2 --beside knn --set neighbours=1")
    methods = pl.read_csv(tmp_path / "top-n.csv")["Method", "Settings"].rows()
    assert methods[1:] == [("linear", None), ("knn", "neighbours=1")]
