"""What the commands show. Results go to standard output, and everything else to standard error.

Users' text is always wrapped by `plain`, so it is never taken for Rich's markup or a terminal's control codes.
"""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from taxopath.evaluation.names import NAMES

out = Console(highlight=False)
err = Console(stderr=True, highlight=False)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(value: object, style: str = "") -> Text:
    return Text(_CONTROL.sub(" ", str(value)), style)


def say(message: str, label: str = "", style: str = "") -> None:
    """One message on standard error. It is not wrapped, so a file's name or an option can be copied from it."""
    err.print(Text.assemble((label, style), plain(message)), soft_wrap=True)


def print_json(value: Any) -> None:
    sys.stdout.write(json.dumps(value, indent=2) + "\n")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], numeric: Iterable[int] = ()) -> Table:
    """`numeric` lists the columns to align on the right."""
    result, right = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False), set(numeric)
    for place, header in enumerate(headers):
        result.add_column(plain(header), justify="right" if place in right else "left", overflow="fold")
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return result


class LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "Warning: " if record.levelno >= logging.WARNING else "", "yellow")


class Bar:
    """Call it with the share done, or with a count. `status` puts a few words beside it."""

    def __init__(self, update: Callable[..., None] = lambda **changes: None) -> None:
        self._update = update

    def __call__(self, done: float) -> None:
        self._update(completed=done)

    def status(self, words: str) -> None:
        self._update(status=_CONTROL.sub(" ", words))


@contextmanager
def progress(description: str, unit: str | None = "%") -> Iterator[Bar]:
    """A bar on a terminal, for the share done and the time left, or for a count of any other `unit`."""
    if not err.is_terminal:
        yield Bar()
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

    amount = TextColumn({"%": "{task.percentage:3.0f} %", None: ""}.get(unit, f"{{task.completed:,.0f}} {unit}"))
    times = [TimeRemainingColumn(), TextColumn("left")] if unit == "%" else [TimeElapsedColumn()]
    columns = TextColumn(description), BarColumn(), amount, *times, TextColumn("{task.fields[status]}", markup=False)
    with Progress(*columns, console=err, transient=True, redirect_stdout=False) as bar:
        yield Bar(partial(bar.update, bar.add_task(description, total=1 if unit == "%" else None, status="")))


def show_columns(source: str, roles: dict[str, tuple[str, ...]], unused: tuple[str, ...]) -> None:
    from taxopath.errors import listed

    taken = [f"""{role} from {listed((f'"{name}"' for name in names), 5)}""" for role, names in roles.items()]
    say(f"{source}: {', '.join(taken)}.")


def figures_table(figures: dict[str, Any]) -> Table:
    """The result of `Classifier.evaluate`, or a model's validation figures."""
    names = {key: NAMES[key] for key in ("exact", *NAMES) if key in figures}
    parts = [*figures["levels"], figures] if len(figures["levels"]) > 1 else [figures]
    rows = [
        [
            part.get("level", "All"),
            f"{part['rows']:,}",
            *("–" if value is None else f"{value:.3f}" for value in (*map(part.get, names), part["top_k"]["5"])),
        ]
        for part in parts
    ]
    return table(["Level", "Rows", *names.values(), "In top 5"], rows, range(1, len(names) + 3))
