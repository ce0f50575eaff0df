"""The kinds of plot that the reports use. None touches matplotlib's global state."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.ticker import MaxNLocator

from taxopath.evaluation.report.charts import COLOURS

_SMALL = 8


def bars(names: Sequence[str], panels: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """A bar for each name in each panel. A panel's series are shares, stacked."""
    figure, [row] = _panels(1, len(panels), 0.9 + 0.26 * len(names), sharey=True)
    for axes, (title, series) in zip(row, panels.items(), strict=True):
        left = np.zeros(len(names))
        for colour, (label, shares) in zip((*COLOURS[:3], "#BBBBBB"), series.items(), strict=False):
            drawn = axes.barh(names, shares, 0.72, left, color=colour, label=label)
            left = left + shares
            if len(series) == 1:
                axes.bar_label(drawn, fmt="%.3f", padding=3, fontsize=_SMALL)
            else:
                numbers = [f"{share:.0%}" if share >= 0.04 else "" for share in shares]
                ink = "white" if colour in COLOURS[::2] else "black"
                axes.bar_label(drawn, numbers, label_type="center", fontsize=_SMALL, color=ink)
        axes.set_xlim(0, 1.14 * max(left.max(), 0.01) if len(series) == 1 else 1)
        axes.set_title(title, fontsize=10, loc="left")
        axes.tick_params(left=False)
        if len(series) > 1:
            _legend(figure, axes)
    row[0].set_ylim(len(names) - 0.4, -0.6)
    return figure


def heat_maps(rows: Sequence[str], columns: Sequence[str], panels: Sequence[Mapping[str, np.ndarray]]) -> Figure:
    """A grid of titled (rows, columns) arrays of shares."""
    figure, grid = _panels(len(panels), len(panels[0]), len(panels) * (0.6 + 0.3 * len(rows)), sharey=True)
    for line, own in zip(grid, panels, strict=True):
        for axes, (title, shares) in zip(line, own.items(), strict=True):
            axes.imshow(shares, cmap="Reds", vmin=0, vmax=1.15, aspect="auto")
            axes.set_xticks(range(len(columns)), columns)
            axes.set_yticks(range(len(rows)), rows)
            axes.set_title(title, fontsize=10, loc="left")
            axes.spines[:].set_visible(False)
            axes.tick_params(length=0)
            for (y, x), share in np.ndenumerate(shares):
                ink = "white" if share > 0.62 else "black"
                axes.text(x, y, f"{share:.3f}", ha="center", va="center", fontsize=_SMALL, color=ink)
    return figure


def sweeps(values: Sequence[int], panels: Mapping[str, Mapping[str, np.ndarray]], noise: Mapping[str, float]) -> Figure:
    """A column for each setting and a row for each measure, in a band as wide as the measure's `noise` either way."""
    figure, grid = _panels(len(noise), len(panels), 1.8 * len(noise), sharex=True, sharey="row")
    for line, colour, (measure, spread) in zip(grid, COLOURS, noise.items(), strict=False):
        line[0].set_ylabel(measure, fontsize=9)
        for axes, series in zip(line, panels.values(), strict=True):
            places, heights = np.arange(len(values)), series[measure]
            axes.fill_between(places, heights - spread, heights + spread, color=colour, alpha=0.15, linewidth=0)
            axes.plot(places, heights, "o-", color=colour, markersize=4)
            axes.set_xticks(places, list(map(str, values)))
            axes.grid(axis="y", color="#EEEEEE")
    for axes, title in zip(grid[0], panels, strict=True):
        axes.set_title(title, fontsize=10, loc="left")
    return figure


def curves(panels: Sequence[Mapping[str, Sequence[tuple[np.ndarray, np.ndarray]]]]) -> Figure:
    """A grid of titled panels. For each level a panel has (points, 2) steps and values in training and validation."""
    figure, grid = _panels(len(panels), len(panels[0]), 0.4 + 2.2 * len(panels))
    for line, own in zip(grid, panels, strict=True):
        for axes, (title, levels) in zip(line, own.items(), strict=True):
            for level, (training, validation) in enumerate(levels):
                colour = COLOURS[level % len(COLOURS)]
                axes.plot(*training.T, color=colour, linewidth=1.4, label=f"Level {level + 1}")
                axes.plot(*validation.T, ".--", color=colour, linewidth=0.8, markersize=3)
            axes.plot([], [], ".--", color="#555555", linewidth=0.8, markersize=3, label="On validation rows")
            axes.set_title(title, fontsize=10, loc="left")
            axes.set_xlabel("Step", fontsize=_SMALL)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.grid(axis="y", color="#EEEEEE")
    _legend(figure, grid[0][0])
    return figure


def token_weights(panels: Sequence[tuple[str, Sequence[str], np.ndarray]]) -> Figure:
    """A heading, tokens and their weights for each panel. The words are the user's, so none is taken for a formula."""
    chinese = sorted(name for name in get_font_names() if re.search("CJK|Hei|PingFang", name))[:1]
    style: dict[str, Any] = {"parse_math": False, "fontfamily": ["DejaVu Sans", *chinese]}
    figure, grid = _panels(len(panels), 1, 1.45 * len(panels), sharey=True)
    for [axes], (heading, tokens, weights) in zip(grid, panels, strict=True):
        colours = np.where(weights == weights.max(initial=0), COLOURS[1], COLOURS[0])
        axes.bar(range(len(tokens)), weights, 0.72, color=colours)
        crowded = len(tokens) * (max(map(len, tokens), default=0) + 1) > 150
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        axes.set_xticks(range(len(tokens)), [token[:24] for token in tokens], **style, **slant)
        axes.set_title(heading if len(heading) <= 110 else f"{heading[:109]}…", fontsize=9, loc="left", **style)
        axes.tick_params(bottom=False)
    return figure


def _panels(n_rows: int, n_columns: int, height: float, **sharing: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure((8, height), dpi=110, layout="constrained")
    grid = figure.subplots(n_rows, n_columns, squeeze=False, **sharing)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color("#999999")
        axes.tick_params(labelsize=_SMALL, color="#999999")
    return figure, grid


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False, fontsize=_SMALL
    )
