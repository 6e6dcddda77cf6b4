"""Reducing a curve of any length to the few points that a chart can show."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sglog.reading.results import Scalars

Points = tuple[NDArray[np.int64], NDArray[np.float64]]

_BUCKETS = 2000  # more than a chart has pixels across
_GAP_MARKERS = 40  # as many as fit side by side
_LARGEST = 1e150  # matplotlib overflows when it scales values near the float64 limit


@dataclass
class Line:
    """One run's curve of one tag, ready to draw."""

    run: str
    tag: str
    axis: str
    raw: Points
    smoothed: Points | None
    not_finite: NDArray[np.int64]
    """The steps at which to draw a marker for a NaN or an infinity. The points have a gap there."""


@dataclass
class Panel:
    """One chart: the lines of all runs for one tag on one axis."""

    tag: str
    axis: str
    lines: list[Line]


def line_of(run: str, curve: Scalars, weight: float) -> Line:
    """Return a curve as a line, with a smoothed copy unless the smoothing `weight` is 0."""
    values = np.where(np.abs(curve.values) < _LARGEST, curve.values, np.nan)
    raw = thinned(curve.steps, values)
    smooth = thinned(curve.steps, smoothed(values, weight)) if weight else None
    gaps = curve.steps[np.isnan(values)]
    spacing = (int(curve.steps[-1]) - int(curve.steps[0])) // _GAP_MARKERS + 1
    _, first_of_each = np.unique(gaps // spacing, return_index=True)
    return Line(run, curve.tag, curve.axis, raw, smooth, gaps[first_of_each])


def smoothed(values: NDArray[np.float64], weight: float) -> NDArray[np.float64]:
    """Return TensorBoard's moving average: exponential, not biased to 0, and skipping NaN."""
    is_finite, result = np.isfinite(values), values.copy()
    numbers = values[is_finite]
    sums = itertools.accumulate(numbers.data, lambda total, number: total * weight + number)
    weights = (1 - weight ** np.arange(1, len(numbers) + 1)) / (1 - weight)
    result[is_finite] = np.fromiter(sums, np.float64, len(numbers)) / weights
    return result


def thinned(steps: NDArray[np.int64], values: NDArray[np.float64]) -> Points:
    """Keep only the lowest and the highest point of each stretch, so that no spike is lost."""
    size = len(steps) // _BUCKETS
    if size <= 2:
        return steps, values
    stretches = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    is_gap, starts = np.isnan(stretches), np.arange(0, len(values), size)
    lowest = starts + np.where(is_gap, np.inf, stretches).argmin(axis=1)
    highest = starts + np.where(is_gap, -np.inf, stretches).argmax(axis=1)
    kept = np.unique(np.concatenate([[0], lowest, highest, [len(values) - 1]]))
    return steps[kept], values[kept]
