"""Several methods and settings on the same rows."""

from collections.abc import Mapping, Sequence
from os import PathLike
from statistics import fmean, stdev
from typing import Any

from taxopath.errors import TaxopathError, listed
from taxopath.evaluation.figures import TOP_K
from taxopath.evaluation.findings import findings
from taxopath.evaluation.report import Subject, report_on_comparison
from taxopath.evaluation.testing import Evaluation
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
    report: str | PathLike[str] | None,
    mistakes: int,
    seed: int,
    runner: Runner,
) -> dict[str, Any]:
    if not methods:
        raise TaxopathError("There is nothing to compare. Name at least one method.")
    if by not in MEASURES:
        raise TaxopathError(f'There is no measure "{by}". The measures are: {listed(MEASURES)}.')
    auroc = auroc or by == "macro_auroc" or len(splits[0].taxonomy) <= FEW_NODES
    probes = [_probe(auroc, first=split is splits[0], mistakes=mistakes) for split in splits]
    points = {
        Trial.of(method, point, seed): point
        for method, own in deal_settings(methods, settings).items()
        for point in grid(own)
    }
    jobs = {trial: [Job(trial, *pair) for pair in zip(splits, probes, strict=True)] for trial in points}
    publisher = Publisher(wandb, runner.folder) if wandb else None

    def publish(record: Record) -> None:
        if publisher:
            facts = record.facts
            config = {name: facts[name] for name in ("method", "seed", "data")} | facts["settings"]
            publisher(config, _summary([facts]))

    results = runner.run((job for own in jobs.values() for job in own), publish)

    finished = {
        trial: [results.records[job].facts for job in own]
        for trial, own in jobs.items()
        if all(job in results.records for job in own)
    }
    entries = [
        {
            "method": trial.method,
            "settings": {name: getattr(trial.settings, name) for name in points[trial]},
            **_summary(folds),
        }
        for trial, folds in finished.items()
    ]
    for method in {entry["method"] for entry in entries}:
        rivals = [entry for entry in entries if entry["method"] == method]
        best = max(rivals, key=lambda entry: entry["validation"][by] or 0)
        for entry in rivals:
            entry["chosen"] = entry is best
    rows = {part: round(fmean(split.sizes[part] for split in splits)) for part in splits[0].sizes}
    result = {"rows": rows, "folds": len(splits), "by": by, "results": entries, **results.summary()}
    if report is not None and entries:
        subjects = [
            Subject(entry["method"], folds[0]["test"], folds[0]["findings"])
            for entry, folds in zip(entries, finished.values(), strict=True)
            if entry["chosen"]
        ]
        report_on_comparison(report, result, subjects, splits[0].taxonomy, splits[0].test.texts)
    return result


def _flat(figures: dict[str, Any]) -> dict[str, float | None]:
    """The `MEASURES` among a model's figures."""
    named = figures | {f"top_{k}": share for k, share in figures["top_k"].items()}
    return {name: named[name] for name in MEASURES if name in named}


def judge(model: Model, examples: Examples, threads: int, *, sampled: bool = False) -> Evaluation:
    evaluation = Evaluation(model, threads, sampled=sampled)
    evaluation.add(examples)
    return evaluation


def mean_and_error(values: Sequence[float | None]) -> tuple[float | None, float | None]:
    """The mean of the known values, and its standard error."""
    known = [value for value in values if value is not None]
    return round(fmean(known), 4) if known else None, round(stdev(known) / len(known) ** 0.5, 4) if known[1:] else None


def _probe(auroc: bool, *, first: bool, mistakes: int) -> Probe:
    """The first fold's findings are always logged, so that a report can be asked for later."""

    def measure(model: Model, split: Split, threads: int) -> Record:
        test = judge(model, split.test, threads, sampled=True)
        valid = judge(model, split.valid, threads, sampled=True) if auroc else None
        facts = {
            "validation": valid.figures(auroc=True) if valid else model.facts["validation"],
            "test": test.figures(auroc=auroc),
            "documents_per_second": round(len(split.test.texts) / test.seconds, 1),
        }
        return Record(facts | ({"findings": findings(test, mistakes)} if first else {}), {})

    return Probe(f"figures{' and AUROC' * auroc}{f', findings with {mistakes} mistakes' * first}", measure)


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
