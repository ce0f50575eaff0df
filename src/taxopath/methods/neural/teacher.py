"""Second opinions for training rows, from linear models that did not learn from them."""

import numpy as np

from taxopath.methods.base import Examples, Run, no_hints, short_lists
from taxopath.methods.linear import Linear
from taxopath.methods.linear.learning import LinearSettings
from taxopath.splitting import draw_lots
from taxopath.taxonomy import Taxonomy

_FOLDS = 4
_OPINIONS = 12


def opinions(taxonomy: Taxonomy, ends: np.ndarray, examples: Examples, run: Run) -> np.ndarray:
    """(rows, opinions): end nodes for each row, each about as often as its share says."""
    folds = (draw_lots(examples.texts, run.seed + 1) * _FOLDS).astype(int)
    drawn, marks = np.empty((len(folds), _OPINIONS), np.int32), (np.arange(_OPINIONS) + 0.5) / _OPINIONS
    for fold in np.unique(folds):
        teacher = Linear(taxonomy, ends, LinearSettings())
        teacher.fit(examples.take(np.flatnonzero(folds != fold)), Run(run.seed, run.threads, run.part(0).advance))
        texts = examples.texts[np.flatnonzero(folds == fold)]
        ranking = short_lists(teacher, texts, no_hints(texts), run.threads)
        bounds = ranking.shares.cumsum(axis=1)
        places = np.stack([(bounds < mark).sum(axis=1) for mark in marks], axis=1)
        drawn[folds == fold] = np.take_along_axis(ranking.nodes, places, axis=1)
    return drawn
