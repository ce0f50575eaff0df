"""The HMT network: a Transformer over each field's words, one over the fields, and a decoder over the path so far.

In shapes, B is the batch, L a field's tokens, T the fields, K the paths tried for a document, t a path's length and h
the width.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from taxopath.methods.neural.network import Dropout, Head, Sequence, Words, constant, small
from taxopath.methods.routes import Routes
from taxopath.taxonomy import NodeSets


class Attention(nn.Module):
    """Multi-head attention. Its two short cuts give the same result as the general case."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.value, self.out = nn.Linear(width, width), nn.Linear(width, width)
        for part in (self.query, self.key, self.value, self.out):
            nn.init.xavier_uniform_(part.weight)
        for bias in (self.value.bias, self.out.bias):
            nn.init.zeros_(bias)

    def forward(self, x: Tensor, source: Tensor, mask: Tensor) -> Tensor:
        """`x` (B, Q, h) attends to `source` (B, N, h) wherever `mask` (B or 1, Q or 1, N) is true."""
        if source.shape[1] == 1:  # there is nothing to choose
            return self.out(self.value(source)).expand_as(x)
        queries = self._split(self.query(x))  # (B, heads, Q, h / heads)
        if x.shape[1] == 1 and source.shape[1] > self.heads:  # project one query back, and not N keys and values
            key, value = (part.weight.unflatten(0, (self.heads, -1)) for part in (self.key, self.value))
            probes = torch.einsum("bad,adh->bah", queries[:, :, 0], key) * key.shape[1] ** -0.5  # (B, heads, h)
            weights = (probes @ source.mT).masked_fill(~mask, -torch.inf).softmax(-1)  # (B, heads, N)
            return self.out(torch.einsum("bah,adh->bad", weights @ source, value).flatten(1) + self.value.bias)[:, None]
        keys, values = self._split(self.key(source)), self._split(self.value(source))
        if queries.is_cpu and queries.dtype == torch.bfloat16:  # where PyTorch's fused form is several times slower
            blocked = (~mask[:, None] * -1e4).to(queries.dtype)
            mixed = (queries * queries.shape[3] ** -0.5 @ keys.mT).add_(blocked).softmax(-1) @ values
        else:
            mixed = functional.scaled_dot_product_attention(queries, keys, values, mask[:, None])
        return self.out(mixed.transpose(1, 2).flatten(2))

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)


class Shape(NamedTuple):
    """What the layers of one Transformer have in common."""

    width: int
    heads: int
    expansion: int  # how many times wider the feed-forward layer is inside
    dropout: float
    gain: float = 1  # the weight of each sublayer's output against its input


class Residual(nn.Module):
    """norm(x + gain × dropout(f(x, ...))), the wrapping of every sublayer."""

    def __init__(self, inner: nn.Module, shape: Shape) -> None:
        super().__init__()
        self.inner, self.gain = inner, shape.gain
        self.dropout, self.norm = Dropout(shape.dropout), nn.LayerNorm(shape.width)

    def forward(self, x: Tensor, *others: Tensor) -> Tensor:
        return self.norm(x.add(self.dropout(self.inner(x, *others)), alpha=self.gain))


def feed_forward(n_in: int, n_hidden: int, n_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(n_in, n_hidden), nn.ReLU(inplace=True), nn.Linear(n_hidden, n_out))


def _blank(n_in: int, n_out: int) -> nn.Linear:
    layer = nn.Linear(n_in, n_out)
    nn.init.zeros_(layer.weight)
    return layer


class Layer(nn.Module):
    """A Transformer layer's parts: equations 3 and 4, and with attention to a source, 10 to 12."""

    def __init__(self, shape: Shape, *, source: bool = False) -> None:
        super().__init__()
        self.attend = Residual(Attention(shape.width, shape.heads), shape)
        if source:
            self.attend_source = Residual(Attention(shape.width, shape.heads), shape)
        self.feed = Residual(feed_forward(shape.width, shape.expansion * shape.width, shape.width), shape)


class Transformer(nn.ModuleList):
    def __init__(self, layers: int, shape: Shape) -> None:
        super().__init__(Layer(shape) for _ in range(layers))

    def forward(self, x: Tensor, mask: Tensor, *, first_only: bool = False) -> Tensor:
        """(B, N, h) to the same, or to (B, 1, h): the last layer then works out the first position alone."""
        for layer in self:
            queries = x[:, :1] if first_only and layer is self[-1] else x
            x = layer.feed(layer.attend(queries, x, mask[:, None]))  # type: ignore[operator]
        return x


class WordEncoder(nn.Module):
    """The word-level Transformer (equation 8), shared by all fields. Alone, it is HMT-CONCAT's encoder."""

    def __init__(self, layers: int, shape: Shape, n_fields: int, tokens: int, *, adds_mean: bool) -> None:
        super().__init__()
        self.types, self.positions = small(n_fields, shape.width), small(tokens + 1, shape.width)
        self.transformer, self.dropout, self.adds_mean = Transformer(layers, shape), Dropout(shape.dropout), adds_mean

    def forward(self, words: Words, field: int = 0, *, first_only: bool = False) -> Sequence:
        vectors, mask = tokens = words[field]  # (B, L, h), (B, L)
        lead = self.types[field].to(vectors.dtype).expand(len(vectors), -1)  # (B, h)
        if self.adds_mean:
            lead = lead + tokens.mean()
        x = torch.cat([lead[:, None], vectors], 1) + self.positions[: vectors.shape[1] + 1].to(vectors.dtype)
        mask = functional.pad(mask, (1, 0), value=True)  # (B, 1 + L)
        x = self.transformer(self.dropout(x), mask, first_only=first_only)  # (B, 1 + L or 1, h)
        return Sequence(x, mask[:, : x.shape[1]])


class Encoder(nn.Module):
    """Each field's vector is its type token's. The document-level Transformer then mixes them (equation 9)."""

    def __init__(self, words: WordEncoder, fields: Transformer) -> None:
        super().__init__()
        self.words, self.fields = words, fields

    def forward(self, words: Words) -> Sequence:
        x = torch.cat([self.words(words, field, first_only=True).vectors for field in range(len(words))], 1)
        filled = torch.stack([field.mask.any(1) for field in words], 1)  # (B, T)
        filled = filled | ~filled.any(1, keepdim=True)  # attention needs something to attend to
        return Sequence(self.fields(x, filled), filled)  # (B, T, h)


class Decoder(Head):
    """From a path's start to the next label. Level k's head has a column for each of its nodes, and a last for stop."""

    paths: Tensor
    parents: Tensor
    columns: Tensor
    is_end: Tensor
    #: The share of the loss that a teacher's opinions have.
    teacher = 0.0

    def __init__(self, layers: int, shape: Shape, routes: Routes, *, siblings: bool, shortcut: bool) -> None:
        """With `siblings`, a label competes only with its siblings and stop, and not with its whole level. With
        `shortcut`, the heads are linear and also see the fields' mean directly, so rare labels are learned sooner."""
        super().__init__()
        self.routes, self.siblings, self.shortcut, width = routes, siblings, shortcut, shape.width
        self.labels, self.positions = small(routes.root + 1, width), small(len(routes.by_level), width)
        self.dropout = Dropout(shape.dropout)
        self.layers = nn.ModuleList(Layer(shape, source=True) for _ in range(layers))
        self.levels = nn.ModuleList(
            feed_forward(width, width, len(nodes) + 1) if not shortcut else nn.Sequential(_blank(width, len(nodes) + 1))
            for nodes in routes.by_level
        )
        columns = np.zeros(routes.root + 1, np.int64)
        for nodes in routes.by_level:
            columns[nodes] = np.arange(len(nodes))
        parents = routes.parents[np.concatenate(routes.by_level)]
        constant(self, paths=routes.paths, parents=parents, columns=columns, is_end=routes.is_end)

    def forward(self, paths: Tensor, document: Sequence, tried: Tensor | None = None) -> Tensor:
        """(B, t, h): a state for each step of each document's path in `paths` (B, t), which starts at the root.

        Or, where each document has `tried` (B, K) of some distinct `paths`, their last states: (B, K, h).
        """
        length = paths.shape[1]
        x = self.dropout(functional.embedding(paths.clamp(0), self.labels) + self.positions[:length])
        earlier = torch.ones(1, length, length, dtype=torch.bool, device=x.device).tril()
        for layer in self.layers:
            last_only = tried is not None and layer is self.layers[-1]
            x = layer.attend(x[:, -1:], x, earlier[:, -1:]) if last_only else layer.attend(x, x, earlier)  # type: ignore[operator]
            if tried is not None and layer is self.layers[0]:  # so far, no document has played a part
                x = x[tried.flatten()]  # (B × K, t, h)
            steps = x.reshape(len(document.vectors), -1, x.shape[2])  # (B, K × t, h)
            x = layer.feed(layer.attend_source(steps, document.vectors, document.mask[:, None])).view(x.shape)  # type: ignore[operator]
        x = x.view(len(document.vectors), -1, x.shape[2])
        return x + document.mean()[:, None] if self.shortcut else x

    def lessons(self, labels: NodeSets) -> tuple[np.ndarray, NodeSets]:
        return labels.rows, NodeSets(np.arange(len(labels.ids) + 1), labels.ids)  # one for each path

    def loss(self, document: Sequence, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The first of each row's `targets` is its label. Any others are a teacher's opinions."""
        paths = self.paths[targets]  # (B, targets, 1 + levels)
        logs, hits = self._follow(document, paths)
        # A step counts up to the stop label, and an opinion while its path has been the label's.
        counted = (paths[:, :, :-1] == paths[:, :1, :-1]) & (paths[:, :1, :-1] >= 0)
        each = self.teacher / max(targets.shape[1] - 1, 1)
        weights = torch.cat([counted[:, :1] * (1 - self.teacher), counted[:, 1:] * each], 1)
        loss = -(logs * weights / weights.sum(1, keepdim=True).clamp(1e-6)).sum() / len(targets)
        return loss, (torch.stack([-logs[:, 0].detach(), hits, counted[:, 0]]) * counted[:, 0]).sum(1)

    def score(self, document: Sequence, nodes: Tensor) -> Tensor:
        paths = self.paths[nodes]
        return (self._follow(document, paths[:, None])[0][:, 0] * (paths[:, :-1] >= 0)).sum(1)

    def reach(self, document: Sequence, nodes: Tensor) -> Tensor:
        paths = self.paths[nodes]
        return (self._follow(document, paths[:, None])[0][:, 0] * (paths[:, 1:] >= 0)).sum(1)

    def _follow(self, document: Sequence, paths: Tensor) -> tuple[Tensor, Tensor]:
        """Start each level from the first of each document's `paths` (B, K, 1 + levels). Give the log-probability of
        every path's next label, the terms of equation 15, and whether the first path's is the likeliest (B, levels)."""
        before, after = paths[:, 0, :-1], paths[:, :, 1:]  # with -1 past the end
        states, parents = self(before, document), self.parents.split([len(nodes) for nodes in self.routes.by_level])
        logs, hits = [], []
        for k, head in enumerate(self.levels):
            logits = head(states[:, k]).float()  # (B, nodes of the level + 1)
            if self.siblings:
                possible = torch.cat([parents[k] == before[:, k, None], self.is_end[before[:, k, None]]], 1)
                logits = logits.masked_fill(~possible, -1e4)
            wanted = torch.where(after[:, :, k] < 0, len(parents[k]), self.columns[after[:, :, k]])  # (B, K)
            logs.append(logits.log_softmax(1).gather(1, wanted))
            hits.append(logits.argmax(1) == wanted[:, 0])
        return torch.stack(logs, 2), torch.stack(hits, 1)
