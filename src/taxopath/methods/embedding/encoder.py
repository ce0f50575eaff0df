"""From texts to unit vectors, with a pretrained sentence encoder."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from taxopath.methods.base import checked, require
from taxopath.methods.embedding.graph import open_graph
from taxopath.runtime.kernels import as_ready
from taxopath.runtime.progress import Advance

#: From (texts, tokens, width) to (texts, width), by the names that sentence-transformers uses.
POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda states: states.mean(axis=1),
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "lasttoken": lambda states: states[:, -1],
}
MOST_TOKENS = 8192
_PARTS = ("graph", "tokenizer", "recipe")
#: A batch of this many tokens stays in the processor's cache.
_BATCH_TOKENS = 256
#: No more characters than this, for each token allowed, are given to the tokenizer.
_TOKEN_CHARACTERS = 16


class Recipe(NamedTuple):
    name: str
    pooling: str
    most_tokens: int
    prefix: str = ""
    #: The work for one token, against that of a network with 6 layers of width 384.
    cost: float = 1.0


class Encoder:
    def __init__(self, graph: bytes, tokenizer: str, recipe: Recipe) -> None:
        """Raises `ValueError` unless the parts work together."""
        require(recipe.pooling in POOLINGS and 4 <= recipe.most_tokens <= MOST_TOKENS)
        require(len(recipe.prefix) <= MOST_TOKENS * _TOKEN_CHARACTERS)
        self.graph, self.tokenizer_text, self.recipe = graph, tokenizer, recipe
        try:
            self.tokenizer = Tokenizer.from_str(tokenizer)
            self.tokenizer.no_padding()
            self.tokenizer.enable_truncation(recipe.most_tokens)
            self._session = open_graph(graph)
            self._inputs = [entry.name for entry in self._session.get_inputs()]
            self._output = self._session.get_outputs()[0].name
            # The longest text of the last token shows now any table that is too short.
            vector = self._run(np.full((1, recipe.most_tokens), max(self.tokenizer.get_vocab().values())))
            (self.width,) = checked(vector, np.float32, 1, None)[0].shape
            self._tokenize("Æ 光 \ue000 test")
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # neither library has a class for its errors, and a panic is no `Exception`
            raise ValueError(error if type(error) is ValueError else "its graph and tokenizer do not run") from None

    def encode(self, texts: Sequence[str], threads: int = 1, advance: Advance = lambda done: None) -> np.ndarray:
        """(texts, width). A batch holds texts of one length, so nothing is padded and no text affects another."""
        tokens = [np.array(self._tokenize(text).ids, np.int32) for text in texts]
        lengths = np.array([len(ids) for ids in tokens], np.int64)
        batches = [
            batch
            for length in np.unique(lengths[lengths > 0])
            for rows in [np.flatnonzero(lengths == length)]
            for batch in np.array_split(rows, -(-len(rows) // max(_BATCH_TOKENS // length, 1)))
        ]
        vectors, total = np.zeros((len(texts), self.width), np.float32), lengths.sum()
        results = as_ready(lambda rows: self._run(np.array([tokens[row] for row in rows])), batches, threads)
        for rows, result in zip(batches, results, strict=True):
            vectors[rows] = result
            advance(lengths[rows].sum() / total)
        return vectors

    def is_cut(self, text: str) -> bool:
        return len(text) > self._most_characters or bool(self._tokenize(text).overflowing)

    def count_tokens(self, text: str) -> int:
        return len(self._tokenize(text))

    def arrays(self) -> dict[str, np.ndarray]:
        parts = self.graph, self.tokenizer_text.encode(), json.dumps(self.recipe).encode()
        return {name: np.frombuffer(content, np.uint8) for name, content in zip(_PARTS, parts, strict=True)}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray]) -> "Encoder":
        graph, tokenizer, recipe = (checked(arrays[name], np.uint8, None).tobytes() for name in _PARTS)
        name, pooling, most_tokens, prefix, cost = json.loads(recipe)
        return cls(graph, tokenizer.decode(), Recipe(str(name), pooling, int(most_tokens), str(prefix), float(cost)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be copied, as scikit-learn's tools do with a model, so it is opened again."""
        return Encoder, (self.graph, self.tokenizer_text, self.recipe)

    @property
    def _most_characters(self) -> int:
        return self.recipe.most_tokens * _TOKEN_CHARACTERS

    def _tokenize(self, text: str) -> Any:
        return self.tokenizer.encode(self.recipe.prefix + text[: self._most_characters].strip())

    def _run(self, ids: np.ndarray) -> np.ndarray:
        ids = ids.astype(np.int64)
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape, np.int64)[1],
        }
        (states,) = self._session.run([self._output], {name: given[name] for name in self._inputs})
        return unit(POOLINGS[self.recipe.pooling](states) if states.ndim == 3 else states)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
