"""The database of reviews: its format, undo, and what a kill or a failing disk leaves of it."""

import json
import os
import random
import shutil
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import polars as pl
import pytest
from serving import serve, until
from synthetic import ROOT, clear

from taxopath import Classifier, TaxopathError
from taxopath.server.review.database import Author, Database
from taxopath.server.review.suggestions import Suggestions

MODELS = ROOT / "tests" / "models"
ROWS = pl.DataFrame({"title": ["Laser pulses in optical fibres"] * 3000})


def codes(database, review=1):
    return {d["row"]: d["code"] for d in database.decisions(review) if d["code"]}


@pytest.mark.parametrize("fixture", sorted(MODELS.glob("reviews-*.sqlite")), ids=lambda file: file.stem)
def test_a_database_of_each_format_opens_with_the_same_decisions(fixture, tmp_path):
    expected = json.loads(fixture.with_suffix(".json").read_text(encoding="utf-8"))
    database = Database(shutil.copyfile(fixture, tmp_path / fixture.name))
    assert database.reviews() == expected["reviews"]
    assert database.decisions(1) == expected["decisions"]
    suggestions = Suggestions(Classifier.load(MODELS / "format-1"), database.documents)
    rows = [suggestions.row(database.review(1), row) for row in range(len(expected["cells"]))]
    assert [row["cells"] for row in rows] == expected["cells"]
    assert [[row["answer"][key] for key in ("id", "given", "checked")] for row in rows] == expected["read"]
    assert database.undo(1, expected["undo"]["step"]) == 1
    assert codes(database)[expected["undo"]["row"]] == expected["undo"]["code"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 2", "are in format 2, and this version of Taxopath reads format 1. Upgrade"),
        ("PRAGMA application_id = 0", "not a database of Taxopath's reviews"),
        (b"id,title\n" * 100, "not a database of Taxopath's reviews"),
        ((MODELS / "reviews-1.sqlite").read_bytes()[:6000], "cannot be used"),
    ],
    ids=["later", "foreign", "text", "truncated"],
)
def test_a_later_or_foreign_file_is_refused_and_left_alone(tmp_path, change, message):
    file = shutil.copyfile(MODELS / "reviews-1.sqlite", tmp_path / "reviews.sqlite")
    if isinstance(change, bytes):
        file.write_bytes(change)
    else:
        with closing(sqlite3.connect(file)) as db:
            db.execute(change)
    before = file.read_bytes()
    with pytest.raises(TaxopathError, match=message):
        Database(file)
    assert file.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("exists", [False, True])
def test_only_its_owner_may_read_it(tmp_path, exists):
    file = tmp_path / "reviews.sqlite"
    if exists:
        file.touch(0o644)
    database = Database(file)
    assert (database.reviews(), file.exists()) == ([], exists)
    database.add("round.csv", ROWS)
    assert file.stat().st_mode & 0o777 == 0o600
    with database.scratch() as folder:
        assert folder.parent.stat().st_mode & 0o777 == 0o700


def test_undo_agrees_with_a_stack_for_each_row(tmp_path):
    rng, database = random.Random(0), Database(tmp_path / "reviews.sqlite")
    review, stacks, steps = database.add("round.csv", ROWS), [[(None, "")] for _ in range(4)], []
    for turn in range(150):
        kind, code = rng.random(), rng.choice([str(turn), str(turn), ""])
        if kind < 0.45 and steps:
            step = rng.choice(steps[-4:])
            undone = [stack.pop() for stack in stacks if stack[-1][0] == step]
            assert database.undo(review, step) == len(undone)
        elif kind < 0.9:
            row = rng.randrange(4)
            revision = next((d["revision"] for d in database.decisions(review) if d["row"] == row), 0)
            steps.append(database.decide(review, (row, code, ""), revision, Author("person", "")))
            stacks[row].append((steps[-1], code))
        elif step := database.decide_open(review, [(row, "all", "") for row in range(4)], Author("model", ""))[0]:
            steps.append(step)
            for stack in stacks:
                stack += [(step, "all")] * (not stack[-1][1])
        assert codes(database) == {row: stack[-1][1] for row, stack in enumerate(stacks) if stack[-1][1]}


@pytest.mark.skipif(sys.platform != "linux", reason="limits a running process")
def test_decisions_stay_whole_when_writes_fail_and_when_the_server_is_killed(model, tmp_path):
    import resource

    model.save(tmp_path / "model")
    file, confirmed = tmp_path / "reviews.sqlite", {}

    def decide(row):
        reply = client.put(f"/1/rows/{row}", json={"code": "B.2", "revision": 0})
        if reply.is_success:
            confirmed[row] = "B.2"
        return reply

    def keep(work):
        with suppress(httpx.TransportError):
            work()

    def endless_upload():
        yield b"title\n" + b"a cure that nobody may hear of\n" * 1000
        until(lambda: server.process.poll() is not None)

    with (
        serve(tmp_path / "model", "--database", file) as server,
        httpx.Client(base_url=f"{server.url}/v1/reviews", trust_env=False, timeout=60) as client,
    ):
        uploads = f"{server.url}/v1/reviews?name=round.csv"
        client.post(uploads, content=pl.DataFrame({"title": [clear("A")] * 3000}).write_csv())
        decide(0)
        unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        for limit in (0, 5000, file.stat().st_size):  # no journal, a part of it, and no room to grow
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (limit, unlimited[1]))
            failed = [
                client.post("/1/acceptances", json={"precision": 0.8}),
                client.post(uploads, content="title\n" + os.urandom(50_000).hex()),
                next(reply for row in range(len(confirmed), 3000) if not (reply := decide(row)).is_success),
            ]
            assert [reply.status_code for reply in failed] == [507] * 3
            assert all("this was not saved" in reply.json()["error"] for reply in failed)
            assert codes(Database(file)) == confirmed
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)

        n_before = len(confirmed)
        with ThreadPoolExecutor(4) as pool:
            pool.submit(keep, lambda: client.post(uploads, content=endless_upload()))
            until(lambda: list(tmp_path.glob(".*/files/upload.csv")))
            for first in (1000, 2000):
                pool.submit(keep, lambda first=first: [decide(row) for row in range(first, first + 1000)])
            until(lambda: len(confirmed) > n_before + 20)
            journal, deadline = file.with_name(f"{file.name}-journal"), time.monotonic() + 5
            while not journal.exists() and time.monotonic() < deadline:  # aim at the middle of a write
                pass
            server.process.kill()

    database = Database(file)
    assert confirmed.items() <= codes(database).items()
    assert len(codes(database)) <= len(confirmed) + 2  # those whose replies were lost
    assert [review["n_rows"] for review in database.reviews()] == [3000]
    assert not list(tmp_path.glob(".*"))
    with closing(sqlite3.connect(file)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert not db.execute("SELECT id FROM steps EXCEPT SELECT step FROM decisions").fetchall()
