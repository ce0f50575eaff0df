"""Vectors that gensim learns from the user's own text, on one thread so that a seed gives one result."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from numba import uint64
from torch import Tensor, nn

from taxopath.kernels import dot, in_parallel, kernel, slices
from taxopath.taxonomy import NodeSets

#: Training reads a sample of at most this many tokens, as often as `_WORK` tokens in all allow.
_SAMPLE = 4_000_000
_WORK = 12_000_000
_NEGATIVES = 5
_INFERENCE_PASSES = 10


class _Sentences:
    """A sample of the documents as lists of words, made afresh for each pass."""

    def __init__(self, documents: NodeSets, words: np.ndarray, seed: int) -> None:
        order = np.random.default_rng(seed).permutation(len(documents.sizes))
        sample = documents.take(order[np.cumsum(documents.sizes[order]) <= _SAMPLE])
        known = sample.ids > 0
        self.words, self.starts = words[sample.ids[known]], np.append(0, np.cumsum(known))[sample.starts].tolist()
        self.options = {"seed": seed, "workers": 1, "min_count": 1, "negative": _NEGATIVES}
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


class DocumentVectors(nn.Module):
    """Infers a document's Doc2Vec vector, and as an embedding standardises it.

    gensim's own inference draws on Python's hash, which differs between processes, and on a generator that all
    documents share. Here a document's vector depends on its tokens alone.
    """

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.outputs = nn.Buffer(torch.zeros(size, width))
        #: The chance of drawing each id as noise.
        self.noise = nn.Buffer(torch.zeros(size))
        self.mean, self.spread = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.spread

    def infer(self, documents: NodeSets, threads: int) -> np.ndarray:
        outputs, chances = self.outputs.numpy(force=True), np.cumsum(self.noise.numpy(force=True), dtype=float)
        noise = np.searchsorted(chances, np.linspace(0, chances[-1], 1 << 16)).clip(max=len(chances) - 1)
        vectors = np.zeros((len(documents.sizes), outputs.shape[1]), np.float32)

        def infer(rows: slice) -> None:
            _infer(*documents.take(np.arange(rows.start, rows.stop)), outputs, noise, vectors[rows])

        in_parallel(infer, slices(documents.sizes, 1 << 16), threads)
        return vectors


@kernel
def _infer(starts: np.ndarray, ids: np.ndarray, outputs: np.ndarray, noise: np.ndarray, vectors: np.ndarray) -> None:
    for row in range(len(vectors)):
        vector, state = vectors[row], uint64(1)
        for done in range(_INFERENCE_PASSES):
            rate = np.float32(0.05 * (1 - done / _INFERENCE_PASSES))
            for own in ids[starts[row] : starts[row + 1]]:
                for draw in range(1 + _NEGATIVES if own else 0):
                    state = state * uint64(6364136223846793005) + uint64(own)
                    target = noise[state >> uint64(48)] if draw else own
                    if draw and target == own:
                        continue
                    output = outputs[target]
                    step = rate * (
                        np.float32(draw == 0) - np.float32(1) / (np.float32(1) + np.exp(-dot(vector, output)))
                    )
                    for i in range(len(vector)):
                        vector[i] += step * output[i]
