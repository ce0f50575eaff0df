"""Several methods and settings on the same rows."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean, stdev
from time import perf_counter
from typing import Any

import numpy as np

from taxopath.errors import TaxopathError, listed
from taxopath.evaluation.figures import TOP_K, figures
from taxopath.evaluation.testing import node_areas
from taxopath.methods.base import Examples
from taxopath.model import Model
from taxopath.studies.log import Record
from taxopath.studies.publishing import Publisher
from taxopath.studies.runner import Job, Probe, Runner
from taxopath.studies.splits import Split
from taxopath.studies.trials import Trial, deal_settings, grid

MEASURES = ("micro_f1", "macro_f1", "exact", *(f"top_{k}" for k in TOP_K[1:]), "macro_auroc")
#: Up to this many nodes, a score for each costs little, so AUROC is measured unasked.
FEW_NODES = 100


def compare(
    splits: list[Split],
    methods: Sequence[str],
    settings: Mapping[str, Any] | None,
    by: str,
    auroc: bool,
    wandb: str | None,
    seed: int,
    runner: Runner,
) -> dict[str, Any]:
    if not methods:
        raise TaxopathError("There is nothing to compare. Name at least one method.")
    if by not in MEASURES:
        raise TaxopathError(f'There is no measure "{by}". The measures are: {listed(MEASURES)}.')
    auroc = auroc or by == "macro_auroc" or len(splits[0].taxonomy) <= FEW_NODES
    probe = Probe("figures and AUROC" if auroc else "figures", partial(_measure, auroc=auroc))
    points = {
        Trial.of(method, point, seed): point
        for method, own in deal_settings(methods, settings).items()
        for point in grid(own)
    }
    jobs = {trial: [Job(trial, split, probe) for split in splits] for trial in points}
    publisher = Publisher(wandb, runner.folder) if wandb else None

    def publish(record: Record) -> None:
        if publisher:
            facts = record.facts
            config = {name: facts[name] for name in ("method", "seed", "data")} | facts["settings"]
            publisher(config, _summary([facts]))

    results = runner.run((job for own in jobs.values() for job in own), publish)

    entries = [
        {
            "method": trial.method,
            "settings": {name: getattr(trial.settings, name) for name in points[trial]},
            **_summary([results.records[job].facts for job in own]),
        }
        for trial, own in jobs.items()
        if all(job in results.records for job in own)
    ]
    for method in {entry["method"] for entry in entries}:
        rivals = [entry for entry in entries if entry["method"] == method]
        best = max(rivals, key=lambda entry: entry["validation"][by] or 0)
        for entry in rivals:
            entry["chosen"] = entry is best
    rows = {part: round(fmean(split.sizes[part] for split in splits)) for part in splits[0].sizes}
    return {"rows": rows, "folds": len(splits), "by": by, "results": entries, **results.summary()}


def _flat(figures: dict[str, Any]) -> dict[str, float | None]:
    """The `MEASURES` among a model's figures."""
    named = figures | {f"top_{k}": share for k, share in figures["top_k"].items()}
    return {name: named[name] for name in MEASURES if name in named}


def judge(model: Model, examples: Examples, threads: int, *, auroc: bool = False) -> tuple[dict[str, Any], float]:
    """A model's figures, and how many documents it answers in a second."""
    (texts, labels), taxonomy, start = examples, model.taxonomy, perf_counter()
    answers = model.answer(texts, np.full(len(texts), -1, np.int32), threads)
    speed, areas = len(texts) / (perf_counter() - start), None
    if auroc:
        areas = node_areas(model, Examples(texts, taxonomy.with_ancestors(labels)), threads, lambda done: None)
    return figures(answers, labels, model.calibration, taxonomy, areas), round(speed, 1)


def mean_and_error(values: Sequence[float | None]) -> tuple[float | None, float | None]:
    """The mean of the known values, and its standard error."""
    known = [value for value in values if value is not None]
    return round(fmean(known), 4) if known else None, round(stdev(known) / len(known) ** 0.5, 4) if known[1:] else None


def _measure(model: Model, split: Split, threads: int, *, auroc: bool) -> Record:
    test, speed = judge(model, split.test, threads, auroc=auroc)
    validation = judge(model, split.valid, threads, auroc=True)[0] if auroc else model.facts["validation"]
    return Record({"validation": validation, "test": test, "documents_per_second": speed}, {})


def _summary(folds: list[dict[str, Any]]) -> dict[str, Any]:
    def over_folds(part: str, place: int) -> dict[str, float | None]:
        values = [_flat(facts[part]) for facts in folds]
        return {name: mean_and_error([own[name] for own in values])[place] for name in values[0]}

    return {
        "validation": over_folds("validation", 0),
        "test": over_folds("test", 0),
        **({"standard_errors": over_folds("test", 1)} if folds[1:] else {}),
        **{
            name: round(fmean(facts[name] for facts in folds), 2)
            for name in ("training_seconds", "documents_per_second")
        },
    }
