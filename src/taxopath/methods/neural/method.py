"""A neural method: it names its encoder and head, and gets training, saving, prediction and explanations from here."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from taxopath.methods.base import Clues, Examples, GivesClues, Ranking, Run, checked
from taxopath.methods.checkpoints import Checkpoint
from taxopath.methods.neural.baselines import NodeHead
from taxopath.methods.neural.batches import Corpus, Lessons
from taxopath.methods.neural.beam import Beam, greedy
from taxopath.methods.neural.devices import Allowance, best_device, running_on, with_gradients
from taxopath.methods.neural.hmt import Decoder
from taxopath.methods.neural.network import Batch, Head, Network, Sequence, Table
from taxopath.methods.neural.pretraining import pretrained, word_vectors
from taxopath.methods.neural.settings import HmtSettings, NeuralSettings
from taxopath.methods.neural.teacher import opinions
from taxopath.methods.neural.trainer import Trainer
from taxopath.methods.per_node import NodeScores, PerNode
from taxopath.methods.routes import Routes
from taxopath.methods.sequences import Lexicon, Sequences
from taxopath.taxonomy import NodeSets

#: Up to this many rows, a term that occurs once is worth keeping.
_SMALL = 1000
#: Early stopping looks at no more validation rows than this.
_VALID_ROWS = 4000
#: Held while PyTorch's one random generator is in use.
_SEEDED = threading.Lock()
_TABLE = "embedding.weight"
#: An explanation takes the gradient at this many points.
_STEPS = 4


class Saliency(NamedTuple):
    """A weight for each token. `starts` and `spans` are as in `Tokens`."""

    starts: np.ndarray
    spans: np.ndarray
    weights: np.ndarray


class Neural(GivesClues):
    costly = True
    settings: NeuralSettings
    #: Whether the fields are read as one text.
    joins_fields: ClassVar[bool] = False

    @abstractmethod
    def encoder(self) -> nn.Module: ...

    @abstractmethod
    def head(self) -> Head: ...

    def fit(self, examples: Examples, run: Run) -> None:
        settings, self.n_fields = self.settings, examples.texts.width
        least = settings.min_count or (2 if len(examples.texts) > _SMALL else 1)
        if settings.names or not len(examples.texts):
            examples = examples.with_names(self.taxonomy, self.ends)
        valid = run.valid or examples.take(np.arange(0))
        valid = valid.take(np.arange(0, len(valid.texts), len(valid.texts) // _VALID_ROWS + 1))
        self.lexicon = Lexicon.learn(
            examples.texts, settings.tokens, kinds=settings.terms, least=least, threads=run.threads
        )
        read, checks = (self.lexicon.encode(part.texts, run.threads) for part in (examples, valid))
        inputs = *read[:2], *examples.labels, *checks[:2], *valid.labels, self.taxonomy.nodes
        checkpoint = Checkpoint(run.checkpoints, "training", type(self).__name__, settings, run.seed, *inputs)
        self.device = best_device()
        with _SEEDED, torch.random.fork_rng(range(torch.cuda.device_count())), running_on(run.threads):
            torch.manual_seed(run.seed)
            self.network = self._network()
            run.status("learning word vectors")
            self.network.head.count(examples.labels)
            corpus = self._start(examples, read, run)
            head = self.network.to(self.device).head
            lessons = Lessons(corpus, *self._lessons(examples, run))
            self.settings = settings.suited_to(len(lessons), int(corpus.sizes[lessons.rows].sum()))
            valid_lessons = Lessons(self._corpus(checks, run.threads), *head.lessons(valid.labels))
            self._report = Trainer(self.network, lessons, valid_lessons, self.settings, run).train(checkpoint)
            self._adopt(self.arrays())  # as it will be once saved and loaded

    def facts(self) -> dict[str, Any]:
        return {"training": self._report}

    def cut_fields(self, texts: pl.DataFrame) -> np.ndarray:
        return self.lexicon.cut_fields(texts)

    def saliency(self, texts: pl.DataFrame, nodes: np.ndarray) -> Saliency:
        """For each token, the L2 norm of the gradient of its row's node's score at its embedding."""
        tokens, head = self.lexicon.tokenize(texts), self.network.head
        weights = np.zeros(len(tokens.spans), np.float32)
        for places, slopes, ids in self._slopes(texts, head.score, [1], nodes):
            weights[places] = self._norms(slopes, ids).numpy(force=True)
        return Saliency(tokens.starts, tokens.spans, weights)

    def clues(self, texts: pl.DataFrame, nodes: np.ndarray, hints: np.ndarray) -> Clues:
        """Integrated gradients: each term's vector times the mean gradient on the way from no text to this one. The
        gradient at the text alone vanishes where the network is sure, and its norm has no sign."""
        tokens, head = self.lexicon.tokenize(texts), self.network.head
        weights = np.zeros((len(tokens.spans), self.lexicon.kinds), np.float32)

        def chance(document: Sequence, nodes: Tensor, hints: Tensor) -> Tensor:
            return head.reach(document, nodes) - (head.reach(document, hints) if (hints >= 0).any() else 0)

        for places, slopes, ids in self._slopes(texts, chance, (np.arange(_STEPS) + 0.5) / _STEPS, nodes, hints):
            weights[places] = (self._term_vectors(ids) @ slopes[:, :, None])[:, :, 0].numpy(force=True)
        return tokens.clues(weights)

    def arrays(self) -> dict[str, np.ndarray]:
        """The table of terms is most of a model, and loses nothing that matters at half precision."""
        weights = {name: own.half() if name == _TABLE else own for name, own in self.network.state_dict().items()}
        return {**self.lexicon.arrays(), **{name: own.numpy(force=True) for name, own in weights.items()}}

    def restore(self, arrays: Mapping[str, np.ndarray], n_fields: int) -> None:
        self.lexicon = Lexicon.restore(arrays, self.settings.tokens, kinds=self.settings.terms)
        self.n_fields, self.device = n_fields, best_device()
        # A stranger's settings could ask for a network far larger than the arrays that are to fill it.
        with _SEEDED, torch.random.fork_rng([]), Allowance(4 * sum(array.size for array in arrays.values())):
            self.network = self._network()
        self.network.to(self.device)
        self._adopt(arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as arrays. Sent to another process, tensors move to shared memory from under their NumPy views."""
        return type(self), (self.taxonomy, self.ends, self.settings), (self.arrays(), self.n_fields)

    def __setstate__(self, state: tuple[Mapping[str, np.ndarray], int]) -> None:
        self.restore(*state)

    @cached_property
    def routes(self) -> Routes:
        return Routes(self.taxonomy, self.ends)

    @property
    def embedding_width(self) -> int:
        return getattr(self.settings, "embedding_width", self.settings.width)

    def _network(self) -> Network:
        return Network(self._embedding(), self.encoder(), self.head())

    def _embedding(self) -> nn.Module:
        settings = self.settings
        return Table(len(self.lexicon), self.embedding_width, trainable=not (settings.table_rate or settings.is_frozen))

    def _adopt(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, weight in self.network.eval().requires_grad_(False).state_dict().items():
            kind = np.float16 if name == _TABLE else np.float32 if weight.is_floating_point() else np.int64
            weight.copy_(torch.tensor(checked(arrays[name], kind, *weight.shape)))

    def _start(self, examples: Examples, read: Sequences, run: Run) -> Corpus:
        """Give the network its first embeddings, and return its training data. Pairs and stems start from zero."""
        documents, table = self._documents(read), self.network.state_dict()[_TABLE]
        ids = np.union1d(documents.ids, 0)
        if self.settings.vectors == "lookup":
            vectors = torch.randn(len(ids), table.shape[1])
        else:
            documents = NodeSets(documents.starts, np.searchsorted(ids, documents.ids))
            words = self.lexicon.words(examples.texts) if self.settings.vectors == "fasttext" else None
            spellings = words and {int(np.searchsorted(ids, own)): word for own, word in words.items()}
            vectors = pretrained(run, word_vectors, documents, len(ids), table.shape[1], run.seed, spellings)
        table[ids[1:]] = vectors[1:] * self.settings.spread
        return self._corpus(read)

    def _lessons(self, examples: Examples, run: Run) -> tuple[np.ndarray, NodeSets]:
        return self.network.head.lessons(examples.labels)

    def _documents(self, read: Sequences) -> NodeSets:
        """Each row's tokens, in all fields."""
        return NodeSets(read.starts[:: self.n_fields], read.ids[:, 0])

    def _corpus(self, read: Sequences, threads: int = 1) -> Corpus:
        if self.joins_fields:
            return Corpus(self._documents(read).starts.copy(), read.ids, 1, self.device)
        return Corpus(read.starts, read.ids, self.n_fields, self.device)

    def _slopes(
        self, texts: pl.DataFrame, measure: Callable[..., Tensor], scales: Iterable[float], *nodes: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
        """Batch by batch: the places of some tokens, the gradient of `measure` at each, and their terms' ids. The
        gradient is the mean of those at each of `scales` times the embedding."""
        read = self.lexicon.encode(texts)
        by_row = NodeSets(self._documents(read).starts, np.arange(len(read.ids)))
        for rows, batch in self._corpus(read).by_length(np.arange(len(texts)), self._tokens_at_once):
            wanted = [torch.from_numpy(own[rows].astype(np.int64)).to(self.device) for own in nodes]
            places, gradients = by_row.take(rows), []
            with running_on(1), with_gradients(self.device):
                for scale in scales:
                    vectors = (self.network.embedding(batch.values) * scale).requires_grad_()
                    gradients += torch.autograd.grad(measure(self.network(batch, vectors), *wanted).sum(), vectors)
                slopes = self._by_token(torch.stack(gradients).mean(0), batch, places.rows)
            yield places.ids, slopes, torch.from_numpy(read.ids[places.ids]).to(self.device)

    def _by_token(self, gradients: Tensor, batch: Batch, rows: np.ndarray) -> Tensor:
        return gradients[batch.mask]

    def _term_vectors(self, ids: Tensor) -> Tensor:
        return self.network.state_dict()[_TABLE][ids]

    def _norms(self, slopes: Tensor, ids: Tensor) -> Tensor:
        return torch.linalg.vector_norm(slopes, dim=1)

    @property
    def _tokens_at_once(self) -> int:
        return min(1 << 13, (1 << 25) // len(self.taxonomy)) * (8 if self.device.type == "cuda" else 1)

    def _each_batch(self, texts: pl.DataFrame, work: Callable[[np.ndarray, Sequence], None]) -> Sequences:
        """Call `work` with some rows and their encoding, until all are done. Callers bring their own threads."""
        read = self.lexicon.encode(texts)
        with running_on(1), torch.inference_mode():
            for rows, batch in self._corpus(read).by_length(np.arange(len(texts)), self._tokens_at_once):
                work(rows, self.network(batch))
        return read


class ByPath(Neural):
    """A method whose head is HMT's decoder."""

    settings: HmtSettings

    @abstractmethod
    def head(self) -> Decoder: ...

    def rank(self, texts: pl.DataFrame, hints: np.ndarray, width: int) -> Ranking:
        width = min(width, len(self.ends))
        nodes, logs = np.empty((len(texts), width), np.int32), np.empty((len(texts), width), np.float32)

        def search(rows: np.ndarray, document: Sequence) -> None:
            nodes[rows], logs[rows] = self._beam.search(document, hints[rows], width, self.settings.beam)

        read = self._each_batch(texts, search)
        return Ranking.of(nodes, logs, read.lengths, read.familiarity)

    def free_paths(self, texts: pl.DataFrame, hints: np.ndarray) -> NodeSets | None:
        if self.settings.siblings:  # it never learned to rule out other parents' children
            return None
        paths = np.empty((len(texts), self.taxonomy.depth), np.int64)

        def decode(rows: np.ndarray, document: Sequence) -> None:
            paths[rows] = greedy(self._beam.decoder, document, hints[rows])

        self._each_batch(texts, decode)
        return NodeSets.of((paths >= 0).sum(axis=1), paths[paths >= 0])

    def _lessons(self, examples: Examples, run: Run) -> tuple[np.ndarray, NodeSets]:
        rows, labels = super()._lessons(examples, run)
        if not self.settings.teacher:
            return rows, labels
        run.status("asking a linear model")
        self.network.head.teacher = self.settings.teacher  # type: ignore[assignment]
        targets = np.hstack([labels.ids[:, None], opinions(self.taxonomy, self.ends, examples, run)[rows]])
        return rows, NodeSets.of(np.full(len(rows), targets.shape[1]), targets.ravel())

    @cached_property
    def _beam(self) -> Beam:
        return Beam(self.network.head)  # type: ignore[arg-type]


class ByNode(Neural, PerNode):
    """A method whose head has a yes/no output for each node."""

    @abstractmethod
    def head(self) -> NodeHead: ...

    def node_scores(self, texts: pl.DataFrame) -> NodeScores:
        scores = np.empty((len(texts), len(self.taxonomy)), np.float32)

        def score(rows: np.ndarray, document: Sequence) -> None:
            scores[rows] = self.network.head.scores(document).numpy(force=True)  # type: ignore[operator]

        read = self._each_batch(texts, score)
        return NodeScores(scores, read.lengths, read.familiarity)
