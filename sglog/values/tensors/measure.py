"""Histograms and norms of many tensors, computed on their device so that only totals leave it.

For a sharded DTensor the totals are combined over the ranks, so every rank must make the same call.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from sglog.distributed import served_device
from sglog.values import binning
from sglog.values.arrays import Array, numpy_view
from sglog.values.binning import Statistics
from sglog.values.edges import Bins, edges_for

_CHUNK_SIZE = 2**22  # elements; bounds the size of the float64 copy


@dataclass
class Values:
    """The elements of a tensor that this rank holds, whether it is dense, sparse or sharded."""

    stored: Tensor
    zeros: int = 0  # how many zeros a sparse tensor leaves out
    scale: float = 1.0  # what to divide the values by, such as GradScaler's scale
    groups: tuple[Any, ...] = ()  # the process groups that hold the other parts

    @classmethod
    def of(cls, tensor: Tensor, scale: float = 1.0) -> Values:
        """Take this rank's part of `tensor`. A complex number counts as two real ones."""
        whole: Any = tensor.detach()
        groups: tuple[Any, ...] = ()
        if hasattr(whole, "placements"):
            if any(placement.is_partial() for placement in whole.placements):
                return cls.of(whole.full_tensor(), scale)
            dims = (dim for dim, placed in enumerate(whole.placements) if not placed.is_replicate())
            groups, whole = tuple(map(whole.device_mesh.get_group, dims)), whole.to_local()
        stored = whole
        if whole.layout != torch.strided:
            stored = (whole.coalesce() if whole.is_sparse else whole).values()
        zeros = whole.numel() - stored.numel()
        if stored.is_complex():
            stored, zeros = torch.view_as_real(stored.resolve_conj()), 2 * zeros
        # MPS has no float64.
        return cls(stored.cpu() if stored.is_mps else stored, zeros, scale, groups)

    def chunks(self) -> Iterator[Tensor]:
        """Yield the stored values as 1-D float64 chunks, divided by `scale`."""
        flat = self.stored.reshape(-1)
        for start in range(0, len(flat), _CHUNK_SIZE):
            chunk = flat[start : start + _CHUNK_SIZE].double()
            yield chunk if self.scale == 1 else chunk / self.scale

    def new(self, numbers: Sequence[float] | Array) -> Tensor:
        """Return `numbers` as a float64 tensor on the same device as the values."""
        on_host = torch.tensor(numbers, dtype=torch.float64, device="cpu")
        return on_host.to(self.stored.device, non_blocking=self.stored.is_cuda)

    def as_array(self) -> Array | None:
        """Return the values as a numpy view, or None unless they are plain float32 on the CPU.

        On a CPU, numpy measures them faster than torch.
        """
        is_plain = not (self.groups or self.zeros) and self.scale == 1
        if is_plain and self.stored.is_cpu and self.stored.dtype == torch.float32:
            return numpy_view(self.stored)
        return None


Histogram = dict[str, Any]
"""The value of a histogram record, as `binning.to_record_value` builds it."""


def norms_and_histograms(
    tensors: Mapping[str, Values], binned: Container[str], bins: int
) -> tuple[dict[str, float], dict[str, Histogram]]:
    """Return each tensor's squared L2 norm, and a histogram of each that `binned` names.

    The histograms equal those that `add_histogram` gives for the same number of `bins`.
    """
    squares: dict[str, float] = {}
    histograms: dict[str, Histogram] = {}
    for name, values in tensors.items():
        if (array := values.as_array()) is None:
            continue
        if name in binned:
            histograms[name] = binning.histogram(array, bins)
        if name in binned and not histograms[name]["non_finite"]:
            squares[name] = histograms[name]["sum_squares"]
        else:
            squares[name] = sum(
                map(binning.sum_of_squares, binning.float64_chunks(array.ravel("K")))
            )

    rest = [name for name in tensors if name not in squares]
    statistics = {}
    for name, (stats, square) in zip(rest, _statistics([tensors[n] for n in rest]), strict=True):
        statistics[name], squares[name] = stats, square
    edges = {n: edges_for(bins, s.min, s.max) for n, s in statistics.items() if n in binned}
    counts = _bin_counts([tensors[name] for name in edges], list(edges.values()))
    for name, own in zip(edges, counts, strict=True):
        histograms[name] = binning.to_record_value(statistics[name], edges[name], own)
    return squares, histograms


def joint_histogram(tensors: Sequence[Tensor], bins: Bins) -> Histogram:
    """Return one histogram of the values of all the tensors. `bins` cannot be a numpy rule."""
    parts = list(map(Values.of, tensors))
    statistics = [stats for stats, _ in _statistics(parts)]
    whole = Statistics(
        count=sum(part.count for part in statistics),
        min=min((part.min for part in statistics if part.count), default=0.0),
        max=max((part.max for part in statistics if part.count), default=0.0),
        sum=sum(part.sum for part in statistics),
        sum_squares=sum(part.sum_squares for part in statistics),
        non_finite=sum(part.non_finite for part in statistics),
    )
    edges = edges_for(bins, whole.min, whole.max)
    return binning.to_record_value(
        whole, edges, np.sum(_bin_counts(parts, [edges] * len(parts)), 0)
    )


def _statistics(tensors: Sequence[Values]) -> list[tuple[Statistics, float]]:
    """Return each tensor's statistics, and its squared norm, which includes non-finite values."""
    parts = [_local_sums_and_extremes(values) for values in tensors]
    sums = _all_reduce_rows(tensors, [part[0] for part in parts], "SUM")
    extremes = _all_reduce_rows(tensors, [part[1] for part in parts], "MAX")
    results = []
    for (size, count, total, squares, norm), (high, negated_low) in zip(
        sums, extremes, strict=True
    ):
        span = (-negated_low, high) if count else (0.0, 0.0)
        results.append((Statistics(int(count), *span, total, squares, int(size - count)), norm))
    return results


def _local_sums_and_extremes(values: Values) -> tuple[Tensor, Tensor]:
    """Return two rows for this rank's part: one to add over the ranks, and one to maximise.

    The first is the size, then the count, sum and sum of squares of the finite values, then the
    squared norm. The second is the finite maximum and the negated finite minimum.
    """
    peak = 0.0 if values.zeros else -math.inf
    start = values.new([values.stored.numel() + values.zeros, values.zeros, 0, 0, 0, peak, peak])
    sums, extremes = start[:5], start[5:]
    for chunk in values.chunks():
        finite = chunk.nan_to_num(0, 0, 0)
        count = (finite == chunk).sum(dtype=torch.float64)
        sums[1:] += torch.stack([count, finite.sum(), finite.dot(finite), chunk.dot(chunk)])
        highest = chunk.nan_to_num(-math.inf, -math.inf, -math.inf).max()
        lowest = chunk.nan_to_num(math.inf, math.inf, math.inf).min()
        extremes = extremes.maximum(torch.stack([highest, -lowest]))
    return sums, extremes


def _bin_counts(tensors: Sequence[Values], edges: Sequence[Array]) -> list[Array]:
    """Return each tensor's counts in its own bins, added over the ranks."""
    width = max(map(len, edges), default=0) + 1
    rows = [_local_counts(values, own, width) for values, own in zip(tensors, edges, strict=True)]
    totals = zip(_all_reduce_rows(tensors, rows, "SUM"), edges, strict=True)
    return [np.array(row[1 : len(own)], np.int64) for row, own in totals]


def _local_counts(values: Values, edges: Array, width: int) -> Tensor:
    """Count the values below the first edge, in each bin, and above the last edge or NaN."""
    limits = np.append(edges[:-1], math.nextafter(edges[-1], math.inf))  # the last bin is closed
    start = np.zeros(width)
    start[np.searchsorted(limits, 0, "right")] = values.zeros
    counts, on_device = values.new(start), values.new(limits)
    for chunk in values.chunks():
        numbers = torch.bucketize(
            chunk.nan_to_num(math.inf, math.inf, -math.inf), on_device, right=True
        )
        counts += torch.bincount(numbers, minlength=width)
    return counts


def _all_reduce_rows(
    tensors: Sequence[Values], rows: Sequence[Tensor], op: str
) -> list[list[float]]:
    """Combine each tensor's row over the ranks that share that tensor, and bring it to the host.

    Rows with the same process groups and device go in one collective and one copy.
    """
    batches = collections.defaultdict(list)
    for number, values in enumerate(tensors):
        batches[values.groups, values.stored.device].append(number)
    results: dict[int, list[float]] = {}
    for (groups, _), numbers in batches.items():
        table = torch.stack([rows[number] for number in numbers])
        for group in groups:
            table = table.to(served_device(table.device, group))  # parameters can be offloaded
            dist.all_reduce(table, getattr(dist.ReduceOp, op), group)
        results.update(zip(numbers, table.tolist(), strict=True))
    return [results[number] for number in range(len(rows))]
