"""What a method is: it scores the nodes at which a path may end. Everything else is written once, outside it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import polars as pl

from taxopath.errors import TaxopathError
from taxopath.methods.settings import Settings
from taxopath.runtime.kernels import in_parallel, slices
from taxopath.runtime.progress import Advance, scaled
from taxopath.taxonomy import NodeSets, Taxonomy
from taxopath.text import sizes

T = TypeVar("T")
#: How many end nodes a method is asked for, unless more alternatives are wanted.
SHORT_LIST = 16


class Examples(NamedTuple):
    texts: pl.DataFrame  # one column of text per field
    labels: NodeSets  # each row's own nodes, the primary one first

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.texts[rows], self.labels.take(rows))

    def with_names(self, taxonomy: Taxonomy, ends: np.ndarray) -> "Examples":
        """Add each end node's own words as one more example, so that a node with no other can still be found."""
        nodes = [taxonomy.nodes[end] for end in ends]
        words = pl.Series([". ".join((node.name, *node.aliases, node.description)) for node in nodes])
        first, *others = self.texts.columns
        names = pl.DataFrame({first: words}).with_columns(pl.lit("").alias(name) for name in others)
        labels = NodeSets.join([self.labels, NodeSets(np.arange(len(nodes) + 1), ends)])
        return Examples(pl.concat([self.texts, names]), labels)


@dataclass(frozen=True)
class Run:
    """What a method is given for one training, besides the examples."""

    seed: int = 0
    threads: int = 1
    advance: Advance = lambda done: None
    #: Takes a few words on how the training is going, such as its loss, to show beside the progress.
    status: Callable[[str], None] = lambda words: None
    #: Rows that the method may check itself on, as for early stopping, and must not learn from. There may be none.
    valid: Examples | None = None
    #: A folder for `Checkpoint` files.
    checkpoints: Path | None = None
    #: What one round of a training leaves for the next, such as vectors of the texts. It is emptied at the end.
    shared: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def part(self, share: float) -> "Run":
        """For a step that is `share` of the work."""
        return replace(self, advance=scaled(self.advance, share))


class Ranking(NamedTuple):
    """A short list of end nodes for each row, in any order."""

    nodes: np.ndarray  # (rows, width) int32; -1 fills a list that is shorter
    shares: np.ndarray  # (rows, width) float32; they sum to 1 in each row, and are 0 beside -1
    lengths: np.ndarray  # (rows,) float32; how much text the method read, in any unit that ignores white space
    familiarity: np.ndarray  # (rows,) float32; how much of the text the method knows, from 0 to 1

    @classmethod
    def of(cls, nodes: np.ndarray, logs: np.ndarray, lengths: np.ndarray, familiarity: np.ndarray) -> "Ranking":
        """From the logarithms of shares that need not sum to 1, with minus infinity for filler."""
        if not np.isfinite(highest := logs.max(axis=1, keepdims=True)).all():
            raise TaxopathError("The model gives scores that are not numbers. Restore it, or train it again.")
        shares = np.exp(logs - highest, dtype=np.float32)
        shares /= shares.sum(axis=1, keepdims=True)
        return cls(np.where(logs > -np.inf, nodes, -1).astype(np.int32), shares, lengths, familiarity)

    @classmethod
    def join(cls, parts: "Sequence[Ranking]") -> "Ranking":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Clues(NamedTuple):
    """How much each token speaks for its row's node. A token is a word, or a character of a script without spaces.

    Those of cell `(row, field)` are at `starts[row * fields + field]` and up to the next start, in order.
    """

    starts: np.ndarray  # (cells + 1,) int64
    spans: np.ndarray  # (tokens, 2) int32: where each starts and ends in its cell, in characters
    keys: np.ndarray  # (tokens,) uint32, equal for tokens with the same stem
    weights: np.ndarray  # (tokens,) float32, on the scale of a natural logarithm
    ties: np.ndarray  # (tokens,) float32: how firmly a character forms a word with the one before; 0 if it cannot


class Method(ABC):
    settings_class: ClassVar[type[Settings]]
    #: A costly method is trained once, with some rows held aside for good, and not once more for each fold.
    costly: ClassVar[bool] = False
    #: Whether the first round does most of the work and leaves it in `Run.shared`. Rounds then run in turn.
    shares_work: ClassVar[bool] = False

    def __init__(self, taxonomy: Taxonomy, ends: np.ndarray, settings: Any) -> None:
        """`ends` holds the sorted ids of the nodes at which a path may end."""
        self.taxonomy, self.ends, self.settings = taxonomy, ends, settings

    @abstractmethod
    def fit(self, examples: Examples, run: Run) -> None:
        """Learn afresh. One seed gives one model."""

    @abstractmethod
    def rank(self, texts: pl.DataFrame, hints: np.ndarray, width: int) -> Ranking:
        """The likeliest `width` end nodes at or below each row's hint (-1 for none).

        A `width` of `len(ends)` or more asks for the exact share of every one. Callers pass modest slices of rows,
        from several threads at once.
        """

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """Everything that was learned."""

    @abstractmethod
    def restore(self, arrays: Mapping[str, np.ndarray], n_fields: int) -> None:
        """Take what `arrays` gave. Raise `ValueError` for anything that could make a kernel read out of bounds, or
        cost time or memory out of all proportion to the arrays."""

    def facts(self) -> dict[str, Any]:
        """What `fit` has to report, ready for JSON. The model keeps it."""
        return {}

    def cut_fields(self, texts: pl.DataFrame) -> np.ndarray | None:
        """(rows, fields): which cells are too long to be read in full. None if the method reads everything."""
        return None

    def free_paths(self, texts: pl.DataFrame, hints: np.ndarray) -> NodeSets | None:
        """For a method that can decode without regard to the taxonomy: the nodes that it then names, the hint's path
        included. They need not form a path. Only studies use them."""
        return None


class GivesClues(Method):
    """A method that can tell which words it went by. Any other is explained by hiding words (`occlusion`)."""

    @abstractmethod
    def clues(self, texts: pl.DataFrame, nodes: np.ndarray, hints: np.ndarray) -> Clues:
        """How far each token puts its row at or below the row's node, given its hint. Rows come as for `rank`."""


def in_slices(work: Callable[[slice], T], texts: pl.DataFrame, width: int, threads: int) -> list[T]:
    """Run `work` over slices whose text and `width` scores a row stay in the processor's cache."""
    return in_parallel(work, slices(sizes(texts) + 4 * width, 1 << 18 if width <= 256 else 1 << 20), threads)


def short_lists(method: Method, texts: pl.DataFrame, hints: np.ndarray, threads: int) -> Ranking:
    """`method.rank` for any number of rows."""
    parts = in_slices(lambda rows: method.rank(texts[rows], hints[rows], SHORT_LIST), texts, SHORT_LIST, threads)
    return Ranking.join(parts)


def no_hints(texts: pl.DataFrame) -> np.ndarray:
    return np.full(len(texts), -1, np.int32)


def checked(array: np.ndarray, dtype: type, *shape: int | None) -> np.ndarray:
    """A stored array, once it has the type and shape expected. `None` stands for any length."""
    require(array.dtype == dtype and array.ndim == len(shape))
    require(all(wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)))
    require(array.dtype.kind != "f" or np.isfinite(array).all())
    return array


def require(condition: Any) -> None:
    if not condition:
        raise ValueError("its arrays do not fit together")
