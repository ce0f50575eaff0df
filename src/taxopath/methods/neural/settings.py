"""The settings of the neural methods, and the papers' presets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from taxopath.errors import TaxopathError
from taxopath.methods.settings import Settings, choice, setting, switch

Presets = Mapping[str, Mapping[str, Any]]
#: Neither paper has any of these.
_PLAIN = {
    "minutes": 0.0,
    "epochs": 200,
    "table_rate": 0.0,
    "dropout": 0.1,
    "decay": False,
    "terms": 1,
    "term_dropout": 0.0,
    "field_dropout": 0.0,
    "names": False,
}
_HMT_TRAINING = {**_PLAIN, "rate": 1e-3, "batch": 512, "weight_decay": 1e-5, "warmup": 1000, "patience": 10}
_HMT = {
    **_HMT_TRAINING,
    "tokens": 50,
    "vectors": "word2vec",
    "width": 64,
    "layers": 8,
    "heads": 8,
    "expansion": 4,
    "dropout": 0.2,
    "gain": 1.0,
    "mean_token": False,
}
_TITLES = {**_PLAIN, "rate": 1e-4, "batch": 32, "weight_decay": 0.0, "warmup": 1, "patience": 15, "tokens": 64}


@dataclass(frozen=True)
class NeuralSettings(Settings):
    preset: str = choice("default", "paper")
    # Training. For `epochs`, `batch`, `warmup` and `damping`, 0 asks for a value that suits the data.
    minutes: float = setting(15.0, 0, 100_000)
    epochs: int = setting(0, 0, 100_000)
    batch: int = setting(0, 0, 65_536)
    warmup: int = setting(0, 0, 1_000_000)
    patience: int = setting(10, 0, 100_000)
    rate: float = setting(2e-3, 1e-7, 1000)
    table_rate: float = setting(0.2, 0, 1000)
    damping: float = setting(0.0, 0, 1000)
    decay: bool = switch(True)
    weight_decay: float = setting(0.0, 0, 1)
    clip: float = setting(0.0, 0, 1000)
    precision: str = choice("mixed", "full")
    dropout: float = setting(0.0, 0, 0.9)
    term_dropout: float = setting(0.5, 0, 0.9)
    field_dropout: float = setting(0.1, 0, 0.9)
    # Text.
    tokens: int = setting(512, 1, 100_000)
    terms: int = setting(3, 1, 3)
    min_count: int = setting(0, 0, 1000)
    vectors: str = choice("word2vec", "fasttext", "lookup")
    spread: float = setting(0.1, 0, 10)
    frozen: bool = switch(False)
    names: bool = switch(True)
    width: int = setting(128, 2, 4096)

    def __post_init__(self) -> None:
        for name in ("heads", "decoder_heads"):
            if self.width % (heads := getattr(self, name, 1)):
                raise TaxopathError(f'The setting "width" ({self.width}) must be a multiple of "{name}" ({heads}).')

    @property
    def is_frozen(self) -> bool:
        """Only pretrained vectors can be frozen."""
        return self.frozen and self.vectors != "lookup"

    def suited_to(self, lessons: int, tokens: int) -> Self:
        """With values that suit this much data, where none was given."""
        batch = max(self.batch or min(max(lessons // 200, 16), 256, 16_384 * lessons // tokens), 2)
        steps = -(-lessons // batch)
        epochs = self.epochs or min(max(-(-4000 // steps), 4), 12)
        warmup = self.warmup or min(steps * epochs // 20 + 1, 300)
        # A long text's tokens have less say each.
        damping = self.damping or float(f"{15 * (lessons / tokens) ** 2:.2g}")
        return replace(self, batch=batch, epochs=epochs, warmup=warmup, damping=damping)


@dataclass(frozen=True)
class EncoderSettings(NeuralSettings):
    layers: int = setting(1, 1, 64)
    heads: int = setting(8, 1, 256)
    expansion: int = setting(2, 1, 16)
    gain: float = setting(0.05, 0.001, 1)
    mean_token: bool = switch(True)


@dataclass(frozen=True)
class HmtSettings(EncoderSettings):
    presets: ClassVar[Presets] = {"paper": {**_HMT, "siblings": False, "shortcut": False, "teacher": 0.0}}
    decoder_layers: int = setting(1, 1, 64)
    decoder_heads: int = setting(8, 1, 256)
    siblings: bool = switch(True)
    shortcut: bool = switch(True)
    teacher: float = setting(0.4, 0, 0.95)
    beam: int = setting(4, 1, 1000)


@dataclass(frozen=True)
class HeadSettings(NeuralSettings):
    head_width: int = setting(384, 2, 4096)
    head_dropout: float = setting(0.1, 0, 0.9)


@dataclass(frozen=True)
class HeadOnEncoderSettings(HeadSettings, EncoderSettings):
    presets: ClassVar[Presets] = {"paper": _HMT}


@dataclass(frozen=True)
class HmcnSettings(HeadSettings):
    presets: ClassVar[Presets] = {
        "default": {"terms": 1, "clip": 1.0, "width": 256},
        "paper": {**_HMT_TRAINING, "tokens": 50, "clip": 1.0, "width": 256},
    }


@dataclass(frozen=True)
class HarnnSettings(HeadSettings):
    presets: ClassVar[Presets] = {
        "default": {"head_width": 512, "clip": 1.25},
        "paper": {**_HMT_TRAINING, "head_width": 512, "clip": 1.25, "tokens": 50, "dropout": 0.5, "width": 256},
    }
    embedding_width: int = setting(100, 2, 4096)
    rescale: bool = switch(False)


@dataclass(frozen=True)
class HarnnOnEncoderSettings(HeadOnEncoderSettings):
    presets: ClassVar[Presets] = {"default": {"head_width": 512}, "paper": {**_HMT, "head_width": 512}}
    rescale: bool = switch(False)


@dataclass(frozen=True)
class TitleSettings(NeuralSettings):
    """In the title paper, a table of word2vec or fastText vectors is frozen, and only a lookup table learns."""

    presets: ClassVar[Presets] = {
        "default": {"vectors": "lookup", "clip": 1.0},
        "paper": {**_TITLES, "vectors": "lookup", "frozen": True},
    }
    embedding_width: int = setting(128, 2, 4096)
    layers: int = setting(1, 1, 64)


@dataclass(frozen=True)
class BertSettings(TitleSettings):
    heads: int = setting(8, 1, 256)
    pooling: str = choice("first", "last")
