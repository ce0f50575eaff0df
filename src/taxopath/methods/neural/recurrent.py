"""Recurrent encoders. Padding lies on the right, so reading from the left needs no mask."""

import torch
from torch import nn

from taxopath.methods.neural.network import Dropout, Sequence, Words

Kind = type[nn.RNN | nn.LSTM | nn.GRU]


class Recurrent(nn.Module):
    """An RNN, LSTM or GRU that gives its state at the last token."""

    def __init__(self, kind: Kind, n_in: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(kind(width if k else n_in, width, batch_first=True) for k in range(layers))
        self.dropout = Dropout(dropout)

    def forward(self, words: Words) -> Sequence:
        [(x, mask)] = words
        for layer in self.layers:
            x = self.dropout(layer(x)[0])
        return Sequence(x, mask).last()


class BiLstm(nn.Module):
    """HARNN's encoder: each token's states from the left and from the right, side by side."""

    def __init__(self, n_in: int, width: int, dropout: float) -> None:
        super().__init__()
        self.forwards, self.backwards = (nn.LSTM(n_in, width, batch_first=True) for _ in range(2))
        self.dropout = Dropout(dropout)

    def forward(self, words: Words) -> Sequence:
        [(x, mask)] = words
        places = torch.arange(mask.shape[1], device=mask.device)
        mirror = torch.where(mask, mask.sum(1, keepdim=True) - 1 - places, places)[:, :, None]
        backwards = self.backwards(x.gather(1, mirror.expand_as(x)))[0]
        states = torch.cat([self.forwards(x)[0], backwards.gather(1, mirror.expand_as(backwards))], 2)
        return Sequence(self.dropout(states) * mask[:, :, None], mask)
