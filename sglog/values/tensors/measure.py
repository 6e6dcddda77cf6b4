"""Histograms and norms of many tensors, computed where they lie: only counts leave the device."""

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
from sglog.values.arrays import Array, view_of
from sglog.values.binning import Summary
from sglog.values.edges import Bins, edges_for

_CHUNK = 2**22  # bounds the float64 copy


@dataclass
class Values:
    """This rank's part of a tensor."""

    stored: Tensor
    zeros: int = 0  # those that a sparse tensor leaves out
    scale: float = 1.0
    groups: tuple[Any, ...] = ()  # the process groups that hold the other parts

    @classmethod
    def of(cls, tensor: Tensor, scale: float = 1.0) -> Values:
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
        return cls(stored.cpu() if stored.is_mps else stored, zeros, scale, groups)  # no float64

    def chunks(self) -> Iterator[Tensor]:
        flat = self.stored.reshape(-1)
        for start in range(0, len(flat), _CHUNK):
            chunk = flat[start : start + _CHUNK].double()
            yield chunk if self.scale == 1 else chunk / self.scale

    def new(self, numbers: Any) -> Tensor:
        on_host = torch.tensor(numbers, dtype=torch.float64, device="cpu")
        return on_host.to(self.stored.device, non_blocking=self.stored.is_cuda)

    def as_array(self) -> Array | None:
        """All the values without a copy, if numpy can see them: on a CPU it is the faster."""
        is_plain = not (self.groups or self.zeros) and self.scale == 1
        if is_plain and self.stored.is_cpu and self.stored.dtype == torch.float32:
            return view_of(self.stored)
        return None


Histogram = dict[str, Any]


def norms_and_histograms(
    tensors: Mapping[str, Values], binned: Container[str], bins: int
) -> tuple[dict[str, float], dict[str, Histogram]]:
    """Each tensor's squared norm, and for those in `binned` what `add_histogram` would give."""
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
            squares[name] = sum(map(binning.sum_of_squares, binning.pieces(array.ravel("K"))))

    rest = [name for name in tensors if name not in squares]
    summaries = {}
    for name, (summary, square) in zip(rest, _summarise([tensors[n] for n in rest]), strict=True):
        summaries[name], squares[name] = summary, square
    edges = {n: edges_for(bins, s.min, s.max) for n, s in summaries.items() if n in binned}
    counts = _count([tensors[name] for name in edges], list(edges.values()))
    for name, own in zip(edges, counts, strict=True):
        histograms[name] = binning.to_record_value(summaries[name], edges[name], own)
    return squares, histograms


def joint_histogram(tensors: Sequence[Tensor], bins: Bins) -> Histogram:
    parts = list(map(Values.of, tensors))
    summaries = [summary for summary, _ in _summarise(parts)]
    whole = Summary(
        count=sum(part.count for part in summaries),
        min=min((part.min for part in summaries if part.count), default=0.0),
        max=max((part.max for part in summaries if part.count), default=0.0),
        sum=sum(part.sum for part in summaries),
        sum_squares=sum(part.sum_squares for part in summaries),
        non_finite=sum(part.non_finite for part in summaries),
    )
    edges = edges_for(bins, whole.min, whole.max)
    return binning.to_record_value(whole, edges, np.sum(_count(parts, [edges] * len(parts)), 0))


def _summarise(tensors: Sequence[Values]) -> list[tuple[Summary, float]]:
    """With each the squared norm, which is NaN or infinite if a value is."""
    parts = [_sums_and_peaks(values) for values in tensors]
    sums = _reduced(tensors, [part[0] for part in parts], "SUM")
    peaks = _reduced(tensors, [part[1] for part in parts], "MAX")
    results = []
    for (size, count, total, squares, norm), (high, negated_low) in zip(sums, peaks, strict=True):
        span = (-negated_low, high) if count else (0.0, 0.0)
        results.append((Summary(int(count), *span, total, squares, int(size - count)), norm))
    return results


def _sums_and_peaks(values: Values) -> tuple[Tensor, Tensor]:
    peak = 0.0 if values.zeros else -math.inf
    start = values.new([values.stored.numel() + values.zeros, values.zeros, 0, 0, 0, peak, peak])
    sums, peaks = start[:5], start[5:]
    for chunk in values.chunks():
        finite = chunk.nan_to_num(0, 0, 0)
        count = (finite == chunk).sum(dtype=torch.float64)
        sums[1:] += torch.stack([count, finite.sum(), finite.dot(finite), chunk.dot(chunk)])
        highest = chunk.nan_to_num(-math.inf, -math.inf, -math.inf).max()
        lowest = chunk.nan_to_num(math.inf, math.inf, math.inf).min()
        peaks = peaks.maximum(torch.stack([highest, -lowest]))
    return sums, peaks


def _count(tensors: Sequence[Values], edges: Sequence[Array]) -> list[Array]:
    width = max(map(len, edges), default=0) + 1
    rows = [_counts(values, own, width) for values, own in zip(tensors, edges, strict=True)]
    totals = zip(_reduced(tensors, rows, "SUM"), edges, strict=True)
    return [np.array(row[1 : len(own)], np.int64) for row, own in totals]


def _counts(values: Values, edges: Array, width: int) -> Tensor:
    """The counts below the first edge, in each bin, and from the last edge up or NaN."""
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


def _reduced(tensors: Sequence[Values], rows: Sequence[Tensor], op: str) -> list[list[float]]:
    """Each row, combined over its tensor's ranks. Rows that can travel together do."""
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
