"""Train any method, and tune, calibrate and judge it on rows that it did not learn from."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from taxopath.calibration import LEAST_ROWS, Calibration, HeldAside, end_nodes
from taxopath.decoding import Answers, Decoder
from taxopath.errors import TaxopathError, counted, listed
from taxopath.evaluation.figures import Counts
from taxopath.evaluation.metrics import Tally
from taxopath.methods import method_class
from taxopath.methods.base import Examples, Method, Run, no_hints, short_lists
from taxopath.model import Model
from taxopath.runtime.kernels import in_parallel
from taxopath.splitting import split
from taxopath.taxonomy import Taxonomy
from taxopath.text import fingerprints, has_words, sizes, typical_sizes

logger = logging.getLogger(__name__)


def train(taxonomy: Taxonomy, examples: Examples, method_name: str, settings: Any, run: Run) -> Model:
    """`run.valid` holds the user's validation rows. Without them, some of the examples are set aside."""
    kind, valid, seed, threads = method_class(method_name), run.valid, run.seed, run.threads
    seen = fingerprints(examples.texts, threads)
    if valid is not None:
        valid = _unseen(valid, seen, threads)
    fields = typical_sizes(examples.texts)
    everything = np.arange(len(seen))
    rounds = [(everything, everything[:0])] if valid is not None else split(examples.texts, seen, seed, kind.costly)
    plain = Calibration.plain(examples.labels, [learned for learned, _ in rounds], taxonomy)
    # A flat list gives a method little to do in parallel, so its rounds run side by side.
    at_once = min(threads, len(rounds)) if taxonomy.depth == 1 and not kind.shares_work else 1
    costs = np.array([10.0 if kind.shares_work else 1.0] + [1.0] * (len(rounds) - 1))
    shared: dict[str, Any] = {}

    def run_round(number: int) -> tuple[Method, list[HeldAside]]:
        learned, held = rounds[number]
        judged = examples.take(held) if valid is None else valid
        method = kind(taxonomy, end_nodes(plain.examples, taxonomy), settings)
        part = run.part(0.95 * costs[number] / costs.sum())
        own_run = replace(part, threads=threads // at_once, valid=judged, shared=shared)
        method.fit(examples.take(learned), own_run)
        views = [_unhinted(judged), _hinted(judged, taxonomy, seed), *map(_unhinted, _partial(judged, fields))]
        return method, [_hold_aside(method, *view, number, threads // at_once) for view in views]

    methods, scored = zip(*in_parallel(run_round, range(len(rounds)), at_once), strict=True)
    shared.clear()
    whole, hinted, *partial = map(HeldAside.join, zip(*scored, strict=True))
    calibrated = len(whole.hints) >= LEAST_ROWS
    calibration = plain.fit(HeldAside.join([whole, hinted, *partial]), taxonomy) if calibrated else plain
    decoder, answers = _tune_decoder(whole, calibration, examples, taxonomy, calibrated)
    counts = Counts.of(answers, whole.labels, calibration, taxonomy) if len(whole.hints) else None
    facts = {
        "method": method_name,
        "seed": seed,
        "training_rows": len(rounds[0][0]),
        "calibrated": calibrated,
        "validation_from": "valid" if valid is not None else "held aside" if len(rounds) == 1 else "out of fold",
        "validation": counts.figures(taxonomy) if counts else None,
        **methods[0].facts(),
    }
    _report_thin_nodes(taxonomy, plain.examples)
    if not calibrated:
        logger.warning("Confidences are not calibrated: that takes at least %d rows to check on.", LEAST_ROWS)
    return Model(
        taxonomy, fields, methods[0], calibration, decoder, HeldAside.join([whole, hinted]), np.sort(seen), facts
    )


def _unseen(valid: Examples, seen: np.ndarray, threads: int) -> Examples:
    fresh = np.flatnonzero(~np.isin(fingerprints(valid.texts, threads), seen))
    if not len(fresh):
        raise TaxopathError("No validation row is both labelled and absent from the training data. Give other rows.")
    if repeats := len(valid.texts) - len(fresh):
        logger.warning("Left out of validation: %s also in the training data.", counted(repeats, "row"))
    return valid.take(fresh)


def _partial(examples: Examples, fields: dict[str, int]) -> list[Examples]:
    """The rows as users may bring them later: each field alone, or just the opening of the only field."""
    texts = examples.texts
    if len(fields) > 1:
        views = [texts.with_columns(pl.lit("").alias(other) for other in fields if other != name) for name in fields]
    else:
        views = [texts.select(pl.all().str.head(100))] if max(fields.values()) > 400 else []
    return [
        Examples(view, examples.labels).take(np.flatnonzero(has_words(view) & (sizes(view) < sizes(texts))))
        for view in views
    ]


def _unhinted(examples: Examples) -> tuple[Examples, np.ndarray]:
    return examples, no_hints(examples.texts)


def _hinted(examples: Examples, taxonomy: Taxonomy, seed: int) -> tuple[Examples, np.ndarray]:
    """The rows that can have a hint, each with a random inner node from the path of its primary label."""
    paths = taxonomy.lineages.take(examples.labels.ids[examples.labels.starts[:-1]])
    inner = np.random.default_rng(seed).permutation(np.flatnonzero(~taxonomy.is_leaf[paths.ids]))
    rows, firsts = np.unique(paths.rows[inner], return_index=True)
    return examples.take(rows), paths.ids[inner[firsts]]


def _hold_aside(method: Method, examples: Examples, hints: np.ndarray, number: int, threads: int) -> HeldAside:
    ranking = short_lists(method, examples.texts, hints, threads)
    return HeldAside(ranking, hints, np.full(len(hints), number, np.int8), examples.labels)


def _tune_decoder(
    held: HeldAside, calibration: Calibration, examples: Examples, taxonomy: Taxonomy, calibrated: bool
) -> tuple[Decoder, Answers]:
    """The decoder with the best micro-F1 on the held-aside rows, and its answers to them."""
    # The more text a model has read, the more foreign words it knows by chance, so the bar rises with it.
    bar = np.interp(np.log10(sizes(examples.texts).sum() + 1), [5, 6.7], [0.2, 0.55])
    familiarity = held.ranking.familiarity
    least_familiarity = round(float(bar * np.median(familiarity)), 3) if len(familiarity) else 0.0
    most_labels = int(examples.labels.sizes.max(initial=1))
    scores = calibration.sharpen(held.ranking, held.hints, held.rounds)
    truth = taxonomy.with_ancestors(held.labels)

    def attempt(threshold: float) -> tuple[float, Decoder, Answers]:
        decoder = Decoder(least_familiarity, threshold, most_labels)
        answers = decoder.decode_held(scores, held, calibration, taxonomy)
        return Tally.of(truth, taxonomy.with_ancestors(answers.labels), len(taxonomy)).micro_f1(), decoder, answers

    thresholds = (0.4, 0.35, 0.3, 0.25, 0.45, 0.5) if calibrated and most_labels > 1 else (0.35,)
    return max(map(attempt, thresholds), key=lambda result: result[0])[1:]


def _report_thin_nodes(taxonomy: Taxonomy, examples: np.ndarray) -> None:
    """Each kind has a template of its own, by which a study knows the warnings that it has given."""
    kinds = {"%s with no example: %s.": examples == 0}
    kinds["%s with only one or two examples: %s."] = (examples > 0) & (examples < 3)
    for template, thin in kinds.items() if examples.any() else ():
        if codes := [taxonomy.codes[node] for node in np.flatnonzero(thin & taxonomy.is_leaf)]:
            logger.warning(template, counted(len(codes), "code"), listed(codes))
