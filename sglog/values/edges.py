"""Checking a histogram's `bins` argument, and choosing the edges of the bins from it."""

from __future__ import annotations

import math
import numbers
import sys

import numpy as np

from sglog._util import describe_value, unknown_name_message
from sglog.values.arrays import Array, snapshot

MAX_BINS = 512  # W&B's limit, applied to all so that every backend has the same bins
NUMPY_RULES = ("auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges")
_RULES = (*NUMPY_RULES, "tensorflow")
_LARGEST = sys.float_info.max
_STEP_HINT = "; pass a step as global_step="  # torch's writer takes it in the place of `bins`

Bins = int | str | Array
"""A number of bins, the name of a rule, or the edges themselves."""


def to_bins(bins: object) -> Bins:
    """Check the user's `bins`: a count, a rule's name or rising edges. A count is capped at 512."""
    if isinstance(bins, str):
        if bins not in _RULES:
            raise ValueError(unknown_name_message("rule for bins", bins, _RULES))
        return bins
    if isinstance(bins, numbers.Integral) and not isinstance(bins, bool):
        if bins < 1:
            raise ValueError(f"expected at least 1 bin, got {bins}{_STEP_HINT}")
        return min(int(bins), MAX_BINS)
    try:
        edges = snapshot(bins).astype(np.float64)
    except TypeError:
        edges = np.empty(())
    if edges.ndim != 1:
        message = f"expected bins to be a count, edges or a rule, got {describe_value(bins)}"
        raise TypeError(message + _STEP_HINT)
    if len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise ValueError(f"expected two or more rising bin edges, got {describe_value(bins)}")
    return edges


def edges_for(bins: Bins, low: float, high: float, values: Array | None = None) -> Array:
    """Return the bin edges for finite values that run from `low` to `high`.

    `values` is needed only if `bins` is one of the `NUMPY_RULES`.
    """
    if isinstance(bins, np.ndarray):
        return _without_infinities(bins, low, high)
    if bins == "tensorflow":
        return _exponential_edges(low, high)
    if isinstance(bins, str):
        assert values is not None
        bins = _count_by_rule(values.astype(np.float64), bins, low, high) if low < high else 1
    return _even_edges(low, high, bins)


def _even_edges(low: float, high: float, count: int) -> Array:
    if low == high:
        margin = max(0.5, abs(low) * 1e-6)
        low, high = max(low - margin, -_LARGEST), min(high + margin, _LARGEST)
    if 1e-300 < high - low < math.inf:  # the same as linspace, in a quarter of its time
        edges = np.arange(count + 1.0) * ((high - low) / count) + low
        edges[-1] = high
    elif math.isfinite(high - low):
        edges = np.linspace(low, high, count + 1)
    else:
        edges = np.linspace(low / 2, high / 2, count + 1) * 2
    # Between close values there are fewer floats than edges.
    return edges if (edges[1:] > edges[:-1]).all() else np.unique(edges.clip(low, high))


def _without_infinities(edges: Array, low: float, high: float) -> Array:
    """Replace an infinite first or last edge by a finite one that still covers the values."""
    finite = edges[np.isfinite(edges)]
    first = [min(low, *finite[:1] - 1, high - 1)] if edges[0] == -np.inf else []
    last = [max(high, *finite[-1:] + 1, low + 1)] if edges[-1] == np.inf else []
    return np.concatenate([first, finite, last])


def _count_by_rule(values: Array, rule: str, low: float, high: float) -> int:
    """Return the number of bins that one of numpy's rules chooses, at most `MAX_BINS`."""
    scale = max(abs(low), abs(high))
    unit = (values / scale - low / scale) / (high / scale - low / scale)  # 0 to 1: no overflow
    if rule in ("fd", "auto"):
        # One outlier can make numpy allocate billions of edges for these two.
        lower, upper = np.percentile(unit, [25, 75])
        if 0 < 2 * (upper - lower) / values.size ** (1 / 3) < 1 / MAX_BINS:
            return MAX_BINS
    if rule == "stone":  # it tries every count up to the root of the size
        unit = unit[:: math.ceil(unit.size / 10_000)]
    return min(len(np.histogram_bin_edges(unit, rule)) - 1, MAX_BINS)


def _exponential_edges(low: float, high: float) -> Array:
    """Return TensorFlow's edges, 10% apart from 1e-12 to 1e20, cut to the occupied range."""
    positive = 1e-12 * 1.1 ** np.arange(774)
    edges = np.concatenate([[-_LARGEST], -positive[::-1], [0], positive, [_LARGEST]])
    first = min(int(np.searchsorted(edges, low, "right")) - 1, len(edges) - 2)
    edges[0], edges[-1] = min(low, edges[1] * 1.1), max(high, edges[-2] * 1.1)
    return edges[first : np.searchsorted(edges, high, "right") + 1]
