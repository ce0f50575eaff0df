"""Weigh members by their evidence on rows that they did not learn from, and tell what each adds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from taxopath.methods.base import Examples
from taxopath.methods.best.members import PRIORS
from taxopath.methods.dense import CELLS, best_places
from taxopath.methods.softmax import fit_softmax
from taxopath.runtime.kernels import in_parallel, slices
from taxopath.text import sizes

#: The weights are fitted to choose among this many end nodes for each row.
CANDIDATES = 32
#: How hard the weights are drawn towards `PRIORS`. It matters with a few hundred rows or fewer.
_PULL = 50.0


class Evidence(NamedTuple):
    """What members said about the candidates of held-aside rows."""

    terms: dict[str, np.ndarray]  # for each member: (terms, rows, candidates)
    places: np.ndarray  # (rows, candidates): their places among the end nodes
    right: np.ndarray  # (rows, candidates) bool

    @classmethod
    def gather(
        cls,
        names: Sequence[str],
        evidence: Callable[[pl.DataFrame], np.ndarray],
        held: Examples,
        ends: np.ndarray,
        threads: int,
        places: np.ndarray | None = None,
    ) -> "Evidence":
        """The candidates are at the `places` given, or else those that the members favour."""

        def pick(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            terms = evidence(held.texts[rows])
            own = best_places(blend(priors(names), terms), CANDIDATES) if places is None else places[rows]
            return np.take_along_axis(terms, own[None], axis=2), own

        parts = in_parallel(pick, slices(4 * sizes(held.texts) + len(ends), CELLS), threads)
        terms, chosen = np.concatenate([part[0] for part in parts], axis=1), np.concatenate([part[1] for part in parts])
        by_member = np.split(terms, np.cumsum([len(PRIORS[name]) for name in names])[:-1])
        right = held.labels.holds(np.arange(len(chosen))[:, None], ends[chosen])
        return cls(dict(zip(names, by_member, strict=True)), chosen, right)

    @classmethod
    def join(cls, parts: "Sequence[Evidence]") -> "Evidence":
        terms, places, right = zip(*parts, strict=True)
        joined = {name: np.concatenate([own[name] for own in terms], axis=1) for name in terms[0]}
        return cls(joined, np.concatenate(places), np.concatenate(right))

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence({name: own[:, rows] for name, own in self.terms.items()}, self.places[rows], self.right[rows])

    def weights(self, names: Sequence[str]) -> np.ndarray:
        return fit_softmax(self._stacked(names), self.right, np.ones_like(self.right), priors(names), _PULL)

    def gain(self, name: str, names: Sequence[str]) -> float:
        """The share of the log-loss that `name` takes off a blend of the other `names`."""
        others = [other for other in names if other != name]
        return 1 - self._loss([*others, name]) / self._loss(others)

    def _loss(self, names: Sequence[str]) -> float:
        """With Akaike's charge for each weight, which any would earn by chance."""
        logs = blend(self.weights(names), self._stacked(names))
        losses = np.logaddexp.reduce(logs, axis=1, keepdims=True) - logs
        return float(losses[self.right].sum() + len(priors(names)))

    def _stacked(self, names: Sequence[str]) -> np.ndarray:
        return np.concatenate([self.terms[name] for name in names])


def priors(names: Sequence[str]) -> np.ndarray:
    return np.concatenate([PRIORS[name] for name in names])


def blend(weights: np.ndarray, terms: np.ndarray) -> np.ndarray:
    return np.einsum("t,tro->ro", weights.astype(np.float32), terms)
