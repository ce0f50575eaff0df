import json

import polars as pl
import pytest
from synthetic import collection
from typer.testing import CliRunner

from taxopath.cli.commands import app

DOCUMENTS, LABELS = collection(140, seed=5, signal=0.1)
ROWS = pl.DataFrame(DOCUMENTS).with_columns(label=pl.Series(LABELS))


@pytest.fixture(autouse=True)
def elsewhere(noisy_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noisy_model.save("model")


def evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", "-m", "model", *arguments])


def test_several_files_give_the_librarys_figures_and_a_report(noisy_model, tmp_path):
    ROWS[:50].write_csv("one.csv")
    ROWS[50:].write_parquet("two.parquet")
    result = evaluate("one.csv", "two.parquet", "--json", "--report", "report.html", "--mistakes", "2")
    assert json.loads(result.stdout) == noisy_model.evaluate(DOCUMENTS, LABELS)
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<article>") == 2
    assert ["AUROC" in evaluate("one.csv", *more).stdout for more in ([], ["--no-auroc"])] == [True, False]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS.drop("label"), "--label-column"),
        (ROWS.clear(), "the data has no rows"),
        (ROWS.with_columns(label=pl.Series([*LABELS[1:], "Z9"])), "line 141"),
    ],
)
def test_bad_data_leaves_no_figures_and_no_report(tmp_path, rows, message):
    rows.write_csv("rows.csv")
    result = evaluate("rows.csv", "--report", "report.html")
    assert message in str(result.exception)
    assert not result.stdout
    assert not (tmp_path / "report.html").exists()
