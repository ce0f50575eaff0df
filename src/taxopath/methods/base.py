"""What a method is: it scores the nodes at which a path may end. Everything else is written once, outside it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from taxopath.errors import TaxopathError, listed
from taxopath.progress import Advance
from taxopath.taxonomy import NodeSets, Taxonomy


class Examples(NamedTuple):
    texts: pl.DataFrame  # one column of text per field
    labels: NodeSets  # each row's own nodes, the primary one first

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.texts[rows], self.labels.take(rows))


class Ranking(NamedTuple):
    """A short list of end nodes for each row, in any order."""

    nodes: np.ndarray  # (rows, width) int32; -1 fills a list that is shorter
    shares: np.ndarray  # (rows, width) float32; they sum to 1 in each row, and are 0 beside -1
    lengths: np.ndarray  # (rows,) float32; how much text the method read, in any unit that ignores white space
    familiarity: np.ndarray  # (rows,) float32; how much of the text the method knows, from 0 to 1

    @classmethod
    def join(cls, parts: "Sequence[Ranking]") -> "Ranking":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def setting(default: float, least: float, most: float) -> Any:
    """Declare a numeric field of a method's `Settings`, with its range."""
    return field(default=default, metadata={"accepts": (type(default), least, most)})


@dataclass(frozen=True)
class Settings:
    """A method's settings: a dataclass whose defaults suit any data."""

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Settings":
        """Check values from a caller, or text from the command line."""
        known = {entry.name: entry for entry in fields(cls)}
        values = {}
        for name, value in given.items():
            if name not in known:
                raise TaxopathError(f'The method has no setting "{name}". It has {listed(known, len(known))}.')
            kind, least, most = known[name].metadata["accepts"]
            try:
                values[name] = kind(str(value))
                valid = least <= values[name] <= most
            except ValueError:
                valid = False
            if not valid:
                number = "a whole number" if kind is int else "a number"
                raise TaxopathError(f'The setting "{name}" takes {number} from {least} to {most}, not "{value}".')
        return cls(**values)


class Method(ABC):
    settings_class: ClassVar[type[Settings]]

    def __init__(self, taxonomy: Taxonomy, ends: np.ndarray, settings: Any) -> None:
        """`ends` holds the sorted ids of the nodes at which a path may end."""
        self.taxonomy, self.ends, self.settings = taxonomy, ends, settings

    @abstractmethod
    def fit(self, examples: Examples, seed: int, threads: int, advance: Advance) -> None:
        """Learn afresh. One seed gives one model, on any number of threads."""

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
        """Take what `arrays` gave. Raise `ValueError` for anything that could make a kernel read out of bounds."""


def checked(array: np.ndarray, dtype: type, *shape: int | None) -> np.ndarray:
    """A stored array, once it has the type and shape expected. `None` stands for any length."""
    require(array.dtype == dtype and array.ndim == len(shape))
    require(all(wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)))
    require(array.dtype.kind != "f" or np.isfinite(array).all())
    return array


def require(condition: Any) -> None:
    if not condition:
        raise ValueError("its arrays do not fit together")
