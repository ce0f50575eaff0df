import json
import shutil

import numpy as np
import polars as pl
import pytest
from synthetic import LABELS, UNEVEN, collection, words

from taxopath import Classifier, Experiment, TaxopathError
from taxopath.studies import runner
from taxopath.studies.hmt.claims import verdict
from taxopath.studies.hmt.findings import DEFAULTS, PAPER

DATA, VALID, TEST = (
    collection(n_rows, seed=seed, signal=0.4, abstract_words=4) for seed, n_rows in enumerate((140, 42, 70))
)
TINY = {"width": 8, "layers": 1, "head_width": 16, "embedding_width": 8, "vectors": "lookup", "precision": "full"}
TINY |= {"epochs": 3, "batch": 28, "warmup": 1, "rate": 0.03}
OPTIONS = {"budget": 10, "sample": 28, "settings": TINY}


def experiment():
    return Experiment(*DATA, taxonomy=UNEVEN, valid=VALID, test=TEST, n_jobs=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hmt")
    result = experiment().reproduce_hmt(folder, **OPTIONS)
    assert (result["finished"], result["failed"]) == (11 + 15, [])
    return folder


def table(folder, name):
    return pl.read_csv(folder / f"{name}.csv")


def test_the_report_on_every_model(folder, tmp_path, monkeypatch):
    """One test, since each worker of a parallel run would train the models anew."""
    check_the_budgets(folder)
    check_the_tables(folder)
    check_the_threshold(folder)
    check_the_claims(folder)
    check_that_it_is_rebuilt_elsewhere_without_training(folder, tmp_path / "copy", monkeypatch)


def check_the_budgets(folder):
    runs = [json.loads(line) for line in (folder / "runs.jsonl").read_text().splitlines()]
    budgets = [(run["settings"].get("preset"), run["settings"].get("minutes"), run["rows"]["training"]) for run in runs]
    assert sorted(set(budgets), key=budgets.count)[-2:] == [("paper", 10, 140), ("paper", 2.5, 28)]
    assert {("default", 10, 140), (None, None, 140)} < set(budgets)
    assert {run["rows"]["testing"] for run in runs if run["rows"]["training"] == 28} == {42}
    assert table(folder, "training")["Steps"].drop_nulls().min() >= 15


def check_the_tables(folder):
    levels, expert, lengths = (table(folder, name) for name in ("1-levels", "2-expert", "3-lengths"))
    assert levels["Model"].to_list() == [*PAPER, *DEFAULTS]
    linear = Classifier(UNEVEN).fit(*DATA, valid=VALID).evaluate(*TEST)
    expected = [part[name] for part in (*linear["levels"], linear) for name in ("micro_f1", "macro_f1")]
    assert levels.row(-1)[1:] == pytest.approx(expected, abs=1e-4)
    assert lengths["Right"][-1] == linear["exact"]
    assert lengths.drop("Model").sum_horizontal().to_numpy() == pytest.approx(1, abs=1e-3)
    assert table(folder, "data-taxonomy").row(1)[:6] == ("B", "Name B", 7, 3, 1, 2)

    assert expert["Model"].unique(maintain_order=True).to_list() == ["HMT", *DEFAULTS]
    assert expert.filter(pl.col("Levels given") > 0)["Level 1: Micro-F1"].to_list() == [1] * 9
    gain = table(folder, "2-gain").filter(Model="HMT", **{"Levels given": 3})
    assert gain["With: Micro-F1"].item() == expert.filter(Model="HMT")["Level 4: Micro-F1"][-1]
    assert table(folder, "4-valid")["Valid"].min() < 1
    assert table(folder, "6-curves")["Model"].n_unique() == 10
    assert len(list(folder.glob("*.png"))) == 6
    assert not (folder / "checkpoints").exists()
    kept = b"".join(file.read_bytes() for file in folder.glob("*.*"))
    assert not any(word.encode() in kept for label in LABELS for word in words(label))


def check_the_threshold(folder):
    """The same seed gives the same model, whose raw scores are here judged in the plainest way."""
    own = {name: value for name, value in TINY.items() if name != "embedding_width"}
    model = Classifier(UNEVEN, "hmt-flat", settings=own | {"preset": "paper"}, n_jobs=1).fit(*DATA, valid=VALID)

    def micro_f1(rows, threshold):
        scores = model._model.method.node_scores(pl.DataFrame(rows[0])).scores
        named = (scores >= threshold) | (scores == scores.max(axis=1, keepdims=True))
        true = np.array([np.isin(UNEVEN.codes, UNEVEN.path(label)) for label in rows[1]])
        return 2 * (named & true).sum() / (named.sum() + true.sum())

    rules = table(folder, "1-rules").row(by_predicate=pl.col("Model") == "HMT-FLAT", named=True)
    assert micro_f1(VALID, rules["Threshold"]) >= max(micro_f1(VALID, other / 10) for other in range(1, 10))
    assert rules["As above: Micro-F1"] == pytest.approx(micro_f1(TEST, rules["Threshold"]), abs=1e-4)
    assert rules["At 0.5: Micro-F1"] == pytest.approx(micro_f1(TEST, 0.5), abs=1e-4)
    assert rules["Valid path: Micro-F1"] == model.evaluate(*TEST)["micro_f1"]


def check_the_claims(folder):
    claims, overall = table(folder, "claims"), table(folder, "1-levels")["Overall: Micro-F1"]
    assert claims["Study"].unique(maintain_order=True).to_list() == [1, 2, 3, 4, 5, 6]
    assert claims["Difference"][0] == pytest.approx(overall[8] - overall[:8].max(), abs=2e-4)
    for low, high, found in claims.drop_nulls()["From", "To", "Verdict"].rows():
        assert found == ("held" if low > 0 else "did not hold" if high < 0 else "within the noise")


def check_that_it_is_rebuilt_elsewhere_without_training(folder, copy, monkeypatch):
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("*.csv", "*.md", "*.png"))
    monkeypatch.setattr(runner.Runner, "_attempt", lambda *_: pytest.fail("it trained again"))
    experiment().reproduce_hmt(copy, studies=[1, 5], **OPTIONS)
    for name in ("1-levels.csv", "1-rules.csv", "5-sensitivity.csv"):
        assert (copy / name).read_bytes() == (folder / name).read_bytes()

    runs = [json.loads(line) for line in (copy / "runs.jsonl").read_text().splitlines()]
    for run in (runs[0], runs[-1]):  # the paper's HMT, and one of study 5
        (copy / "predictions" / f"{run['key']}.npz").write_bytes(b"PK\x03\x04 damaged")
    assert experiment().reproduce_hmt(copy, studies=[4, 5], train=False, **OPTIONS)["finished"] == 24
    assert "Incomplete: 2 of the 26 runs" in (copy / "report.md").read_text(encoding="utf-8")


def test_verdicts():
    assert [verdict(difference, 0.1) for difference in (0.2, 0.05, -0.05, -0.2)] == [
        "held", "within the noise", "within the noise", "did not hold",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "minutes above 0"),
        ({"studies": [7]}, "from 1 to 6"),
        ({"settings": {"colour": 1}}, 'no setting "colour"'),
        ({"settings": {"width": 12, "heads": 2, "decoder_heads": 2}}, "multiple of"),
    ],
)
def test_bad_options_are_refused_before_any_training(tmp_path, options, message):
    with pytest.raises(TaxopathError, match=message):
        experiment().reproduce_hmt(tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "claims.csv").write_text("mine")
    with pytest.raises(TaxopathError, match="holds other files"):
        experiment().reproduce_hmt(tmp_path)
