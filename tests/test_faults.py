"""Kills, full disks and races leave the earlier model and the earlier output whole."""

import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from saved import DOCUMENTS, unpacked
from synthetic import UNEVEN, collection

from taxopath import Classifier, TaxopathError, storage, write_answers

FORMATS = ["csv", "tsv", "jsonl", "parquet", "xlsx"]
FILE_CALLS = {"open", "write", "flush", "close", "__exit__", "fsync", "mkdir", "rename", "replace", "unlink", "rmdir"}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def after_each_kill(work, folder):
    """Run `work` once. Then put `folder` into every state that it had before or after any call on a file, which is
    what a kill there leaves: no buffer is flushed, no handler runs and no lock is held."""
    states, lock = [], threading.Lock()

    def look(frame, event, call):
        if event.startswith("c_") and call.__name__ in FILE_CALLS and not isinstance(call.__self__, str):
            with lock, suppress(FileNotFoundError):  # another thread's call is under way
                if (state := contents(folder)) not in states:
                    states.append(state)

    threading.setprofile(look)
    sys.setprofile(look)
    try:
        work()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    assert len(states) > 8
    for state in states:
        shutil.rmtree(folder)
        folder.mkdir()
        for path, content in sorted(state.items()):
            (folder / path).mkdir() if content is None else (folder / path).write_bytes(content)
        yield


def drafts(folder):
    return [path for path in folder.glob("**/.taxopath-*/*/**/*") if path.is_file()]


def version(folder):
    return Classifier.load(folder).describe()["version"]


@contextmanager
def files_limited_to(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two different models, the older first."""
    parent = tmp_path_factory.mktemp("pair")
    return [Classifier.load(unpacked("linear", parent)), Classifier(UNEVEN).fit(*collection(70))]


@pytest.fixture(scope="module")
def answers(pair):
    return pair[0].classify(collection(300, signal=0.2)[0], top_k=3)


@pytest.mark.parametrize("before", ["nothing", "an empty folder", "a model"])
def test_a_killed_save_leaves_the_old_model_or_the_new(pair, tmp_path, before):
    (old, new), folder, found = pair, tmp_path / "model", []
    {"nothing": lambda: None, "an empty folder": folder.mkdir, "a model": lambda: old.save(folder)}[before]()
    for _ in after_each_kill(lambda: new.save(folder), tmp_path):
        found.append(version(folder) if (folder / storage.MANIFEST).exists() else None)
        assert before != "nothing" or found[-1] or not folder.exists()
        old.save(folder)
        assert len(list(folder.glob("[!.]*"))) == 5
        assert not drafts(tmp_path)
    first, last = old.describe()["version"] if before == "a model" else None, new.describe()["version"]
    assert found == [first] * found.index(last) + [last] * found.count(last)


def test_a_killed_training_resumes_to_the_same_model(tmp_path):
    def train():
        settings = {"features": "lsa", "topics": 4, "terms": 50}
        model = Classifier(UNEVEN, "knn", settings=settings, n_jobs=1)
        return model.fit(*collection(35), checkpoints=tmp_path / "checkpoints").predict_proba(DOCUMENTS).tolist()

    expected = train()
    Classifier.clear_checkpoints(tmp_path / "checkpoints")
    for _ in after_each_kill(train, tmp_path):
        assert train() == expected
        Classifier.clear_checkpoints(tmp_path / "checkpoints")
        assert not drafts(tmp_path)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_killed_prediction_leaves_the_old_answers_or_all_the_new(answers, tmp_path, kind):
    file, found = tmp_path / f"answers.{kind}", []
    file.write_bytes(b"earlier")
    for _ in after_each_kill(lambda: write_answers(answers[:6].iter_slices(2), file), tmp_path):
        found.append(file.read_bytes())
        assert list(tmp_path.glob("[!.]*")) == [file]
        write_answers(answers[:1], tmp_path / "other.csv")
        assert not drafts(tmp_path)
    assert found[-1] != b"earlier"
    assert set(found) == {b"earlier", found[-1]}


@pytest.mark.parametrize("limit", [0, 300, 5000, 500_000])
def test_a_save_on_a_full_disk_leaves_the_old_model(pair, tmp_path, limit):
    pair[0].save(tmp_path / "model")
    before = contents(tmp_path)
    for name in ("model", "new"):
        with pytest.raises(TaxopathError, match="not saved: File too large"), files_limited_to(limit):
            pair[1].save(tmp_path / name)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("n_batches", [1, 30])
def test_a_prediction_on_a_full_disk_leaves_the_old_answers(answers, tmp_path, kind, n_batches):
    file = tmp_path / f"answers.{kind}"
    write_answers(answers.iter_slices(300 // n_batches), file)
    before = contents(tmp_path)
    for limit in (0, 1000, file.stat().st_size // 2, file.stat().st_size - 30):
        with pytest.raises(TaxopathError, match="cannot be written"), files_limited_to(limit):
            write_answers(answers.iter_slices(300 // n_batches), file)
        assert contents(tmp_path) == before


@pytest.mark.parametrize("n_read", range(1, 5))
def test_a_load_that_a_save_overtakes_gives_the_new_model(pair, tmp_path, monkeypatch, n_read):
    pair[0].save(tmp_path)
    read, calls = storage._content, iter(range(99))

    def overtaken(file):
        if next(calls) == n_read:
            pair[1].save(tmp_path)
        return read(file)

    monkeypatch.setattr(storage, "_content", overtaken)
    assert version(tmp_path) == pair[1].describe()["version"]


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot replace a file that is being read")
def test_loads_among_rival_saves_always_give_one_of_the_models(pair, tmp_path):
    pair[0].save(tmp_path)
    with ThreadPoolExecutor(2) as pool:
        saves = [pool.submit(lambda own: [own.save(tmp_path) for _ in range(25)], model) for model in pair]
        found = {version(tmp_path)}
        while not all(save.done() for save in saves):
            found.add(version(tmp_path))
    assert [save.exception() for save in saves] == [None, None]
    assert found | {version(tmp_path)} <= {model.describe()["version"] for model in pair}
    assert len(contents(tmp_path)) == 5


def test_compiled_code_that_is_damaged_or_cannot_be_kept_is_compiled_again(tmp_path, monkeypatch):
    from numba import config

    from taxopath.runtime.kernels import kernel

    def double(number):
        return 2 * number

    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    with files_limited_to(10):
        assert kernel(double)(2) == 4
    for pattern in ("*.nbi", "*.nbc"):
        assert kernel(double)(2) == 4
        next(tmp_path.rglob(pattern)).write_bytes(b"")
        assert kernel(double)(2) == 4
    cached = kernel(double)
    assert (cached(2), cached.stats.cache_hits.total()) == (4, 1)
