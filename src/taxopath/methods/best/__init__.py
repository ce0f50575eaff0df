"""A blend of the methods that help on the data at hand.

The `members` are trained on most of the rows and weighed on the rest (`weighing`). Those that add too little are
dropped, and the others are trained again on every row. The encoder is costly, so it first gets a trial on a sample.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from taxopath.methods.base import Examples, Run, checked, require
from taxopath.methods.best.members import PRIORS, Members
from taxopath.methods.best.weighing import Evidence, blend, priors
from taxopath.methods.dense import Dense, EndScores
from taxopath.methods.embedding.reading import EncoderSettings, Reader
from taxopath.methods.linear import SHORT_FIELD_WEIGHT
from taxopath.methods.settings import setting
from taxopath.splitting import draw_lots
from taxopath.text import fingerprints

_FOLDS = 5
#: Folds are run until this many rows have been held aside. None holds more than twice as many.
_ENOUGH = 4000
#: With fewer held-aside rows, a member's worth cannot be told, and every one stays.
_LEAST_TO_JUDGE = 300
#: The share of the log-loss that each member must take off. The encoder slows prediction by far the most.
_LEAST_GAINS = dict.fromkeys(PRIORS, 0.003) | {"embedding": 0.01}
#: The encoder's trial reads this many tokens. To be paid for the rest, it must gain this much for each million.
_TRIAL_TOKENS = 400_000
_GAIN_PER_MILLION = 0.002
_TITLE_AND_REST = r"(?s)^(?:(?<title>.{1,300}?)(?:\. |。|\n))?(?<rest>.*)"


@dataclass(frozen=True)
class BestSettings(EncoderSettings):
    #: In millions of tokens of the default encoder, of which two cores read about 1.5 in a minute.
    allowance: float = setting(15.0, 0, 10_000)


class Best(Dense):
    settings_class = BestSettings
    settings: BestSettings
    shares_work = True

    def fit(self, examples: Examples, run: Run) -> None:
        """The first round of a training chooses the members. Each round weighs them on its own rows alone."""
        # With no examples there are no fields, and a document comes as one text that starts with its title.
        self._finds_titles = examples.texts.shape == (0, 1)
        examples = Examples(self._fields(examples.texts), examples.labels)
        lots = draw_lots(examples.texts, run.seed + 1, fingerprints(examples.texts, run.threads))
        folds = _folds(lots)
        if "members" in run.shared:
            names = run.shared["members"]
            evidence = self._hold_aside(names, examples, folds, run.part(0.7))
        else:
            names, evidence = self._choose(examples, folds, lots, run.part(0.7))
            run.shared["members"] = names
        self.weights = evidence.weights(names) if evidence else priors(names)
        self.members = self._members(names).fit(examples, run.part(0.3))
        if self._finds_titles:
            self.members.linear.field_weights = np.array([SHORT_FIELD_WEIGHT, 1], np.int64)

    def end_scores(self, texts: pl.DataFrame) -> EndScores:
        members, texts = self.members, self._fields(texts)
        _, lengths, familiarity = members.linear.features(texts)
        if "embedding" in members.names:  # it knows words that no example had
            familiarity = members.embedding.reader.familiarity(texts)
        return EndScores(blend(self.weights, members.evidence(texts)), lengths, familiarity)

    def facts(self) -> dict[str, Any]:
        names = self.members.names
        weights = np.split(self.weights, np.cumsum([len(PRIORS[name]) for name in names])[:-1])
        return {
            "members": {name: own.tolist() for name, own in zip(names, weights, strict=True)},
            "member_gains": self._gains,
            **(self.members.embedding.facts() if "embedding" in names else {}),
        }

    def arrays(self) -> dict[str, np.ndarray]:
        return {**self.members.arrays(), "weights": self.weights, "finds_titles": np.array([self._finds_titles])}

    def restore(self, arrays: Mapping[str, np.ndarray], n_fields: int) -> None:
        names = {key.partition(".")[0] for key in arrays if "." in key}
        require("linear" in names and names <= PRIORS.keys())
        self._finds_titles = checked(arrays["finds_titles"], np.bool_, 1).item()
        require(n_fields == 1 or not self._finds_titles)
        self.members = self._members(list(names)).restore(arrays, n_fields + self._finds_titles)
        self.weights = checked(arrays["weights"], np.float64, len(priors(self.members.names)))

    def _fields(self, texts: pl.DataFrame) -> pl.DataFrame:
        if not self._finds_titles:
            return texts
        return texts.to_series().str.extract_groups(_TITLE_AND_REST).struct.unnest().fill_null("")

    def _members(self, names: Sequence[str]) -> Members:
        return Members(names, self.taxonomy, self.ends, self.settings)

    def _choose(
        self, examples: Examples, folds: list[np.ndarray], lots: np.ndarray, run: Run
    ) -> tuple[list[str], Evidence | None]:
        self._gains: dict[str, float] = {}
        cost = self._encoding_cost(examples, run)
        names = [name for name in PRIORS if name != "embedding" or cost <= 2 * _TRIAL_TOKENS]
        evidence = self._hold_aside(names, examples, folds, run.part(0.3))
        if evidence and "embedding" not in names and cost < np.inf:
            held = np.concatenate(folds)
            sample = np.argsort(lots[held], kind="stable")[: round(len(lots) * _TRIAL_TOKENS / cost)]
            gain = self._try_encoder(examples.take(held[sample]), evidence.take(sample), run.part(0.2))
            self._gains["embedding trial"] = round(gain, 4)
            if gain >= _GAIN_PER_MILLION * (cost - _TRIAL_TOKENS) / 1e6:
                own = self._hold_aside(["embedding"], examples, folds, run.part(0.5), evidence.places)
                names.append("embedding")
                evidence.terms.update(own.terms if own else {})
        while evidence and len(evidence.right) >= _LEAST_TO_JUDGE and len(names) > 1:
            self._gains |= {name: round(evidence.gain(name, names), 4) for name in names[1:]}
            margin, weakest = min((self._gains[name] - _LEAST_GAINS[name], name) for name in names[1:])
            if margin >= 0:
                break
            names.remove(weakest)
        return names, evidence

    def _encoding_cost(self, examples: Examples, run: Run) -> float:
        """In tokens of the default encoder, and infinite past the allowance.

        The encoder is fetched now, so that a failure comes before any long work.
        """
        if not self.settings.allowance:
            return np.inf
        cost = Reader.choose(self.taxonomy, examples.texts, self.settings, run).row_cost(examples.texts)
        return total if (total := cost * len(examples.texts)) <= 1e6 * self.settings.allowance else np.inf

    def _try_encoder(self, sample: Examples, evidence: Evidence, run: Run) -> float:
        """What the encoder adds to the other members when it has only the sample to learn from."""
        folds = _folds(draw_lots(sample.texts, run.seed + 2))
        if not folds:
            return 0.0
        evidence = evidence.take(np.concatenate(folds))
        own = self._hold_aside(["embedding"], sample, folds, run, evidence.places)
        evidence.terms.update(own.terms if own else {})
        return evidence.gain("embedding", list(evidence.terms))

    def _hold_aside(
        self, names: list[str], examples: Examples, folds: list[np.ndarray], run: Run, places: np.ndarray | None = None
    ) -> Evidence | None:
        """The members' evidence on each fold in turn, when trained on all the other rows."""
        parts, start = [], 0
        for held in folds:
            learned = examples.take(np.delete(np.arange(len(examples.texts)), held))
            members = self._members(names).fit(learned, run.part(1 / len(folds)))
            own = None if places is None else places[start : start + len(held)]
            parts.append(Evidence.gather(names, members.evidence, examples.take(held), self.ends, run.threads, own))
            start += len(held)
        return Evidence.join(parts) if parts else None


def _folds(lots: np.ndarray) -> list[np.ndarray]:
    """The rows that each fold holds aside. Copies have the same lot, and so stay together."""
    numbers = (lots / min(1 / _FOLDS, 2 * _ENOUGH / max(len(lots), 1))).astype(int)
    folds: list[np.ndarray] = []
    for number in range(_FOLDS):
        if 0 < len(held := np.flatnonzero(numbers == number)) < len(lots) and sum(map(len, folds)) < _ENOUGH:
            folds.append(held)
    return folds
