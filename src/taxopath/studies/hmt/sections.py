"""The tables and plots of the paper's data and of its six studies."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from taxopath.errors import counted
from taxopath.evaluation.paths import LENGTHS
from taxopath.studies import plots
from taxopath.studies.hmt.findings import DEFAULTS, HMT, MEASURES, SWEPT, VALUES, Finding, Sweep
from taxopath.studies.report import Report, effort
from taxopath.studies.splits import Split

Findings = dict[str, Finding]


def data_section(report: Report, split: Split) -> None:
    taxonomy, levels = split.taxonomy, range(1, split.taxonomy.depth + 1)
    below = taxonomy.lineages.transposed(len(taxonomy))
    rows = sum(
        np.bincount(taxonomy.with_ancestors(own).ids, minlength=len(taxonomy)) for _, own in split.parts.values()
    )

    def by_level(nodes: np.ndarray, words: str, first: int) -> dict[str, int]:
        counts = np.bincount(taxonomy.levels[nodes], minlength=len(levels) + 1).tolist()
        return {f"{words} {level}": counts[level] for level in levels[first - 1 :]}

    def branch(code: str, name: str, nodes: np.ndarray, n_rows: int) -> dict[str, Any]:
        return {"Code": code, "Name": name, "Nodes": len(nodes), **by_level(nodes, "On level", 2), "Rows": n_rows}

    tops = {taxonomy.ids[code]: taxonomy[code] for code in taxonomy.children()}
    branches = [
        branch(node.code, node.name, below.take(np.array([top])).ids, int(np.take(rows, top)))
        for top, node in tops.items()
    ]
    report.say("## The data")
    report.table("data-taxonomy", [*branches, branch("", "All", np.arange(len(taxonomy)), sum(split.sizes.values()))])
    parts = [
        {"For": name, "Rows": len(texts), **by_level(labels.ids, "Labels that end on level", 1)}
        for name, (texts, labels) in split.parts.items()
    ]
    report.table("data-rows", parts)


def training_section(report: Report, findings: Findings) -> None:
    if findings:
        report.say("## The training", "The seconds include word vectors and calibration.")
        report.table("training", [{"Model": name, **effort(finding.record)} for name, finding in findings.items()])
        _warn_of_warm_up(report, findings.values())


def _warn_of_warm_up(report: Report, findings: Iterable[Finding]) -> None:
    runs = [finding.record.facts for finding in findings if finding.record.facts["training"]]
    if short := sum(run["training"]["steps"] < run["settings"]["warmup"] for run in runs):
        report.say(
            f"**{counted(short, 'run')} ended before the rate had warmed up**, so these figures mostly measure the "
            "budget. Raise `--budget`, or use fewer and smaller steps, as in `--set warmup=100 --set batch=32`."
        )


def sensitivity_section(report: Report, sweep: Sweep) -> None:
    if not sweep.seeds or not sweep.points:
        return
    sizes, centre = sweep.split.sizes, sweep.seeds[0].record.facts["settings"]
    report.say(
        "## 5. Layers and heads",
        f"HMT learns from {counted(sizes['training'], 'training row')} for {centre['minutes']:g} min, so a larger "
        f"network takes fewer steps, and is judged on {counted(sizes['validation'], 'validation row')}. One setting "
        f"changes at a time from {', '.join(f'`{name}={centre[name]}`' for name in SWEPT)}. The band is one standard "
        f"deviation among {counted(len(sweep.seeds), 'seed')} of those settings, either way.",
    )
    runs = [(SWEPT[name], value, finding) for (name, value), finding in sweep.points.items()]
    runs += [("Seed", finding.record.facts["seed"], finding) for finding in sweep.seeds]
    rows = [{"Setting": name, "Value": value, **_named(own.f1[-1]), **effort(own.record)} for name, value, own in runs]
    report.table("5-sensitivity", rows)
    _warn_of_warm_up(report, {id(own): own for _, _, own in runs}.values())

    def series(name: str, kind: int) -> np.ndarray:
        return np.array([own.f1[-1, kind, 0] if (own := sweep.points.get((name, n))) else np.nan for n in VALUES])

    panels = {title: {measure: series(name, i) for i, measure in enumerate(MEASURES)} for name, title in SWEPT.items()}
    figure = plots.sweeps(VALUES, panels, dict(zip(MEASURES, sweep.noise, strict=True)))
    report.plot("5-sensitivity", "F1 by layers and heads", figure)


def _accuracy(report: Report, findings: Findings) -> None:
    report.say(
        "## 1. F1 on each level",
        "The paper's models are not repaired. HMT and HMT-CONCAT decode greedily, with no regard to the taxonomy. The "
        "others name every node that reaches a threshold tuned on validation rows, or else their best node. Each cell "
        "has micro-F1 and then macro-F1.",
    )
    rows = [({"Model": name}, _by_level(finding, finding.f1)) for name, finding in findings.items()]
    _paired_table(report, "1-levels", rows)
    panels = {name: {name: [own.f1[-1, i, 0] for own in findings.values()]} for i, name in enumerate(MEASURES)}
    report.plot("1-overall", "Overall F1 of each model", plots.bars(list(findings), panels))

    report.say("Overall, under each rule for turning scores into nodes. The valid path is what `predict` answers.")
    by_rule = []
    for name, finding in findings.items():
        facts = finding.record.facts
        rules = {
            "As above": facts["test"],
            "At 0.5": facts.get("at_half"),
            "Valid path": facts.get("repaired", facts["test"]),
        }
        pairs = {rule: (own["micro_f1"], own["macro_f1"]) if own else None for rule, own in rules.items()}
        by_rule.append(({"Model": name, "Threshold": facts.get("threshold")}, pairs))
    _paired_table(report, "1-rules", by_rule)


def _expert(report: Report, findings: Findings) -> None:
    report.say("## 2. With an expert's levels")
    if not (asked := {name: finding for name, finding in findings.items() if finding.hinted}):
        report.say("This study needs labels below the first level.")
        return
    report.say("The expert gives the start of the true path, or all of a shorter one. Given nodes count as right.")
    rows = [
        ({"Model": name, "Levels given": given}, _by_level(finding, f1))
        for name, finding in asked.items()
        for given, f1 in enumerate(finding.hinted)
    ]
    _paired_table(report, "2-expert", rows)
    panels = [
        {f"{name}: {measure}": np.array(own.hinted)[:, :, i, 0] for i, measure in enumerate(MEASURES)}
        for name, own in asked.items()
    ]
    given = [f"{n} given" for n in range(len(next(iter(asked.values())).hinted))]
    report.plot("2-expert", "F1 by the number of given levels", plots.heat_maps(given, list(rows[0][1]), panels))

    report.say("The gain on the levels that were not given:")
    rows = [
        ({"Model": name, "Levels given": n}, {"Without": off[:, 0], "With": on[:, 0], "Gain": (on - off)[:, 0]})
        for name, finding in asked.items()
        for n, (off, on) in finding.below_hints.items()
    ]
    _paired_table(report, "2-gain", rows)


def _lengths(report: Report, findings: Findings) -> None:
    report.say("## 3. Path length", "A path that stops early or late is right on every level that both paths reach.")
    shares = {kind: [float(own.lengths[i, 0]) for own in findings.values()] for i, kind in enumerate(LENGTHS)}
    rows = [{"Model": name, **{kind: shares[kind][i] for kind in LENGTHS}} for i, name in enumerate(findings)]
    report.table("3-lengths", rows)
    report.plot("3-lengths", "Path lengths of each model", plots.bars(list(findings), {"Share of test rows": shares}))


def _validity(report: Report, findings: Findings) -> None:
    report.say(
        "## 4. Valid paths",
        "The share of test rows whose nodes, before any repair, form a path from the top (or several, if training rows "
        "have several labels). `hmt (default)` and `linear` fall short of 1 only where they give no answer.",
    )
    shares = {name: float(finding.valid[0]) for name, finding in findings.items()}
    report.table("4-valid", [{"Model": name, "Valid": share} for name, share in shares.items()])
    figure = plots.bars(list(shares), {"Share of valid paths": {"Valid": list(shares.values())}})
    report.plot("4-valid", "Share of valid paths of each model", figure)


def _convergence(report: Report, findings: Findings) -> None:
    report.say("## 6. Loss and accuracy during training", "`6-curves.csv` has the curves of every network.")
    rows = [
        {"Model": name, "Figure": figure, "Level": level, "Step": int(step), "Value": value}
        for name, finding in findings.items()
        for figure in ("loss", "accuracy", "valid_loss", "valid_accuracy")
        for level in finding.levels
        for step, value in finding.curve(figure, level).tolist()
    ]
    report.table("6-curves", rows, shown=[])
    panels = [
        {
            f"{name}: {figure}": [
                (own.curve(figure, level), own.curve(f"valid_{figure}", level)) for level in own.levels
            ]
            for figure in ("loss", "accuracy")
        }
        for name, own in findings.items()
        if name in (HMT, *DEFAULTS) and own.record.facts["training"]
    ]
    if panels:
        report.plot("6-curves", "Loss and accuracy on each level", plots.curves(panels))


SECTIONS = {1: _accuracy, 2: _expert, 3: _lengths, 4: _validity, 6: _convergence}


def _named(draws: np.ndarray) -> dict[str, float]:
    return dict(zip(MEASURES, draws[:, 0].tolist(), strict=True))


def _by_level(finding: Finding, f1: np.ndarray) -> dict[str, Any]:
    return dict(zip([*(f"Level {level}" for level in finding.levels), "Overall"], f1[:, :, 0], strict=True))


def _paired_table(report: Report, name: str, rows: list[tuple[dict[str, Any], dict[str, Any]]]) -> None:
    """Each row has plain cells, then pairs of micro- and macro-F1. On the page, a pair shares one cell."""
    apart = [
        cells
        | {
            f"{key}: {kind}": None if pair is None else float(pair[i])
            for key, pair in pairs.items()
            for i, kind in enumerate(MEASURES)
        }
        for cells, pairs in rows
    ]
    together = [
        cells | {key: None if pair is None else f"{pair[0]:.3f} / {pair[1]:.3f}" for key, pair in pairs.items()}
        for cells, pairs in rows
    ]
    report.table(name, apart, together)
