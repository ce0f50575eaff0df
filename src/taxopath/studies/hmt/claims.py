"""Each of the paper's claims as a difference that should be positive, and whether it is."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from taxopath.errors import counted
from taxopath.evaluation.bootstrap import margin
from taxopath.studies.hmt.findings import BASELINES, HMT, MEASURES, ON_ENCODER, PAPER, SEEDS, Finding, Sweep

Claim = dict[str, Any]
#: A spread that is measured on three seeds widens a 95 % interval by this factor (Student's t).
_FEW_SEEDS = 4.30 / 1.96


def verdict(difference: float, spread: float) -> str:
    return "held" if difference > spread else "did not hold" if difference < -spread else "within the noise"


def claims(findings: dict[str, Finding], sweep: Sweep) -> list[Claim]:
    """Those for which every model that they concern was trained."""
    found = [*_rankings(findings), *_depths(findings), *_sensitivity(sweep)]
    if HMT in findings:
        found += [*_hints(findings[HMT]), *_convergence(findings[HMT])]
    return sorted(found, key=lambda claim: claim["Study"])


def _claim(study: int, words: str, measured: str, draws: np.ndarray, more_variance: float = 0) -> Claim:
    difference, spread = float(draws[0]), margin(draws, more_variance)
    return {
        "Study": study,
        "Claim": words,
        "Measured": measured,
        "Difference": difference,
        "From": difference - spread,
        "To": difference + spread,
        "Verdict": verdict(difference, spread),
    }


def _rankings(findings: dict[str, Finding]) -> Iterator[Claim]:
    def ahead(
        study: int, words: str, name: str, rivals: Collection[str], measures: dict[str, Callable[[Finding], np.ndarray]]
    ) -> Iterator[Claim]:
        for label, measure in measures.items() if findings.keys() >= {name, *rivals} else ():
            rival = max(rivals, key=lambda other: measure(findings[other])[0])
            yield _claim(study, words, f"{label}: {name} − {rival}", measure(findings[name]) - measure(findings[rival]))

    def f1(place: int, kind: int) -> Callable[[Finding], np.ndarray]:
        return lambda finding: finding.f1[place, kind]

    others, overall = [name for name in PAPER if name != HMT], {name: f1(-1, i) for i, name in enumerate(MEASURES)}
    yield from ahead(1, "HMT is the best overall", HMT, others, overall)
    yield from ahead(1, "Its decoder beats the baselines' on the same encoder", HMT, ON_ENCODER, overall)
    for name in BASELINES:
        yield from ahead(1, "Its encoder improves each baseline", f"{name}_t", [name], overall)
    yield from ahead(1, "Using the hierarchy helps", HMT, ["HMT-FLAT"], overall)
    yield from ahead(1, "Using the fields' types helps", HMT, ["HMT-CONCAT"], overall)
    for place, level in enumerate(findings[HMT].levels if HMT in findings else ()):
        yield from ahead(1, f"HMT is the best on level {level}", HMT, others, {MEASURES[0]: f1(place, 0)})

    yield from ahead(3, "HMT has the most right paths", HMT, others, {"Right": lambda finding: finding.lengths[0]})
    timely = {"Neither early nor late": lambda finding: 1 - finding.lengths[1:3].sum(axis=0)}
    yield from ahead(3, "HMT stops early or late least often", HMT, others, timely)

    valid = {"Valid": lambda finding: finding.valid}
    yield from ahead(4, "HMT has the most valid paths", HMT, others, valid)
    for name in (HMT, "HMT-CONCAT"):
        yield from ahead(4, "Its decoder gives more valid paths than a flat head", name, ["HMT-FLAT"], valid)
    for name in BASELINES:
        yield from ahead(4, "Its encoder gives each baseline more valid paths", f"{name}_t", [name], valid)


def _depths(findings: dict[str, Finding]) -> Iterator[Claim]:
    if HMT in findings and len(levels := findings[HMT].levels) > 1:
        fall = findings[HMT].f1[0, 0] - findings[HMT].f1[-2, 0]
        yield _claim(1, "HMT gets worse with depth", f"Micro-F1: level 1 − level {levels[-1]}", fall)
    if findings.keys() >= (names := BASELINES | ON_ENCODER).keys():
        six = [findings[name] for name in names]
        if len(levels := six[0].levels) > 2:
            rise = np.mean([finding.f1[-2, 0] - finding.f1[-3, 0] for finding in six], axis=0)
            measured = f"Micro-F1, mean of the six: level {levels[-1]} − level {levels[-2]}"
            yield _claim(1, "The baselines get better again on the last level", measured, rise)
        lean = np.mean([finding.lengths[2] - finding.lengths[1] for finding in six], axis=0)
        yield _claim(3, "The baselines tend to stop early", "Mean of the six: early − late", lean)


def _hints(hmt: Finding) -> Iterator[Claim]:
    for given, (without, hinted) in hmt.below_hints.items():
        for name, gain in zip(MEASURES, hinted - without, strict=True):
            yield _claim(2, f"Giving {counted(given, 'level')} improves the others", f"{name}: with − without", gain)


def _sensitivity(sweep: Sweep) -> Iterator[Claim]:
    for words, setting, better, worse in (
        ("More encoder layers help at first", "layers", (2, 4), 1),
        ("Still more encoder layers hurt", "layers", (2, 4), 8),
        ("More decoder layers hurt", "decoder_layers", (1,), 8),
        ("More encoder heads help", "heads", (8,), 1),
        ("More decoder heads help", "decoder_heads", (8,), 1),
    ):
        if len(sweep.seeds) == SEEDS and all((setting, value) in sweep.points for value in (*better, worse)):
            *ours, theirs = (sweep.points[setting, value].f1[-1, 0] for value in (*better, worse))
            measured = f"Micro-F1: {'mean of ' * (len(better) > 1)}{' and '.join(map(str, better))} − {worse}"
            variance = (_FEW_SEEDS * sweep.noise[0]) ** 2 * (1 + 1 / len(ours))
            yield _claim(5, words, measured, np.mean(ours, axis=0) - theirs, variance)


def _convergence(hmt: Finding) -> Iterator[Claim]:
    top, bottom = (hmt.curve("accuracy", level) for level in (1, hmt.levels[-1]))
    if len(hmt.levels) > 1 and len(top) and len(bottom):
        first, last = (steps[np.argmax(own >= 0.9 * own.max())] / steps[-1] for steps, own in (top.T, bottom.T))
        measured = f"Share of the steps until 90 % of the best accuracy: level {hmt.levels[-1]} − level 1"
        claim = _claim(6, "Upper levels converge sooner", measured, np.full(2, last - first))
        yield claim | {"From": None, "To": None}  # one curve gives no interval
