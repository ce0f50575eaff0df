"""What the classical methods share: features, targets, the limit on their work, and nodes with one outcome."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from taxopath.errors import TaxopathError, counted
from taxopath.methods.base import Examples, Run, checked, require
from taxopath.methods.classical.features import Features, FeatureSettings, Matrix
from taxopath.methods.per_node import NodeScores, PerNode
from taxopath.methods.settings import setting
from taxopath.runtime.kernels import in_parallel
from taxopath.taxonomy import NodeSets

T = TypeVar("T")
Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class ClassicalSettings(FeatureSettings):
    #: Millions of pairs of a row and a node.
    limit: int = setting(5, 1, 100_000)


class Classical(PerNode):
    """Only a node with both outcomes gets a model. Any other has its one outcome as its score."""

    costly = True

    @abstractmethod
    def learn(self, matrix: Matrix, positives: NodeSets, run: Run) -> Arrays:
        """The arrays of all models. `positives` holds, for each model, the rows whose answer is yes."""

    @abstractmethod
    def adopt(self, arrays: Arrays, n_models: int, width: int) -> None:
        """Check what `learn` gave, and get ready to score matrices with `width` columns."""

    @abstractmethod
    def chances(self, matrix: Matrix) -> np.ndarray:
        """(rows, models): the chance of a yes."""

    def fit(self, examples: Examples, run: Run) -> None:
        n_rows = len(examples.texts)
        if not n_rows:
            raise TaxopathError(
                'This method learns from labelled documents only. Give some, or use the method "linear" or '
                '"embedding", which can start from the taxonomy\'s own words.'
            )
        positives = self.taxonomy.with_ancestors(examples.labels).transposed(len(self.taxonomy))
        priors = positives.sizes / n_rows
        modelled = _undecided(priors)
        if (millions := -(-n_rows * len(modelled) // 1_000_000)) > self.settings.limit:
            raise TaxopathError(
                f"This method has a model for each node, and {counted(n_rows, 'row')} times "
                f"{counted(len(modelled), 'node')} is past its limit of {self.settings.limit:,} million. Use the "
                f'method "linear", which is made for this size, or set limit={millions} and wait, perhaps for hours.'
            )
        features, matrix = Features.learn(examples.texts, self.settings, run)
        run.advance(0.05)
        models = self.learn(matrix, positives.take(modelled), run.part(0.95)) if len(modelled) else {}
        self.restore({**features.arrays(), **models, "priors": priors}, examples.texts.width)

    def node_scores(self, texts: pl.DataFrame) -> NodeScores:
        sequences = self.features.lexicon.encode(texts)
        scores = np.tile(self._arrays["priors"].astype(np.float32), (len(texts), 1))
        if len(texts) and len(self._modelled):
            scores[:, self._modelled] = self.chances(self.features.matrix(sequences, texts.width))
        return NodeScores(scores, sequences.lengths, sequences.familiarity)

    def cut_fields(self, texts: pl.DataFrame) -> np.ndarray | None:
        return self.features.lexicon.cut_fields(texts) if self.features.kind == "tokens" else None

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(self._arrays)

    def restore(self, arrays: Arrays, n_fields: int) -> None:
        priors = checked(arrays["priors"], np.float64, len(self.taxonomy))
        require(((priors >= 0) & (priors <= 1)).all())
        self.features = Features.restore(arrays, self.settings)
        self._arrays, self._modelled = arrays, _undecided(priors)
        if len(self._modelled):
            self.adopt(arrays, len(self._modelled), self.features.width(n_fields))


def for_each_node(fit: Callable[[np.ndarray], T], n_rows: int, positives: NodeSets, run: Run) -> list[T]:
    """Call `fit` with each model's 0/1 targets, on the run's threads."""
    n_models = len(positives.sizes)

    def work(model: int) -> T:
        run.status(f"node {model + 1:,} of {n_models:,}")
        result = fit(np.bincount(positives.ids[positives.starts[model] : positives.starts[model + 1]], None, n_rows))
        run.advance(1 / n_models)
        return result

    return in_parallel(work, range(n_models), run.threads)


def checked_sets(sizes: np.ndarray, ids: np.ndarray, n_sets: int | None, n_ids: int) -> NodeSets:
    """Stored sets, once their sizes add up and every id is below `n_ids`."""
    require((checked(sizes, np.int32, n_sets) >= 0).all())
    require(((checked(ids, np.int32, int(sizes.sum(dtype=np.int64))) >= 0) & (ids < n_ids)).all())
    return NodeSets.of(sizes, ids)


def _undecided(priors: np.ndarray) -> np.ndarray:
    return np.flatnonzero((priors > 0) & (priors < 1))
