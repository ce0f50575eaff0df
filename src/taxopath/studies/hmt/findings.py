"""The paper's models, and their figures with bootstrap draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from taxopath.evaluation.bootstrap import Bootstrap
from taxopath.evaluation.paths import LENGTHS, path_lengths, valid_paths
from taxopath.studies.hmt.predictions import predicted
from taxopath.studies.log import Record
from taxopath.studies.splits import Split

K = TypeVar("K")
HMT = "HMT"
BASELINES = {"HMCN-F": "hmcn-f", "HMCN-R": "hmcn-r", "HARNN": "harnn"}
ON_ENCODER = {f"{name}_t": f"{method}-t" for name, method in BASELINES.items()}
#: The method behind each of the paper's names, in the order of its table.
PAPER = BASELINES | ON_ENCODER | {"HMT-FLAT": "hmt-flat", "HMT-CONCAT": "hmt-concat", HMT: "hmt"}
DEFAULTS = {"hmt (default)": "hmt", "linear": "linear"}
MEASURES = ("Micro-F1", "Macro-F1")
SWEPT = {
    "layers": "Encoder layers",
    "decoder_layers": "Decoder layers",
    "heads": "Encoder heads",
    "decoder_heads": "Decoder heads",
}
VALUES = (1, 2, 4, 8)
SEEDS = 3


@dataclass(frozen=True)
class Finding:
    """One model's figures. The last axis of each holds the draws of `Bootstrap`, so `[..., 0]` is the figure itself."""

    record: Record
    split: Split
    bootstrap: Bootstrap

    @classmethod
    def of_each(cls, split: Split, records: Mapping[K, Record]) -> "dict[K, Finding]":
        bootstrap = Bootstrap(len(split.test.texts) if records else 1)
        return {name: cls(record, split, bootstrap) for name, record in records.items()}

    @cached_property
    def levels(self) -> list[int]:
        """Those that some test row reaches."""
        return np.unique(self.split.taxonomy.levels[self.split.truth.ids]).tolist()

    @cached_property
    def f1(self) -> np.ndarray:
        """(levels + 1, `MEASURES`, draws), with the overall figures last."""
        return self._f1(0, self._groups)

    @cached_property
    def hinted(self) -> list[np.ndarray]:
        """`f1` when an expert gives 0, 1 and more levels. Empty for a model that was not asked."""
        given = [n for n in self.levels[:-1] if f"sizes_{n}" in self.record.arrays]
        return [self.f1, *(self._f1(n, self._groups) for n in given)] if given else []

    @cached_property
    def below_hints(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """For each number of given levels: (`MEASURES`, draws) on the other levels, without and with them."""
        below = {n: [self.split.taxonomy.levels > n] for n in range(1, len(self.hinted))}
        return {n: (self._f1(0, nodes)[0], self._f1(n, nodes)[0]) for n, nodes in below.items()}

    @cached_property
    def lengths(self) -> np.ndarray:
        """(`LENGTHS`, draws)"""
        kinds = path_lengths(self.split.truth, predicted(self.record), self.split.taxonomy)
        return np.array([self.bootstrap.share(kinds == kind) for kind in range(len(LENGTHS))])

    @cached_property
    def valid(self) -> np.ndarray:
        most = int(self.split.train.labels.sizes.max())
        return self.bootstrap.share(valid_paths(predicted(self.record), self.split.taxonomy, most))

    def curve(self, name: str, level: int) -> np.ndarray:
        """(points, 2): the steps at which a figure such as `valid_loss` is known for a level, and its values."""
        entries: list[dict[str, Any]] = (self.record.facts["training"] or {}).get("curves", [])
        known = [(entry["step"], value) for entry in entries for value in (entry.get(name) or [])[level - 1 : level]]
        return np.array([point for point in known if point[1] is not None], float).reshape(-1, 2)

    @property
    def _groups(self) -> list[np.ndarray]:
        levels = self.split.taxonomy.levels
        return [*(levels == level for level in self.levels), levels > 0]

    def _f1(self, given: int, groups: list[np.ndarray]) -> np.ndarray:
        return self.bootstrap.f1(self.split.truth, predicted(self.record, given), groups)


class Sweep(NamedTuple):
    """The sensitivity study."""

    split: Split
    points: dict[tuple[str, int], Finding]  # by setting and value
    seeds: list[Finding]  # the paper's settings, with each seed

    @property
    def noise(self) -> np.ndarray:
        """The standard deviation of each of `MEASURES` among the seeds."""
        overall = [finding.f1[-1, :, 0] for finding in self.seeds]
        return np.std(overall, axis=0, ddof=1) if overall[1:] else np.full(len(MEASURES), np.nan)
