"""k nearest neighbours, by Euclidean distance. Every node has the same neighbours, so they are found once."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix

from taxopath.methods.base import Run, checked, require
from taxopath.methods.classical.base import Arrays, Classical, ClassicalSettings, checked_sets
from taxopath.methods.classical.features import Matrix
from taxopath.methods.settings import setting
from taxopath.runtime.kernels import kernel
from taxopath.taxonomy import NodeSets


@dataclass(frozen=True)
class KnnSettings(ClassicalSettings):
    limit: int = setting(20, 1, 100_000)
    neighbours: int = setting(5, 1, 1_000)


class Knn(Classical):
    settings_class = KnnSettings

    def learn(self, matrix: Matrix, positives: NodeSets, run: Run) -> Arrays:
        # The earlier row wins a tie, and a file may be sorted by label.
        order = np.random.default_rng(run.seed).permutation(matrix.shape[0])
        columns, votes = csc_matrix(matrix[order]), positives.transposed(len(order)).take(order)
        run.advance(1)
        return {
            "column_sizes": np.diff(columns.indptr).astype(np.int32),
            "rows": columns.indices.astype(np.int32),
            "values": columns.data,
            "vote_sizes": votes.sizes.astype(np.int32),
            "votes": votes.ids,
        }

    def adopt(self, arrays: Arrays, n_models: int, width: int) -> None:
        self._votes, self._n_models = checked_sets(arrays["vote_sizes"], arrays["votes"], None, n_models), n_models
        require((n_rows := len(self._votes.sizes)) and self._votes.sizes.max() <= n_models)
        starts, rows = checked_sets(arrays["column_sizes"], arrays["rows"], width, n_rows)
        values = checked(arrays["values"], np.float32, len(rows))
        self._index = starts, rows, values, np.bincount(rows, np.square(values, dtype=np.float64), n_rows)

    def chances(self, matrix: Matrix) -> np.ndarray:
        queries, k = csr_matrix(matrix), min(self.settings.neighbours, len(self._votes.starts) - 1)
        nearest = np.zeros((queries.shape[0], k), np.int64)
        _search(queries.indptr, queries.indices, queries.data, *self._index, nearest)
        votes = self._votes.take(nearest.ravel())
        counts = np.bincount(votes.rows // k * self._n_models + votes.ids, minlength=len(nearest) * self._n_models)
        return counts.reshape(len(nearest), -1) / k


@kernel
def _search(
    starts: np.ndarray,
    columns: np.ndarray,
    amounts: np.ndarray,
    column_starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    norms: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """`distances` are squared, and lack the query's own norm, which changes no order."""
    last = nearest.shape[1] - 1
    for query in range(len(nearest)):
        distances, best = norms.copy(), np.full(last + 1, np.inf)
        for i in range(starts[query], starts[query + 1]):
            twice = 2 * np.float64(amounts[i])
            for j in range(np.uint64(column_starts[columns[i]]), np.uint64(column_starts[columns[i] + 1])):
                distances[np.uint32(rows[j])] -= twice * values[j]
        for row, distance in enumerate(distances):
            if distance < best[last]:
                place = last
                while place and distance < best[place - 1]:
                    best[place], nearest[query, place] = best[place - 1], nearest[query, place - 1]
                    place -= 1
                best[place], nearest[query, place] = distance, row
