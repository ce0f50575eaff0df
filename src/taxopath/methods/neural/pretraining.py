"""Vectors that gensim learns from the user's own text, on one thread so that a seed gives one result."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from taxopath.methods.base import Run
from taxopath.methods.checkpoints import Checkpoint
from taxopath.taxonomy import NodeSets

#: Training reads a sample of at most this many tokens, as often as `_WORK` tokens in all allow.
_SAMPLE = 4_000_000
_WORK = 12_000_000
NEGATIVES = 5


class _Sentences:
    """A sample of the documents as lists of words, made afresh for each pass."""

    def __init__(self, documents: NodeSets, words: np.ndarray, seed: int) -> None:
        order = np.random.default_rng(seed).permutation(len(documents.sizes))
        sample = documents.take(order[np.cumsum(documents.sizes[order]) <= _SAMPLE])
        known = sample.ids > 0
        self.words, self.starts = words[sample.ids[known]], np.append(0, np.cumsum(known))[sample.starts].tolist()
        self.options = {"seed": seed, "workers": 1, "min_count": 1, "negative": NEGATIVES}
        self.options["epochs"] = min(_WORK // max(len(self.words), 1), 30)

    def __iter__(self) -> Iterator[list[str]]:
        return (self.words[start:end].tolist() for start, end in pairwise(self.starts))


def word_vectors(documents: NodeSets, size: int, width: int, seed: int, spellings: dict[int, str] | None) -> np.ndarray:
    """(size, width): word2vec's vector for each id or, given `spellings`, fastText's. They are centred, with a spread
    of 1, and an id that gensim did not meet has zeros."""
    from gensim.models import FastText, Word2Vec

    words = np.array([(spellings or {}).get(own, f"#{own}") for own in range(size)], object)
    sentences, vectors = _Sentences(documents, words, seed), np.zeros((size, width), np.float32)
    if len(sentences.words):
        options = {"bucket": min(20 * size, 200_000)} if spellings else {}
        learned = (FastText if spellings else Word2Vec)(sentences, vector_size=width, **sentences.options, **options).wv
        ids = [own for own, word in enumerate(words) if word in learned.key_to_index]
        centred = learned[words[ids].tolist()] - learned.vectors.mean(axis=0)
        vectors[ids] = centred / (np.sqrt(np.mean(centred**2, axis=1, keepdims=True)) + 1e-9)
    return vectors


def doc2vec(documents: NodeSets, size: int, width: int, seed: int) -> np.ndarray:
    """(size, width): each id's output vector in a distributed bag of words."""
    from gensim.models.doc2vec import Doc2Vec, TaggedDocument

    sentences = _Sentences(documents, np.arange(size).astype(str).astype(object), seed)
    outputs = np.zeros((size, width), np.float32)
    if len(sentences.words):
        tagged = [TaggedDocument(words, [tag]) for tag, words in enumerate(sentences)]
        options = sentences.options | {"epochs": max(sentences.options["epochs"], 8)}
        model = Doc2Vec(tagged, dm=0, vector_size=width, **options)
        outputs[list(map(int, model.wv.index_to_key))] = model.syn1neg
    return outputs


def pretrained(run: Run, learn: Callable[..., np.ndarray], documents: NodeSets, *options: Any) -> Tensor:
    """What `learn` gives. Runs on the same text share it through the checkpoints' folder."""
    checkpoint = Checkpoint(run.checkpoints, "vectors", learn.__name__, *documents, *options)
    if saved := checkpoint.load():
        return torch.tensor(saved[0]["vectors"])
    vectors = learn(documents, *options)
    checkpoint.save({"vectors": vectors})
    return torch.from_numpy(vectors)
