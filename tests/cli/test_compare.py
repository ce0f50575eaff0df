import json
import os
import socket
import subprocess
import sys

import pytest
from synthetic import ROOT
from typer.testing import CliRunner

from taxopath import TaxopathError, read_documents
from taxopath.cli.commands import app
from taxopath.methods.classical import Knn

PAST = ROOT / "examples" / "past.csv"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compare(*arguments):
    return CliRunner().invoke(app, ["compare", str(PAST), *arguments])


def test_a_grid_with_folds_is_one_table_and_is_logged_in_the_working_folder(tmp_path):
    options = "--method", "linear", "--set", "epochs=1, 10", "--set", "epochs=3", "--folds", "2"
    header, _, *rows = compare(*options).stdout.partition("\n\n")[0].splitlines()
    assert header.split()[:5] == ["Method", "Validation", "Micro-F1", "Macro-F1", "Exact"]
    results = json.loads(compare(*options, "--json").stdout)["results"]
    assert [entry["settings"]["epochs"] for entry in results] == [1, 10, 3]
    for row, entry in zip(rows, results, strict=True):
        assert f"{entry['test']['micro_f1']:.3f} ±{entry['standard_errors']['micro_f1']:.3f}" in row
        assert ("*" in row) == entry["chosen"]
    assert len((tmp_path / "taxopath-runs" / "runs.jsonl").read_text().splitlines()) == 6


def test_a_failed_run_leaves_the_table_and_fails_the_command(monkeypatch, tmp_path):
    monkeypatch.setattr(Knn, "fit", None)
    result = compare("--method", "knn,linear", "--folds", "2", "--report", "methods.html")
    page = (tmp_path / "methods.html").read_text(encoding="utf-8")
    assert "failed and are left out: knn." in page
    assert "means over 2 folds" in page
    assert "\nlinear " in result.stdout
    assert isinstance(result.exception, TaxopathError)
    assert "2 runs failed, as said above: knn." in str(result.exception)


def test_weights_and_biases_gets_settings_and_figures_and_nothing_else(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("WANDB_")}
    env |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    env |= {f"WANDB_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "CACHE", "DATA")}
    command = "-m", "taxopath", "compare", PAST, "--method", "linear", "--set", "epochs=1,2", "--wandb", "trials"
    result = subprocess.run([sys.executable, *command], env=env, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    runs = list(tmp_path.glob("taxopath-runs/wandb/offline-run-*"))
    assert len(runs) == 2
    for run in runs:
        [sent] = [file.read_bytes() for file in run.glob("*.wandb")]
        assert all(word in sent for word in (b"trials", b"epochs", b"micro_f1"))
        private = [*read_documents(PAST)["title"], "past.csv", str(ROOT), str(tmp_path), "trained in"]
        assert [text for text in private if text.encode() in sent] == []
        assert len(host := socket.gethostname()) < 6 or host.encode() not in sent
        assert not list(run.glob("files/*"))
