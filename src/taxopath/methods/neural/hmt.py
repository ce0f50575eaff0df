"""The HMT network: a Transformer over each field's words, one over the fields, and a decoder over the path so far.

In shapes, B is the batch, L a field's tokens, T the fields, K the paths tried for a document, t a path's length and h
the width.
"""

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


class Residual(nn.Module):
    """norm(x + dropout(f(x, ...))), the wrapping of every sublayer."""

    def __init__(self, inner: nn.Module, width: int, dropout: float) -> None:
        super().__init__()
        self.inner, self.dropout, self.norm = inner, Dropout(dropout), nn.LayerNorm(width)

    def forward(self, x: Tensor, *others: Tensor) -> Tensor:
        return self.norm(x + self.dropout(self.inner(x, *others)))


def feed_forward(n_in: int, n_hidden: int, n_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(n_in, n_hidden), nn.ReLU(inplace=True), nn.Linear(n_hidden, n_out))


class Layer(nn.Module):
    """A Transformer layer's parts: equations 3 and 4, and with attention to a source, 10 to 12."""

    def __init__(self, width: int, heads: int, expansion: int, dropout: float, *, source: bool = False) -> None:
        super().__init__()
        self.attend = Residual(Attention(width, heads), width, dropout)
        if source:
            self.attend_source = Residual(Attention(width, heads), width, dropout)
        self.feed = Residual(feed_forward(width, expansion * width, width), width, dropout)


class Transformer(nn.ModuleList):
    def __init__(self, layers: int, width: int, heads: int, expansion: int, dropout: float) -> None:
        super().__init__(Layer(width, heads, expansion, dropout) for _ in range(layers))

    def forward(self, x: Tensor, mask: Tensor, *, first_only: bool = False) -> Tensor:
        """(B, N, h) to the same, or to (B, 1, h): the last layer then works out the first position alone."""
        for layer in self:
            queries = x[:, :1] if first_only and layer is self[-1] else x
            x = layer.feed(layer.attend(queries, x, mask[:, None]))  # type: ignore[operator]
        return x


class WordEncoder(nn.Module):
    """The word-level Transformer (equation 8), shared by all fields. Alone, it is HMT-CONCAT's encoder."""

    def __init__(self, transformer: Transformer, n_fields: int, tokens: int, width: int, dropout: float, mean: bool):  # noqa: ANN204
        super().__init__()
        self.types, self.positions = small(n_fields, width), small(tokens + 1, width)
        self.transformer, self.dropout, self.adds_mean = transformer, Dropout(dropout), mean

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

    def __init__(self, routes: Routes, layers: list[Layer], width: int, dropout: float, *, siblings: bool) -> None:
        """With `siblings`, a label competes only with its siblings and stop, and not with its whole level."""
        super().__init__()
        self.routes, self.siblings, self.dropout = routes, siblings, Dropout(dropout)
        self.labels, self.positions = small(routes.root + 1, width), small(len(routes.by_level), width)
        self.layers = nn.ModuleList(layers)
        self.levels = nn.ModuleList(feed_forward(width, width, len(nodes) + 1) for nodes in routes.by_level)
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
        return x.view(len(document.vectors), -1, x.shape[2])

    def lessons(self, labels: NodeSets) -> tuple[np.ndarray, NodeSets]:
        return labels.rows, NodeSets(np.arange(len(labels.ids) + 1), labels.ids)  # one for each path

    def loss(self, document: Sequence, targets: Tensor) -> tuple[Tensor, Tensor]:
        losses, hits, counted = self._follow(document, targets[:, 0])
        return losses.sum(1).mean(), torch.stack([losses.detach(), hits & counted, counted]).sum(1)

    def score(self, document: Sequence, nodes: Tensor) -> Tensor:
        return -self._follow(document, nodes)[0].sum(1)

    def _follow(self, document: Sequence, ends: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Along the path to each of `ends` (B,), for each level: the loss of equation 15, whether the right label is
        the likeliest, and whether the level is counted, which it is up to the stop label. All are (B, levels)."""
        before, after = self.paths[ends][:, :-1], self.paths[ends][:, 1:]  # (B, levels), with -1 past the end
        states, parents = self(before, document), self.parents.split([len(nodes) for nodes in self.routes.by_level])
        losses, hits = [], []
        for k, head in enumerate(self.levels):
            logits = head(states[:, k]).float()  # (B, nodes of the level + 1)
            if self.siblings:
                possible = torch.cat([parents[k] == before[:, k, None], self.is_end[before[:, k, None]]], 1)
                logits = logits.masked_fill(~possible, -1e4)
            wanted = torch.where(after[:, k] < 0, len(parents[k]), self.columns[after[:, k]])
            losses.append(functional.cross_entropy(logits, wanted, reduction="none"))
            hits.append(logits.argmax(1) == wanted)
        return torch.stack(losses, 1) * (before >= 0), torch.stack(hits, 1), before >= 0
