"""Plots as inline SVG. Titles and legends are left to the page, so none of the user's words passes through here."""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import StringIO
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, colors, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999")
_MUTED, _LINE = "#59636e", "#e3e7ec"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "taxopath",  # the same findings give the same page
    "font.size": 9.5,
    "text.color": _MUTED,
    "axes.labelcolor": _MUTED,
    "axes.edgecolor": "#b6bec8",
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": _LINE,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    **{f"{axis}tick.{name}": value for axis in "xy" for name, value in (("color", _MUTED), ("major.size", 0))},
    **{f"{axis}tick.major.pad": 6 for axis in "xy"},
}
#: matplotlib's settings are global, so one plot is drawn at a time.
_DRAWING = threading.Lock()

Values = Sequence[float | None]


class Chart(NamedTuple):
    title: str
    svg: str
    #: The name and colour of each series.
    legend: list[tuple[str, str]]


def bars(title: str, axis: str, names: Sequence[str], series: Mapping[str, Values], *, stacked: bool = False) -> Chart:
    """Shares, side by side or else `stacked` in ever darker shades."""
    shades = [colors.to_hex(shade) for shade in colormaps["Blues"](np.linspace(0.95, 0.35, len(series))[::-1])]
    legend = list(zip(series, shades if stacked and shades[1:] else cycle(COLOURS), strict=False))
    places, width, below = np.arange(len(names)), 0.76 / (1 if stacked else len(series)), np.zeros(len(names))
    with _axes(axis, svg := StringIO()) as axes:
        for number, (name, colour) in enumerate(legend):
            heights, shift = np.array(series[name], float), 0 if stacked else (number - (len(series) - 1) / 2) * width
            drawn = axes.bar(places + shift, np.nan_to_num(heights), 0.92 * width, below, color=colour)
            tops, below = below + heights, below + heights * stacked
            if number == len(series) - 1 if stacked else len(series) * len(names) <= 16:
                axes.bar_label(
                    drawn, ["" if np.isnan(top) else f"{100 * top:.0f}" for top in tops], padding=2, size=8.5
                )
        axes.set_xticks(places, names)
        axes.set_xlim(-0.5 - (spare := max(3 - len(names), 0) / 2), len(names) - 0.5 + spare)
        _in_percent(axes.yaxis)
        axes.set_ylim(0, 1.06 if axes.get_ylim()[1] > 0.6 else max(1.08 * axes.get_ylim()[1], 0.1))
    return Chart(title, _inline(svg), legend if legend[1:] else [])


def against(title: str, axis: str, series: Mapping[str, tuple[Values, Values]], *, diagonal: bool = False) -> Chart:
    """Shares against shares. On the `diagonal` they are equal."""
    legend = list(zip(series, cycle(COLOURS), strict=False))
    with _axes(axis, svg := StringIO()) as axes:
        for (name, colour), marker in zip(legend, cycle("osD^v"), strict=False):
            axes.plot(*np.array(series[name], float), color=colour, marker=marker, markersize=4.5, clip_on=False)
        least = min((value for pair in series.values() for own in pair for value in own if value), default=0)
        axes.set_xlim(start := np.floor(10 * min(least, 0.5)) / 10 if diagonal else 0.47, 1)
        axes.set_ylim(start if diagonal else 0, 1)
        if diagonal:
            axes.plot([start, 1], [start, 1], "--", color="#99a3ae", linewidth=1, zorder=1)
        _in_percent(axes.xaxis)
        _in_percent(axes.yaxis)
    return Chart(title, _inline(svg), legend if legend[1:] else [])


def curves(title: str, points: Sequence[Mapping[str, Any]], measure: str) -> Chart:
    """A `measure` on each level during training, and dashed on the validation rows."""
    legend = list(zip((f"Level {i + 1}" for i in range(len(points[0][measure]))), cycle(COLOURS), strict=False))
    with _axes("Step", svg := StringIO()) as axes:
        for key, line in ((measure, ".-"), (f"valid_{measure}", ".--")):
            values = np.array([point[key] for point in points if key in point], float)
            for (_, colour), own in zip(legend, values.T, strict=False):
                size = 5 if len(points) < 15 else 0
                axes.plot([point["step"] for point in points], own, line, color=colour, linewidth=1.3, markersize=size)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set_xlim(0, 1.03 * points[-1]["step"])
        axes.set_ylim(0, 1 if measure == "accuracy" else None)
        if measure == "accuracy":
            _in_percent(axes.yaxis)
    return Chart(title, _inline(svg), legend)


@contextmanager
def _axes(label: str, svg: StringIO) -> Iterator[Axes]:
    """Plots of one size with the same margins, so that their axes line up on the page."""
    with _DRAWING, style.context(["default", _STYLE]):
        figure = Figure((5.2, 3.1))
        yield figure.add_axes((0.095, 0.16, 0.865, 0.81), xlabel=label)
        figure.savefig(
            svg, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )


def _in_percent(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(PercentFormatter(1, 0, " %"))


def _inline(svg: StringIO) -> str:
    """Without the prologue, the namespaces, which HTML implies, and the ids that every plot would repeat."""
    text = svg.getvalue()
    return re.sub(r' xmlns(:\w+)?="[^"]*"|(?<=<g) id="[^"]*"|\n +(?=<)', "", text[text.index("<svg") :])
