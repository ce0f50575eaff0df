"""LightGBM and XGBoost, stored in their own text formats.

The text is read back into a `Forest`, which checks it. The libraries' own loaders take a tree's links on trust.
"""

import json
import re
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from taxopath.methods.base import Run, checked
from taxopath.methods.classical.base import Arrays, Classical, ClassicalSettings, for_each_node
from taxopath.methods.classical.features import Matrix
from taxopath.methods.classical.forest import Forest, Tree, forest_arrays
from taxopath.methods.settings import setting
from taxopath.taxonomy import NodeSets


class _Booster(Classical):
    @abstractmethod
    def boost(self, matrix: Matrix, targets: np.ndarray, seed: int) -> bytes:
        """One node's model, as text."""

    @abstractmethod
    def read(self, text: str) -> list[Tree]:
        """Trees whose leaves add up to the log-odds."""

    def learn(self, matrix: Matrix, positives: NodeSets, run: Run) -> Arrays:
        texts = for_each_node(lambda y: self.boost(matrix, y, run.seed % 2**31), matrix.shape[0], positives, run)
        return {f"booster.{model}": np.frombuffer(text, np.uint8) for model, text in enumerate(texts)}

    def adopt(self, arrays: Arrays, n_models: int, width: int) -> None:
        texts = (checked(arrays[f"booster.{model}"], np.uint8, None).tobytes().decode() for model in range(n_models))
        try:
            with np.errstate(over="raise"):
                self._forest = Forest(forest_arrays([self.read(text) for text in texts]), n_models, width)
        except ArithmeticError:
            raise ValueError("a tree holds a number that is out of range") from None

    def chances(self, matrix: Matrix) -> np.ndarray:
        return expit(self._forest.sums(matrix))


@dataclass(frozen=True)
class LightGbmSettings(ClassicalSettings):
    trees: int = setting(100, 1, 10_000)
    rate: float = setting(0.1, 0.001, 1)
    leaves: int = setting(31, 2, 10_000)
    min_leaf: int = setting(20, 1, 100_000)


class LightGbm(_Booster):
    settings_class = LightGbmSettings

    def boost(self, matrix: Matrix, targets: np.ndarray, seed: int) -> bytes:
        import lightgbm

        own = self.settings
        shape = {"learning_rate": own.rate, "num_leaves": own.leaves, "min_data_in_leaf": own.min_leaf}
        steady = {"seed": seed, "num_threads": 1, "deterministic": True, "force_row_wise": True, "verbosity": -1}
        model = lightgbm.train({"objective": "binary", **shape, **steady}, lightgbm.Dataset(matrix, targets), own.trees)
        return model.model_to_string().encode()

    def read(self, text: str) -> list[Tree]:
        blocks = text[: text.index("end of trees")].split("\nTree=")[1:]
        return [self._tree(dict(re.findall(r"^(\w+)=(.*)", block, re.MULTILINE))) for block in blocks]

    @staticmethod
    def _tree(lines: dict[str, str]) -> Tree:
        """Forks and leaves are numbered apart, and a link to leaf `i` is `~i`. Here the leaves follow the forks."""
        values = np.array(lines["leaf_value"].split(), float)

        def of_forks(key: str, kind: type) -> np.ndarray:
            own: np.ndarray = np.array(lines[key].split(), kind)
            own = np.where(own < 0, len(own) + ~own, own) if key.endswith("_child") else own
            return np.append(own, np.full(len(values), -1))

        left, right, columns = (of_forks(key, int) for key in ("left_child", "right_child", "split_feature"))
        return Tree.of(left, right, columns, of_forks("threshold", float), np.pad(values, (len(left) - len(values), 0)))


@dataclass(frozen=True)
class XgBoostSettings(ClassicalSettings):
    trees: int = setting(100, 1, 10_000)
    rate: float = setting(0.3, 0.001, 1)
    depth: int = setting(6, 1, 100)
    bins: int = setting(256, 2, 1_024)


class XgBoost(_Booster):
    settings_class = XgBoostSettings

    def boost(self, matrix: Matrix, targets: np.ndarray, seed: int) -> bytes:
        import xgboost

        own = self.settings
        shape = {"eta": own.rate, "max_depth": own.depth, "max_bin": own.bins}
        options = {"objective": "binary:logistic", **shape, "seed": seed, "nthread": 1}
        return bytes(xgboost.train(options, xgboost.DMatrix(matrix, targets, nthread=1), own.trees).save_raw("json"))

    def read(self, text: str) -> list[Tree]:
        learner = json.loads(text)["learner"]
        prior = float(str(learner["learner_model_param"]["base_score"]).strip("[]"))
        return [Tree.leaf(logit(prior)), *map(self._tree, learner["gradient_booster"]["model"]["trees"])]

    def _tree(self, lists: dict[str, Any]) -> Tree:
        left, right, columns = (
            np.fromiter(lists[key], int) for key in ("left_children", "right_children", "split_indices")
        )
        numbers = np.fromiter(lists["split_conditions"], np.float32)
        # Only a value below the threshold goes left, and what a sparse matrix leaves out counts as missing.
        tree = Tree.of(left, right, columns, np.nextafter(numbers, np.float32(-np.inf)), numbers)
        is_sparse = self.settings.features == "tfidf"
        return tree._replace(zero_right=~np.array(lists["default_left"], bool)) if is_sparse else tree
