"""A pretrained sentence encoder on ONNX Runtime, under a small head that works from no examples at all.

An encoder is fetched (`sources`, `export`), made 8-bit (`graph`) and run (`encoder`). `reading` chooses it for the
collection's `language` and gives each document a vector, and the `head` scores the end nodes from that.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from taxopath.methods.base import Examples, Run
from taxopath.methods.dense import Dense, EndScores
from taxopath.methods.embedding.encoder import Encoder, unit
from taxopath.methods.embedding.head import Head
from taxopath.methods.embedding.reading import EncoderSettings, Reader

#: The votes have half their say once the end nodes have this many examples each.
_VOTING_ROWS = 60


class Embedding(Dense):
    settings_class = EncoderSettings
    settings: EncoderSettings
    shares_work = True

    def fit(self, examples: Examples, run: Run) -> None:
        self.reader = Reader.choose(self.taxonomy, examples.texts, self.settings, run)
        run.status("encoding")
        share = len(self.taxonomy) / (len(self.taxonomy) + 5 * len(examples.texts))
        names = self._names(run.part(share))
        vectors = self.reader.vectors(examples.texts, run.part(1 - share))
        self.head = Head.learn(vectors, examples.labels, names, self.taxonomy, self.ends)

    def evidence(self, texts: pl.DataFrame) -> np.ndarray:
        return self.head.evidence(self.reader.vectors(texts))

    def end_scores(self, texts: pl.DataFrame) -> EndScores:
        discriminant, votes = self.evidence(texts)
        say = 1.5 * len(self.head.voters) / (len(self.head.voters) + _VOTING_ROWS * len(self.ends))
        logs = 0.6 * (discriminant + say * votes)
        return EndScores(logs, self.reader.lengths(texts), self.reader.familiarity(texts))

    def cut_fields(self, texts: pl.DataFrame) -> np.ndarray:
        return self.reader.cut_fields(texts)

    def facts(self) -> dict[str, Any]:
        return {"encoder": self.reader.encoder.recipe.name}

    def arrays(self) -> dict[str, np.ndarray]:
        return {**self.reader.encoder.arrays(), **self.head.arrays()}

    def restore(self, arrays: Mapping[str, np.ndarray], n_fields: int) -> None:
        self.reader = Reader(Encoder.restore(arrays), {})
        self.head = Head.restore(arrays, self.reader.encoder.width, len(self.ends))

    def _names(self, run: Run) -> np.ndarray:
        """For each end node: the vector of its path as one text, plus those of the nodes on the path."""
        taxonomy = self.taxonomy
        own = [". ".join(filter(None, (node.name, *node.aliases, node.description))) for node in taxonomy.nodes]
        paths = [", ".join(taxonomy[step].name for step in taxonomy.path(taxonomy.codes[end])) for end in self.ends]
        vectors = self.reader.vectors(pl.DataFrame({"name": own + paths}), run)
        above = taxonomy.lineages.take(self.ends)
        return unit(unit(np.add.reduceat(vectors[above.ids], above.starts[:-1])) + vectors[len(own) :])
