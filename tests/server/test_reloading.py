"""A model's folder changes under a server."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import pytest
from serving import serve, until
from synthetic import UNEVEN, clear, collection

from taxopath import Classifier, TaxopathError
from taxopath.server.models import Serving


@pytest.fixture(scope="module")
def models():
    """Three that give the words of "A" different codes."""
    documents, labels = collection(140)
    swaps = {code: {"A": code, code: "A"} for code in ("A", "B.2", "C.1")}
    return {code: Classifier(UNEVEN).fit(documents, [swap.get(x, x) for x in labels]) for code, swap in swaps.items()}


@pytest.fixture
def folder(models, tmp_path):
    models["A"].save(tmp_path / "model")
    return tmp_path / "model"


def answer(serving):
    serving.refresh()
    return serving.current.classifier.predict([clear("A")])[0]


def test_no_request_fails_while_models_come_and_one_is_broken(models, folder, tmp_path):
    done, seen = Event(), set()

    def ask():
        while not done.wait(0.02):
            reply = client.post("/v1/classify", json={"documents": [clear("A")] * 3}).raise_for_status().json()
            seen.update((reply["model_version"], answer["predicted"]) for answer in reply["answers"])

    def save(code):
        models[code].save(folder)
        until(lambda: (models[code].describe()["version"], code) in seen)

    with (
        serve(folder) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client,
        ThreadPoolExecutor(3) as pool,
    ):
        clients = [pool.submit(ask) for _ in range(3)]
        try:
            save("A")
            save("B.2")
            (folder / "manifest.json").write_text('{"format": 1, "written')
            health = until(lambda: (own := client.get("/v1/health").json())["reload_error"] and own)
            assert (health["status"], health["model_version"]) == ("stale", models["B.2"].describe()["version"])
            assert "the model is damaged" in health["reload_error"]
            save("C.1")
            until(lambda: client.get("/v1/health").json()["status"] == "ok")
        finally:
            done.set()
        assert [asking.exception() for asking in clients] == [None] * 3
        assert seen == {(model.describe()["version"], code) for code, model in models.items()}
        assert server.log.count("is now in use") == 2
        assert "the model is damaged" in server.log


def test_a_save_that_overtakes_a_load_is_no_error(models, folder, monkeypatch):
    serving = Serving(folder)

    def overtaken(_):
        monkeypatch.undo()
        models["C.1"].save(folder)
        raise TaxopathError("A file is missing.")

    models["B.2"].save(folder)
    monkeypatch.setattr(Classifier, "load", overtaken)
    assert (answer(serving), serving.error) == ("A", None)
    assert (answer(serving), serving.error) == ("C.1", None)


def test_a_copy_is_taken_up_once_it_is_whole(models, folder, tmp_path):
    serving = Serving(folder)
    shutil.rmtree(folder)
    assert (answer(serving), "there is no model here" in serving.error) == ("A", True)
    models["B.2"].save(folder)
    weights = next(folder.glob("method-*"))
    whole = weights.read_bytes()
    weights.write_bytes(whole[:100])
    assert (answer(serving), "damaged" in serving.error) == ("A", True)
    weights.write_bytes(whole)
    assert (answer(serving), serving.error) == ("B.2", None)


def test_a_later_format_is_reported_once(folder, caplog):
    serving, manifest = Serving(folder), folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    assert (answer(serving), answer(serving), "has format 99" in serving.error) == ("A", "A", True)
    assert caplog.text.count("has format 99") == 1


def test_a_model_that_opens_but_cannot_answer_is_not_used(models, folder, monkeypatch):
    serving = Serving(folder)
    models["B.2"].save(folder)
    monkeypatch.setattr(Classifier, "classify", lambda *_, **__: {}["some text"])
    assert answer(serving) == "A"
    assert "KeyError" in serving.error
    assert "some text" not in serving.error


def test_a_link_may_be_pointed_at_another_model(models, folder, tmp_path):
    link = tmp_path / "live"
    link.symlink_to(folder)
    serving = Serving(link)
    models["C.1"].save(tmp_path / "next")
    link.unlink()
    link.symlink_to(tmp_path / "next")
    assert (answer(serving), serving.current.name) == ("C.1", "live")
