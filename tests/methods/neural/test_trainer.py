import json
import os
import random
import subprocess
import sys
from itertools import count

import numpy as np
import pytest
import torch
from synthetic import UNEVEN, collection

from taxopath import Classifier, TaxopathError
from taxopath.methods.neural import trainer

SMALL = {"width": 16, "heads": 2, "decoder_heads": 2, "epochs": 4, "batch": 8, "vectors": "lookup"}
DATA = collection(200, abstract_words=4, signal=0.4)
on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU adds in no fixed order")
on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def hmt(seed=0, **settings):
    return Classifier(UNEVEN, "hmt", settings=SMALL | settings, random_state=seed, n_jobs=1)


def stop_at(share):
    def progress(done):
        if done > share:
            raise KeyboardInterrupt

    return progress


def weights(model):
    return np.concatenate([array.ravel() for array in model._model.method.arrays().values()])


@on_cpu
def test_one_seed_gives_one_model_and_leaves_the_callers_pytorch_alone():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    one, again, other = (weights(hmt(seed, epochs=1, vectors="word2vec").fit(*DATA)) for seed in (1, 1, 2))
    assert np.array_equal(one, again)
    assert not np.array_equal(one, other)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads


def test_an_interrupted_run_resumes_and_ends_as_an_unbroken_one(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    caplog.set_level("INFO", "taxopath")
    with pytest.raises(KeyboardInterrupt):
        hmt().fit(*DATA, checkpoints=tmp_path / "work", progress=stop_at(0.6))
    assert (tmp_path / "work").stat().st_mode & 0o077 == 0

    hmt(seed=1, epochs=1).fit(*DATA, checkpoints=tmp_path / "work")
    assert "Resuming" not in caplog.text
    resumed, unbroken = hmt().fit(*DATA, checkpoints=tmp_path / "work"), hmt().fit(*DATA)
    assert "Resuming from the checkpoint" in caplog.text
    assert weights(resumed) == pytest.approx(weights(unbroken), abs=0.05 if torch.cuda.is_available() else 0)
    assert len(resumed.describe()["training"]["curves"]) == len(unbroken.describe()["training"]["curves"])

    (tmp_path / "work/notes.txt").touch()
    Classifier.clear_checkpoints(tmp_path / "work")
    assert [file.name for file in (tmp_path / "work").iterdir()] == ["notes.txt"]


def test_a_damaged_checkpoint_means_starting_again(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    steps = hmt(epochs=2).fit(*DATA, checkpoints=tmp_path).describe()["training"]["steps"]
    [file] = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:999])
    assert hmt(epochs=2).fit(*DATA, checkpoints=tmp_path).describe()["training"]["steps"] == steps


def test_training_goes_on_where_no_checkpoint_can_be_written(tmp_path, caplog):
    (tmp_path / "file").touch()
    model = hmt(epochs=1, vectors="word2vec").fit(*DATA, checkpoints=tmp_path / "file" / "work")
    assert model.describe()["training"]["stopped"] == "finished"
    assert "cannot be resumed" in caplog.text


def test_it_stops_early_and_keeps_the_best_check():
    noise = random.Random(0).sample(DATA[1], len(DATA[1]))
    documents, labels = collection(100, seed=1, abstract_words=4)
    model = hmt(epochs=100, patience=2, warmup=1).fit(DATA[0], noise, valid=(documents, labels))
    report = model.describe()["training"]
    assert report["stopped"] == "early"
    assert report["best_step"] < report["steps"] == report["curves"][-1]["step"]


def test_the_time_budget_ends_a_run(monkeypatch):
    monkeypatch.setattr(trainer, "perf_counter", count().__next__)  # a second passes at each look at the clock
    report = hmt(epochs=100, minutes=1).fit(*DATA).describe()["training"]
    assert report["stopped"] == "budget"
    assert 50 < report["steps"] <= 60


def test_curves_are_kept_per_level_and_the_loss_is_shown():
    shown, shares = [], []
    curves = hmt(rate=0.01).fit(*DATA, status=shown.append, progress=shares.append).describe()["training"]["curves"]
    assert all(len(curves[0][name]) == 4 for name in ("loss", "accuracy", "valid_loss", "valid_accuracy"))
    assert curves[-1]["loss"][0] < curves[0]["loss"][0]
    assert curves[-1]["accuracy"][0] > curves[0]["accuracy"][0]
    assert shown[-1].startswith("epoch 4.0, loss ")
    assert shares == sorted(shares)
    assert len(set(shares)) > 8


def test_a_diverging_run_stops_and_keeps_the_best_checkpoint(monkeypatch, caplog):
    pace = trainer.Trainer._pace
    monkeypatch.setattr(trainer.Trainer, "_pace", lambda self: pace(self) * (1e6 if self.history.steps > 80 else 1))
    model = hmt(epochs=9, rate=0.01).fit(*collection(200, abstract_words=4))
    report = model.describe()["training"]
    assert (report["stopped"], report["best_step"] <= 80 < report["steps"] < 110) == ("diverged", True)
    assert "Training diverged" in caplog.text
    assert model.score(*collection(70, seed=1)) > 0.8


def test_a_run_that_diverges_at_once_is_an_error():
    with pytest.raises(TaxopathError, match=r"diverged .* Lower the setting rate"):
        hmt(rate=1000, warmup=1).fit(*DATA)


@on_gpu
def test_a_model_from_a_gpu_answers_alike_on_a_cpu(tmp_path):
    model, documents = hmt().fit(*DATA), collection(5, seed=1)[0]
    assert model.describe()["training"]["device"] != "CPU"
    model.save(tmp_path / "model")
    code = f"import taxopath; print(taxopath.Classifier.load('model').predict_proba({documents}).tolist())"
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, check=True)
    assert json.loads(printed.stdout) == pytest.approx(model.predict_proba(documents), abs=1e-4)
