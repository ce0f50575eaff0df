"""Set the codes that somebody else chose against the model's answers."""

import numpy as np
import polars as pl

from taxopath.answers.table import no_less_than_answer
from taxopath.decoding import Answers, Outcome
from taxopath.formats.labels import resolve_claims
from taxopath.methods.base import in_slices
from taxopath.model import Model

_VERDICTS = pl.Series(["", "agrees", "too general", "other branch", "unknown code"])
#: How many end nodes are searched for a code that the short list lacks. Beyond them, its probability counts as 0.
_LONG_LIST = 128


def check_columns(
    model: Model, cells: pl.Series, answers: Answers, texts: pl.DataFrame, threads: int
) -> dict[str, pl.Series]:
    """Of several codes in a cell, the first is judged. It may agree with any of the answer's codes."""
    taxonomy, n_rows = model.taxonomy, len(cells)
    written, claims, unknown = resolve_claims(cells, taxonomy)
    judged = (claims >= 0) & (answers.outcomes == Outcome.ANSWERED)
    claims, labels = np.where(judged, claims, -1), answers.labels

    # One entry for each of an answer's codes.
    rows, own, claimed = labels.rows, labels.ids, claims[labels.rows]
    agrees = np.bincount(rows, taxonomy.covers(own, claimed), n_rows) > 0
    general = np.bincount(rows, taxonomy.covers(claimed, own), n_rows) > 0
    verdicts = np.select([unknown, ~judged, agrees, general], [4, 0, 1, 2], 3)

    above, shared = taxonomy.lineages.take(own), np.zeros(n_rows, np.int32)
    common = np.where(taxonomy.covers(above.ids, claimed[above.rows]), taxonomy.levels[above.ids], 0)
    np.maximum.at(shared, rows[above.rows], common)
    parting = pl.Series(np.where(judged & ~agrees, shared + 1.0, np.nan), nan_to_null=True).cast(pl.Int32)
    chances = pl.Series(np.where(judged, _chances(model, claims, answers, texts, threads), np.nan), nan_to_null=True)
    return {
        "checked": written,
        "checked_probability": chances.round(10).round_sig_figs(4),  # the most doubted codes keep their order
        "parts_at_level": parting,
        "verdict": _VERDICTS.gather(verdicts),
    }


def _chances(model: Model, claims: np.ndarray, answers: Answers, texts: pl.DataFrame, threads: int) -> np.ndarray:
    lineages = model.taxonomy.lineages
    shares = answers.scores.summed(lineages, claims[:, None])[:, 0]
    unlisted = np.flatnonzero((claims >= 0) & (shares == 0) & (answers.nodes[:, -1] >= 0))
    if len(unlisted):
        texts, hints, wanted = texts[unlisted], answers.hints[unlisted], claims[unlisted, None]

        def search(rows: slice) -> np.ndarray:
            return model.score(texts[rows], hints[rows], _LONG_LIST)[0].summed(lineages, wanted[rows])[:, 0]

        shares[unlisted] = np.concatenate(in_slices(search, texts, _LONG_LIST, threads))
    given = model.taxonomy.covers(claims, answers.hints)
    chances = np.where(given, 1, model.calibration.on_path(shares, answers.traits))
    holds_answer = model.taxonomy.covers(claims, answers.nodes[:, 0])
    return no_less_than_answer(chances[:, None], answers, holds_answer[:, None])[:, 0]
