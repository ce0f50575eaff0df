"""BERT and ELECTRA from the transformers library, untrained, on Taxopath's own tokens."""

import torch
from torch import nn
from torch.nn import functional
from transformers import BertConfig, BertModel, ElectraConfig, ElectraModel

from taxopath.methods.neural.network import Sequence, Words, small
from taxopath.methods.neural.settings import BertSettings


class Bert(nn.Module):
    """It pools a leading token through one more layer, as the library's classifiers do, or takes the last token."""

    def __init__(self, settings: BertSettings, tokens: int, *, electra: bool) -> None:
        super().__init__()
        n_in, width = settings.embedding_width, settings.width
        config = {
            "vocab_size": 1,
            "hidden_size": width,
            "num_hidden_layers": settings.layers,
            "num_attention_heads": settings.heads,
            "intermediate_size": 4 * width,
            "max_position_embeddings": tokens + 1,
            "hidden_dropout_prob": settings.dropout,
            "attention_probs_dropout_prob": settings.dropout,
        }
        self.lead, self.pools_first = small(1, 1, n_in), settings.pooling == "first"
        self.project = nn.Identity() if electra or n_in == width else nn.Linear(n_in, width)  # ELECTRA has its own
        if electra:
            self.model = ElectraModel(ElectraConfig(embedding_size=n_in, **config))
        else:
            self.model = BertModel(BertConfig(**config), add_pooling_layer=False)
        if self.pools_first:
            self.pool = nn.Sequential(nn.Linear(width, width), nn.GELU() if electra else nn.Tanh())

    def forward(self, words: Words) -> Sequence:
        [(x, mask)] = words
        x, mask = torch.cat([self.lead.expand(len(x), -1, -1), x], 1), functional.pad(mask, (1, 0), value=True)
        # A mask of four dimensions is used as it is. The library would inspect a plain one, which waits for a GPU.
        x = self.model(inputs_embeds=self.project(x), attention_mask=mask[:, None, None]).last_hidden_state
        return Sequence(self.pool(x[:, :1]), mask[:, :1]) if self.pools_first else Sequence(x, mask).last()
