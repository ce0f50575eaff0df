import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from synthetic import ROOT, UNEVEN, clear, collection

from taxopath import Classifier, TaxopathError, storage

DOCUMENTS, _ = collection(50, seed=4, signal=0.1)
PARTS = ["manifest", "taxonomy", "method", "calibration", "rows"]


def contents(folder):
    return {str(file.relative_to(folder)): file.is_file() and file.read_bytes() for file in folder.rglob("*")}


@pytest.fixture
def folder(noisy_model, tmp_path):
    noisy_model.save(tmp_path / "model")
    return tmp_path / "model"


def test_a_moved_model_gives_the_same_answers(noisy_model, folder, tmp_path):
    assert {file.suffix for file in folder.iterdir()} == {".json", ".safetensors"}
    loaded = Classifier.load(shutil.move(folder, tmp_path / "elsewhere"))
    assert loaded.classify(DOCUMENTS, top_k=3).equals(noisy_model.classify(DOCUMENTS, top_k=3))
    np.testing.assert_array_equal(loaded.predict_proba(DOCUMENTS, "B"), noisy_model.predict_proba(DOCUMENTS, "B"))
    assert loaded.describe() == noisy_model.describe()
    assert loaded.taxonomy_ == UNEVEN


def test_a_model_of_format_1_gives_the_answers_it_always_gave():
    fixture = ROOT / "tests" / "models" / "format-1"
    expected = json.loads(fixture.with_suffix(".json").read_text(encoding="utf-8"))
    model = Classifier.load(fixture)
    answers = model.classify(expected["documents"])
    assert answers["predicted"].to_list() == expected["predicted"]
    assert answers["confidence"].to_list() == pytest.approx(expected["confidence"], abs=2e-4)
    with pytest.raises(TaxopathError, match="1 row that the model was trained on"):
        model.evaluate([expected["trained_on"]], ["P01"])


def test_editing_the_taxonomy_file_changes_no_saved_model(tmp_path):
    codes = tmp_path / "codes.csv"
    codes.write_text("code,name,parent\nX,Ex,\nY,Why,\n")
    Classifier(codes).fit(*collection(20, ["X", "Y"])).save(tmp_path / "model")
    codes.write_text("code,name,parent\nW,New,\nY,Why,\nX,Ex,Y\n")
    assert list(Classifier.load(tmp_path / "model").predict([clear("X"), clear("Y")])) == ["X", "Y"]


def test_saving_over_a_model_leaves_only_the_new_one(model, folder, tmp_path):
    model.save(folder)
    model.save(tmp_path / "new" / "model")
    assert contents(folder) == contents(tmp_path / "new" / "model")


@pytest.mark.parametrize("name", ["notes.txt", "sub/data.csv"])
def test_a_folder_with_other_files_is_never_replaced(model, folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("precious")
    before = contents(folder)
    with pytest.raises(TaxopathError, match="not a model's"):
        model.save(folder)
    assert contents(folder) == before


def test_another_programs_manifest_or_a_file_is_never_replaced(model, tmp_path):
    (tmp_path / "manifest.json").write_text("{}")
    for place in (tmp_path, tmp_path / "manifest.json", tmp_path / "manifest.json" / "model"):
        with pytest.raises(TaxopathError, match="Choose"):
            model.save(place)
    assert contents(tmp_path) == {"manifest.json": b"{}"}


@pytest.mark.parametrize("step", range(5))
@pytest.mark.parametrize(("owner", "call"), [(os, "fsync"), (Path, "replace")])
def test_a_save_that_fails_midway_leaves_the_old_model(model, noisy_model, folder, monkeypatch, owner, call, step):
    real, calls = getattr(owner, call), iter(range(99))

    def failing(*arguments):
        if next(calls) == step:
            raise OSError(28, "No space left on device")
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(owner, call, failing)
        with pytest.raises(TaxopathError, match="not saved: No space left"):
            model.save(folder)
    assert Classifier.load(folder).describe() == noisy_model.describe()
    model.save(folder)
    assert len(contents(folder)) == len(PARTS)


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("harm", ["cut", "altered", "emptied", "removed"])
def test_a_damaged_file_is_named(folder, part, harm):
    [file] = folder.glob(f"{part}*")
    content = file.read_bytes()
    file.write_bytes({"cut": content[:-20], "altered": content.replace(b"2", b"3", 1)}.get(harm, b""))
    if harm == "removed":
        file.unlink()
    with pytest.raises(TaxopathError, match=file.name):
        Classifier.load(folder)


def test_another_format_is_refused_with_both_versions(folder):
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 7'))
    with pytest.raises(TaxopathError, match=r"has format 7.* reads format 1. Upgrade"):
        Classifier.load(folder)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("entries", lambda array: array | np.uint32(1 << 30)),
        ("starts", lambda array: array[::-1].copy()),
        ("dense", lambda array: array[:, :-1].copy()),
        ("targets", lambda array: np.where(array >= 0, 0, array)),
        ("targets", lambda array: np.where(array < 0, -99, array)),
        ("first_columns", lambda array: array + 1),
        ("feature_weights", lambda array: array[:-1]),
        ("biases", lambda array: array * np.nan),
        ("letters", lambda array: np.full_like(array, array[0x4E00])),
        ("field_weights", lambda array: np.tile(array, 2)),
        ("keys", lambda array: array.astype(np.uint64)),
    ],
)
def test_arrays_that_do_not_fit_are_refused_despite_good_checksums(model, tmp_path, monkeypatch, name, change):
    arrays = model._model.method.arrays()
    monkeypatch.setattr(model._model.method, "arrays", lambda: {**arrays, name: change(arrays[name])})
    model.save(tmp_path)
    with pytest.raises(TaxopathError, match="do not fit together"):
        Classifier.load(tmp_path)


def test_the_built_in_model_is_small():
    assert sum(file.stat().st_size for file in storage.BUILT_IN.iterdir()) < 5_000_000
    assert Classifier.load().predict(["Gravitational waves from merging black holes"])[0].startswith("MPS.")
