"""Ray, on real clusters that stay on loopback. The tests that need one share a cluster of two nodes."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from synthetic import collection

from taxopath import BatchClassifier, Classifier, TaxopathError, classify_on_ray, iter_documents, write_answers
from taxopath.distributed import files
from taxopath.distributed.cluster import LOCAL_NODE, on_loopback
from taxopath.distributed.folder import part_names, replacing_parts

ray = pytest.importorskip("ray")
pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="a cluster of two nodes needs POSIX"),
    # Ray leaves its own log files and processes to the collector.
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
    pytest.mark.filterwarnings("ignore:`.*` is deprecated:DeprecationWarning"),  # settings that Ray Data sets itself
]
COMMAND = [sys.executable, "-m", "taxopath", "predict"]
SECRET = "zqconfidentialzq"
LOOSELY = {"check_column_order": False, "check_row_order": False, "check_dtypes": False}


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray") / "model"
    model.save(folder)
    return folder


@pytest.fixture(scope="module")
def rows():
    documents, labels = collection(200, seed=1)
    frame = pl.DataFrame(documents).with_columns(pl.col("title") + f" {SECRET}", claimed=pl.Series(labels))
    return frame.with_row_index("id").with_columns(id=pl.format("P{}", "id"))


@pytest.fixture(scope="module")
def logs():
    with (
        TemporaryDirectory(dir="/tmp") as folder,
        patch.dict(os.environ, RAY_TMPDIR=folder),
    ):  # a socket's path is short
        yield Path(folder)


@pytest.fixture(scope="module")
def cluster(logs):
    with on_loopback():
        from ray.cluster_utils import Cluster

        nodes, on_termination = Cluster(shutdown_at_exit=False), signal.getsignal(signal.SIGTERM)
        try:
            nodes.add_node(num_cpus=1, **LOCAL_NODE)
            nodes.add_node(num_cpus=1, **LOCAL_NODE)
            ray.init(nodes.address, log_to_driver=False)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()
            signal.signal(signal.SIGTERM, on_termination)


def alone(saved, paths, output, reading=(), **options):
    """What one process writes."""
    model = Classifier.load(saved)
    batches = iter_documents(paths, taxonomy=model.taxonomy_, model_fields=model.fields_, labels=False, **dict(reading))
    write_answers((model.classify(batch, **options) for batch in batches), output)
    return output


def assert_holds_no_text(logs):
    found = [path for path in logs.rglob("*") if path.is_file()]
    assert any(path.name.startswith("worker-") for path in found)
    assert not [path for path in found if SECRET.encode() in path.read_bytes()]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_no_row_is_lost_or_doubled_when_a_worker_and_a_node_die(cluster, saved, rows, logs, tmp_path, caplog):
    paths = [tmp_path / name for name in ("long.csv", "long.parquet", "hinted.jsonl", "empty.csv", "twice.xlsx")]
    long = rows.drop("id").sample(100_000, with_replacement=True, seed=0)
    long.write_csv(paths[0])
    long.with_row_index("id").write_parquet(paths[1])
    rows.drop("id").with_columns(hint=pl.lit("B"), abstract=pl.lit(""), amount=1.5).write_ndjson(paths[2])
    rows.clear().write_csv(paths[3])
    write_answers(pl.concat([rows, rows.head(1).with_columns(title=pl.lit(""), abstract=pl.lit(""))]), paths[4])
    output = tmp_path / "answers"
    output.mkdir()
    for stale in ("part-00007.parquet", "part-00000.csv", "_SUCCESS"):
        (output / stale).write_text("earlier")

    reading, options = {"keep": "all", "check_column": "claimed"}, {"top_k": 2, "precision": 0.8, "group_by": 1}
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(classify_on_ray, paths, output, model=saved, reading=reading, **options)
        workers, deadline = set(), time.monotonic() + 300
        try:
            while len(workers) < 2:  # hold each worker while its long file is partly written
                assert not wait([job], 0.01).done, job.result()
                assert time.monotonic() < deadline
                for draft in output.glob(".*/files/.*/files/part-0000[01].*"):
                    worker = int((draft.parents[2] / f"{draft.name[:10]}.attempts").read_text())
                    os.kill(worker, signal.SIGSTOP)
                    workers.add(worker)
        finally:
            for worker in workers:
                os.kill(worker, signal.SIGKILL)
        assert (output / "part-00007.parquet").read_text() == "earlier"
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=True)
        tally = job.result()
    assert [message for message in caplog.messages if '"P0" (lines 2 and 202)' in message]
    assert names(output) == ["_SUCCESS", *(f"part-0000{n}.parquet" for n in range(5))]
    expected = pl.read_parquet(alone(saved, paths, tmp_path / "alone.parquet", reading, **options))
    assert_frame_equal(pl.read_parquet(output), expected, check_exact=True)
    assert tally == (200_401, (expected["panel"] == "").sum())
    assert expected["id"][200_000] == "200001"
    assert_holds_no_text(logs)


def test_the_command_names_a_bad_file_and_keeps_the_earlier_answers(cluster, saved, logs, tmp_path):
    (tmp_path / "bad.csv").write_text(f'title,abstract\na,b\n"{SECRET} "x,c\n')
    output = tmp_path / "answers"
    output.mkdir()
    (output / "part-00000.parquet").write_text("earlier")
    (output / "_SUCCESS").touch()
    line = [*COMMAND, "bad.csv", "-m", saved, "-o", output, "--ray", cluster.address]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert re.fullmatch(r"Error: \S+bad\.csv line 3: a cell has an unclosed quote.*\n", result.stderr)
    assert names(output) == ["_SUCCESS", "part-00000.parquet"]
    assert (output / "part-00000.parquet").read_text() == "earlier"
    assert_holds_no_text(logs)


def test_the_batch_callable_runs_in_a_pipeline(cluster, model, saved, rows):
    dataset = ray.data.from_arrow(rows.to_arrow()).map_batches(
        BatchClassifier, fn_constructor_kwargs={"model": saved, "keep": ["id"], "top_k": 2}, batch_size=64
    )
    assert_frame_equal(pl.DataFrame(dataset.take_all()), model.classify(rows, top_k=2).drop("title"), **LOOSELY)


def test_the_batch_callable_takes_any_batch_and_quotes_no_text(model, saved, rows):
    rows = rows.with_columns(abstract=pl.when(pl.col("id") != "P0").then("abstract"), note=1)
    classify, expected = BatchClassifier(saved, explain=True), model.classify(rows, explain=True)
    for batch in (rows.to_arrow(), rows.to_pandas(), {column.name: column.to_numpy() for column in rows}):
        answers = pl.DataFrame(classify(batch))
        assert answers.columns == [*expected.columns[2:], *rows.columns[:-1], "note_input"]
        assert_frame_equal(answers[expected.columns], expected)
    with pytest.raises(TaxopathError, match="ArrowInvalid") as error:  # whose own message quotes the cell
        classify({"title": [1, SECRET]})
    assert SECRET not in str(error.value)
    assert error.value.__suppress_context__
    with pytest.raises(TaxopathError, match='no column "year" to keep'):
        BatchClassifier(saved, keep="year")(rows.to_arrow())


def works(*line):
    return shutil.which(line[0]) and subprocess.run(line, capture_output=True).returncode == 0


def test_a_local_cluster_contacts_nothing_but_loopback(saved, rows, logs, tmp_path):
    """It runs with no network at all, so that a change in Ray could do no harm."""
    offline = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    traced = ["strace", "-f", "--seccomp-bpf", "-e", "trace=bind,connect,sendto,sendmmsg,execve", "-s", "200"]
    if not works(*offline, *traced, "true"):
        pytest.skip("needs strace, ip and network namespaces")
    path, output = tmp_path / "a.csv", tmp_path / "answers"
    rows.drop("id").rename({"abstract": "Body"}).write_csv(path, separator=";")
    options = ["--explain", "--hint", "B", "--keep", "claimed", "--field", "abstract=Body", "--ray", "local"]
    line = [*offline, *traced, "-o", tmp_path / "trace", *COMMAND, path, "-m", saved, "-o", output]
    result = subprocess.run([*line, *options], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("", f"Wrote 200 rows to {output}.\n")

    trace = (tmp_path / "trace").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', trace))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1"}
    assert not re.search(r"htons\((53|9090|8265)\)|dashboard\.py", trace)
    reading = {"keep": "claimed", "fields": ["abstract=Body"]}
    expected = alone(saved, path, tmp_path / "alone.parquet", reading, explain=True, hints="B")
    assert_frame_equal(pl.read_parquet(output), pl.read_parquet(expected), check_exact=True)
    assert_holds_no_text(logs)


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_parts_in_other_formats_are_one_process_s_bytes(saved, rows, tmp_path, kind):
    paths = [tmp_path / "a.csv", tmp_path / "b.parquet"]
    rows.write_csv(paths[0])
    rows.drop("id").with_columns(claimed=1, late=0.5).write_parquet(paths[1])
    reading, output = {"keep": "all"}, tmp_path / f"answers.{kind}"
    with patch.multiple(files, connected=nullcontext, each_result=lambda work, items: (work(item) for item in items)):
        classify_on_ray(paths, output, model=saved, reading=reading, explain=True)
    first, second = (path.read_bytes() for path in sorted(output.glob("part-*")))
    expected = alone(saved, paths, tmp_path / f"alone.{kind}", reading, explain=True).read_bytes()
    assert first + (second.partition(b"\n")[2] if kind == "csv" else second) == expected


def test_a_worker_loads_the_model_once_and_gives_up_on_a_deadly_file(saved, rows, tmp_path):
    rows.write_csv(tmp_path / "a.csv")
    part = partial(files._Part, tmp_path / "a.csv", tmp_path / "part-00000.csv")
    work = files._Classify(saved, Classifier.load(saved).describe()["version"], {}, {})
    with patch.object(Classifier, "load", wraps=Classifier.load) as load:
        assert [files._attempt(work, part()).n_rows for _ in range(files.ATTEMPTS + 1)] == [200] * 6
    assert load.call_count == 1
    assert "another version" in files._attempt(files._Classify(saved, "0", {}, {}), part())
    part().attempts.write_text("1\n" * files.ATTEMPTS)
    assert "a.csv: 5 workers died on this file" in files._attempt(work, part())


def test_an_unfinished_folder_has_no_marker(tmp_path):
    def write(output, *, fails):
        with replacing_parts(output, ["part-00000.csv"], []) as drafts:
            (drafts / "part-00000.csv").touch()
            assert names(output) == [drafts.parent.name]
            if fails:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "new", fails=True)
    assert names(tmp_path) == []
    write(tmp_path / "new", fails=False)
    assert names(tmp_path / "new") == ["_SUCCESS", "part-00000.csv"]
    assert part_names(Path("a.TSV"), 100_001)[::100_000] == ["part-000000.tsv", "part-100000.tsv"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"paths": "-"}, "as files"),
        ({"paths": "missing.csv"}, "no such file"),
        ({"output": "answers.pdf"}, "none, for Parquet"),
        ({"output": "no/answers"}, "no folder"),
        ({"output": "in/a.csv"}, "this is a file"),
        ({"output": "in"}, "holds an input"),
        ({"output": "."}, "holds in\\."),
        ({"top_k": 0}, "top_k"),
        ({"hints": "Z"}, "Z"),
        ({"address": "ray://127.0.0.1"}, "HOST:PORT"),
        ({"address": "127.0.0.1"}, "HOST:PORT"),
        ({}, "No Ray cluster answers at 127"),
    ],
)
def test_bad_input_is_refused_before_any_cluster_is_joined(saved, rows, tmp_path, monkeypatch, changes, message):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    rows.write_csv("in/a.csv")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        given = {"paths": "in/a.csv", "output": "answers", "address": f"127.0.0.1:{closed.getsockname()[1]}"}
        with pytest.raises(TaxopathError, match=message):
            classify_on_ray(model=saved, **given | changes)
    assert names(tmp_path) == ["in"]
