"""The experiments of the title paper, on any data: which models to train, and the report on them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from taxopath.errors import TaxopathError, counted, listed
from taxopath.methods.base import Examples
from taxopath.runtime.extras import require_extras
from taxopath.studies.report import Report, recipe
from taxopath.studies.runner import Job, Runner
from taxopath.studies.splits import Rows, sample
from taxopath.studies.titles import scores
from taxopath.studies.titles.paper import TABLES
from taxopath.studies.titles.sections import Entry, grid_section, saliency_section, summary_section
from taxopath.studies.trials import Trial, deal_settings
from taxopath.text import has_words

#: AUROC's interval takes every row's score for every node at once, so larger sets are sampled.
JUDGED_ROWS = 5000
MAX_TITLES = 12
INVENTED_TITLES = (
    "Neural translation of low-resource languages without parallel text",
    "Speaker recognition from short and noisy speech",
    "Brain tumor segmentation in MRI with few labels",
    "Learning robot navigation and manipulation from human videos",
)


def reproduce(
    rows: Rows,
    tables: Collection[int],
    budget: float,
    n_folds: int,
    beside: Sequence[str],
    titles: Sequence[str],
    settings: Mapping[str, Any] | None,
    seed: int,
    runner: Runner,
    report: Report,
) -> dict[str, Any]:
    shown = _checked(titles or (INVENTED_TITLES if {3, 4} & set(tables) else ()))
    methods = [cell.method for number in tables for cell in TABLES[number].cells]
    beside = list(dict.fromkeys(["linear", *beside]))
    own = deal_settings([*methods, *beside, *(["electra"] if shown else [])], settings)

    whole = Rows(rows.taxonomy, _titles(rows.data), *(part and _titles(part) for part in rows[2:])).split(0.05, seed)
    split = replace(whole, valid=sample(whole.valid, JUDGED_ROWS), test=sample(whole.test, JUDGED_ROWS))
    folds = split.folds(n_folds, seed, test_on_fold=False) if n_folds > 1 and 1 in tables else [split]

    def trial(method: str, changes: dict[str, Any]) -> Trial:
        return Trial.budgeted(method, budget, {"preset": "paper"} | own[method] | changes, seed)

    # The figure's model also stands in tables 3 and 4, and is trained once for all three.
    drawn = Job(trial("electra", {}), split, scores.with_saliency(shown)) if shown else None

    def jobs_of(trial: Trial, in_folds: bool) -> list[Job]:
        if drawn and trial == drawn.trial:
            return [drawn]
        return [Job(trial, part, scores.AUROC) for part in (folds if in_folds else [split])]

    others = [jobs_of(Trial.budgeted(method, budget, own[method], seed), False) for method in beside]
    grids = {n: [jobs_of(trial(cell.method, cell.settings), n == 1) for cell in TABLES[n].cells] for n in tables}
    groups = [*others, [drawn] if drawn else [], *(group for grid in grids.values() for group in grid)]
    jobs = list(dict.fromkeys(job for group in groups for job in group))
    results = runner.run(jobs)

    def entry(group: list[Job]) -> Entry | None:
        records = [results.records[job] for job in group if job in results.records]
        return Entry(group[0].trial, records) if len(records) == len(group) else None

    sizes = [f"{n_rows:,} for {part}" for part, n_rows in split.sizes.items()]
    report.say(
        f"Titles alone: {listed(sizes)}, under {counted(len(rows.taxonomy), 'node')}. The models have the paper's "
        f"recipe ({recipe(settings)}), and each network had {budget:g} min for its training steps. "
        f"The seed is {seed}.",
        "A cell has the macro AUROC of the raw node scores on the test rows, in per cent, ± half of its 95 % bootstrap "
        "interval. The paper's own figure, from its 34,572 training titles, follows in parentheses. A star marks each "
        "method's best cell on the validation rows.",
    )
    entries = {number: list(map(entry, grid)) for number, grid in grids.items()}
    for number, grid in entries.items():
        grid_section(report, number, TABLES[number], grid)
    summary_section(report, [own for grid in (*entries.values(), map(entry, others)) for own in grid if own])
    if drawn and drawn in results.records:
        saliency_section(report, shown, results.records[drawn], rows.taxonomy)
    return report.finish(results, len(jobs))


def _titles(examples: Examples) -> Examples:
    texts = examples.texts
    if "title" not in texts and texts.width > 1:
        raise TaxopathError(
            f"This paper reads titles alone, and the fields are {listed(texts.columns)}. Choose one with --field."
        )
    titles = texts.select("title") if "title" in texts else texts
    return Examples(titles, examples.labels).take(np.flatnonzero(has_words(titles)))


def _checked(titles: Sequence[str]) -> Sequence[str]:
    if titles:
        require_extras("The saliency figure", "plots")
        if len(titles) > MAX_TITLES or not has_words(pl.DataFrame({"title": titles})).all():
            raise TaxopathError(f"The saliency figure takes up to {MAX_TITLES} titles, each with some words.")
    return titles
