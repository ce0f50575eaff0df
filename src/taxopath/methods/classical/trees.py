"""scikit-learn's methods that are made of trees."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit, logit
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from taxopath.methods.base import Run
from taxopath.methods.classical.base import Arrays, Classical, ClassicalSettings, for_each_node
from taxopath.methods.classical.features import Matrix
from taxopath.methods.classical.forest import Forest, Tree, forest_arrays
from taxopath.methods.settings import setting
from taxopath.taxonomy import NodeSets


class _Trees(Classical):
    @abstractmethod
    def grow(self, matrix: Matrix, targets: np.ndarray, seed: int) -> list[Tree]:
        """One node's model."""

    def learn(self, matrix: Matrix, positives: NodeSets, run: Run) -> Arrays:
        columns = matrix.tocsc() if issparse(matrix) else matrix
        return forest_arrays(for_each_node(lambda y: self.grow(columns, y, run.seed), matrix.shape[0], positives, run))

    def adopt(self, arrays: Arrays, n_models: int, width: int) -> None:
        self._forest = Forest(arrays, n_models, width)

    def chances(self, matrix: Matrix) -> np.ndarray:
        return self._forest.sums(matrix).clip(0, 1)


def _plain(model: Any, values: np.ndarray) -> Tree:
    tree = model.tree_
    return Tree.of(tree.children_left, tree.children_right, tree.feature, tree.threshold, values)


def _yes(model: Any) -> np.ndarray:
    """The share of yes at each entry of a tree."""
    return model.tree_.value[:, 0, 1]


@dataclass(frozen=True)
class TreeSettings(ClassicalSettings):
    #: 0 for no bound.
    depth: int = setting(0, 0, 10_000)
    min_leaf: int = setting(1, 1, 100_000)

    @property
    def shape(self) -> dict[str, Any]:
        return {"max_depth": self.depth or None, "min_samples_leaf": self.min_leaf}


class ExtraTree(_Trees):
    settings_class = TreeSettings

    def grow(self, matrix: Matrix, targets: np.ndarray, seed: int) -> list[Tree]:
        model = ExtraTreeClassifier(**self.settings.shape, random_state=seed).fit(matrix, targets)
        return [_plain(model, _yes(model))]


@dataclass(frozen=True)
class ForestSettings(TreeSettings):
    trees: int = setting(100, 1, 10_000)


class RandomForest(_Trees):
    settings_class = ForestSettings

    def grow(self, matrix: Matrix, targets: np.ndarray, seed: int) -> list[Tree]:
        model = RandomForestClassifier(self.settings.trees, **self.settings.shape, random_state=seed)
        return [_plain(tree, _yes(tree) / self.settings.trees) for tree in model.fit(matrix, targets)]


@dataclass(frozen=True)
class AdaBoostSettings(ForestSettings):
    depth: int = setting(1, 1, 100)
    trees: int = setting(50, 1, 10_000)
    rate: float = setting(1.0, 0.001, 2)


class AdaBoost(_Trees):
    settings_class = AdaBoostSettings

    def grow(self, matrix: Matrix, targets: np.ndarray, seed: int) -> list[Tree]:
        stump, own = DecisionTreeClassifier(**self.settings.shape), self.settings
        model = AdaBoostClassifier(stump, n_estimators=own.trees, learning_rate=own.rate, random_state=seed)
        try:
            model.fit(matrix, targets)
        except ValueError as error:
            if "worse than random" not in str(error):
                raise
            return [Tree.leaf(0)]  # the outcomes are even, and no feature tells them apart
        says = model.estimator_weights_
        return [_plain(tree, np.where(_yes(tree) > 0.5, say, -say)) for tree, say in zip(model, says, strict=False)]

    def adopt(self, arrays: Arrays, n_models: int, width: int) -> None:
        super().adopt(arrays, n_models, width)
        self._scales = np.maximum(self._forest.bounds() / 2, 1e-12)

    def chances(self, matrix: Matrix) -> np.ndarray:
        return expit(self._forest.sums(matrix) / self._scales)

    def _end_logs(self, scores: np.ndarray) -> np.ndarray:
        """scikit-learn's scaling leaves every chance near a half, and the shortest path would win. This undoes it."""
        if len(self._modelled):
            scores = scores.copy()
            scores[:, self._modelled] = expit(logit(scores[:, self._modelled]) * self._scales.clip(1))
        return super()._end_logs(scores)
