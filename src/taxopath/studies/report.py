"""A folder of tables and plots: each table as CSV, and all of them in one Markdown page."""

import logging
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from taxopath.errors import TaxopathError
from taxopath.formats.writers import write_answers
from taxopath.runtime.atomic import replacing
from taxopath.studies.log import LOG_FILE, Record
from taxopath.studies.runner import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)
REPORT_FILE = "report.md"


class Report:
    def __init__(self, folder: Path, title: str) -> None:
        if not (folder / LOG_FILE).exists() and any(
            file.suffix in (".md", ".csv", ".png") for file in folder.glob("*")
        ):
            raise TaxopathError(f"{folder}: it holds other files, which the report might replace. Choose a new folder.")
        self.folder, self._blocks = folder, [f"# {title}"]

    def say(self, *blocks: str) -> None:
        """Add Markdown, which must not hold the user's text."""
        self._blocks += blocks

    def table(self, name: str, rows: Sequence[dict[str, Any]], shown: Sequence[dict[str, Any]] | None = None) -> None:
        """The CSV file gets `rows`. So does the page, unless they are to be `shown` in another shape."""
        if rows:
            frame = pl.DataFrame(rows, infer_schema_length=None)
            write_answers(frame.with_columns(pl.col(pl.Float64).round(4)), self.folder / f"{name}.csv")
        if shown := rows if shown is None else shown:
            self._blocks.append(_markdown(shown))

    def plot(self, name: str, description: str, figure: "Figure") -> None:
        with replacing(self.folder / f"{name}.png") as draft, warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "Glyph")
            figure.savefig(draft, metadata={"Software": None}, pil_kwargs={"optimize": True})
        if any(str(warning.message).startswith("Glyph") for warning in caught):
            logger.warning("No installed font has every character of %s.png. Install one, such as Noto Sans CJK.", name)
        self._blocks.append(f"![{description}]({name}.png)")

    def finish(self, results: Results, n_jobs: int) -> dict[str, Any]:
        if missing := n_jobs - len(results.records):
            self._blocks.insert(1, f"**Incomplete: {missing} of the {n_jobs} runs failed or are still to do.**")
        with replacing(self.folder / REPORT_FILE) as draft:
            draft.write_text("\n\n".join(self._blocks) + "\n", encoding="utf-8")
        return {"report": str(self.folder / REPORT_FILE), "runs": n_jobs, **results.summary()}


def recipe(settings: Mapping[str, Any] | None) -> str:
    """A paper's preset and the user's changes to it, as Markdown."""
    return ", ".join(f"`{name}={value}`" for name, value in [("preset", "paper"), *(settings or {}).items()])


def effort(record: Record) -> dict[str, Any]:
    """A table's cells on how a model was trained."""
    training = record.facts["training"] or {}
    cells = {name.capitalize(): training.get(name) for name in ("device", "steps", "epochs", "stopped")}
    epochs, seconds = cells["Epochs"], round(record.facts["training_seconds"])
    return cells | {"Epochs": None if epochs is None else round(float(epochs), 2), "Seconds in all": seconds}


def _markdown(rows: Sequence[dict[str, Any]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    headers = list(dict.fromkeys(name for row in rows for name in row))
    rules = ("---" if any(isinstance(row.get(name), str) for row in rows) else "--:" for name in headers)
    return "\n".join(
        [line(map(_cell, headers)), line(rules), *(line(_cell(row.get(name)) for name in headers) for row in rows)]
    )


def _cell(value: Any) -> str:
    if value is None or value != value:
        return "–"
    if isinstance(value, str):
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(value.split()))
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}" if abs(value) <= 1 else f"{value:,.1f}"
