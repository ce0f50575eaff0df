import json
import re
import statistics

import pytest
from synthetic import LABELS, UNEVEN, collection, words

from taxopath import Classifier, Experiment, TaxopathError
from taxopath.methods.linear import Linear
from taxopath.studies import comparison

DATA, VALID, TEST = (collection(n_rows, seed=seed, signal=0.15) for seed, n_rows in enumerate((210, 70, 70)))
GRID = {"epochs": [1, 2, 3]}


@pytest.fixture(scope="module")
def experiment():
    return Experiment(*DATA, taxonomy=UNEVEN, valid=VALID, test=TEST, n_jobs=1)


@pytest.fixture
def fits(monkeypatch):
    """The epochs of each training of `linear`. An error in `errors` is raised by the training with those epochs."""

    class Fits(list):
        errors = {}  # noqa: RUF012

    def fit(self, examples, run, real=Linear.fit):
        assert len(run.valid.texts) == 70
        if error := seen.errors.pop(self.settings.epochs, None):
            raise error
        seen.append(self.settings.epochs)
        real(self, examples, run)

    seen = Fits()
    monkeypatch.setattr(Linear, "fit", fit)
    return seen


def test_the_figures_are_those_of_train_and_evaluate(experiment):
    result = experiment.compare(["linear", "complement-nb"], {"epochs": 3})
    assert result["rows"] == {"training": 210, "validation": 70, "testing": 70}
    for entry, settings in zip(result["results"], ({"epochs": 3}, {}), strict=True):
        figures = Classifier(UNEVEN, entry["method"], settings=settings).fit(*DATA, valid=VALID).evaluate(*TEST)
        figures |= {f"top_{k}": share for k, share in figures["top_k"].items()}
        assert entry["test"] == {name: figures[name] for name in comparison.MEASURES}
        assert entry["settings"] == settings


def test_a_grid_is_chosen_on_the_validation_rows_alone():
    """The test labels are wrong, so the test rows favour the worst model."""
    wrong = TEST[0], TEST[1][1:] + TEST[1][:1]
    grid = Experiment(*DATA, taxonomy=UNEVEN, valid=VALID, test=wrong).compare("linear", {"prune": [10, 0.1]})
    poor, good = grid["results"]
    assert poor["test"]["micro_f1"] > good["test"]["micro_f1"]
    assert (poor["chosen"], good["chosen"]) == (False, True)


def test_a_methods_own_setting_wins_and_equal_points_run_once(experiment, fits):
    experiment.compare(["linear", "linear"], {"linear.epochs": [2, "2", 4], "epochs": 1})
    assert fits == [2, 4]


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        (["linear", "nothing"], {}, 'no method "nothing"'),
        ([], {}, "nothing to compare"),
        (["linear"], {"settings": {"depth": 1}}, 'no setting "depth" in linear'),
        (["linear"], {"settings": {"knn.neighbours": 1}}, "not run"),
        (["linear", "knn"], {"settings": {"knn.epochs": 1}}, 'no setting "epochs" in knn'),
        (["linear", "knn"], {"settings": {"neighbours": [1, 0]}}, 'knn: The setting "neighbours" takes'),
        (["linear"], {"settings": {"epochs": range(1, 999), "min_rows": range(1, 999)}}, "996,004 points"),
        (["linear"], {"settings": {"epochs": []}}, "0 points"),
        (["linear"], {"by": "luck"}, 'no measure "luck"'),
        (["linear"], {"report": "nowhere/report.html"}, "there is no folder"),
        (["linear"], {"folds": 0}, "number of folds"),
    ],
)
def test_everything_is_checked_before_any_training(experiment, fits, tmp_path, methods, options, message):
    with pytest.raises(TaxopathError, match=message):
        experiment.compare(methods, log=tmp_path / "log", **options)
    assert not fits
    assert not (tmp_path / "log").exists()


def test_an_interrupted_grid_resumes(experiment, fits, tmp_path):
    fits.errors[3] = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        experiment.compare("linear", GRID, log=tmp_path)
    log = tmp_path / "runs.jsonl"
    log.write_bytes(log.read_bytes()[:-20])  # as if the power had gone while the second line was written
    result = experiment.compare("linear", GRID, log=tmp_path)
    assert experiment.compare("linear", GRID, log=tmp_path) == result
    assert fits == [1, 2, 2, 3]
    assert not any(word in log.read_text() for label in LABELS for word in words(label))


def test_another_seed_does_not_resume(experiment, fits, tmp_path):
    for own in (experiment, Experiment(*DATA, taxonomy=UNEVEN, valid=VALID, test=TEST, random_state=1)):
        own.compare("linear", log=tmp_path)
    assert len(fits) == 2


def test_a_run_that_fails_loses_no_other_and_quotes_nothing(experiment, fits, tmp_path, caplog):
    fits.errors[2] = RuntimeError("confidential words")
    result = experiment.compare("linear", GRID, log=tmp_path)
    [failure] = result["failed"]
    assert failure["run"] == "linear epochs=2"
    assert "RuntimeError" in failure["error"]
    assert "confidential" not in failure["error"] + caplog.text
    assert len(result["results"]) == 2
    assert not experiment.compare("linear", GRID, log=tmp_path)["failed"]
    assert fits == [1, 3, 2]


def test_folds_give_means_and_standard_errors(tmp_path):
    [entry] = Experiment(*DATA, taxonomy=UNEVEN).compare("linear", folds=4, log=tmp_path)["results"]
    each = [json.loads(line)["test"]["exact"] for line in (tmp_path / "runs.jsonl").read_text().splitlines()]
    assert len(each) == 4
    assert entry["test"]["exact"] == pytest.approx(statistics.mean(each), abs=1e-4)
    assert entry["standard_errors"]["exact"] == pytest.approx(statistics.stdev(each) / 2, abs=1e-4)


def test_on_a_large_taxonomy_auroc_must_be_asked_for(experiment, monkeypatch):
    monkeypatch.setattr(comparison, "FEW_NODES", 5)
    results = [experiment.compare("linear", **options) for options in ({}, {"auroc": True}, {"by": "macro_auroc"})]
    assert ["macro_auroc" in result["results"][0]["test"] for result in results] == [False, True, True]


def test_a_report_is_drawn_from_the_log(experiment, fits, tmp_path):
    plan, report = (["linear", "complement-nb"], GRID), tmp_path / "report.html"
    result = experiment.compare(*plan, log=tmp_path)
    assert experiment.compare(*plan, log=tmp_path, report=report) == result
    assert fits == [1, 2, 3]
    page = report.read_text(encoding="utf-8")
    assert all(f"{entry['test']['macro_f1']:.3f}" in page for entry in result["results"])
    assert page.count("<summary>linear</summary>") == page.count("<summary>complement-nb</summary>") == 5
    assert not any(word in page for label in LABELS for word in words(label))


def test_mistakes_reach_the_report_and_not_the_log(experiment, fits, tmp_path):
    pages = []
    for _ in range(2):
        experiment.compare("linear", log=tmp_path, report=tmp_path / "report.html", mistakes=3)
        pages.append((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert (len(fits), pages[1], pages[0].count("<article>")) == (1, pages[0], 3)
    assert sum(document["abstract"] in re.sub("</?mark[^>]*>", "", pages[0]) for document in TEST[0]) == 3
    assert not any(word in (tmp_path / "runs.jsonl").read_text() for label in LABELS for word in words(label))


def test_evaluate_can_leave_out_auroc(model):
    whole, quick = model.evaluate(*TEST), model.evaluate(*TEST, auroc=False)
    assert whole.keys() - quick.keys() == {"macro_auroc", "auroc"}
    assert quick["micro_f1"] == whole["micro_f1"]


def test_each_warning_about_thin_nodes_is_given_once(caplog):
    documents, labels = DATA
    labels = ["C.1" if row == 0 else "C.2" if label == "C.1" else label for row, label in enumerate(labels)]
    Experiment(documents, labels, taxonomy=UNEVEN, valid=VALID, test=TEST).compare(["linear"], {"epochs": [1, 2]})
    said = [message for message in caplog.messages if "example" in message]
    assert said == ["1 code with no example: B.3.", "1 code with only one or two examples: C.1."]
