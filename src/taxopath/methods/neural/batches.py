"""Data that stays on the device, and batches of like length from it."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from taxopath.methods.neural.network import Batch
from taxopath.runtime.kernels import slices
from taxopath.taxonomy import NodeSets

#: Rows are sorted by length within runs of this many batches.
_SORTED_BATCHES = 16


class Ragged:
    """Runs of values, such as each cell's tokens."""

    def __init__(self, starts: np.ndarray, values: np.ndarray, filler: int, device: torch.device) -> None:
        self.starts = torch.from_numpy(starts).to(device)
        self.values = torch.from_numpy(np.pad(values, [(0, 1), *[(0, 0)] * (values.ndim - 1)])).to(device)
        self.values[-1] = filler

    def padded(self, runs: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """(runs, length, ...) and its mask. The host need not know the runs, so it need not wait for a GPU."""
        places = self.starts[runs, None] + torch.arange(length, device=runs.device)
        mask = places < self.starts[runs + 1, None]
        values = self.values.index_select(0, torch.where(mask, places, len(self.values) - 1).flatten())
        return values.unflatten(0, mask.shape), mask


class Corpus:
    def __init__(self, starts: np.ndarray, values: np.ndarray, n_fields: int, device: torch.device) -> None:
        """Cell `(row, field)` starts at `starts[row * n_fields + field]`."""
        self.cells, self.device = Ragged(starts, values, 0, device), device
        self.sizes = np.diff(starts).reshape(-1, n_fields).clip(1)

    def batch(self, rows: Tensor, lengths: tuple[int, ...]) -> Batch:
        fields = [self.cells.padded(rows * len(lengths) + field, length) for field, length in enumerate(lengths)]
        values, masks = zip(*fields, strict=True)
        return Batch(torch.cat(values, 1), torch.cat(masks, 1), lengths)

    def by_length(self, rows: np.ndarray, tokens: int) -> Iterator[tuple[np.ndarray, Batch]]:
        """Batches of about `tokens` tokens that cover `rows`, each with its places in `rows`."""
        sizes = self.sizes[rows]
        order = np.argsort(sizes.sum(axis=1), kind="stable")
        # A jump in length counts too, or one long row would bring its padding on many short ones.
        costs = sizes.sum(axis=1)[order]
        costs = costs + np.diff(np.log2(costs), prepend=np.log2(costs[:1])) * tokens / 2
        for part in slices(costs.astype(np.int64), tokens) if len(rows) else ():
            places = order[part]
            lengths = tuple(sizes[places].max(axis=0).tolist())
            yield places, self.batch(torch.from_numpy(rows[places]).to(self.device), lengths)


class Lessons:
    """Rows of a corpus, each with its targets."""

    def __init__(self, corpus: Corpus, rows: np.ndarray, targets: NodeSets) -> None:
        self.corpus, self.rows, self.most_targets = corpus, rows, int(targets.sizes.max(initial=1))
        self._rows = torch.from_numpy(rows).to(corpus.device)
        self._targets = Ragged(targets.starts, targets.ids.astype(np.int64), -1, corpus.device)

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, lessons: Tensor, lengths: tuple[int, ...]) -> Batch:
        return self.corpus.batch(self._rows[lessons], lengths)

    def targets(self, lessons: Tensor) -> Tensor:
        return self._targets.padded(lessons, self.most_targets)[0]

    def epoch(self, size: int, rng: np.random.Generator) -> tuple[Tensor, list[tuple[int, ...]]]:
        """(steps, size): every lesson in random batches of like length, a few twice to fill the last. And each
        batch's lengths, of which a GPU gets only a few different ones, since it records a step for each."""
        order = np.resize(rng.permutation(len(self)), -(-len(self) // size) * size)
        sizes = self.corpus.sizes[self.rows[order]]
        blurred = sizes.sum(axis=1) * rng.uniform(0.95, 1.05, len(order))
        places = np.lexsort((blurred, np.arange(len(order)) // (size * _SORTED_BATCHES)))
        places = rng.permutation(places.reshape(-1, size))
        lengths = sizes[places].max(axis=1)
        if self.corpus.device.type == "cuda":
            steps = np.maximum(8, 2 ** np.log2(lengths).astype(int) // 2)
            lengths = np.minimum(-(-lengths // steps) * steps, sizes.max(axis=0))
        return torch.from_numpy(order[places]).to(self.corpus.device), list(map(tuple, lengths.tolist()))
