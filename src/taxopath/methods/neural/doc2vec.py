"""Doc2Vec as a network's input."""

import numpy as np
import torch
from numba import uint64
from torch import Tensor, nn

from taxopath.methods.base import Examples, Run
from taxopath.methods.neural.batches import Corpus
from taxopath.methods.neural.method import ByNode
from taxopath.methods.neural.network import Batch, Sequence, Words
from taxopath.methods.neural.pretraining import NEGATIVES, doc2vec, pretrained
from taxopath.methods.sequences import Sequences
from taxopath.runtime.kernels import dot, in_parallel, kernel, slices
from taxopath.taxonomy import NodeSets

_INFERENCE_PASSES = 10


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


class OnDoc2Vec(ByNode):
    """A method whose input is one Doc2Vec vector for all the fields."""

    joins_fields = True

    def encoder(self) -> nn.Module:
        return _Only()

    def _embedding(self) -> DocumentVectors:
        self._vectors = DocumentVectors(len(self.lexicon), self.settings.width)
        return self._vectors

    def _start(self, examples: Examples, read: Sequences, run: Run) -> Corpus:
        documents, own = self._documents(read), self._vectors
        own.outputs[:] = pretrained(run, doc2vec, documents, *own.outputs.shape, run.seed)
        own.noise[1:] = torch.from_numpy(np.bincount(documents.ids, minlength=len(own.noise))[1:] ** 0.75)
        corpus = self._corpus(read, run.threads)
        spread, own.mean[:] = torch.std_mean(corpus.cells.values[:-1], 0, correction=0)
        own.spread[:] = spread + 1e-6
        return corpus

    def _corpus(self, read: Sequences, threads: int = 1) -> Corpus:
        vectors = self._vectors.infer(self._documents(read), threads)
        return Corpus(np.arange(len(vectors) + 1), vectors, 1, self.device)

    def _by_token(self, gradients: Tensor, batch: Batch, rows: np.ndarray) -> Tensor:
        return (gradients[:, 0] / self._vectors.spread)[rows]

    def _term_vectors(self, ids: Tensor) -> Tensor:
        """A token has no embedding here. It moves the document's vector along its output vector, and away from those
        of the noise, so that counts."""
        outputs, noise = self._vectors.outputs, self._vectors.noise
        return (outputs[ids] - noise @ outputs / noise.sum().clamp(1)) * (ids > 0)[:, :, None]

    def _norms(self, slopes: Tensor, ids: Tensor) -> Tensor:
        return (slopes * self._vectors.outputs[ids[:, 0]]).sum(1).abs()


class _Only(nn.Module):
    def forward(self, words: Words) -> Sequence:
        return words[0]


@kernel
def _infer(starts: np.ndarray, ids: np.ndarray, outputs: np.ndarray, noise: np.ndarray, vectors: np.ndarray) -> None:
    for row in range(len(vectors)):
        vector, state = vectors[row], uint64(1)
        for done in range(_INFERENCE_PASSES):
            rate = np.float32(0.05 * (1 - done / _INFERENCE_PASSES))
            for own in ids[starts[row] : starts[row + 1]]:
                for draw in range(1 + NEGATIVES if own else 0):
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
