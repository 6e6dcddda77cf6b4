"""Pictures of the charts that `wandb.plot` makes, for the backends that are not W&B."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sglog.values.charts.confusion_matrix import draw_confusion_matrix
from sglog.values.payload import Encoded

_WIDTH, _HEIGHT, _DPI = 640, 480, 100
_MOST_IN_LEGEND, _MOST_LINES, _MOST_BARS, _MOST_CLASSES = 12, 200, 100, 2000

Columns = Mapping[str, list[Any]]
"""The cells of a chart's table, by the name of the field that shows them, such as "x"."""


def draw_preset(chart: Mapping[str, Any], table: Mapping[str, Any]) -> Encoded | None:
    """Return a chart as the image kind, or None if its preset or its data cannot be drawn."""
    places = {name: place for place, name in enumerate(table["columns"])}
    fields = {field: str(name) for field, name in chart["fields"].items() if str(name) in places}
    columns = {field: [row[places[n]] for row in table["rows"]] for field, n in fields.items()}
    name = chart["preset"].rpartition("/")[0]  # without its version
    try:
        if name == "wandb/confusion_matrix":
            return _confusion_matrix(columns)
        figure = Figure((_WIDTH / _DPI, _HEIGHT / _DPI), _DPI, layout="constrained")
        draw, x, y = _PRESETS[name]
        draw(axes := figure.subplots(), columns, x, y)
        labels = chart["labels"]
        axes.set_title(_literal(labels.get("title", "")))
        axes.set_xlabel(_literal(labels.get("x-axis-title", labels.get("xname", fields[x]))))
        if name != "wandb/lineseries":  # whose column has a made-up name
            axes.set_ylabel(_literal(labels.get("y-axis-title", fields.get(y, "count"))))
        figure.savefig(file := io.BytesIO(), format="png", dpi=_DPI, bbox_inches=figure.bbox_inches)
    except (KeyError, TypeError, ValueError):  # such as words where numbers belong
        return None
    meta = {"height": _HEIGHT, "width": _WIDTH}
    return Encoded("image", data=file.getvalue(), suffix=".png", meta=meta)


def _literal(text: object) -> str:
    """Keep matplotlib from reading a user's text as a formula."""
    return str(text).replace("$", r"\$")


def _coordinates(cells: list[Any]) -> list[Any]:
    """Return cells as numbers, or as the names of a few categories."""
    try:
        return [math.nan if cell is None else float(cell) for cell in cells]
    except ValueError:
        if len(set(cells)) > _MOST_BARS:
            raise
        return list(map(_literal, cells))


def _lines(axes: Axes, columns: Columns, x: str, y: str) -> None:
    xs, ys = _coordinates(columns[x]), _coordinates(columns[y])
    keys = next((columns[key] for key in ("stroke", "lineKey", "class") if key in columns), None)
    series: dict[object, list[tuple[Any, Any]]] = {}
    for key, *point in zip(keys or [""] * len(xs), xs, ys, strict=True):
        series.setdefault(key, []).append((point[0], point[1]))
    if len(series) > _MOST_LINES:
        raise ValueError("too many lines")
    lines = [axes.plot(*zip(*points, strict=True))[0] for points in series.values()]
    if keys and len(lines) <= _MOST_IN_LEGEND:
        axes.legend(lines, list(map(_literal, series)), loc="best" if len(xs) < 10_000 else 1)


def _scatter(axes: Axes, columns: Columns, x: str, y: str) -> None:
    axes.plot(_coordinates(columns[x]), _coordinates(columns[y]), ".")


def _bars(axes: Axes, columns: Columns, x: str, y: str) -> None:
    if len(places := range(len(columns[y]))) > _MOST_BARS:
        raise ValueError("too many bars")
    axes.barh(places, np.array(columns[x], float))
    axes.set_yticks(places, list(map(_literal, columns[y])))
    axes.invert_yaxis()


def _histogram(axes: Axes, columns: Columns, x: str, y: str) -> None:
    values = np.array(columns[x], float)
    axes.hist(values[np.isfinite(values)], 30)


def _confusion_matrix(columns: Columns) -> Encoded:
    names = list(dict.fromkeys([*columns["Actual"], *columns["Predicted"]]))
    if not 0 < len(names) <= _MOST_CLASSES:
        raise ValueError("too many classes")
    ids, counts = {name: n for n, name in enumerate(names)}, np.zeros((len(names),) * 2, np.int64)
    cells = zip(columns["Actual"], columns["Predicted"], columns["nPredictions"], strict=True)
    for actual, predicted, count in cells:
        counts[ids[actual], ids[predicted]] += int(count)
    return draw_confusion_matrix(counts, list(map(str, names))).encode("image")


# How each preset is drawn, and the fields on its horizontal and its vertical axis.
_PRESETS: dict[str, tuple[Callable[[Axes, Columns, str, str], None], str, str]] = {
    "wandb/line": (_lines, "x", "y"),
    "wandb/lineseries": (_lines, "step", "lineVal"),
    "wandb/area-under-curve": (_lines, "x", "y"),
    "wandb/scatter": (_scatter, "x", "y"),
    "wandb/bar": (_bars, "value", "label"),
    "wandb/histogram": (_histogram, "value", ""),
}
