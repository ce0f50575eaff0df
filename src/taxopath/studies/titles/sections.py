"""The title paper's tables and its saliency figure."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from taxopath.evaluation.bootstrap import margin
from taxopath.evaluation.figures import TOP_K
from taxopath.studies.comparison import mean_and_error
from taxopath.studies.log import Record
from taxopath.studies.report import Report, effort
from taxopath.studies.titles.paper import Table
from taxopath.studies.trials import Trial
from taxopath.taxonomy import Taxonomy


class Entry(NamedTuple):
    """A model's runs, one for each fold. Its AUROC is their mean."""

    trial: Trial
    records: list[Record]

    def draws(self, part: str) -> np.ndarray:
        return 100 * np.mean([record.arrays[part] for record in self.records], axis=0, dtype=float)

    @property
    def figures(self) -> dict[str, Any]:
        test, by_fold = self.draws("test"), [100 * float(record.arrays["test"][0]) for record in self.records]
        return {
            "AUROC": float(test[0]),
            "Margin": margin(test),
            "Standard error": None if np.isnan(test[0]) else mean_and_error(by_fold)[1],
            "Validation AUROC": float(self.draws("validation")[0]),
        }

    def __str__(self) -> str:
        auroc, spread, error, _ = self.figures.values()
        return (
            "–" if np.isnan(auroc) else f"{auroc:.1f} ± {spread:.1f}" + ("" if error is None else f", SE {error:.2f}")
        )


def grid_section(report: Report, number: int, table: Table, entries: list[Entry | None]) -> None:
    report.say(f"## Table {number}. {table.title}")
    done = [(cell, entry) for cell, entry in zip(table.cells, entries, strict=True) if entry]
    if (n_folds := max((len(entry.records) for _, entry in done), default=0)) > 1:
        report.say(
            f"Each is a mean of {n_folds} runs that leave out one fold of the training rows; SE is its standard error."
        )
    if steps := [own["steps"] for _, entry in done if (own := entry.records[0].facts["training"])]:
        n_cut = sum(effort(entry.records[0])["Stopped"] == "budget" for _, entry in done)
        report.say(
            f"The networks took {min(steps):,} to {max(steps):,} steps; the budget stopped {n_cut} of {len(steps)}."
        )
    chosen = _best_of_each_method(entry for _, entry in done)
    shown: dict[tuple[Any, ...], dict[str, Any]] = {}
    for cell, entry in zip(table.cells, entries, strict=True):
        words = str(entry or "–") + (f" ({cell.published:.1f})" if cell.published else "")
        shown.setdefault(tuple(cell.row.values()), dict(cell.row))[cell.column] = words + " ★" * any(
            entry is own for own in chosen
        )
    rows = [
        {**cell.row, "Column": cell.column, **entry.figures, "Paper": cell.published, **effort(entry.records[0])}
        for cell, entry in done
    ]
    report.table(f"table-{number}", rows, list(shown.values()))


def summary_section(report: Report, entries: list[Entry]) -> None:
    report.say(
        "## Top-N accuracy",
        "Each method with the settings that did best on the validation rows, and how often one of a title's own codes "
        "is among its best N. Methods that the paper lacks have Taxopath's defaults.",
    )
    rows, shown = [], []
    for entry in _best_of_each_method(entries):
        changes = [f"{name}={value}" for name, value in entry.trial.changes if name not in ("preset", "minutes")]
        lead = {"Method": entry.trial.method, "Settings": " ".join(changes)}
        top = {f"Top {k}": fmean(own.facts["test"]["top_k"][str(k)] for own in entry.records) for k in TOP_K}
        rows.append(lead | entry.figures | top | effort(entry.records[0]))
        shown.append(lead | {"AUROC": str(entry)} | top | effort(entry.records[0]))
    report.table("top-n", rows, shown)


def saliency_section(report: Report, titles: Sequence[str], record: Record, taxonomy: Taxonomy) -> None:
    from taxopath.studies import plots

    starts, spans, weights, best = (record.arrays[name] for name in ("starts", "spans", "weights", "best"))
    panels, rows = [], []
    for row, title in enumerate(titles):
        own = slice(starts[row], starts[row + 1])
        tokens, scaled = (
            [title[start:end] for start, end in spans[own]],
            weights[own] / (np.linalg.norm(weights[own]) or 1),
        )
        panels.append((f"Best first: {', '.join(taxonomy.nodes[node].name for node in best[row])}", tokens, scaled))
        rows += [
            {"Title": row + 1, "Token": token, "Weight": float(weight)}
            for token, weight in zip(tokens, scaled, strict=True)
        ]
    report.say(
        "## Saliency",
        "The L2 norm of ELECTRA's gradient for its best code at each token's embedding, scaled to 1 in each title.",
    )
    report.table("saliency", rows, shown=[])
    report.plot("saliency", "The weight of each token", plots.token_weights(panels))


def _best_of_each_method(entries: Iterable[Entry]) -> list[Entry]:
    by_method: dict[str, list[Entry]] = {}
    for entry in entries:
        by_method.setdefault(entry.trial.method, []).append(entry)
    return [max(own, key=lambda entry: entry.draws("validation")[0]) for own in by_method.values()]
