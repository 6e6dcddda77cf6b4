"""Computing a histogram on the CPU, in float64 and with exactly the counts that numpy gives.

`edges` chooses the bins, and `tensors.measure` does the same counting on a GPU.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from sglog.values.arrays import Array, finite_part
from sglog.values.edges import MAX_BINS, Bins, edges_for

_CHUNK_SIZE = 2**16  # elements; as float64 a chunk stays in the processor's cache
_MAX_SIZE_TO_SORT = 1024  # sorting so few takes less time than choosing a faster way


@dataclass
class Statistics:
    """The summary statistics of a histogram. All but `non_finite` are of the finite values only."""

    count: int
    min: float
    max: float
    sum: float
    sum_squares: float
    non_finite: int


def to_record_value(stats: Statistics, edges: Array, counts: Array) -> dict[str, Any]:
    """Return a histogram as the JSON value of its record: "edges", "counts" and the statistics.

    If there are more than `MAX_BINS` bins, neighbours are merged.
    """
    if len(counts) > MAX_BINS:
        starts = np.arange(0, len(counts), math.ceil(len(counts) / MAX_BINS))
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    return {
        "edges": edges.tolist(),
        "counts": counts.tolist(),
        **vars(stats),
        "sum": _clamp_to_finite(stats.sum),
        "sum_squares": _clamp_to_finite(stats.sum_squares),
    }


def _clamp_to_finite(total: float) -> float:
    return 0.0 if math.isnan(total) else max(-sys.float_info.max, min(total, sys.float_info.max))


def histogram(array: Array, bins: Bins) -> dict[str, Any]:
    """Bin the finite values of an array of any shape, and return the record's value."""
    values, low, high = finite_part(array.ravel("K"))
    stats = Statistics(values.size, low, high, 0.0, 0.0, array.size - values.size)
    with np.errstate(all="ignore"):
        edges = edges_for(bins, low, high, values)
        counts = np.zeros(len(edges) - 1, np.int64)
        count = _fastest_way_to_count(edges, low, high, values)
        for chunk in float64_chunks(values):
            stats.sum += float(np.einsum("i->", chunk))
            stats.sum_squares += sum_of_squares(chunk)
            counts += count(chunk, edges)
    return to_record_value(stats, edges, counts)


def float64_chunks(flat: Array) -> Iterator[Array]:
    """Yield a 1-D array in consecutive chunks, each a float64 copy that may be overwritten."""
    for start in range(0, flat.size, _CHUNK_SIZE):
        yield flat[start : start + _CHUNK_SIZE].astype(np.float64)


def sum_of_squares(chunk: Array) -> float:
    """Return the sum of the squares of a 1-D array, using this thread only."""
    return float(np.einsum("i,i", chunk, chunk))  # `dot` would wake BLAS's threads


def _fastest_way_to_count(
    edges: Array, low: float, high: float, values: Array
) -> Callable[[Array, Array], Array]:
    """Return the fastest function `count(chunk, edges)` that is exact for these values."""
    first, last, bins = edges[0], edges[-1], len(edges) - 1
    is_spanned = -3e38 < first <= low <= high <= last < 3e38 and last - first > 1e-300
    if is_spanned and values.size > _MAX_SIZE_TO_SORT:
        if np.can_cast(values.dtype, np.float32) and _arithmetic_is_exact(edges):
            return _count_by_arithmetic
        if np.array_equal(edges, np.linspace(first, last, bins + 1)):
            return lambda chunk, _: np.histogram(chunk, bins, (first, last))[0]
    return _count_by_sorting


def _count_by_sorting(chunk: Array, edges: Array) -> Array:
    chunk.sort()
    below: Array = chunk.searchsorted(edges)
    below[-1] = chunk.searchsorted(edges[-1], "right")  # the last bin includes its upper edge
    return below[1:] - below[:-1]


def _count_by_arithmetic(chunk: Array, edges: Array) -> Array:
    if len(edges) <= 256 and len(chunk) > _MAX_SIZE_TO_SORT:
        counts = _count_bytes(_bin_numbers(chunk, edges, np.uint8), len(edges))
    else:
        counts = np.bincount(_bin_numbers(chunk, edges, np.intp), minlength=len(edges))
    counts[-2] += counts[-1]  # the last bin includes its upper edge
    return counts[:-1]


def _count_bytes(numbers: Array, size: int) -> Array:
    """Return how often each number below `size` occurs in a uint8 array, faster than `bincount`.

    Pillow counts them as the four channels of an image, so that a run of equal numbers does not
    keep one counter busy.
    """
    pixels = len(numbers) // 4
    by_channel = Image.frombuffer("RGBA", (pixels, 1), numbers, "raw", "RGBA", 0, 1).histogram()
    counts = np.bincount(numbers[4 * pixels :], minlength=size)
    counts += np.sum([by_channel[start : start + size] for start in range(0, 1024, 256)], 0)
    return counts


def _bin_numbers(chunk: Array, edges: Array, dtype: type) -> Array:
    """Return the index of each value's bin, assuming equal widths. Overwrites `chunk`."""
    chunk -= edges[0]
    chunk *= (len(edges) - 1) / (edges[-1] - edges[0]) * (1 + 2**-50)  # an edge rounds upwards
    return chunk.astype(dtype)


def _arithmetic_is_exact(edges: Array) -> bool:
    """Return whether `_bin_numbers` puts every float32 into the right bin.

    Rounding keeps the order, so it is enough to try the two float32 around each edge.
    """
    inner = edges[1:-1]
    above = inner.astype(np.float32)
    np.nextafter(above, np.float32(np.inf), out=above, where=above < inner)
    around = np.array([np.nextafter(above, np.float32(-np.inf)), above], np.float64)
    found, expected = _bin_numbers(around, edges, np.intp), np.arange(1, len(edges) - 1)
    return bool(((found[0] < expected) & (found[1] >= expected)).all())
