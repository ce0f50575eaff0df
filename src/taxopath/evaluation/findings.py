"""What a report says about one model, ready for JSON. It holds codes, counts and offsets, and no document's text."""

from typing import Any

import numpy as np
import polars as pl

from taxopath.answers import Answerer
from taxopath.answers.explanations import explain
from taxopath.evaluation.figures import Counts
from taxopath.evaluation.metrics import N_BINS, share
from taxopath.evaluation.paths import true_hints
from taxopath.evaluation.sample import Sample
from taxopath.evaluation.testing import Evaluation
from taxopath.model import Model
from taxopath.taxonomy import Taxonomy

PRECISIONS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98)
#: How a first code stands to the nearest of its row's labels.
KINDS = ("Right", "Stopped early", "Went too deep", "Other branch", "No answer")
#: The true top levels are tried as hints, down to this level and on this many rows.
HINT_LEVELS, HINT_ROWS = 3, 10_000
#: A node is ranked among the weakest only if this many rows have it, unless hardly any node has so many.
ENOUGH_ROWS = 10
_LISTED = 12
_TRAINING_ROWS = (0, 1, 10, 30, 100, 300, 1_000)
_CURVE_POINTS = 200


def findings(evaluation: Evaluation, n_mistakes: int = 0) -> dict[str, Any]:
    model, sample, counts = evaluation.model, evaluation.sample, evaluation.counts
    assert counts
    taxonomy, first = model.taxonomy, sample.answers.nodes[:, 0]
    nearest, kinds = _nearest_labels(sample, taxonomy)
    wrong, depths = np.flatnonzero((kinds > 0) & (first >= 0)), taxonomy.levels[nearest]
    confusions = pl.DataFrame({"label": nearest[wrong], "answer": first[wrong], "kind": kinds[wrong]})
    pairs = confusions.group_by(pl.all()).len().sort("len", "label", "answer", descending=[True, False, False])
    labelled = np.bincount(sample.labels.ids, minlength=len(taxonomy))
    return {
        "sampled_rows": len(first),
        "calibrated": model.facts["calibrated"],
        "calibration": [
            {"rows": int(rows), "confidence": share(confidence, rows), "right": share(right, rows)}
            for rows, confidence, right in counts.bins[0].T
        ],
        "precision": _at_each_precision(model, sample),
        "kinds": np.bincount(kinds, minlength=len(KINDS)).tolist(),
        "lengths": [
            {"level": level, "rows": np.bincount(kinds[depths == level], minlength=len(KINDS)).tolist()}
            for level in np.unique(depths).tolist()
        ],
        "confused": [
            {"label": taxonomy.codes[label], "answer": taxonomy.codes[answer], "kind": kind, "rows": rows}
            | {"of": int(labelled[label])}
            for label, answer, kind, rows in pairs.head(_LISTED).rows()
        ],
        **_nodes(counts, model, sample),
        "hints": _hints(evaluation, sample.lowest(HINT_ROWS)),
        "training": _training(model.facts.get("training")),
        "mistakes": _mistakes(evaluation, sample, wrong[np.argsort(sample.lots[wrong])[:n_mistakes]], nearest, kinds),
    }


def _nearest_labels(sample: Sample, taxonomy: Taxonomy) -> tuple[np.ndarray, np.ndarray]:
    """The label of each row that is most like its first code, and the place in `KINDS` of that code."""
    rows, own = sample.labels.rows, sample.labels.ids
    first = sample.answers.nodes[rows, 0]
    kinds = np.select(
        [first < 0, first == own, taxonomy.covers(first, own), taxonomy.covers(own, first)], [4, 0, 1, 2], 3
    )
    above = taxonomy.lineages.take(own)
    shared = np.bincount(above.rows, taxonomy.covers(above.ids, first[above.rows]), len(own))
    best = np.lexsort((-shared, kinds, rows))[sample.labels.starts[:-1]]
    return own[best], kinds[best]


def _at_each_precision(model: Model, sample: Sample) -> list[dict[str, Any]]:
    """Cut the answers as `classify(precision=...)` does, without scoring the rows again for each precision."""
    taxonomy, answerer, found = model.taxonomy, Answerer(model), []
    steps = answerer.paths.steps(sample.answers, shorten=True)
    on_path = taxonomy.with_ancestors(sample.labels).holds(np.arange(len(steps.choices))[:, None], steps.choices)
    for precision in PRECISIONS:
        kept = answerer.promise(precision, True, None).apply(steps, warn=False)[0]
        rows = np.flatnonzero(kept >= 0)
        levels = taxonomy.levels[kept[rows]] - 1
        answered, right = (
            np.bincount(own, minlength=taxonomy.depth) for own in (levels, levels[on_path[rows, levels]])
        )
        found.append({"asked": precision, "answered": answered.tolist(), "right": right.tolist()})
    return found


def _nodes(counts: Counts, model: Model, sample: Sample) -> dict[str, Any]:
    """The weakest nodes, and how F1 goes with the training rows at or below a node."""
    taxonomy, (true, said, hits) = model.taxonomy, counts.nodes
    f1, lineages = 2 * hits / (true + said).clip(1), taxonomy.lineages
    learned = np.bincount(lineages.ids, model.calibration.examples[lineages.rows]).astype(int)
    least = int(np.clip(np.sort(true)[-_LISTED:][0], 1, ENOUGH_ROWS))
    order = np.lexsort((-true, f1))
    bands = np.where(true > 0, np.digitize(learned, _TRAINING_ROWS) - 1, -1)
    first, truth = sample.answers.nodes[:, 0], taxonomy.with_ancestors(sample.labels)
    rows, missed = truth.rows, (first[truth.rows] >= 0) & ~taxonomy.covers(truth.ids, first[truth.rows])

    def mistaken_for(node: int) -> str | None:
        answers = first[rows[missed & (truth.ids == node)]]
        return taxonomy.codes[np.bincount(answers).argmax()] if len(answers) else None

    return {
        "least_rows": least,
        "by_f1": np.histogram(f1[true > 0], N_BINS, (0, 1))[0].tolist(),
        "weakest": [
            {
                "code": taxonomy.codes[node],
                "mistaken_for": mistaken_for(node),
                "rows": int(true[node]),
                "training_rows": int(learned[node]),
                "precision": share(hits[node], said[node]),
                "recall": share(hits[node], true[node]),
                "f1": share(f1[node], 1),
            }
            for node in order[(true[order] >= least) & (f1[order] < 1)][:_LISTED]
        ],
        "by_training_rows": [
            {
                "from": start,
                "nodes": int((bands == band).sum()),
                "f1": share(f1[bands == band].sum(), (bands == band).sum()),
            }
            for band, start in enumerate(_TRAINING_ROWS)
        ],
    }


def _hints(evaluation: Evaluation, sample: Sample) -> list[dict[str, Any]]:
    """The figures with no hint, and with the first 1, 2, … levels of each row's primary label as its hint."""
    model, taxonomy, labels = evaluation.model, evaluation.model.taxonomy, sample.labels
    most = min(int(taxonomy.levels[labels.ids[labels.starts[:-1]]].max()) - 1, HINT_LEVELS)
    hinted = (model.answer(sample.texts, hints, evaluation.threads) for hints in true_hints(labels, taxonomy, most))
    return [
        {"given": given, **evaluation.count(answers, labels).figures(taxonomy)}
        for given, answers in enumerate([sample.answers, *hinted])
    ]


def _training(training: dict[str, Any] | None) -> dict[str, Any] | None:
    if not training or not (curves := training["curves"]):
        return None
    return training | {"curves": curves[:: -(len(curves) // _CURVE_POINTS + 1)][::-1]}


def _mistakes(
    evaluation: Evaluation, sample: Sample, rows: np.ndarray, nearest: np.ndarray, kinds: np.ndarray
) -> list[dict[str, Any]]:
    """The surest first, each with the places of the words that led to it."""
    if not len(rows):
        return []
    rows = rows[np.argsort(-sample.answers.confidences[rows, 0], kind="stable")]
    model, codes = evaluation.model, evaluation.model.taxonomy.codes
    _, places, _, texts, _, answers = sample.take(rows)
    cited = explain(model, texts, texts, answers.nodes[:, 0], answers.hints, evaluation.threads)["explanation"]
    return [
        {
            "row": int(places[i]),
            "label": codes[nearest[row]],
            "answer": codes[answers.nodes[i, 0]],
            "kind": int(kinds[row]),
            "confidence": share(answers.confidences[i, 0], 1),
            "words": [[word["field"], word["start"], word["end"], round(word["weight"], 4)] for word in cited[i]],
        }
        for i, row in enumerate(rows)
    ]
