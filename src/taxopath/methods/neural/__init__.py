"""The neural methods. Each is an encoder and a head (`network`), under one `trainer`."""

from typing import ClassVar

from torch import nn

from taxopath.methods.neural import baselines, hmt, recurrent
from taxopath.methods.neural.doc2vec import OnDoc2Vec
from taxopath.methods.neural.method import ByNode, ByPath, Neural
from taxopath.methods.neural.settings import (
    BertSettings,
    EncoderSettings,
    HarnnOnEncoderSettings,
    HarnnSettings,
    HeadOnEncoderSettings,
    HeadSettings,
    HmcnSettings,
    HmtSettings,
    TitleSettings,
)


class OnHmtEncoder(Neural):
    settings_class: ClassVar[type[EncoderSettings]] = HeadOnEncoderSettings
    settings: EncoderSettings

    def encoder(self) -> nn.Module:
        fields = hmt.Transformer(self.settings.layers, self._shape(self.settings.heads))
        return hmt.Encoder(self._word_encoder(self.n_fields, self.settings.tokens), fields)

    def _word_encoder(self, n_fields: int, tokens: int) -> hmt.WordEncoder:
        own = self.settings
        return hmt.WordEncoder(own.layers, self._shape(own.heads), n_fields, tokens, adds_mean=own.mean_token)

    def _shape(self, heads: int) -> hmt.Shape:
        own = self.settings
        return hmt.Shape(own.width, heads, own.expansion, own.dropout, own.gain)


class Hmt(OnHmtEncoder, ByPath):
    settings_class = HmtSettings
    settings: HmtSettings

    def head(self) -> hmt.Decoder:
        own = self.settings
        shape = self._shape(own.decoder_heads)
        return hmt.Decoder(own.decoder_layers, shape, self.routes, siblings=own.siblings, shortcut=own.shortcut)


class HmtConcat(Hmt):
    """One Transformer reads the fields as one text, and the decoder attends to every token."""

    joins_fields = True

    def encoder(self) -> nn.Module:
        return self._word_encoder(1, self.n_fields * self.settings.tokens)


class _Joined(ByNode):
    """Its head takes one vector: the encoder's for all the fields side by side, or Doc2Vec's."""

    settings: HeadSettings
    kind: ClassVar[type[baselines.Flat | baselines.HmcnF | baselines.HmcnR]]

    def head(self) -> baselines.NodeHead:
        own = self.settings
        n_in = own.width * (1 if self.joins_fields else self.n_fields)
        return self.kind(self.routes, n_in, own.head_width, own.head_dropout)


class HmtFlat(OnHmtEncoder, _Joined):
    settings: HeadOnEncoderSettings
    kind = baselines.Flat


class HmcnFT(OnHmtEncoder, _Joined):
    settings: HeadOnEncoderSettings
    kind = baselines.HmcnF


class HmcnRT(OnHmtEncoder, _Joined):
    settings: HeadOnEncoderSettings
    kind = baselines.HmcnR


class HmcnF(OnDoc2Vec, _Joined):
    settings_class, kind = HmcnSettings, baselines.HmcnF


class HmcnR(OnDoc2Vec, _Joined):
    settings_class, kind = HmcnSettings, baselines.HmcnR


class Harnn(ByNode):
    settings_class, joins_fields = HarnnSettings, True
    settings: HarnnSettings

    def encoder(self) -> nn.Module:
        return recurrent.BiLstm(self.embedding_width, self.settings.width, self.settings.dropout)

    def head(self) -> baselines.NodeHead:
        own = self.settings
        return baselines.Harnn(self.routes, 2 * own.width, own.head_width, own.head_dropout, rescale=own.rescale)


class HarnnT(OnHmtEncoder, ByNode):
    settings_class = HarnnOnEncoderSettings
    settings: HarnnOnEncoderSettings

    def head(self) -> baselines.NodeHead:
        own = self.settings
        return baselines.Harnn(self.routes, own.width, own.head_width, own.head_dropout, rescale=own.rescale)


class Rnn(ByNode):
    settings_class, joins_fields = TitleSettings, True
    settings: TitleSettings
    kind: ClassVar[recurrent.Kind] = nn.RNN

    def encoder(self) -> nn.Module:
        own = self.settings
        return recurrent.Recurrent(self.kind, own.embedding_width, own.width, own.layers, own.dropout)

    def head(self) -> baselines.NodeHead:
        return baselines.Flat(self.routes, self.settings.width)


class Lstm(Rnn):
    kind = nn.LSTM


class Gru(Rnn):
    kind = nn.GRU


class Bert(ByNode):
    settings_class, joins_fields = BertSettings, True
    settings: BertSettings
    is_electra: ClassVar[bool] = False

    def encoder(self) -> nn.Module:
        from taxopath.methods.neural import bert  # transformers is an extra of its own

        return bert.Bert(self.settings, self.n_fields * self.settings.tokens, electra=self.is_electra)

    def head(self) -> baselines.NodeHead:
        return baselines.Flat(self.routes, self.settings.width, dropout=self.settings.dropout)


class Electra(Bert):
    is_electra = True
