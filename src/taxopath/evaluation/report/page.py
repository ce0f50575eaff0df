"""From findings to the page. `page.html` has the words and tables, and escapes all that it is given but the plots."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from taxopath import __version__
from taxopath.errors import counted, listed
from taxopath.evaluation.findings import KINDS, PRECISIONS
from taxopath.evaluation.metrics import N_BINS, share
from taxopath.evaluation.names import NAMES
from taxopath.evaluation.report import charts
from taxopath.evaluation.report.charts import Chart

if TYPE_CHECKING:
    from taxopath.evaluation.report import Subject

_LONGEST_QUOTE = 1_200
#: A point of the calibration plot needs this many rows, or it would show only noise.
_BIN_ROWS = 5


def render(subjects: "Sequence[Subject]", **more: Any) -> str:
    pages = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"percent": _percent, "figure": _figure, "number": "{:,.0f}".format}
    pages.filters |= {"counted": counted, "listed": listed, "marked": marked, "share": share}
    facts = {"version": __version__, "today": date.today(), "kinds": KINDS, "names": NAMES, "bin_rows": _BIN_ROWS}
    plots = {"plots": _plots(subjects), "curves": charts.curves}
    return pages.get_template("page.html").render(subjects=subjects, **plots, **facts, **more)


def marked(text: str, field: str, words: Sequence[list[Any]]) -> Iterator[tuple[str, int]]:
    """The start of a field in pieces, each with its strength from 1 to 3 if it is among the `words`, or else 0."""
    done, heaviest = 0, max((weight for *_, weight in words), default=0) or 1
    for _, start, end, weight in sorted(word for word in words if word[0] == field and word[2] <= _LONGEST_QUOTE):
        yield text[done:start], 0
        yield text[start:end], 1 + min(int(3 * weight / heaviest), 2)
        done = end
    yield text[done:_LONGEST_QUOTE] + "…" * (len(text) > _LONGEST_QUOTE), 0


def _plots(subjects: "Sequence[Subject]") -> dict[str, list[Chart]]:
    """One model's plots split its figures further. With several, each is a series."""
    (_, figures, found), alone = subjects[0], len(subjects) == 1

    def each(values: Callable[[Any], Any], part: str) -> dict[str, Any]:
        return {name: values((own | more)[part]) for name, own, more in subjects}

    def column(key: str) -> Callable[[Sequence[Mapping[str, Any]]], list[Any]]:
        return lambda entries: [entry[key] for entry in entries]

    def answered(entries: Sequence[Mapping[str, Any]]) -> tuple[Sequence[float], list[float]]:
        return PRECISIONS, [sum(entry["answered"]) / found["sampled_rows"] for entry in entries]

    def delivered(entries: Sequence[Mapping[str, Any]]) -> tuple[Sequence[float], list[float | None]]:
        return PRECISIONS, [share(sum(entry["right"]), sum(entry["answered"])) for entry in entries]

    def reliability(bins: Sequence[Mapping[str, Any]]) -> tuple[list[float], list[float]]:
        filled = [own for own in bins if own["rows"] >= _BIN_ROWS]
        return column("confidence")(filled), column("right")(filled)

    def spread(counts: Sequence[int]) -> list[float | None]:
        return [share(n, sum(counts)) for n in counts]

    levels, asked = [str(level["level"]) for level in figures["levels"]], "Precision asked for"
    by_depth = zip(*column("answered")(found["precision"]), strict=True)
    depths = {f"To level {i}": [n / found["sampled_rows"] for n in own] for i, own in enumerate(by_depth, 1)}
    bands = [f"{start:,}+" if start else "0" for start in column("from")(found["by_training_rows"])]
    tenths = [f"{100 * i // N_BINS}+" for i in range(N_BINS)]
    given = [str(own["given"] or "None") for own in found["hints"]]
    f1 = {NAMES[key]: column(key)(figures["levels"]) for key in ("micro_f1", "macro_f1")}
    best = {f"Among the best {k}": [own["top_k"][k] for own in figures["levels"]] for k in ("3", "5")}
    first = {"First answer": column("exact")(figures["levels"])}
    return {
        "levels": [
            charts.bars("Share right", "Level", levels, first | best if alone else each(column("exact"), "levels")),
            charts.bars("F1", "Level", levels, f1)
            if alone
            else charts.bars("Macro-F1", "Level", levels, each(column("macro_f1"), "levels")),
        ],
        "precision": [
            charts.bars("Share answered", f"{asked}, %", [f"{100 * p:g}" for p in PRECISIONS], depths, stacked=True)
            if alone
            else charts.against("Share answered", asked, each(answered, "precision")),
            charts.against("Share of those answers that are right", asked, each(delivered, "precision"), diagonal=True),
        ],
        "calibration": [
            charts.against("Share right", "Confidence", each(reliability, "calibration"), diagonal=True),
            charts.bars(
                "Share of the answers",
                "Confidence, %",
                tenths,
                each(lambda bins: spread(column("rows")(bins)), "calibration"),
            ),
        ],
        "weakest": [
            charts.bars("Share of the nodes", "F1, %", tenths, each(spread, "by_f1")),
            charts.bars(
                "Mean F1 of a node, by its training rows",
                "Training rows at or below the node",
                bands,
                each(column("f1"), "by_training_rows"),
            ),
        ],
        "hints": [
            charts.bars(name, "Levels given", given, each(column(key), "hints"))
            for key, name in (("exact", "Share exactly right"), ("macro_f1", "Macro-F1"))
            if given[1:]
        ],
    }


def _percent(value: float | None, digits: int = 1) -> str:
    return "–" if value is None else f"{100 * value:.{digits}f}\N{NO-BREAK SPACE}%"


def _figure(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"
