"""`predict` on inputs of many batches, and when it is cut short."""

import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest
from synthetic import collection

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and limits")
COMMAND = [sys.executable, "-m", "taxopath", "predict"]


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("streaming")
    model.save(folder / "model")
    rows = pl.DataFrame(collection(500, seed=1)[0]).sample(60_000, with_replacement=True, seed=0).with_row_index("id")
    rows.write_csv(folder / "long.csv")
    rows.write_parquet(folder / "long.parquet")
    rows.write_ndjson(folder / "long.jsonl")
    return folder


def test_every_format_gives_the_library_s_answers(model, folder, tmp_path):
    inputs = [folder / f"long.{kind}" for kind in ("csv", "parquet", "jsonl")]
    line = [*COMMAND, *inputs, "-m", folder / "model", "-o", tmp_path / "a.parquet"]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    assert pl.read_parquet(tmp_path / "a.parquet").equals(pl.concat([model.classify(pl.read_parquet(inputs[1]))] * 3))
    assert "60,000 ids are on more than one row" in result.stderr


@pytest.mark.parametrize(
    ("stop", "name"), [(signal.SIGINT, "a.parquet"), (signal.SIGINT, "a.xlsx"), (signal.SIGKILL, "a.csv")]
)
def test_stopping_midway_keeps_the_earlier_output(folder, tmp_path, stop, name):
    output = tmp_path / name
    output.write_text("earlier")
    line = [*COMMAND, "-", "-m", folder / "model", "-o", output]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write((folder / "long.csv").read_bytes())
        process.stdin.flush()
        while not list(tmp_path.glob(".*/files/*")):  # answers are written before the input has ended
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.wait(60) == (130 if stop == signal.SIGINT else -stop)
        assert process.stderr.read().strip() == b""
    assert output.read_text() == "earlier"
    assert [path for path in tmp_path.iterdir() if stop == signal.SIGINT or path.name[0] != "."] == [output]
