"""The command as users run it, each time in a new process."""

import io
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import polars as pl
import pytest
from synthetic import CASES, ROOT, clear, collection

from taxopath import Classifier, cli
from taxopath.cli import train
from taxopath.runtime import extras

EXAMPLES = ROOT / "examples"
COMMAND = [sys.executable, "-m", "taxopath"]
NEW_CODES = ["P01", "L01", "C02", "E02", "C01", "E01", "P02", "L02"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def run(*arguments, status=0, env=None, **options):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", env=os.environ | (env or {}), **options
    )
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def table(text):
    return pl.read_csv(io.StringIO(text), infer_schema=False)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli") / "model"
    return folder, run("train", EXAMPLES / "past.csv", "--taxonomy", EXAMPLES / "taxonomy.csv", "-o", folder)


@pytest.fixture(scope="module")
def folder(trained):
    return trained[0]


def test_train_shows_its_columns_and_how_often_it_is_right(trained):
    _, result = trained
    assert 'title from "title", keywords from "keywords", label from "label"' in result.stderr
    assert "learned from 72 rows" in result.stdout
    assert "On level 2 it is right for" in result.stdout


def test_a_pipe_gets_the_librarys_answers_as_csv(folder):
    answers = table(run("predict", EXAMPLES / "new.csv", "-m", folder, "--top-k", 2).stdout)
    expected = Classifier.load(folder).classify(pl.read_csv(EXAMPLES / "new.csv"), top_k=2)
    assert answers.columns == expected.columns
    assert answers["predicted"].to_list() == NEW_CODES
    assert answers["confidence"].cast(float).equals(expected["confidence"])


def test_a_spreadsheet_comes_back_with_its_own_columns(folder, tmp_path):
    result = run("predict", EXAMPLES / "new.csv", "-m", folder, "-o", tmp_path / "a.parquet", "--keep", "all")
    answers, new = pl.read_parquet(tmp_path / "a.parquet"), pl.read_csv(EXAMPLES / "new.csv")
    assert answers[new.columns].equals(new)
    assert (result.stdout, "Wrote 8 rows" in result.stderr) == ("", True)


def test_one_text_with_the_built_in_model():
    result = run("predict", "--text", "Magma beneath a volcano", "--hint", "GEO")
    assert table(result.stdout)["predicted"][0].startswith("GEO.EAR")
    assert "built-in model" in result.stderr
    assert json.loads(run("inspect", "--json").stdout)["nodes"] == 322


def test_standard_input_and_rows_without_text(folder):
    result = run("predict", "-", "-m", folder, input="id,title\na,\nb,Black holes in galaxies\n")
    assert table(result.stdout).select("id", "predicted").rows() == [("a", None), ("b", "P01")]
    assert "1 row got no answer" in result.stderr


def test_evaluate_prints_a_table_or_json(folder, tmp_path):
    pl.read_csv(EXAMPLES / "new.csv").with_columns(label=pl.Series(["P02", *NEW_CODES[1:]])).write_csv(
        tmp_path / "t.csv"
    )
    figures = json.loads(run("evaluate", tmp_path / "t.csv", "-m", folder, "--json").stdout)
    assert (figures["exact"], figures["micro_f1"], figures["levels"][0]["exact"]) == (0.875, 0.9375, 1)
    assert "0.875" in run("evaluate", tmp_path / "t.csv", "-m", folder).stdout


def test_settings_seed_and_validation_rows_reach_the_model(tmp_path):
    for seed, name in enumerate(("train", "valid")):
        documents, labels = collection(60, ["x > y", "z"], seed=seed)
        pl.DataFrame(documents).with_columns(label=pl.Series(labels)).write_ndjson(tmp_path / f"{name}.jsonl")
    options = "--valid", "valid.jsonl", "--set", "epochs=3", "--seed", 9, "--field", "title"
    run("train", "train.jsonl", "-o", "model", *options, cwd=tmp_path)
    model = Classifier.load(tmp_path / "model")
    facts = model.describe()
    assert (facts["settings"]["epochs"], facts["seed"], facts["validation_from"]) == (3, 9, "valid")
    assert (model.fields_, list(model.predict([clear("x > y")]))) == (["title"], ["x > y"])


def test_the_taxonomy_alone_is_enough(tmp_path):
    run("train", "--taxonomy", EXAMPLES / "taxonomy.csv", "-o", tmp_path, "--method", "linear")
    assert table(run("predict", "--text", "A course in optics", "-m", tmp_path).stdout)["predicted"][0] == "P02"


def test_names_alone_get_an_encoder_if_its_extra_is_there(monkeypatch, capsys):
    assert train._for_names_alone() == "best"
    monkeypatch.setitem(extras.EXTRAS, "embedding", ("no_such_module",))
    assert train._for_names_alone() == "linear"
    assert 'pip install ".[embedding]"' in capsys.readouterr().err


def test_chinese_files_give_the_same_model_in_any_locale_and_encoding(tmp_path):
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    taxonomy, answers = CASES / "taxonomies/id_pid.json", []
    for name, options, env in (("headers", [], ascii_locale), ("gbk", ["--encoding", "gbk"], None)):
        file, model = CASES / f"documents/chinese_{name}.csv", tmp_path / name
        run("train", file, "--taxonomy", taxonomy, "-o", model, *options, env=env)
        answers.append(run("predict", file, "-m", model, *options, env=env).stdout)
    assert answers[0] == answers[1]
    assert table(answers[0]).select("predicted", "predicted_name").row(0) == ("X0101", "河流泥沙")


def test_the_code_list_has_its_own_encoding(tmp_path):
    (tmp_path / "codes.csv").write_text("code,name,parent\nA,Grêle,\n", encoding="cp1252")
    arguments = "train", "--taxonomy", tmp_path / "codes.csv", "-o", tmp_path / "model", "--method", "linear"
    assert "--taxonomy-encoding" in run(*arguments, status=1).stderr
    run(*arguments, "--taxonomy-encoding", "cp1252")
    assert Classifier.load(tmp_path / "model").taxonomy_["A"].name == "Grêle"


FIELDS = CASES / "taxonomies/fields.csv"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", CASES / "labels/unknown_labels.csv", "--taxonomy", FIELDS], "unknown_labels.csv: 4 rows"),
        (["train", EXAMPLES / "new.csv"], "--label-column"),
        (["train", EXAMPLES / "past.csv", "--field", "aims"], 'no column "aims"'),
        (["train", EXAMPLES / "past.csv", "--set", "epochs"], "KEY=VALUE"),
        (["train", "--taxonomy", CASES / "taxonomies/orphan_parent.csv"], "orphan_parent.csv line 5"),
        (["train"], "nothing to learn from"),
    ],
)
def test_a_refused_training_leaves_the_earlier_model(folder, arguments, message):
    before = {file: file.read_bytes() for file in folder.iterdir()}
    result = run(*arguments, "-o", folder, status=1)
    assert message in result.stderr
    assert result.stderr.count("Error: ") == 1
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([CASES / "labels/bad_hints.csv"], 'bad_hints.csv line 3, column "hint": "P09"'),
        ([EXAMPLES / "new.csv", "--hint", "Q"], '"Q" is not in the taxonomy'),
        ([CASES / "documents/unclosed_quote.csv"], "line 3"),
        (["missing.csv"], "no such file"),
        ([EXAMPLES / "new.csv", "-m", EXAMPLES], "there is no model here"),
        (["answers.csv"], "overwrite an input"),
        ([], "either files of documents or --text"),
    ],
)
def test_a_refused_prediction_leaves_the_earlier_output(folder, tmp_path, arguments, message):
    (tmp_path / "answers.csv").write_text("title\nearlier\n")
    assert message in run("predict", "-m", folder, "-o", "answers.csv", *arguments, status=1, cwd=tmp_path).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["title\nearlier\n"]


def test_an_unforeseen_error_quotes_no_document(monkeypatch, capsys):
    def leak(*_, **__):
        raise RuntimeError("cannot parse 'a secret proposal'")

    monkeypatch.setattr(Classifier, "classify", leak)
    monkeypatch.setattr(cli.logging, "getLogger", lambda name: cli.logging.Logger(name))
    monkeypatch.setattr(sys, "argv", ["taxopath", "predict", "--text", "a secret proposal"])
    with pytest.raises(SystemExit, match="1"):
        cli._run()
    monkeypatch.undo()
    message = capsys.readouterr().err
    assert "RuntimeError" in message
    assert "secret" not in message


def test_help_loads_no_heavy_library():
    imports = run("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in modules
    assert modules.isdisjoint({"numpy", "polars", "numba"})


def on_a_terminal(*arguments):
    """What the terminal shows, and standard error."""
    ours, theirs = os.openpty()
    env, shown = os.environ | {"COLUMNS": "200"}, b""
    with subprocess.Popen([*COMMAND, *arguments], stdout=theirs, stderr=subprocess.PIPE, env=env, text=True) as process:
        os.close(theirs)
        with os.fdopen(ours, "rb", 0) as terminal, suppress(OSError):  # which is how Linux says that it has ended
            while part := terminal.read(10_000):
                shown += part
        said = process.stderr.read()
    assert process.returncode == 0, said
    return shown.decode(), said


@posix
def test_an_office_checks_routes_and_explains_a_round(folder, tmp_path):
    options = "--precision", "0.9", "--check", "own_code", "--group-by", "1", "--explain", "--keep", "own_code"
    arguments = "predict", EXAMPLES / "round.csv", "-m", folder, *options
    written = run(*arguments, "-o", tmp_path / "a.parquet")
    answers, documents = pl.read_parquet(tmp_path / "a.parquet"), pl.read_csv(EXAMPLES / "round.csv")
    expected = Classifier.load(folder).classify(documents, precision=0.9, check="own_code", group_by=1, explain=True)
    assert answers.equals(expected.with_columns(documents["own_code"]))
    assert answers["panel"].to_list() == [*"PLCEL", ""]
    assert "1 row got no panel" in written.stderr
    assert '"own_code": agrees 1, other branch 3, too general 1, unknown code 1.' in written.stderr

    shown, said = on_a_terminal(*arguments)
    lines = [" ".join(line.split()) for line in re.sub(r"\x1b\[[\d;]*m", "", shown).splitlines()]
    assert lines[10:14] == [
        "R3 Timing attacks on encryption keys C02 Computing > Security >99%",
        "panel Computing >99%",
        "check C01: other branch <1%",
        f"words {answers['words'][2]}",
    ]
    assert "check L20: unknown code" in lines
    assert lines[-3] == "panel (left for a person: the panel is too uncertain for 90 % precision)"
    assert "leaves out the columns of --keep" in said


def test_a_file_without_a_usual_label_header_is_told_its_choices(tmp_path):
    stderr = run("train", EXAMPLES / "round.csv", "-o", tmp_path / "model", status=1).stderr
    assert 'Give --label-column one of "own_code".' in stderr


@posix
def test_a_terminal_gets_a_table_in_which_text_stays_text(folder):
    shown, _ = on_a_terminal("predict", "-m", folder, "--text", "[red]Black holes[/red] \x1b]0;x\x07 in galaxies")
    assert "[red]Black holes[/red]" in shown
    assert "Physics > Astronomy" in shown
    assert "\x1b]" not in shown


@posix
def test_ctrl_c_ends_training_quietly_and_saves_nothing(tmp_path):
    documents, labels = collection(5000, signal=0.05)
    pl.DataFrame(documents).with_columns(label=pl.Series(labels)).write_csv(tmp_path / "past.csv")
    arguments = "train", "past.csv", "-o", "model", "--set", "epochs=1000"
    with subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert "past.csv" in process.stderr.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert [file.name for file in tmp_path.iterdir()] == ["past.csv"]


@posix
def test_a_reader_that_stops_early_causes_no_message(folder, tmp_path):
    (tmp_path / "new.csv").write_text("title\n" + "Black holes\n" * 20_000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "predict", tmp_path / "new.csv", "-m", folder], **pipes) as process:
        assert process.stdout.readline().startswith(b"id,title")
        process.stdout.close()
        assert process.stderr.read() == b""


@posix
def test_memory_stays_flat_when_the_file_grows_tenfold(folder, tmp_path):
    def peak(n_rows):
        file = tmp_path / "new.csv"
        pl.read_csv(EXAMPLES / "new.csv").drop("id").sample(n_rows, with_replacement=True, seed=0).write_csv(file)
        script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        arguments = "predict", file, "-m", folder, "-o", tmp_path / "answers.csv"
        return int(subprocess.check_output([sys.executable, "-c", script, *COMMAND, *arguments]))

    assert peak(1_000_000) < 1.3 * peak(100_000)
