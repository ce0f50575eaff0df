"""Heads with one yes/no output per node: a flat one, HMCN-F and HMCN-R (Wehrmann, Cerri and Barros, 2018), and HARNN
(Huang and others, 2019).

In shapes, B is the batch, N the tokens or fields, h the encoder's width and n the nodes, ordered level by level.
"""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from taxopath.methods.neural.network import Dropout, Head, Sequence, constant
from taxopath.methods.routes import Routes
from taxopath.taxonomy import NodeSets


class NodeHead(Head):
    """`forward` gives one or more sets of logits, each (B, n). A node's score is the mean of its sigmoids."""

    columns: Tensor
    edges: Tensor
    #: The weight of the penalty on a child that scores above its parent.
    penalty = 0.0

    def __init__(self, routes: Routes) -> None:
        super().__init__()
        taxonomy = self.taxonomy = routes.taxonomy
        self.sizes = [len(nodes) for nodes in routes.by_level]
        columns = np.append(np.argsort(np.concatenate(routes.by_level)), len(taxonomy))
        constant(self, columns=columns, edges=columns[np.array([taxonomy.parents.rows, taxonomy.parents.ids])])
        #: The log-odds of each node in the training data. Without it, rare nodes take long to learn to say no.
        self.prior = nn.Buffer(torch.zeros(len(taxonomy)))

    @abstractmethod
    def forward(self, document: Sequence) -> list[Tensor]: ...

    def lessons(self, labels: NodeSets) -> tuple[np.ndarray, NodeSets]:
        return np.arange(len(labels.sizes)), self.taxonomy.with_ancestors(labels)

    def count(self, labels: NodeSets) -> None:
        rows = np.bincount(self.taxonomy.with_ancestors(labels).ids, minlength=len(self.taxonomy))
        self.prior[self.columns[:-1]] = torch.tensor(np.log((rows + 0.5) / (len(labels.sizes) - rows + 0.5))).float()

    def loss(self, document: Sequence, targets: Tensor) -> tuple[Tensor, Tensor]:
        logits = self._logits(document)  # (sets, B, n)
        truth = logits.new_zeros(len(targets), len(self.columns)).scatter_(1, self.columns[targets], 1)[:, :-1]
        losses = functional.binary_cross_entropy_with_logits(logits, truth.expand_as(logits), reduction="none").sum(0)
        total = losses.sum(1).mean()
        if self.penalty:
            total = total + self.penalty * self.violation(logits.sigmoid()).mean()
        tallies, parts = [], (losses.detach(), logits.detach().sigmoid().mean(0), truth)
        for own, scores, true in zip(*(part.split(self.sizes, 1) for part in parts), strict=True):
            counted = true.amax(1)
            hits = true.gather(1, scores.argmax(1, keepdim=True))
            tallies.append(torch.stack([own.sum(1) @ counted, hits.sum(), counted.sum()]))
        return total, torch.stack(tallies, 1)

    def violation(self, scores: Tensor) -> Tensor:
        """The sum of squares of how far children's scores (..., n) exceed their parents'."""
        children, parents = (scores.index_select(-1, side) for side in self.edges)
        return (children - parents).relu().square().sum(-1)

    def scores(self, document: Sequence) -> Tensor:
        """(B, nodes), in the taxonomy's order."""
        return self._logits(document).sigmoid().mean(0)[:, self.columns[:-1]]

    def score(self, document: Sequence, nodes: Tensor) -> Tensor:
        return self._logits(document).mean(0).gather(1, self.columns[nodes, None])[:, 0]

    def reach(self, document: Sequence, nodes: Tensor) -> Tensor:
        return functional.logsigmoid(self.score(document, nodes.clamp(0))) * (nodes >= 0)

    def _logits(self, document: Sequence) -> Tensor:
        return torch.stack(self(document)).float() + self.prior


class Flat(NodeHead):
    """It knows nothing of the hierarchy. With no `hidden` layer it is linear."""

    def __init__(self, routes: Routes, n_in: int, hidden: int = 0, dropout: float = 0) -> None:
        super().__init__(routes)
        self.hidden = nn.Sequential(*([nn.Linear(n_in, hidden), nn.ReLU()] if hidden else []), Dropout(dropout))
        self.out = nn.Linear(hidden or n_in, sum(self.sizes))

    def forward(self, document: Sequence) -> list[Tensor]:
        return [self.out(self.hidden(document.joined()))]


def _block(n_in: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(n_in, width), nn.ReLU(), nn.BatchNorm1d(width))


class Hmcn(NodeHead):
    """A state for each level feeds that level's local output, and the last state feeds the global one."""

    penalty = 0.1

    def __init__(self, routes: Routes, width: int, dropout: float, transitions: int) -> None:
        super().__init__(routes)
        self.transitions = nn.ModuleList(_block(width, width) for _ in range(transitions))
        self.locals = nn.ModuleList(nn.Linear(width, size) for size in self.sizes)
        self.overall, self.dropout = nn.Linear(width, sum(self.sizes)), Dropout(dropout)

    def outputs(self, states: list[Tensor]) -> list[Tensor]:
        """From (B, width) for each level."""
        if len(self.transitions) == 1:  # shared, so its batch norm must see all levels together
            inner = list(self.transitions[0](torch.cat(states)).chunk(len(states)))
        else:
            inner = [transition(state) for transition, state in zip(self.transitions, states, strict=True)]
        local = [out(self.dropout(state)) for out, state in zip(self.locals, inner, strict=True)]
        return [torch.cat(local, 1), self.overall(states[-1])]


class HmcnF(Hmcn):
    """Feed-forward: each level has a block of its own, which sees the input again."""

    def __init__(self, routes: Routes, n_in: int, width: int, dropout: float) -> None:
        super().__init__(routes, width, dropout, transitions=len(routes.by_level))
        self.trunk = nn.ModuleList(_block(n_in + width * bool(level), width) for level in range(len(self.sizes)))

    def forward(self, document: Sequence) -> list[Tensor]:
        x, (first, *others) = document.joined(), self.trunk
        states = [self.dropout(first(x))]
        for block in others:
            states.append(self.dropout(block(torch.cat([states[-1], x], 1)) + states[-1]))
        return self.outputs(states)


class HmcnR(Hmcn):
    """Recurrent: one LSTM cell takes a step for each level, on the same input."""

    def __init__(self, routes: Routes, n_in: int, width: int, dropout: float) -> None:
        super().__init__(routes, width, dropout, transitions=1)
        self.cell = nn.LSTMCell(n_in, width)

    def forward(self, document: Sequence) -> list[Tensor]:
        x, memory, states = document.joined(), None, []
        for _ in self.sizes:
            memory = self.cell(x, memory)
            states.append(memory[0])
        return self.outputs(states)


class Harnn(NodeHead):
    """Each class attends to the tokens, and what a level's likely classes attend to weights the next level's tokens."""

    def __init__(self, routes: Routes, n_in: int, width: int, dropout: float, *, rescale: bool) -> None:
        """The tokens' weights sum to 1, or with `rescale` to their number."""
        super().__init__(routes)
        self.rescale = rescale
        self.attentions = nn.ModuleList(
            nn.Sequential(nn.Linear(n_in, 200, bias=False), nn.Tanh(), nn.Linear(200, size, bias=False))
            for size in self.sizes
        )
        self.hiddens = nn.ModuleList(nn.Linear(2 * n_in, width) for _ in self.sizes)
        self.locals = nn.ModuleList(nn.Linear(width, size) for size in self.sizes)
        self.merge, self.gate = nn.Linear(len(self.sizes) * width, width), nn.Linear(width, width)
        self.highway, self.dropout = nn.Linear(width, width), Dropout(dropout)
        self.overall = nn.Linear(width, sum(self.sizes))

    def forward(self, document: Sequence) -> list[Tensor]:
        vectors, mean, states, local = document.vectors, document.mean(), [], []
        padding = (~document.mask[:, None] * -1e4).to(vectors.dtype)  # (B, 1, N)
        weighted, priors = vectors, self.prior.split(self.sizes)  # (B, N, h)
        for k in range(len(self.sizes)):
            attention = (self.attentions[k](weighted).mT + padding).softmax(2)  # (B, classes, N)
            attended = (attention.mean(1, keepdim=True) @ weighted)[:, 0]  # (B, h)
            states.append(self.hiddens[k](torch.cat([mean, attended], 1)).relu())
            local.append(self.locals[k](states[-1]))  # (B, classes)
            if k + 1 < len(self.sizes):
                chances = (local[-1] + priors[k]).sigmoid()[:, :, None].to(attention.dtype)
                weights = (chances * attention + padding).softmax(2).mean(1)  # (B, N)
                weights = weights * document.mask.sum(1, keepdim=True) if self.rescale else weights
                weighted = vectors * weights[:, :, None].to(vectors.dtype)
        merged = self.merge(torch.cat(states, 1)).relu()
        gate = self.gate(merged).sigmoid()
        overall = self.overall(self.dropout(gate * self.highway(merged).relu() + (1 - gate) * merged))
        return [torch.cat(local, 1), overall]
