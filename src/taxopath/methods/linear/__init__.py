"""The default method: a tree of linear softmax models over hashed words and character runs.

Text becomes terms (`tokens`), the frequent terms become features (`vocabulary`), weighted by their rarity and by what
they say about the labels (`relevance`). Each choice on the way down the taxonomy (`routing`) is learned on its own
(`learning`), and prediction follows the likely choices only (`search`). `contributions` explains an answer.
"""

from collections.abc import Mapping
from functools import cache, cached_property, partial

import numpy as np
import polars as pl

from taxopath.methods.alphabet import alphabet, checked_alphabet
from taxopath.methods.base import Clues, Examples, GivesClues, Ranking, Run, checked, require
from taxopath.methods.linear.contributions import by_token, contributions
from taxopath.methods.linear.learning import Fork, Learner, LinearSettings
from taxopath.methods.linear.relevance import Counter
from taxopath.methods.linear.routing import Routing
from taxopath.methods.linear.search import Weights, search
from taxopath.methods.linear.tokens import tokenize, trace
from taxopath.methods.linear.vocabulary import Rows, Vocabulary, checked_keys, learn_vocabulary
from taxopath.methods.routes import Routes
from taxopath.runtime.kernels import in_parallel, slices
from taxopath.taxonomy import NodeSets
from taxopath.text import sizes, typical_sizes

#: A word in a field much shorter than the longest, such as a title beside an abstract, counts this many times.
SHORT_FIELD_WEIGHT = 4
#: For stems, whole words, pairs and triples.
_KIND_WEIGHTS = np.array([1.3, 0.8, 1.0, 0.4])
#: Up to this many rows, a term that occurs once is worth keeping.
_SMALL = 1000
_SKETCH_WIDTH = 1024
_SKETCH_ROWS = 50


class Linear(GivesClues):
    settings_class = LinearSettings
    settings: LinearSettings
    #: How features are weighted: the power of their rarity, a floor under their relevance, and the power of that.
    emphasis = (0.85, 0.1, 0.45)

    def fit(self, examples: Examples, run: Run) -> None:
        typical = np.array(list(typical_sizes(examples.texts).values()))
        self.field_weights = np.where(typical * 3 < typical.max(), SHORT_FIELD_WEIGHT, 1).astype(np.int64)
        texts, labels = examples.with_names(self.taxonomy, self.ends)
        self.letters = alphabet()
        self.vocabulary, frequencies, documents = learn_vocabulary(
            lambda rows: tokenize(texts[rows], self.letters, self.field_weights),
            slices(sizes(texts), 1 << 18),
            self.settings.min_rows if len(texts) > _SMALL else 1,
            run.threads,
        )
        run.advance(0.1)
        rows_by_node = labels.transposed(len(self.taxonomy))
        self._weigh_features(documents, frequencies, rows_by_node.take(self.ends))
        self.routing = Routing.plan(self.taxonomy, self.ends, cache(partial(self._sketches, documents, rows_by_node)))
        run.advance(0.05)
        forks = self._learn_forks(documents, labels, run.part(0.85))
        del documents  # makes room for the weights
        self.weights = Weights.gather(forks, len(frequencies))

    def rank(self, texts: pl.DataFrame, hints: np.ndarray, width: int) -> Ranking:
        documents, lengths, familiarity = self.features(texts)
        exhaustive = width >= len(self.ends)
        nodes, logs = search(
            documents, self.feature_weights, self.weights, self.routing, hints, self._ends_below,
            min(width, len(self.ends)), exhaustive,
        )  # fmt: skip
        return Ranking.of(nodes, logs, lengths, familiarity)

    def clues(self, texts: pl.DataFrame, nodes: np.ndarray, hints: np.ndarray) -> Clues:
        terms, trail = trace(texts, self.letters, self.field_weights)
        features, path = self.vocabulary.find(terms.keys), (self._entrances[nodes], self._settled[hints])
        parts = contributions(terms, features, self.feature_weights, self.weights, self.routing.above, *path)
        return by_token(terms, trail, parts, features, self.feature_weights, self.field_weights)

    def features(self, texts: pl.DataFrame) -> tuple[Rows, np.ndarray, np.ndarray]:
        """Each row's features, and its length and familiarity as in `Ranking`."""
        return self.vocabulary.encode(tokenize(texts, self.letters, self.field_weights))

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "letters": self.letters,
            "field_weights": self.field_weights,
            "keys": self.vocabulary.keys,
            "feature_weights": self.feature_weights,
            "first_columns": self.routing.first_columns,
            "targets": self.routing.targets,
            **self.weights._asdict(),
        }

    def restore(self, arrays: Mapping[str, np.ndarray], n_fields: int) -> None:
        keys = checked_keys(arrays["keys"])
        self.letters = checked_alphabet(arrays["letters"])
        self.field_weights = checked(arrays["field_weights"], np.int64, n_fields)
        require(((self.field_weights > 0) & (self.field_weights < 256)).all())
        self.feature_weights = checked(arrays["feature_weights"], np.float32, len(keys))
        first_columns, targets = (checked(arrays[name], np.int32, None) for name in ("first_columns", "targets"))
        self.routing = Routing(first_columns, targets, self.ends, len(self.taxonomy))
        self.weights = Weights(*(arrays[name] for name in Weights._fields))
        self.weights.check(len(keys), len(targets))
        self.vocabulary = Vocabulary(keys)

    @cached_property
    def _ends_below(self) -> NodeSets:
        places = self.taxonomy.lineages.take(self.ends).transposed(len(self.taxonomy))
        return NodeSets(places.starts, self.ends[places.ids])

    @cached_property
    def _entrances(self) -> np.ndarray:
        """The column that leads to each node. One whose end nodes all hang under other parents stands for the first."""
        steps, below = Routes(self.taxonomy, self.ends).paths[self.ends, 1:], self._ends_below
        places = NodeSets.of((steps >= 0).sum(axis=1), steps[steps >= 0]).transposed(len(self.taxonomy))
        columns = self.routing.lowest_shared(NodeSets(places.starts, self.ends[places.ids]))
        return np.where(places.sizes, columns, self.routing.columns[below.ids[below.starts[:-1]]])

    @cached_property
    def _settled(self) -> np.ndarray:
        """For each hint, and last for none: the lowest column that it leaves no way around."""
        return self.routing.lowest_shared(NodeSets.join([self._ends_below, NodeSets.of([len(self.ends)], self.ends)]))

    def _weigh_features(self, documents: Rows, frequencies: np.ndarray, classes: NodeSets) -> None:
        rarity = 1 + np.log(len(documents.starts) / (1 + frequencies))
        relevance = Counter(documents, len(frequencies)).relevance(classes).scores
        by_rarity, floor, by_relevance = self.emphasis
        weights = rarity**by_rarity * (relevance + floor) ** by_relevance * _KIND_WEIGHTS[self.vocabulary.keys & 3]
        # Scaled so that a typical document has length 1.
        squares = (weights**2 * frequencies).sum() / len(documents.starts)
        self.feature_weights = (weights / np.sqrt(max(squares, 1e-9))).astype(np.float32)

    def _sketches(self, documents: Rows, rows_by_node: NodeSets) -> np.ndarray:
        """For each node, the features of some of its rows, folded into a short vector."""
        sketches = np.zeros((len(self.taxonomy), _SKETCH_WIDTH), np.float32)
        for node in self.ends:
            rows = rows_by_node.ids[rows_by_node.starts[node] : rows_by_node.starts[node + 1]][-_SKETCH_ROWS:]
            features = NodeSets(*documents).take(rows).ids.view(np.uint32) >> 8
            keys = self.vocabulary.keys[features]
            signed = np.where(keys & 4, 1, -1) * self.feature_weights[features]
            sketches[node] = np.bincount((keys >> 3) % _SKETCH_WIDTH, signed, _SKETCH_WIDTH)
        return sketches

    def _learn_forks(self, documents: Rows, labels: NodeSets, run: Run) -> list[Fork]:
        rows_by_column, first_columns = self.routing.rows_by_column(labels), self.routing.first_columns
        costs = np.diff(rows_by_column.starts[first_columns]) / len(rows_by_column.ids)
        learner = Learner(documents, self.feature_weights, self.settings)

        def learn(fork: int) -> Fork:
            first, last = first_columns[fork : fork + 2].tolist()
            classes = rows_by_column.take(np.arange(first, last))
            return learner.learn(classes, first, run.seed, run.part(costs[fork]).advance)

        largest_first = np.argsort(-costs, kind="stable")
        forks = in_parallel(learn, largest_first, run.threads)
        return [forks[place] for place in np.argsort(largest_first)]
