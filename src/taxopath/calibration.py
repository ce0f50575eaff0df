"""From a method's shares to probabilities that held-aside rows bear out.

First the shares are sharpened or softened, and tilted towards or away from common nodes; they still sum to 1. Then a
rising curve maps a share to a probability. Both steps know how long the text is, so a title alone is not judged like
a whole abstract, and the curves know how many labels such a document tends to have. A hint makes it an easier task, so
hinted rows have weights of their own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from taxopath.methods.base import Ranking, checked, require
from taxopath.methods.softmax import fit_softmax
from taxopath.scores import Scores
from taxopath.taxonomy import NodeSets, Taxonomy

#: With fewer held-aside rows than this, shares stand in for probabilities.
LEAST_ROWS = 50
#: A curve is linear between these log-odds. Its weights are a slope for each stretch, then a constant and a weight for
#: each of the row's traits.
_KNOTS = np.array([-80, -4, -2, -1, 0, 1, 2, 4, 17], np.float32)
_N_SLOPES = len(_KNOTS) - 1
_PLAIN_CURVE = np.array([1.0] * _N_SLOPES + [0, 0, 0, 0])
#: The weights of a share's logarithm: alone, times the length, times the narrowing. Then those of the node's terms.
_PLAIN_SHARPENING = np.array([1.0, 0, 0, 0, 0, 1])
_CURVE_POINTS = 20_000
_TINY = np.float32(1e-34)
#: Bounds on what a saved model may hold. Within them, no step here overflows.
_MOST_ROUNDS, _LARGEST_WEIGHT, _LONGEST = 64, 1e6, 1e15


class HeldAside(NamedTuple):
    """How a method ranked rows that it had not learned from, and their true nodes. It holds no text."""

    ranking: Ranking
    hints: np.ndarray
    rounds: np.ndarray  # the round of training whose model ranked each row
    labels: NodeSets

    @classmethod
    def join(cls, parts: "Sequence[HeldAside]") -> "HeldAside":
        rankings, hints, rounds, labels = zip(*parts, strict=True)
        return cls(Ranking.join(rankings), np.concatenate(hints), np.concatenate(rounds), NodeSets.join(labels))

    def take(self, rows: np.ndarray) -> "HeldAside":
        ranking = Ranking(*(column[rows] for column in self.ranking))
        return HeldAside(ranking, self.hints[rows], self.rounds[rows], self.labels.take(rows))

    def arrays(self) -> dict[str, np.ndarray]:
        return {**self.ranking._asdict(), "hints": self.hints, "rounds": self.rounds, **self.labels._asdict()}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], n_rounds: int, taxonomy: Taxonomy) -> "HeldAside":
        last = len(taxonomy) - 1
        nodes = _within(-1, last, arrays["nodes"], np.int32, None, None)
        n_rows, width = nodes.shape
        require(0 < width <= len(taxonomy) and (nodes >= 0).any(axis=1).all())
        ranking = Ranking(
            nodes,
            _within(0, 1, arrays["shares"], np.float32, n_rows, width),
            _within(0, _LONGEST, arrays["lengths"], np.float32, n_rows),
            _within(0, 1, arrays["familiarity"], np.float32, n_rows),
        )
        ids = _within(0, last, arrays["ids"], np.int32, None)
        starts = _within(0, len(ids), arrays["starts"], np.int64, n_rows + 1)
        require(starts[0] == 0 and starts[-1] == len(ids) and (np.diff(starts) >= 0).all())
        hints = _within(-1, last, arrays["hints"], np.int32, n_rows)
        pairs = np.sort(((hints.astype(np.int64) << 32)[:, None] | nodes)[hints >= 0], axis=None)  # filler makes -1
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        require(taxonomy.covers(pairs >> 32, pairs & 0xFFFFFFFF).all())
        return cls(ranking, hints, _within(0, n_rounds - 1, arrays["rounds"], np.int8, n_rows), NodeSets(starts, ids))


@dataclass(frozen=True)
class Calibration:
    examples: np.ndarray  # (nodes,) how many rows of the training data end at each node
    #: (rounds, 3, nodes), from `_node_terms`. The final model's come first. A held-aside row is judged by those of its
    #: own round, since counts that include the row would give a rare label away.
    node_terms: np.ndarray
    #: (nodes + 1,) the logarithm of the factor by which each hint narrows the end nodes. The last is for no hint.
    narrowing: np.ndarray
    lengths: np.ndarray  # of the shortest, typical and longest text that was calibrated on
    # Each of these has a row of weights for unhinted documents and one for hinted ones.
    sharpening: np.ndarray
    own_curve: np.ndarray
    path_curve: np.ndarray

    @classmethod
    def plain(cls, labels: NodeSets, learned: Sequence[np.ndarray], taxonomy: Taxonomy) -> "Calibration":
        """One that takes shares for probabilities. `learned` holds the rows that each round learns from."""
        examples = np.bincount(labels.ids, minlength=len(taxonomy))
        terms = np.array([_node_terms(labels.take(rows), taxonomy) for rows in learned])
        ends = end_nodes(examples, taxonomy)
        narrowing = np.append(np.log(len(ends) / np.bincount(taxonomy.lineages.take(ends).ids)), 0)
        weights = (np.tile(row, (2, 1)) for row in (_PLAIN_SHARPENING, _PLAIN_CURVE, _PLAIN_CURVE))
        return cls(examples, terms.astype(np.float32), narrowing.astype(np.float32), np.ones(3), *weights)

    def fit(self, held: HeldAside, taxonomy: Taxonomy) -> "Calibration":
        sized = replace(self, lengths=np.percentile(held.ranking.lengths, [0.5, 60, 99.5]).clip(1).astype(float))
        hinted = self.narrowing[held.hints] > 0
        weights = [sized._fit_rows(held.take(_spread(np.flatnonzero(~hinted), 6000)), taxonomy)]
        enough = hinted.sum() >= LEAST_ROWS
        weights += [sized._fit_rows(held.take(_spread(np.flatnonzero(hinted), 4000)), taxonomy)] if enough else weights
        sharpening, own_curve, path_curve = map(np.array, zip(*weights, strict=True))
        return replace(sized, sharpening=sharpening, own_curve=own_curve, path_curve=path_curve)

    def _fit_rows(self, held: HeldAside, taxonomy: Taxonomy) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ranking, hints, rounds, labels = held
        own = labels.holds(np.arange(len(hints))[:, None], ranking.nodes)
        logs = np.log(ranking.shares + _TINY)
        factors = self._row_terms(ranking.lengths, hints)[:, :, None]
        terms = self.node_terms[rounds[:, None], :, ranking.nodes].transpose(2, 0, 1)
        evidence = np.concatenate([logs * factors, terms])
        sharpening = fit_softmax(evidence, own, ranking.nodes >= 0, _PLAIN_SHARPENING)

        scores = replace(self, sharpening=np.tile(sharpening, (2, 1))).sharpen(ranking, hints, rounds)
        # Long shots are many and would decide the fit, while users see the likely nodes.
        rows, places = np.nonzero(scores.shares > 0.02)
        own_curve = _fit_curve(scores.shares[rows, places], scores.traits[rows], own[rows, places])
        nodes, shares = scores.by_node(taxonomy)
        counts = (shares > 0.02) & ~taxonomy.covers(nodes.ids, hints[nodes.rows])
        rows, ids = nodes.rows[counts], nodes.ids[counts]
        traits, right = scores.traits[rows], taxonomy.with_ancestors(labels).holds(rows, ids)
        path_curve = _fit_curve(shares[counts] * traits[:, 3], traits, right)
        return sharpening, own_curve, path_curve

    def sharpen(self, ranking: Ranking, hints: np.ndarray, rounds: np.ndarray | int = 0) -> Scores:
        row_terms, weights = self._row_terms(ranking.lengths, hints), self.sharpening.astype(np.float32)
        hinted = (row_terms[2] > 0).astype(int)
        powers = (weights[hinted, :3] * row_terms.T).sum(axis=1, keepdims=True)
        places = (2 * rounds + hinted)[:, None] * len(self.examples) + ranking.nodes
        tilts, company = self._by_node.take(places, axis=1)
        shares = _softmax(np.where(ranking.nodes < 0, -np.inf, powers * np.log(ranking.shares + _TINY) + tilts))
        # The nodes that a short list leaves out count for as much as its last one, so that no sum is quite certain.
        is_short = self._n_ends / np.exp(row_terms[2]) > shares.shape[1] + 0.5
        cover = 1 / (1 + is_short * shares.min(axis=1))
        traits = np.stack([*row_terms[1:], (shares * company).sum(axis=1), cover], axis=1)
        return Scores(ranking.nodes, shares, traits)

    def own(self, shares: np.ndarray, traits: np.ndarray) -> np.ndarray:
        """The chance that an end node with this share is one of the document's own labels."""
        return _follow(self.own_curve, shares, traits)

    def on_path(self, shares: np.ndarray, traits: np.ndarray) -> np.ndarray:
        """The chance that a node with this summed share is on one of the document's paths."""
        return _follow(self.path_curve, shares * traits[..., 3], traits)

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], taxonomy: Taxonomy) -> "Calibration":
        n_nodes, large = len(taxonomy), _LARGEST_WEIGHT
        require(0 < len(arrays["node_terms"]) <= _MOST_ROUNDS)
        return cls(
            _within(0, _LONGEST, arrays["examples"], np.int64, n_nodes),
            _within(-large, large, arrays["node_terms"], np.float32, None, 3, n_nodes),
            _within(0, np.log(2 * n_nodes), arrays["narrowing"], np.float32, n_nodes + 1),
            _within(1, _LONGEST, arrays["lengths"], np.float64, 3),
            _within(-large, large, arrays["sharpening"], np.float64, 2, len(_PLAIN_SHARPENING)),
            _within(-large, large, arrays["own_curve"], np.float64, 2, len(_PLAIN_CURVE)),
            _within(-large, large, arrays["path_curve"], np.float64, 2, len(_PLAIN_CURVE)),
        )

    @cached_property
    def _n_ends(self) -> float:
        """A leaf narrows them to one."""
        return float(np.exp(self.narrowing.max()))

    @cached_property
    def _by_node(self) -> np.ndarray:
        """(2, rounds × 2 × nodes): the node terms' weighted sum without and with a hint, and the second term alone."""
        tilts = np.einsum("ht,rtn->rhn", self.sharpening[:, 3:], self.node_terms)
        return np.array(np.broadcast_arrays(tilts, self.node_terms[:, 1:2]), np.float32).reshape(2, -1)

    def _row_terms(self, lengths: np.ndarray, hints: np.ndarray) -> np.ndarray:
        shortest, typical, longest = self.lengths
        relative = np.log(lengths.clip(shortest, longest) / typical)
        return np.array([np.ones(len(hints)), relative, self.narrowing[hints]], np.float32)


def _within(least: float, most: float, array: np.ndarray, dtype: type, *shape: int | None) -> np.ndarray:
    """As `checked`, with bounds on the values."""
    require(not checked(array, dtype, *shape).size or least <= array.min() <= array.max() <= most)
    return array


def _node_terms(labels: NodeSets, taxonomy: Taxonomy) -> np.ndarray:
    """(3, nodes), as logarithms: each node's rows; their mean number of labels; and for a node without any, how usual
    it is for a label to end on its level."""
    examples = np.bincount(labels.ids, minlength=len(taxonomy))
    others = np.bincount(labels.ids, labels.sizes[labels.rows] - 1, len(taxonomy))
    company = 1 + (others + 3 * others.sum() / max(examples.sum(), 1)) / (examples + 3)
    on_level = np.bincount(taxonomy.levels, examples)[taxonomy.levels] + 0.5
    return np.log([examples + 1, company, np.where(examples > 0, 1, on_level / on_level.max())])


def end_nodes(examples: np.ndarray, taxonomy: Taxonomy) -> np.ndarray:
    """Where a path may end: at every leaf, and at the inner nodes that were some training row's label."""
    return np.flatnonzero(taxonomy.is_leaf | (examples > 0)).astype(np.int32)


def _spread(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the rows, evenly spaced. A dozen weights gain nothing from more."""
    return rows[:: len(rows) // most + 1]


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def _log_odds(shares: np.ndarray) -> np.ndarray:
    return np.log(shares + _TINY) - np.log(np.maximum(1 - shares, np.float32(1e-7)))


def _stretches(log_odds: np.ndarray) -> np.ndarray:
    """(stretches, n): how far each value has come along each stretch of a curve, counted from 0."""
    return log_odds.clip(_KNOTS[:-1, None], _KNOTS[1:, None]) - np.clip(0, _KNOTS[:-1, None], _KNOTS[1:, None])


def _follow(curves: np.ndarray, shares: np.ndarray, traits: np.ndarray) -> np.ndarray:
    log_odds, hinted = _log_odds(shares), traits[..., 1] > 0

    def follow(curve: np.ndarray) -> np.ndarray:
        heights = (curve[:_N_SLOPES, None] * _stretches(_KNOTS)).sum(axis=0) + curve[_N_SLOPES]
        return np.interp(log_odds, _KNOTS, heights) + np.einsum("...t,t->...", traits[..., :3], curve[_N_SLOPES + 1 :])

    logits = np.where(hinted, follow(curves[1]), follow(curves[0])) if hinted.any() else follow(curves[0])
    return np.where(shares > 0, 1 / (1 + np.exp(-logits.clip(-80, 80))), 0)


def _fit_curve(shares: np.ndarray, traits: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Logistic regression, as a softmax between yes and no. The curve is kept rising, so no child passes its parent."""
    shares, traits, right = (_spread(column, _CURVE_POINTS) for column in (shares, traits, right))
    terms = np.vstack([_stretches(_log_odds(shares)), np.ones(len(shares), np.float32), traits.T[:3]])
    doubt = 1 / (right.sum() + 2)  # Laplace's rule: 70 right out of 70 is not certainty
    chances = right * (1 - doubt)
    evidence, outcomes = np.stack([terms, np.zeros_like(terms)], axis=2), np.stack([chances, 1 - chances], axis=1)
    curve = fit_softmax(evidence, outcomes, np.ones(outcomes.shape, bool), _PLAIN_CURVE)
    curve[:_N_SLOPES] = curve[:_N_SLOPES].clip(0.01)
    return curve
