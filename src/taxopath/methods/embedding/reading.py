"""Choose the encoder for a collection, and turn its documents into vectors."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from taxopath.errors import TaxopathError
from taxopath.methods.base import Run
from taxopath.methods.embedding.encoder import MOST_TOKENS, Encoder, unit
from taxopath.methods.embedding.language import is_foreign, reads_only_english
from taxopath.methods.embedding.sources import load_encoder, load_tokenizer
from taxopath.methods.settings import Settings, free_text, setting
from taxopath.taxonomy import Taxonomy

logger = logging.getLogger(__name__)
#: sentence-transformers/all-MiniLM-L6-v2, as ONNX.
ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_SAMPLE = 300
#: How many texts are tokenized at once.
_CHUNK = 20_000
#: About how many bytes a token stands for.
_TOKEN_BYTES = 5


@dataclass(frozen=True)
class EncoderSettings(Settings):
    encoder: str = free_text("auto")
    tokens: int = setting(256, 8, MOST_TOKENS)
    prefix: str = free_text("")


class Reader:
    def __init__(self, encoder: Encoder, shared: dict[str, Any]) -> None:
        """While `shared` has the entry "vectors", as it has during training, no text is encoded twice."""
        self.encoder, self._shared = encoder, shared
        self._only_english = reads_only_english(encoder.tokenizer)

    @classmethod
    def choose(cls, taxonomy: Taxonomy, texts: pl.DataFrame, settings: EncoderSettings, run: Run) -> "Reader":
        """Every round of a training gets the same one."""
        if "reader" not in run.shared:
            run.status("getting the encoder")
            encoder = load_encoder(_name(taxonomy, texts, settings.encoder), settings.tokens, settings.prefix)
            run.shared.update(reader=cls(encoder, run.shared), vectors={})
        return run.shared["reader"]

    def vectors(self, texts: pl.DataFrame, run: Run | None = None) -> np.ndarray:
        """(rows, width). Each field is encoded on its own, and a longer one counts for a little more."""
        run, known = run or Run(), self._shared.get("vectors", {})
        new = [cell for cell in pl.concat(texts.get_columns()).unique(maintain_order=True) if cell not in known]
        new.sort(key=len)
        work = np.minimum([len(cell) + 1 for cell in new], self._most_bytes)
        for start in range(0, len(new), _CHUNK):
            cells, part = new[start : start + _CHUNK], run.part(work[start : start + _CHUNK].sum() / work.sum())
            encoded = self.encoder.encode(cells, run.threads, part.advance)
            known.update(zip(cells, encoded.astype(np.float16), strict=True))
        run.advance(float(not new))
        total = np.zeros((len(texts), self.encoder.width), np.float32)
        for field, sizes in zip(texts, self._sizes(texts), strict=True):
            total += np.array([known[cell] for cell in field], np.float16).reshape(total.shape) * sizes[:, None] ** 0.2
        return unit(total)

    def lengths(self, texts: pl.DataFrame) -> np.ndarray:
        return self._sizes(texts).sum(axis=0)

    def familiarity(self, texts: pl.DataFrame) -> np.ndarray:
        """0 for a text in another language than the encoder's, and else 1."""
        if not self._only_english:
            return np.ones(len(texts), np.float32)
        return (~_foreign(texts, self.encoder.tokenizer)).astype(np.float32)

    def cut_fields(self, texts: pl.DataFrame) -> np.ndarray:
        return np.array([[self.encoder.is_cut(cell) for cell in field] for field in texts], bool).T

    def row_cost(self, texts: pl.DataFrame) -> float:
        """The mean work of encoding a row, in tokens of the default encoder."""
        sample = _sample(texts)
        tokens = sum(self.encoder.count_tokens(cell) for field in sample for cell in field)
        return max(tokens, 1) * self.encoder.recipe.cost / max(len(sample), 1)

    @property
    def _most_bytes(self) -> int:
        return self.encoder.recipe.most_tokens * _TOKEN_BYTES

    def _sizes(self, texts: pl.DataFrame) -> np.ndarray:
        """(fields, rows): about how many bytes of letters and digits are read."""
        sizes = texts.select(pl.all().str.replace_all(r"[^\p{L}\p{N}]+", "").str.len_bytes()).to_numpy().T
        return sizes.clip(max=self._most_bytes).astype(np.float32)


def _name(taxonomy: Taxonomy, texts: pl.DataFrame, wanted: str) -> str:
    name = ENGLISH if wanted == "auto" else MULTILINGUAL if wanted == "multilingual" else wanted
    if name == MULTILINGUAL or not reads_only_english(tokenizer := load_tokenizer(name)):
        return name
    rows = _foreign(_sample(texts), tokenizer)
    # A name is too short to tell, so a few are judged together.
    names = [node.name for node in taxonomy.nodes if node.name != node.code or not len(texts)]
    groups = pl.Series([", ".join(names[start : start + 5]) for start in range(0, len(names), 5)], dtype=pl.String)
    foreign_names = _foreign(_sample(groups.to_frame()), tokenizer)
    if wanted == "auto" and (10 * rows.sum() > len(rows) or 2 * foreign_names.sum() > len(foreign_names)):
        logger.info("Some of this text is not English, so the encoder is %s.", MULTILINGUAL)
        return MULTILINGUAL
    judged = rows if len(rows) else foreign_names
    if 2 * judged.sum() > len(judged):
        raise TaxopathError(
            f'The encoder "{name}" reads only English, and most of this text is not English. '
            'Leave out the setting "encoder", or name a multilingual one.'
        )
    if rows.any():
        logger.warning(
            "About %d%% of the rows do not seem to be English, which is all that the encoder reads. Such text gets "
            "no answer from it, unless you set encoder=multilingual.",
            np.ceil(100 * rows.mean()),
        )
    return name


def _foreign(texts: pl.DataFrame, tokenizer: Any) -> np.ndarray:
    return np.array([is_foreign(" ".join(cell[:250] for cell in row), tokenizer) for row in texts.iter_rows()], bool)


def _sample(texts: pl.DataFrame) -> pl.DataFrame:
    return texts.gather_every(len(texts) // _SAMPLE + 1)
