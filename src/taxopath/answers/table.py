"""The table of answers that users get."""

from itertools import compress

import numpy as np
import polars as pl

from taxopath.answers.precision import Steps
from taxopath.decoding import Answers, Outcome
from taxopath.errors import listed
from taxopath.taxonomy import LABEL_SEPARATOR, Taxonomy

_REASONS = {
    Outcome.NO_TEXT: "no text to classify",
    Outcome.UNFAMILIAR: "the model knows too few of these words; it may be another language",
}


class AnswerTable:
    def __init__(self, taxonomy: Taxonomy, calibrated: bool) -> None:
        self._taxonomy = taxonomy
        self._is_tree = all(len(node.parents) < 2 for node in taxonomy.nodes)
        # Each ends with "", which is what the id -1 picks.
        self._codes = pl.Series([*taxonomy.codes, ""])
        self._names = pl.Series([*(node.name for node in taxonomy.nodes), ""])
        self._paths = pl.Series([*map(taxonomy.path_name, taxonomy.codes), ""])
        answered = "" if calibrated else "the confidence is not calibrated: there were too few examples"
        unhinted = [_REASONS.get(outcome, answered) for outcome in Outcome]
        hinted = [f"only the hint: {_REASONS[outcome]}" if outcome in _REASONS else answered for outcome in Outcome]
        self._notes = pl.Series([*unhinted, *hinted])

    def build(self, answers: Answers, top_k: int, notes: pl.Series | None, *, show_hints: bool) -> dict[str, pl.Series]:
        """The columns from `predicted` on. Any of the `notes` that is filled takes the place of the usual one."""
        hints, places = answers.hints, {0, *np.flatnonzero(answers.chosen.any(axis=0)).tolist()}
        chosen = [np.where(answers.chosen[:, place], answers.nodes[:, place], -1) for place in sorted(places)]
        columns = {
            "predicted": _joined([self._codes.gather(nodes) for nodes in chosen]),
            "predicted_name": _joined([self._names.gather(nodes) for nodes in chosen]),
            "predicted_path": _joined([self._path_names(nodes, hints) for nodes in chosen]),
            "confidence": rounded(answers.confidences[:, 0]),
            "note": self._notes.gather(answers.outcomes + len(Outcome) * (hints >= 0)),
        }
        if notes is not None:
            columns["note"] = notes.zip_with(notes != "", columns["note"])
        if show_hints:
            columns["given"] = self._codes.gather(hints)
        return columns | self._alternatives(answers, top_k) if top_k > 1 else columns

    def _alternatives(self, answers: Answers, top_k: int) -> dict[str, pl.Series]:
        """All places are looked up at once, since each call costs more than a few rows do."""
        n_rows, lacking = len(answers.nodes), ((0, max(top_k - answers.nodes.shape[1], 0)), (0, 0))
        nodes = pl.Series(np.pad(answers.nodes.T[1:top_k], lacking, constant_values=-1).ravel())
        parts = {
            "predicted": self._codes.gather(nodes),
            "predicted_name": self._names.gather(nodes),
            "confidence": rounded(np.pad(answers.confidences.T[1:top_k], lacking, constant_values=np.nan).ravel()),
        }
        return {
            f"{name}_{place + 2}": cells.slice(place * n_rows, n_rows)
            for place in range(top_k - 1)
            for name, cells in parts.items()
        }

    def levels(self, steps: Steps) -> pl.Series:
        """For each row, a list with a struct for each node of its path."""
        filled = steps.choices >= 0
        nodes = steps.choices[filled]
        entries = {
            "code": self._codes.gather(nodes),
            "name": self._names.gather(nodes),
            "confidence": rounded(steps.chances[filled]),
            "given": steps.given[filled],
        }
        return lists_of(pl.DataFrame(entries).to_struct(), filled.sum(axis=1))

    def _path_names(self, nodes: np.ndarray, hints: np.ndarray) -> pl.Series:
        """Where a node has several routes, the one shown passes through the hint."""
        names = self._paths.gather(nodes)
        if self._is_tree or not len(hinted := np.flatnonzero((nodes >= 0) & (hints >= 0))):
            return names
        pairs, which = np.unique(np.stack([nodes[hinted], hints[hinted]], axis=1), axis=0, return_inverse=True)
        codes = self._taxonomy.codes
        routes = pl.Series([self._taxonomy.path_name(codes[node], codes[hint]) for node, hint in pairs])
        return names.scatter(hinted, routes.gather(which.ravel()))


def note_cuts(notes: pl.Series, cut: np.ndarray, fields: list[str]) -> pl.Series:
    """Add to each note the fields that the method did not read to the end."""
    patterns, which = np.unique(cut, axis=0, return_inverse=True)
    words = [f"read only the start of {listed(compress(fields, own))}" if own.any() else "" for own in patterns]
    return _joined([notes, pl.Series(words, dtype=pl.String).gather(which.ravel())]).str.strip_prefix(LABEL_SEPARATOR)


def lists_of(items: pl.Series, counts: np.ndarray) -> pl.Series:
    """Runs of `counts` items."""
    if len(counts) <= 1:
        return items.implode()[: len(counts)]
    starts, lengths = pl.lit(pl.Series(np.cumsum(counts) - counts)), pl.lit(pl.Series(counts))
    return pl.select(pl.lit(items.implode()).list.slice(starts, lengths)).to_series()


def _joined(parts: list[pl.Series]) -> pl.Series:
    if len(parts) == 1:
        return parts[0]
    further = (pl.when(part != "").then(part) for part in parts[1:])
    return pl.select(pl.concat_str(parts[0], *further, separator=LABEL_SEPARATOR, ignore_nulls=True)).to_series()


def no_less_than_answer(chances: np.ndarray, answers: Answers, holds_answer: np.ndarray | bool = True) -> np.ndarray:
    """(rows, n): what holds a row's first code is at least as likely as that code.

    The two chances come from curves of their own, which may cross by a few points.
    """
    return np.maximum(chances, np.where(holds_answer, np.nan_to_num(answers.confidences[:, :1]), 0))


def rounded(confidences: np.ndarray) -> pl.Series:
    return pl.Series(confidences.round(4), nan_to_null=True)
