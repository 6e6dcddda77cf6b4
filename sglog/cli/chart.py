"""Drawing panels of curves into a file, without pyplot and its windows."""

from __future__ import annotations

import io
import itertools
import math
import textwrap
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from sglog.cli import output
from sglog.cli.curves import Line, Panel

Style = dict[str, Any]

_PANEL_WIDTH, _PANEL_HEIGHT, _LEGEND_ROW, _LETTER = 5.0, 3.4, 0.22, 0.085  # inches
_TITLE_LINE, _LABEL_LENGTH = 48, 160
_SETTINGS: Any = {
    "text.usetex": False,  # TeX would run what a tag says
    "axes.formatter.min_exponent": 4,  # 0.06 on a logarithmic scale, not 6 times a power of 10
}
_PATTERNS = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"))  # a lone point shows no dashes


def draw(panels: list[Panel], runs: dict[str, str], path: Path, log_y: bool) -> None:
    """Draw a chart for each panel, in the format of `path`'s suffix.

    `runs` has each run's label for the legend.
    """
    picture = io.BytesIO()  # so that a failure leaves no half of a file
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _figure(panels, runs, log_y).savefig(picture, format=path.suffix[1:].lower(), dpi=150)
    if any("missing from" in str(warning.message) for warning in caught):
        output.print_error("the font lacks some characters; set font.family in your matplotlibrc")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(picture.getvalue())


def _figure(panels: list[Panel], runs: dict[str, str], log_y: bool) -> Figure:
    looks = itertools.product(_PATTERNS, (f"C{number}" for number in range(10)))
    styles = {
        run: {"linestyle": dashes, "marker": marker, "markersize": 4, "color": color}
        for run, ((dashes, marker), color) in zip(runs, itertools.cycle(looks), strict=False)
    }
    columns = len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels)))
    rows, scale = math.ceil(len(panels) / columns), 1.4 if len(panels) == 1 else 1
    entry_width = 0.7 + _LETTER * max(len(_label(label)) for label in runs.values())
    width = max(columns * _PANEL_WIDTH * scale, entry_width)
    legend_columns = min(len(runs), int(width / entry_width))
    legend_height = _LEGEND_ROW * math.ceil(len(runs) / legend_columns) + 0.15
    height = rows * _PANEL_HEIGHT * scale + legend_height

    figure = Figure((width, height))
    figure.set_layout_engine("constrained", rect=(0, 0, 1, 1 - legend_height / height))
    for number, panel in enumerate(panels, 1):
        _draw_panel(figure.add_subplot(rows, columns, number), panel, styles, log_y)
    _draw_legend(figure, styles, runs, legend_columns)
    return figure


def _draw_panel(axes: Axes, panel: Panel, styles: dict[str, Style], log_y: bool) -> None:
    # A chart with nothing above 0 would be empty on a logarithmic scale.
    if log_y and any((line.raw[1] > 0).any() for line in panel.lines):
        axes.set_yscale("log", nonpositive="mask")
        axes.grid(which="minor", axis="y", alpha=0.1)
    for line in panel.lines:
        _draw_line(axes, line, styles[line.run])
    gaps = "   (\u00d7: NaN or infinite)" if any(len(n.not_finite) for n in panel.lines) else ""
    smoothed = " (smoothed)" if panel.lines[0].smoothed else ""
    title = textwrap.fill(_label(panel.tag) + smoothed, _TITLE_LINE)
    axes.set_title(title, parse_math=False, loc="center", fontsize=11)
    axes.set_xlabel(textwrap.fill(_label(panel.axis), _TITLE_LINE) + gaps, parse_math=False)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    left, right = axes.get_xlim()
    if right - left > max(10_000, right / 10):  # else the ticks would all read the same
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_line(axes: Axes, line: Line, style: Style) -> None:
    color = style["color"]
    if line.smoothed:
        axes.plot(*line.raw, color=color, alpha=0.2, linewidth=0.8, zorder=1.8)
    steps, values = line.smoothed or line.raw
    is_gap = np.pad(np.isnan(values), 1, constant_values=True)
    is_alone = is_gap[:-2] & is_gap[2:]  # a point with no neighbour has no line to show it
    axes.plot(steps, values, **style, linewidth=1.4, markevery=is_alone)
    if len(line.not_finite):
        at_the_top: Style = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(line.not_finite, np.ones(len(line.not_finite)), "x", color=color, **at_the_top)


def _draw_legend(
    figure: Figure, styles: dict[str, Style], labels: dict[str, str], columns: int
) -> None:
    # The names go in afterwards, because a legend drops a label that begins with "_".
    handles = [Line2D([], [], **style) for style in styles.values()]
    legend = figure.legend(
        handles, ["run"] * len(handles), loc="upper center", ncols=columns, frameon=False
    )
    for text, run in zip(legend.get_texts(), styles, strict=True):
        text.set(text=_label(labels[run]), parse_math=False)


def _label(text: str) -> str:
    return output.shortened(output.printable(text), _LABEL_LENGTH)
