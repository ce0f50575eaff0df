"""Clues from any method, at a bounded cost: hide words, and see what becomes of the answer's odds."""

import numpy as np
import polars as pl

from taxopath.methods.alphabet import alphabet
from taxopath.methods.base import Clues, Method
from taxopath.methods.sequences import Lexicon

#: A row with up to this many distinct words has each one tried. In a longer one, as many trials pick half as many.
_TRIALS = 32
#: No more of a field is looked at.
_MOST_TOKENS = 5000


def occlude(method: Method, texts: pl.DataFrame, nodes: np.ndarray, hints: np.ndarray) -> Clues:
    """As `GivesClues.clues`. Each row is scored up to `2 * _TRIALS + 2` times."""
    tokens = Lexicon(alphabet(), np.zeros(0, np.uint32), 1, _MOST_TOKENS).tokenize(texts)
    stems, weights = tokens.stems, np.zeros(len(tokens.spans), np.float32)
    for row, cells in enumerate(texts.iter_rows(named=True)):
        starts = tokens.starts[row * texts.width : (row + 1) * texts.width + 1]
        own = slice(starts[0], starts[-1])
        _, words, counts = np.unique(stems[own], return_inverse=True, return_counts=True)
        document = _Document(method, cells, starts - starts[0], tokens.spans[own], words, nodes[row], hints[row])
        weights[own] = (document.weights() / counts)[words]
    return tokens.clues(weights[:, None])


class _Document:
    def __init__(
        self,
        method: Method,
        cells: dict[str, str],
        starts: np.ndarray,
        spans: np.ndarray,
        words: np.ndarray,
        node: int,
        hint: int,
    ) -> None:
        """`words` numbers the distinct stems. A word is always hidden in all of its places."""
        self.method, self.hint = method, hint
        self.letters = np.bincount(words, spans[:, 1] - spans[:, 0])
        above = method.taxonomy.lineages
        self.is_below = np.bincount(above.rows, above.ids == node) > 0
        #: For each field: its code points, and the word that each is in, or -1.
        self.fields = {}
        for field, (name, cell) in enumerate(cells.items()):
            owners = np.full(len(cell), -1)
            for token in range(starts[field], starts[field + 1]):
                owners[slice(*spans[token])] = words[token]
            self.fields[name] = np.frombuffer(cell.encode("utf-32-le"), np.uint32), owners

    def weights(self) -> np.ndarray:
        """The mean of what a word adds as the last of the suspects and as the first. So two words that can stand in
        for each other still count."""
        n_words = len(self.letters)
        suspects = np.arange(n_words) if n_words <= _TRIALS else self._suspects()
        one = np.eye(len(suspects) + 1, len(suspects), -1, bool)  # none, then each
        hidden = np.zeros((2 * len(one), n_words), bool)
        hidden[:, suspects] = np.vstack([one, ~one])
        without, alone = self._odds(hidden).reshape(2, -1)
        weights = np.zeros(n_words)
        weights[suspects] = (without[0] - without[1:] + alone[1:] - alone[0]) / 2
        return weights

    def _suspects(self) -> np.ndarray:
        """Hide each word in a random half of the trials, and fit a ridge regression that expects more of the words
        that fill more of the text."""
        halves = np.repeat(np.arange(_TRIALS)[:, None] % 2 == 0, len(self.letters), axis=1)
        hidden = np.random.default_rng(0).permuted(halves, axis=0)
        shown, odds, prior = 0.5 - hidden, self._odds(hidden), self.letters.clip(max=40)
        gram = (shown * prior) @ shown.T
        gains = prior * (shown.T @ np.linalg.solve(gram + 0.1 * np.diag(gram.diagonal()), odds - odds.mean()))
        return np.argsort(-gains, kind="stable")[: _TRIALS // 2]

    def _odds(self, hidden: np.ndarray) -> np.ndarray:
        """The node's log-odds in each trial, for `hidden` (trials, words)."""
        hidden = np.pad(hidden, [(0, 0), (0, 1)])
        texts = {
            name: [np.where(own[owners], np.uint32(32), points).tobytes().decode("utf-32-le") for own in hidden]
            for name, (points, owners) in self.fields.items()
        }
        ranking = self.method.rank(pl.DataFrame(texts), np.full(len(hidden), self.hint), len(self.method.ends))
        below = self.is_below[ranking.nodes]
        inside, outside = (np.sum(ranking.shares, 1, float, where=side) + 1e-12 for side in (below, ~below))
        return np.log(inside / outside)
