"""Decode paths with HMT's decoder: a beam over children, and the paper's free greedy choice."""

import numpy as np
import torch

from taxopath.methods.neural.hmt import Decoder
from taxopath.methods.neural.network import Sequence
from taxopath.runtime.kernels import dot, kernel
from taxopath.taxonomy import NodeSets


class Beam:
    def __init__(self, decoder: Decoder) -> None:
        self.decoder, self.routes = decoder, (routes := decoder.routes)
        nodes = np.flatnonzero(routes.may_pass(np.array(-1), np.arange(routes.root)))
        froms, tos = np.append(routes.parents[nodes], routes.ends), np.append(nodes, routes.ends)
        #: What may follow each node: its children, and itself if the path may stop there.
        self.options = NodeSets.of(np.bincount(froms), tos[np.argsort(froms, kind="stable")])
        self._is_last = routes.is_end & (self.options.sizes == 1)
        self._fan_out = self.options.sizes[~self._is_last].mean()
        self._columns = decoder.columns.cpu().numpy()
        outputs = [head[-1] for head in decoder.levels]  # type: ignore[index]
        self._outputs = [(out.weight.numpy(force=True), out.bias.numpy(force=True)) for out in outputs]

    def search(self, document: Sequence, hints: np.ndarray, width: int, beam: int) -> tuple[np.ndarray, np.ndarray]:
        """(rows, width): the likeliest end nodes and their log-probabilities, with minus infinity for none.

        The document is encoded once, and each path scores only what may follow it. A hint leaves the first steps no
        choice, which makes its path the decoder's start.
        """
        routes, n_rows = self.routes, len(hints)
        beam = routes.root if width >= len(routes.ends) else max(beam, round(width / self._fan_out))
        rows, places, nodes = np.arange(n_rows), np.zeros(n_rows, np.int64), np.full(n_rows, routes.root)
        logs, ended = np.zeros(n_rows, np.float32), []
        for level, (weights, biases) in enumerate(self._outputs):
            options = self.options.take(nodes)
            stops = options.ids == nodes[options.rows]
            columns = np.where(stops, len(biases) - 1, self._columns[options.ids])
            hidden = self._hidden(document, level, rows, places, nodes)
            steps = np.empty(len(columns), np.float32)
            _log_softmax(hidden, weights, biases, options.starts, columns, steps)
            rows, nodes, logs = rows[options.rows], options.ids, logs[options.rows] + steps
            last = stops | self._is_last[nodes]
            going = ~last
            if (hints >= 0).any():
                last, going = last & routes.may_end(hints[rows], nodes), going & routes.may_pass(hints[rows], nodes)
            ended.append((rows[last], nodes[last], logs[last]))
            rows, places, nodes, logs = _best(rows[going], nodes[going], logs[going], beam)
            if not len(rows):
                break
        rows, nodes, logs = map(np.concatenate, zip(*ended, strict=True))
        rows, places, nodes, logs = _best(rows, nodes, logs, width)
        best, best_logs = np.full((n_rows, width), -1, np.int32), np.full((n_rows, width), -np.inf, np.float32)
        best[rows, places], best_logs[rows, places] = nodes, logs
        return best, best_logs

    def _hidden(
        self, document: Sequence, level: int, rows: np.ndarray, places: np.ndarray, nodes: np.ndarray
    ) -> np.ndarray:
        """For each path, what the level's last layer takes."""
        decoder, device = self.decoder, document.vectors.device
        distinct, which = np.unique(nodes, return_inverse=True)
        tried = np.zeros((len(document.vectors), places.max() + 1), np.int64)
        tried[rows, places] = which
        paths = torch.from_numpy(self.routes.paths[distinct, : level + 1]).to(device)
        states = decoder(paths, document, torch.from_numpy(tried).to(device))
        return decoder.levels[level][:-1](states).numpy(force=True)[rows, places]  # type: ignore[index]


def greedy(decoder: Decoder, document: Sequence, hints: np.ndarray) -> np.ndarray:
    """(rows, levels): after the hint's path, the likeliest label of each whole level, and -1 from the stop label on."""
    routes, device = decoder.routes, document.vectors.device
    paths = routes.paths[hints]
    for level, nodes in enumerate(routes.by_level):
        states = decoder(torch.from_numpy(paths[:, : level + 1]).to(device), document)[:, -1]
        free = (paths[:, level] >= 0) & (paths[:, level + 1] < 0)
        paths[free, level + 1] = np.append(nodes, -1)[decoder.levels[level](states).argmax(1).numpy(force=True)][free]
    return paths[:, 1:]


def _best(rows: np.ndarray, nodes: np.ndarray, logs: np.ndarray, most: int) -> tuple[np.ndarray, ...]:
    """Keep the `most` likeliest entries of each row, and give each its place in the row."""
    # The bits of a positive float sort as it does.
    order = np.argsort(rows << 32 | np.abs(logs).view(np.uint32))
    counts = np.bincount(rows)
    places = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    order = order[places < most]
    return rows[order], places[places < most], nodes[order], logs[order]


@kernel
def _log_softmax(
    hidden: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    logs: np.ndarray,
) -> None:
    for path in range(len(hidden)):
        best, mass = np.float32(-np.inf), np.float32(0)
        for j in range(starts[path], starts[path + 1]):
            logs[j] = dot(hidden[path], weights[columns[j]]) + biases[columns[j]]
            best = max(best, logs[j])
        for j in range(starts[path], starts[path + 1]):
            mass += np.exp(logs[j] - best)
        for j in range(starts[path], starts[path + 1]):
            logs[j] = logs[j] - best - np.log(mass)
