"""Route documents to panels: the nodes of one level, or the values of a column of the code list."""

from itertools import chain

import numpy as np
import polars as pl

from taxopath.answers.precision import Steps
from taxopath.answers.table import no_less_than_answer, rounded
from taxopath.decoding import Answers
from taxopath.errors import TaxopathError, listed
from taxopath.formats.headers import matching_headers
from taxopath.formats.spelling import PLACEHOLDERS, fold
from taxopath.model import Model
from taxopath.taxonomy import NodeSets, Taxonomy


class Panels:
    def __init__(self, model: Model, group_by: int | str) -> None:
        self._model, taxonomy = model, model.taxonomy
        column = _column(taxonomy, group_by)
        own = _of_level(taxonomy, int(group_by)) if column is None else _of_column(taxonomy, column)
        found: dict[str, list[str]] = {}
        for node in sorted(taxonomy.nodes, key=lambda node: len(taxonomy.path(node.code))):
            found[node.code] = own.get(node.code) or sorted({p for parent in node.parents for p in found[parent]})
        # Nodes without a panel compete as the one called "", or their documents would go to a panel that is unlikely.
        found = {code: panels or [""] for code, panels in found.items()}
        codes = sorted(set(chain.from_iterable(found.values())))
        self._nameless = 0 if codes[0] == "" else len(codes)
        names = codes if column else [taxonomy[code].name for code in codes]
        ids = {code: panel for panel, code in enumerate(codes)}
        # Each ends with "", which is what the id -1 picks.
        self._codes, self._names = pl.Series([*codes, ""]), pl.Series([*names, ""])
        lists = [[ids[code] for code in found[node]] for node in taxonomy.codes]
        #: Each node's panels. A node with several parents may have several.
        self._members = NodeSets.of(list(map(len, lists)), list(chain.from_iterable(lists)))
        self._firsts = np.array([panels[0] for panels in lists])

        # A hint settles the panel if all the ends below it have the same. The last entry is for no hint.
        above = taxonomy.lineages.take(model.method.ends)
        panels = self._firsts[model.method.ends][above.rows]
        least, most = np.full(len(taxonomy) + 1, len(codes)), np.full(len(taxonomy) + 1, -1)
        np.minimum.at(least, above.ids, panels)
        np.maximum.at(most, above.ids, panels)
        self._settled = np.where(least == most, most, -1)

    def by_code(self) -> dict[str, tuple[str, str]]:
        panels = zip(self._codes.gather(self._firsts), self._names.gather(self._firsts), strict=True)
        return dict(zip(self._model.taxonomy.codes, panels, strict=True))

    def of(self, nodes: NodeSets) -> NodeSets:
        """The panels of each row's nodes."""
        panels = self._members.take(nodes.ids)
        return NodeSets(panels.starts[nodes.starts], panels.ids)

    def ranked(self, answers: Answers) -> tuple[np.ndarray, np.ndarray]:
        """(rows, 2) each: the likeliest panel and the runner-up, by their nodes' summed shares, and their chances."""
        panels, shares = answers.scores.best_groups(self._members, 2)
        chances = self._model.calibration.on_path(shares, answers.traits[:, None])
        settled = self._settled[answers.hints]
        given = settled >= 0
        panels[given, 0], panels[given, 1], chances[given, 0] = settled[given], -1, 1
        return panels, np.where(panels < 0, np.nan, chances)

    def steps(self, answers: Answers, panels: np.ndarray, chances: np.ndarray) -> Steps:
        given, hint_levels = self._settled[answers.hints, None] >= 0, self._model.taxonomy.level_of(answers.hints)
        choices = np.where(panels[:, :1] == self._nameless, -1, panels[:, :1])
        return Steps(choices, chances[:, :1], given & (choices >= 0), hint_levels, answers.traits[:, 0])

    def notes(self, panels: np.ndarray) -> pl.Series:
        return pl.Series(["", "the likeliest codes have no panel"]).gather((panels[:, 0] == self._nameless).astype(int))

    def columns(self, answers: Answers, panels: np.ndarray, chances: np.ndarray) -> dict[str, pl.Series]:
        best = answers.nodes[:, :1].clip(0)
        chances = no_less_than_answer(chances, answers, self._members.holds(best, panels))
        chances[:, 0] = np.maximum(chances[:, 0], np.nan_to_num(chances[:, 1]))  # the runner-up stays behind
        columns, chances = {}, np.where(panels == self._nameless, np.nan, chances)
        for place, suffix in enumerate(("", "_2")):
            columns[f"panel{suffix}"] = self._codes.gather(panels[:, place])
            columns[f"panel_name{suffix}"] = self._names.gather(panels[:, place])
            columns[f"panel_probability{suffix}"] = rounded(chances[:, place])
        return columns


def _column(taxonomy: Taxonomy, group_by: int | str) -> str | None:
    """The column that is meant, or None for a level."""
    asked = str(group_by).strip()
    if asked.isdecimal() and len(asked) < 4 and 1 <= int(asked) <= taxonomy.depth:
        return None
    found = matching_headers(taxonomy.columns, asked)
    if len(found) == 1:
        return found[0]
    columns = listed((f'"{name}"' for name in taxonomy.columns), 20) or "it had none, so add one and train again"
    raise TaxopathError(
        f'There is no "{asked[:60]}" to group by. Give a level from 1 to {taxonomy.depth}, '
        f"or a further column of the model's code list: {columns}."
    )


def _of_level(taxonomy: Taxonomy, level: int) -> dict[str, list[str]]:
    """A path that ends above the level is a panel of its own."""
    return {code: [code] for code, own in zip(taxonomy.codes, taxonomy.levels, strict=True) if own <= level}


def _of_column(taxonomy: Taxonomy, column: str) -> dict[str, list[str]]:
    """Values that differ only in letter case or spacing are one panel."""
    cells = sorted((value, node.code) for node in taxonomy.nodes for name, value in node.cells if name == column)
    spellings: dict[str, str] = {}
    own: dict[str, dict[str, None]] = {}
    for value, code in cells:
        if fold(value) not in PLACEHOLDERS:
            own.setdefault(code, {})[spellings.setdefault(fold(value), value)] = None
    return {code: list(values) for code, values in own.items()}
