"""An answer's path from the top down, with the chance of each level."""

from functools import cached_property

import numpy as np

from taxopath.answers.precision import Steps
from taxopath.decoding import Answers, Outcome
from taxopath.methods.routes import Routes
from taxopath.model import Model


class Paths:
    def __init__(self, model: Model) -> None:
        self._taxonomy, self._calibration, self._ends = model.taxonomy, model.calibration, model.method.ends

    def to(self, nodes: np.ndarray, answers: Answers) -> Steps:
        """One step for each level. Where a node has several routes, the one taken passes through the hint."""
        taxonomy, hints = self._taxonomy, answers.hints
        path = self._routes.paths[nodes, 1:].astype(np.int32)
        hint_levels = taxonomy.level_of(hints)
        for row in np.flatnonzero((nodes >= 0) & (hints >= 0) & (path != hints[:, None]).all(axis=1)):
            route = taxonomy.path(taxonomy.codes[nodes[row]], taxonomy.codes[hints[row]])
            ids = [taxonomy.ids[code] for code in route]
            path[row] = -1
            path[row, taxonomy.levels[ids] - 1] = ids
        given = (path >= 0) & (np.arange(taxonomy.depth) < hint_levels[:, None])
        chances = self._calibration.on_path(answers.scores.summed(taxonomy.lineages, path), answers.traits[:, None])
        return Steps(path, np.where(given, 1, chances), given, hint_levels, answers.traits[:, 0])

    def steps(self, answers: Answers, shorten: bool) -> Steps:
        """The path of each first code or, if it may not be shortened, only its end with the chance to be exact."""
        best, confidences = answers.nodes[:, :1], answers.confidences[:, :1]
        steps = self.to(best[:, 0], answers)
        no_choice = (best == answers.hints[:, None]) & (confidences == 1)
        only_hint = (answers.outcomes != Outcome.ANSWERED)[:, None] & ~no_choice
        if shorten:
            return steps._replace(chances=np.where(only_hint, np.nan, steps.chances))
        end = (steps.choices == best) & (best >= 0) & ~only_hint
        chances = np.where(end, confidences, 0)
        return steps._replace(choices=np.where(end, best, -1), chances=chances, given=end & no_choice)

    @cached_property
    def _routes(self) -> Routes:
        return Routes(self._taxonomy, self._ends)
