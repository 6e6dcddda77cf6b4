"""The histogram kind: binning values once, so that every backend shows the same bins.

`sglog.values.edges` chooses the bins. `sglog.values.binning` counts on the CPU, and
`sglog.values.tensors.measure` on a GPU.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from sglog.values import binning
from sglog.values.arrays import snapshot
from sglog.values.edges import NUMPY_RULES, Bins, to_bins
from sglog.values.foreign import is_array, is_binned, is_tensor, wandb_type
from sglog.values.payload import Deferred, Encoded
from sglog.values.plain import is_collection, to_list


def histogram_payload(values: Any, bins: object = 64) -> Deferred | Encoded:
    """Return the payload for a histogram of an array, or of a list of arrays of any shapes.

    CUDA tensors are binned now, on their device. Other values are snapshotted, and another
    thread bins them. `bins` is a count, edges or the name of a rule.
    """
    checked = to_bins(bins)
    if wandb_type(values) == "Histogram":
        return _encoded(_from_counts(values.histogram, values.bins))
    if is_binned(values):
        return _encoded(_from_counts(*values))
    if is_collection(values) and not (is_array(values) or isinstance(values, range)):
        values = to_list(values)
    has_parts = isinstance(values, list | tuple) and _are_parts(values)
    parts = values if has_parts else [values]
    if (binned := _binned_on_device(parts, checked)) is not None:
        return _encoded(binned)
    array = np.concatenate([snapshot(p).ravel() for p in parts]) if has_parts else snapshot(values)
    return Deferred("histogram", lambda: _encoded(binning.histogram(array, checked)), array.nbytes)


def _are_parts(items: Sequence[Any]) -> bool:
    """Whether the items are arrays, such as a model's parameters, or lists of unlike lengths."""
    if items and isinstance(items[0], list | tuple):
        return any(not isinstance(i, list | tuple) or len(i) != len(items[0]) for i in items)
    return any(hasattr(item, "shape") for item in items[:1])


def _from_counts(counts: object, edges: object) -> dict[str, Any]:
    """Return the record's value for bins that are counted already. Its sums are estimates."""
    heights, limits = snapshot(counts), snapshot(edges).astype(np.float64)
    if heights.ndim != 1 or limits.shape != (heights.size + 1,) or not heights.size:
        raise ValueError(f"expected N counts and N + 1 edges, got {heights.shape}, {limits.shape}")
    if not (np.isfinite(limits).all() and (limits[1:] >= limits[:-1]).all()):
        raise ValueError("expected finite bin edges in rising order")
    if not 0 <= heights.min() <= heights.max() < np.inf:
        raise ValueError("expected counts that are finite and not negative")
    filled, middles = np.flatnonzero(heights), limits[:-1] / 2 + limits[1:] / 2
    low, high = limits[[filled[0], filled[-1] + 1]].tolist() if filled.size else (0.0, 0.0)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = float(heights @ middles), float(heights @ middles**2)
    stats = binning.Statistics(sum(heights.tolist()), low, high, *sums, non_finite=0)
    return binning.to_record_value(stats, limits, heights)


def _binned_on_device(parts: Sequence[Any], bins: Bins) -> dict[str, Any] | None:
    """Bin the parts on their GPU. Returns None if they have to be binned on the CPU instead."""
    if (isinstance(bins, str) and bins in NUMPY_RULES) or not all(map(_is_on_device, parts)):
        return None
    import torch

    from sglog.values.tensors import measure

    with contextlib.suppress(torch.cuda.OutOfMemoryError):  # then bin on the CPU
        return measure.joint_histogram(parts, bins)
    return None


def _is_on_device(value: Any) -> bool:
    """Return whether `value` is an ordinary CUDA tensor.

    Rarer kinds of tensor go through `snapshot`, which converts them or explains why it cannot.
    """
    return (
        is_tensor(value)
        and value.is_cuda
        and type(value).__name__ in ("Tensor", "Parameter")
        and not (value.is_complex() or value.is_quantized or value.is_nested)
    )


def _encoded(binned: dict[str, Any]) -> Encoded:
    outside = binned["count"] - sum(binned["counts"])
    warning = f"has {outside} values outside its bins, which are not drawn"
    return Encoded("histogram", binned, warnings={"bins": warning} if outside else {})
