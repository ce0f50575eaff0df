"""The members of a blend. Each gives a few terms of evidence, as logarithms, for every end node."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from taxopath.methods.base import Examples, Method, Run, checked, no_hints
from taxopath.methods.best.neighbours import Neighbours
from taxopath.methods.embedding import Embedding
from taxopath.methods.embedding.reading import EncoderSettings
from taxopath.methods.linear import Linear
from taxopath.methods.linear.learning import LinearSettings
from taxopath.taxonomy import Taxonomy

#: Each member, with the weights that its terms have until held-aside rows say otherwise.
PRIORS = {
    "linear": (0.8, -0.4),  # its score, and the number of the node's examples
    "neighbours": (0.1, 0.0, 0.1),
    "keywords": (0.0,),
    "broad": (0.0,),
    "embedding": (0.45, 0.05),
}


class _Keywords(Linear):
    """Leans on the few words that settle a label."""

    emphasis = (0.3, 0.03, 1.2)


class _Broad(Linear):
    """Weighs all the words, as plain TF-IDF."""

    emphasis = (1.0, 0.1, 0.0)


class Members:
    """Trained members, in the order of `PRIORS`. `linear` is always one."""

    def __init__(self, names: Iterable[str], taxonomy: Taxonomy, ends: np.ndarray, settings: EncoderSettings) -> None:
        self.names = [name for name in PRIORS if name in set(names)]
        # With no parents, `Linear` groups the end nodes by their text. It then errs in other places than the tree.
        flat = Taxonomy(replace(node, parents=()) for node in taxonomy.nodes) if taxonomy.depth > 1 else taxonomy
        self.linear, self.embedding = Linear(taxonomy, ends, LinearSettings()), Embedding(taxonomy, ends, settings)
        methods = {
            "linear": self.linear,
            "keywords": _Keywords(flat, ends, LinearSettings()),
            "broad": _Broad(flat, ends, LinearSettings(margin=0.0, dropout=0.4)),
            "embedding": self.embedding,
        }
        self._methods: dict[str, Method] = {name: methods[name] for name in self.names if name in methods}

    def fit(self, examples: Examples, run: Run) -> "Members":
        for number, (name, method) in enumerate(self._methods.items()):
            run.status(f"training {name}")
            method.fit(examples, replace(run.part(1 / len(self._methods)), seed=run.seed + number))
        counts = np.bincount(examples.labels.ids, minlength=len(self.linear.taxonomy))[self.linear.ends]
        self._counts = np.log(counts + 1, dtype=np.float32)
        if "neighbours" in self.names:
            self._neighbours = Neighbours.of(self.linear, examples)
        return self

    def evidence(self, texts: pl.DataFrame) -> np.ndarray:
        """(terms, rows, ends)."""
        return np.concatenate([self._evidence(name, texts) for name in self.names])

    def _evidence(self, name: str, texts: pl.DataFrame) -> Any:
        if name == "neighbours":
            return self._neighbours.evidence(self.linear, texts)
        if name == "embedding":
            return self.embedding.evidence(texts)
        logs = _logs(self._methods[name], texts)
        return np.broadcast_arrays(logs, self._counts) if name == "linear" else [logs]

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {name: (self._methods.get(name) or self._neighbours).arrays() for name in self.names}
        named = {f"{name}.{key}": array for name, arrays in parts.items() for key, array in arrays.items()}
        return {**named, "counts": self._counts}

    def restore(self, arrays: Mapping[str, np.ndarray], n_fields: int) -> "Members":
        self._counts = checked(arrays["counts"], np.float32, len(self.linear.ends))
        for name in self.names:
            own = {key.removeprefix(f"{name}."): array for key, array in arrays.items() if key.startswith(f"{name}.")}
            if name == "neighbours":
                self._neighbours = Neighbours.restore(own, self.linear)
            else:
                self._methods[name].restore(own, n_fields)
        return self


def _logs(method: Method, texts: pl.DataFrame) -> np.ndarray:
    """(rows, ends): the logarithm of every end node's share."""
    ranking = method.rank(texts, no_hints(texts), len(method.ends))
    logs = np.zeros((len(texts), len(method.taxonomy)), np.float32)
    np.put_along_axis(logs, ranking.nodes, np.log(ranking.shares + np.float32(1e-12)), axis=1)
    return logs[:, method.ends]
