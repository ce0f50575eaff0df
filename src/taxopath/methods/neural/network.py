"""What every network is made of: an embedding, an encoder and a head."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from taxopath.taxonomy import NodeSets


class Sequence(NamedTuple):
    vectors: Tensor  # (batch, length, width)
    mask: Tensor  # (batch, length); false for padding

    def mean(self) -> Tensor:
        weights = (self.mask / self.mask.sum(1, keepdim=True).clamp(1)).to(self.vectors.dtype)
        return (weights[:, None] @ self.vectors)[:, 0]

    def last(self) -> "Sequence":
        """Of length 1. A row with nothing in it gives its first place, which is the same however long the batch."""
        places = (self.mask.sum(1) - 1).clamp(0)[:, None, None].expand(-1, 1, self.vectors.shape[2])
        return Sequence(self.vectors.gather(1, places), torch.ones_like(self.mask[:, :1]))

    def joined(self) -> Tensor:
        """(batch, length × width), with zeros for padding."""
        return (self.vectors * self.mask[:, :, None]).flatten(1)


#: What an encoder takes: the embedded tokens of each field. It gives one `Sequence`.
Words = list[Sequence]


class Batch(NamedTuple):
    """The fields lie side by side, each padded on the right to its entry of `lengths`."""

    values: Tensor  # (batch, sum of lengths, kinds of term)
    mask: Tensor  # (batch, sum of lengths)
    lengths: tuple[int, ...]


class Head(nn.Module, ABC):
    def count(self, labels: NodeSets) -> None:
        """See the training labels before the first step."""

    @abstractmethod
    def lessons(self, labels: NodeSets) -> tuple[np.ndarray, NodeSets]:
        """What to train on: a row of the data for each lesson, and its targets."""

    @abstractmethod
    def loss(self, document: Sequence, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The mean loss, for targets padded with -1. And (3, levels): the summed loss, the hits and the cases."""

    @abstractmethod
    def score(self, document: Sequence, nodes: Tensor) -> Tensor:
        """(batch,): a number that rises with the chance of each row's node."""

    @abstractmethod
    def reach(self, document: Sequence, nodes: Tensor) -> Tensor:
        """(batch,): the logarithm of the chance that each row's path ends at or below its node. -1 is the top."""


class Table(nn.Module):
    """A token's vector is the sum of its terms' vectors. That of term 0, which is unknown or absent, is zero."""

    def __init__(self, size: int, width: int, *, trainable: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(size, width), requires_grad=trainable)

    def forward(self, ids: Tensor) -> Tensor:
        if self.weight.requires_grad:
            return functional.embedding(ids, self.weight, padding_idx=0).sum(2)
        return functional.embedding_bag(ids.flatten(0, 1), self.weight, mode="sum").unflatten(0, ids.shape[:2])


class Network(nn.Module):
    def __init__(self, embedding: nn.Module, encoder: nn.Module, head: Head) -> None:
        super().__init__()
        self.embedding, self.encoder, self.head = embedding, encoder, head

    def forward(self, batch: Batch, vectors: Tensor | None = None) -> Sequence:
        """Encode. A caller that wants the gradient at the embedding looks up the `vectors` itself."""
        vectors = self.embedding(batch.values) if vectors is None else vectors
        if torch.is_autocast_enabled(vectors.device.type):
            vectors = vectors.to(torch.get_autocast_dtype(vectors.device.type))
        return self.encoder(list(map(Sequence, vectors.split(batch.lengths, 1), batch.mask.split(batch.lengths, 1))))


class Dropout(nn.Module):
    """On a CPU, random numbers are most of dropout's cost, so each one serves eight values. That rounds the rate to
    a 256th."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = round(rate * 256) / 256

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate or x.is_cuda:
            return functional.dropout(x, self.rate, self.training)
        draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)
        kept = draws[: x.numel()].ge_(int(self.rate * 256)).view(x.shape)
        return x * kept.to(x.dtype) * (1 / (1 - self.rate))


def small(*shape: int) -> nn.Parameter:
    """An embedding that starts as large as words' vectors do by default."""
    return nn.Parameter(torch.randn(shape) * 0.1)


def constant(module: nn.Module, **arrays: np.ndarray) -> None:
    """Give a module arrays that follow it to its device, and are not saved."""
    for name, array in arrays.items():
        module.register_buffer(name, torch.from_numpy(array), persistent=False)
