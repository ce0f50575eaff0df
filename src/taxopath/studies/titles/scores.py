"""What the tables keep of each model: its AUROC with bootstrap draws, its top-N accuracy, and perhaps its saliency."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from taxopath.evaluation.bootstrap import Bootstrap
from taxopath.methods.base import Examples, in_slices, no_hints
from taxopath.methods.checkpoints import digest
from taxopath.methods.per_node import PerNode
from taxopath.model import Model
from taxopath.studies.comparison import judge
from taxopath.studies.log import Record
from taxopath.studies.runner import Probe
from taxopath.studies.splits import Split


def _measure(model: Model, split: Split, threads: int, titles: Sequence[str] = ()) -> Record:
    def auroc(examples: Examples) -> np.ndarray:
        texts, truth = examples.texts, model.taxonomy.with_ancestors(examples.labels)
        parts = in_slices(lambda rows: _raw_scores(model, texts[rows]), texts, len(model.taxonomy), threads)
        return Bootstrap(len(texts)).macro_auroc(truth, np.concatenate(parts)).astype(np.float32)

    arrays = {"test": auroc(split.test), "validation": auroc(split.valid)[:1]}
    figures = {part: None if np.isnan(draws[0]) else round(float(draws[0]), 4) for part, draws in arrays.items()}
    if titles:
        arrays |= _saliency(model, pl.DataFrame({split.train.texts.columns[0]: titles}))
    return Record({"raw_auroc": figures, "test": judge(model, split.test, threads).figures()}, arrays)


AUROC = Probe("raw AUROC", _measure)


def with_saliency(titles: Sequence[str]) -> Probe:
    return Probe(f"{AUROC.name}, saliency {digest(*map(ascii, titles))}", partial(_measure, titles=titles))


def _raw_scores(model: Model, texts: pl.DataFrame) -> np.ndarray:
    """(rows, nodes): a yes/no model's own outputs, or else the summed shares."""
    if isinstance(model.method, PerNode):
        return model.method.node_scores(texts).scores
    nodes, shares = model.score_all(texts, no_hints(texts)).by_node(model.taxonomy)
    scores = np.zeros((len(texts), len(model.taxonomy)), np.float32)
    scores[nodes.rows, nodes.ids] = shares
    return scores


def _saliency(model: Model, texts: pl.DataFrame) -> dict[str, np.ndarray]:
    """Each title's three best end nodes, and its tokens' places and weights for the first."""
    method: Any = model.method
    best = method.ends[np.argsort(-_raw_scores(model, texts)[:, method.ends], axis=1, kind="stable")[:, :3]]
    return {"best": best, **method.saliency(texts, best[:, 0])._asdict()}
