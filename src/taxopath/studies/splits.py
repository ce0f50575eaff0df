"""The rows that every method of an experiment learns from, is tuned on and is judged on."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from taxopath.errors import TaxopathError, counted
from taxopath.methods.base import Examples
from taxopath.methods.checkpoints import digest
from taxopath.splitting import draw_lots
from taxopath.taxonomy import NodeSets, Taxonomy
from taxopath.text import fingerprints

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Split:
    taxonomy: Taxonomy
    train: Examples
    valid: Examples
    test: Examples

    def __post_init__(self) -> None:
        for part, n_rows in self.sizes.items():
            if not n_rows:
                raise TaxopathError(
                    f"No row is left for {part}. Give more labelled rows with texts of their own, or fewer folds."
                )

    @property
    def parts(self) -> dict[str, Examples]:
        return {"training": self.train, "validation": self.valid, "testing": self.test}

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(part.texts) for name, part in self.parts.items()}

    @cached_property
    def truth(self) -> NodeSets:
        """The nodes on each test row's paths."""
        return self.taxonomy.with_ancestors(self.test.labels)

    @cached_property
    def key(self) -> str:
        """The same for the same rows, whatever files or machine they come from."""
        columns = [column for texts, labels in self.parts.values() for column in (fingerprints(texts), *labels)]
        nodes = [ascii(node) for node in self.taxonomy.nodes]  # what `repr` escapes changes with Python's version
        return digest(*nodes, self.train.texts.columns, *columns)

    def folds(self, n_folds: int, seed: int, *, test_on_fold: bool) -> "list[Split]":
        """Each leaves out one fold of the training rows, which may then stand in for the test rows."""
        folds = (draw_lots(self.train.texts, seed + 1) * n_folds).astype(int)  # those of `seed` chose the training rows
        return [
            replace(
                self,
                train=_among(self.train, folds != fold),
                test=_among(self.train, folds == fold) if test_on_fold else self.test,
            )
            for fold in range(n_folds)
        ]


class Rows(NamedTuple):
    """What the user gave."""

    taxonomy: Taxonomy
    data: Examples
    valid: Examples | None
    test: Examples | None

    def split(self, share: float, seed: int) -> Split:
        """Take `share` of the data for validation and as much for testing, unless such rows were given."""
        draws = draw_lots(self.data.texts, seed)
        to_valid, to_test = (draws < share) & (self.valid is None), (draws >= 1 - share) & (self.test is None)
        train = _among(self.data, ~to_valid & ~to_test)
        valid = _fresh(self.valid or _among(self.data, to_valid), "validation", train)
        test = _fresh(self.test or _among(self.data, to_test), "testing", train, valid)
        return Split(self.taxonomy, train, valid, test)

    def folds(self, n_folds: int, share: float, seed: int) -> list[Split]:
        """The validation rows are the same in every fold, so no row that chooses a setting is ever a test row."""
        if self.test is not None:
            return self.split(share, seed).folds(n_folds, seed, test_on_fold=False)
        to_valid = (draw_lots(self.data.texts, seed) < share) & (self.valid is None)
        rest = _among(self.data, ~to_valid)
        valid = _fresh(self.valid or _among(self.data, to_valid), "validation", rest)
        return Split(self.taxonomy, rest, valid, rest).folds(n_folds, seed, test_on_fold=True)


def sample(examples: Examples, most: int) -> Examples:
    """At most `most` of the rows, the same ones on any machine."""
    return examples.take(np.sort(np.argsort(draw_lots(examples.texts, 2**32), kind="stable")[:most]))


def _among(examples: Examples, chosen: np.ndarray) -> Examples:
    return examples.take(np.flatnonzero(chosen))


def _fresh(examples: Examples, purpose: str, *used: Examples) -> Examples:
    repeats = np.isin(fingerprints(examples.texts), np.concatenate([fingerprints(part.texts) for part in used]))
    if repeats.any():
        where = " or validation" * (len(used) > 1)
        logger.warning("Left out of %s: %s also in the training%s data.", purpose, counted(repeats.sum(), "row"), where)
    return _among(examples, ~repeats)
