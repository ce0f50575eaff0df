"""Give only what can be trusted: a threshold for each depth, learned from held-aside rows with a confidence bound."""

import logging
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

logger = logging.getLogger(__name__)
#: The chance, for each threshold, that the held-aside rows bear out a promise that is false.
DOUBT = 0.05


class Steps(NamedTuple):
    """What each row could be answered, from the least telling choice to the most."""

    choices: np.ndarray  # (rows, steps) ids of nodes or panels; -1 for none
    chances: np.ndarray  # (rows, steps) that the choice is right
    given: np.ndarray  # (rows, steps) bool: the hint settles it
    hint_levels: np.ndarray  # (rows,) 0 for no hint
    lengths: np.ndarray  # (rows,) of the text, on any rising scale


class Promise:
    """That among the answers which end at any one step, at least the share `precision` is right.

    The deepest step takes the rows that it can, and each step above is judged on those that are left. Rows with a
    hint on the same level have thresholds of their own.
    """

    def __init__(self, precision: float, held: Steps, right: np.ndarray, *, of_panels: bool = False) -> None:
        self._precision = precision
        self._short = np.percentile(held.lengths, 2) if len(right) else 0
        chances, n_steps = self._eligible(held), right.shape[1]
        #: (hint levels, steps). The last row is for hints deeper than any held-aside row's.
        self._thresholds = np.full((held.hint_levels.max(initial=0) + 2, n_steps), np.inf)
        for hint_level, thresholds in enumerate(self._thresholds):
            alike = held.hint_levels == hint_level
            left = alike.copy()
            for step in reversed(range(n_steps)):
                thresholds[step] = _threshold(chances[alike, step], right[alike, step], left[alike], precision)
                left &= chances[:, step] < thresholds[step]
        aim = f"{100 * precision:g} % precision"
        unproven = f"the checked rows are too few, or too often wrong, to promise {aim}"
        reasons = f"{'the panel is ' * of_panels}too uncertain for {aim}", unproven
        starts = "left for a person", "only the hint", "cut short"
        self._notes = pl.Series(["", *(f"{start}: {reason}" for start in starts for reason in reasons)])
        self._warning = f"Some answers are withheld because {unproven}. Ask for less, or train on more rows."

    def apply(self, steps: Steps, *, warn: bool = True) -> tuple[np.ndarray, np.ndarray, pl.Series]:
        """Each row's last trusted choice or -1, its chance, and a note if that is not the row's last choice."""
        kinds, rows = steps.hint_levels.clip(max=len(self._thresholds) - 1), np.arange(len(steps.choices))
        eligible, thresholds = self._eligible(steps), self._thresholds[kinds]
        last = _last(steps.given | (eligible >= thresholds))
        kept, given = np.where(last >= 0, steps.choices[rows, last], -1), steps.given[rows, last]
        whole = last == _last(steps.choices >= 0)
        closed = np.isinf(thresholds)
        # A sure choice on a step that has no threshold is not withheld for its own uncertainty.
        unproven = closed.all(axis=1) | (_last(closed & (eligible >= self._precision)) > last)
        notes = 1 + 2 * np.select([last < 0, given], [0, 1], 2) + unproven
        if warn and self._warning and closed[~whole].all(axis=1).any():
            logger.warning(self._warning)
            self._warning = ""
        chances = np.where((last < 0) | (given & ~whole), np.nan, steps.chances[rows, last])
        return kept, chances, self._notes.gather(np.where(whole, 0, notes))

    def _eligible(self, steps: Steps) -> np.ndarray:
        """The chances, with -1 for choices that no threshold may let through.

        A sure answer must not carry a wild guess, so no answer's own risk is more than twice the allowed one. A text
        that is shorter than nearly all that were checked, such as a bare title, has to reach the precision itself.
        """
        floors = np.where(steps.lengths < self._short, self._precision, 2 * self._precision - 1)
        return np.where((steps.choices >= 0) & ~steps.given & (steps.chances >= floors[:, None]), steps.chances, -1)


def shown_first(
    kept: np.ndarray, chance: np.ndarray, ranked: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Put what was kept in front, so that a guess which was not becomes the first alternative."""
    repeated = np.maximum.accumulate(ranked == kept[:, None], axis=1)[:, :-1]
    return (
        np.column_stack([kept, np.where(repeated, ranked[:, 1:], ranked[:, :-1])]),
        np.column_stack([np.where(kept < 0, np.nan, chance), np.where(repeated, chances[:, 1:], chances[:, :-1])]),
    )


def _last(marks: np.ndarray) -> np.ndarray:
    """The place of each row's last mark, or -1."""
    return np.where(marks.any(axis=1), marks.shape[1] - 1 - marks[:, ::-1].argmax(axis=1), -1)


def _threshold(chances: np.ndarray, right: np.ndarray, left: np.ndarray, precision: float) -> float:
    """For the rows that deeper steps have `left`. Infinite if there is none."""
    open_rows = left & (chances >= 0)
    found = lowest_threshold(chances[open_rows], right[open_rows], precision)
    # Deeper steps may leave too few rows for a bound. Choices with half the allowed risk then pass, if all the rows
    # with such a chance bear the promise out and the few that are left do not speak against it.
    high, known = (1 + precision) / 2, chances >= 0
    few = right[left & (chances >= high)]
    if found > high and few.sum() >= precision * len(few) and (known & ~left).any():
        return min(found, max(lowest_threshold(chances[known], right[known], precision), high))
    return found


def lowest_threshold(chances: np.ndarray, right: np.ndarray, precision: float) -> float:
    """The lowest chance down to which the rows show `precision`, by exact binomial tests in a fixed sequence.

    The sequence starts where the chances themselves give the test its best odds, and ends at the first failure. The
    outcomes have no say in its order, so the many tests together err no more often than one.
    """
    order = np.argsort(-chances, kind="stable")
    chances, cuts = chances[order], np.flatnonzero(np.diff(chances[order], append=-1))
    cuts = cuts[precision ** (cuts + 1) <= DOUBT]  # fewer rows fail even if all are right
    if not len(cuts):
        return np.inf
    needed = (cuts + 1) * precision + NormalDist().inv_cdf(1 - DOUBT) * np.sqrt(
        (cuts + 1) * precision * (1 - precision)
    )
    expected, variance = (np.cumsum(own, dtype=float)[cuts] for own in (chances, chances * (1 - chances)))
    cuts = cuts[((expected - needed - 0.5) / np.sqrt(variance + 1)).argmax() :]
    passed = np.logical_and.accumulate(p_values(right[order], precision)[cuts] <= DOUBT).sum()
    return 0 if passed == len(cuts) else chances[cuts[passed - 1]] if passed else np.inf


def p_values(right: np.ndarray, precision: float) -> np.ndarray:
    """For each start of `right`: the chance of so few mistakes, if each row were right with the chance `precision`.

    One more row changes the binomial tail by a single term, so all the tails are one running sum.
    """
    n, mistakes = np.arange(len(right)), np.cumsum(~right)  # n rows come before each, which is counted in `mistakes`
    log_factorials = np.concatenate([[0], np.cumsum(np.log(n + 1))])
    logs = log_factorials[n] - log_factorials[mistakes] - log_factorials[(n - mistakes).clip(0)]
    terms = np.exp(logs + mistakes * np.log1p(-precision) + (n - mistakes) * np.log(precision)) * (mistakes <= n)
    return 1 + np.cumsum(terms * np.where(right, precision - 1, precision))
