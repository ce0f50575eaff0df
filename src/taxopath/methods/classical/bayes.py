"""Naive Bayes. Its log-odds are a weighted sum, of the features or also of their squares."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix, hstack
from scipy.special import expit
from sklearn.naive_bayes import ComplementNB, GaussianNB
from sklearn.utils.sparsefuncs import mean_variance_axis

from taxopath.methods.base import Run, checked
from taxopath.methods.classical.base import Arrays, Classical, ClassicalSettings, for_each_node
from taxopath.methods.classical.features import Matrix
from taxopath.methods.settings import setting
from taxopath.runtime.kernels import slices
from taxopath.taxonomy import NodeSets

#: How much of the matrix is dense at once.
_CELLS = 1 << 20


@dataclass(frozen=True)
class GaussianSettings(ClassicalSettings):
    smoothing: float = setting(1e-9, 1e-12, 100)


class GaussianNb(Classical):
    settings_class = GaussianSettings

    def learn(self, matrix: Matrix, positives: NodeSets, run: Run) -> Arrays:
        # scikit-learn needs dense input. The features are independent, so it is given a few at a time.
        columns = csr_matrix(matrix, dtype=np.float64).tocsc()
        n_rows, width = columns.shape
        blocks = [columns[:, part] for part in slices(np.full(width, n_rows), _CELLS)]
        floor = self.settings.smoothing * (mean_variance_axis(columns, 0)[1].max() or 1)

        def fit(targets: np.ndarray) -> np.ndarray:
            models = [GaussianNB(var_smoothing=0).fit(block.toarray(), targets) for block in blocks]
            means, variances = np.hstack([m.theta_ for m in models]), np.hstack([m.var_ for m in models]) + floor
            constant = np.log(models[0].class_prior_) - (np.log(variances) + means**2 / variances).sum(axis=1) / 2
            no, yes = np.hstack([means / variances, -0.5 / variances, constant[:, None]])
            return yes - no

        return {"weights": np.stack(for_each_node(fit, n_rows, positives, run), axis=1)}

    def adopt(self, arrays: Arrays, n_models: int, width: int) -> None:
        self._weights = checked(arrays["weights"], np.float64, 2 * width + 1, n_models)

    def chances(self, matrix: Matrix) -> np.ndarray:
        rows = csr_matrix(matrix, dtype=np.float64)
        return expit(hstack([rows, rows.power(2)]) @ self._weights[:-1] + self._weights[-1])


@dataclass(frozen=True)
class ComplementSettings(ClassicalSettings):
    limit: int = setting(20, 1, 100_000)
    smoothing: float = setting(1.0, 1e-9, 1_000)


class ComplementNb(Classical):
    settings_class = ComplementSettings

    def learn(self, matrix: Matrix, positives: NodeSets, run: Run) -> Arrays:
        amounts = self._amounts(matrix)

        def fit(targets: np.ndarray) -> np.ndarray:
            no, yes = ComplementNB(alpha=self.settings.smoothing).fit(amounts, targets).feature_log_prob_
            return yes - no

        return {"weights": np.stack(for_each_node(fit, matrix.shape[0], positives, run), axis=1)}

    def adopt(self, arrays: Arrays, n_models: int, width: int) -> None:
        self._weights = checked(arrays["weights"], np.float64, width * (1 + self._is_signed), n_models)

    def chances(self, matrix: Matrix) -> np.ndarray:
        return expit(self._amounts(matrix) @ self._weights)

    @property
    def _is_signed(self) -> bool:
        return self.settings.features == "lsa"

    def _amounts(self, matrix: Matrix) -> csr_matrix:
        """The model takes no negative value, so a feature that may have one gets a column for each sign."""
        return csr_matrix(np.hstack([matrix, -matrix]).clip(0) if self._is_signed else matrix, dtype=np.float64)
