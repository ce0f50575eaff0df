"""The words that led to an answer, as columns."""

from functools import partial

import numpy as np
import polars as pl

from taxopath.answers.citing import Cited, cite
from taxopath.answers.table import lists_of
from taxopath.fields import origins
from taxopath.methods.base import GivesClues
from taxopath.methods.occlusion import occlude
from taxopath.model import Model
from taxopath.runtime.kernels import in_parallel, slices
from taxopath.text import sizes


def explain(
    model: Model, documents: pl.DataFrame, texts: pl.DataFrame, nodes: np.ndarray, hints: np.ndarray, threads: int
) -> dict[str, pl.Series]:
    """The columns `words` and `explanation`, for any node of each row, or -1. What a hint gave needs no reason."""
    wanted = nodes >= 0
    if (hints >= 0).any():
        wanted &= ~model.taxonomy.covers(nodes, hints)
    rows = np.flatnonzero(wanted)
    texts, nodes, hints = texts if wanted.all() else texts[rows], nodes[rows].astype(np.int32), hints[rows]

    method = model.method
    weigh, budget = (method.clues, 1 << 18) if isinstance(method, GivesClues) else (partial(occlude, method), 1 << 11)

    def work(part: slice) -> Cited:
        return cite(texts[part], weigh(texts[part], nodes[part], hints[part]))

    parts = in_parallel(work, slices(sizes(texts), budget), threads)
    cited = Cited(*map(np.concatenate, zip(*parts, strict=True)))
    columns, starts, ends = cited.places.T
    owners = np.repeat(np.arange(len(rows)), cited.counts)
    fields, own_starts = origins(documents, model.fields, rows[owners], columns, starts)
    places = pl.DataFrame(
        {
            "field": fields,
            "start": own_starts,
            "end": own_starts + ends - starts,
            "text": _strings(cited.quotes)[:-1],
            "weight": pl.Series(cited.weights).round_sig_figs(4),
        }
    )
    counts = np.zeros(len(wanted), np.int64)
    counts[rows] = cited.counts
    words = _strings(cited.words).gather(np.where(wanted, np.cumsum(wanted) - 1, len(rows)))
    return {"words": words.alias("words"), "explanation": lists_of(places.to_struct(), counts).alias("explanation")}


def _strings(data: np.ndarray) -> pl.Series:
    """The pieces of text, and then an empty one."""
    if len(data) < 2000:  # Polars' queries cost more than this
        return pl.Series(data.tobytes().decode().split("\0"))
    return pl.Series([data.tobytes()]).cast(pl.String).str.split("\0")[0]
