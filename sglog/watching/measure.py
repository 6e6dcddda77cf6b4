"""Histograms and norms of many tensors, computed where they lie: only counts leave the device."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from sglog.values.histograms import even_edges

BINS = 64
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
        return torch.tensor(numbers, dtype=torch.float64, device=self.stored.device)


@dataclass
class Summary:
    count: float
    non_finite: float
    sum: float
    sum_squares: float
    squared_norm: float  # NaN or infinite if a value is
    max: float
    negated_min: float


def summarise(tensors: Sequence[Values]) -> list[Summary]:
    parts = [_sums_and_peaks(values) for values in tensors]
    sums = _reduced(tensors, [part[0] for part in parts], "SUM")
    peaks = _reduced(tensors, [part[1] for part in parts], "MAX")
    return [Summary(*added, *peak) for added, peak in zip(sums, peaks, strict=True)]


def _sums_and_peaks(values: Values) -> tuple[Tensor, Tensor]:
    sums = values.new([values.zeros, 0, 0, 0, 0])
    peaks = values.new([0.0 if values.zeros else -math.inf] * 2)
    for chunk in values.chunks():
        count, finite = chunk.isfinite().sum().double(), chunk.nan_to_num(0, 0, 0)
        totals = [count, len(chunk) - count, finite.sum(), finite.dot(finite), chunk.dot(chunk)]
        sums += torch.stack(totals)
        highest = chunk.nan_to_num(-math.inf, -math.inf, -math.inf).max()
        lowest = chunk.nan_to_num(math.inf, math.inf, math.inf).min()
        peaks = peaks.maximum(torch.stack([highest, -lowest]))
    return sums, peaks


def histograms(tensors: Sequence[Values], summaries: Sequence[Summary]) -> list[dict[str, Any]]:
    """The same bins that `add_histogram` would give the whole tensors."""
    ranges = [(-s.negated_min, s.max) if s.count else (0.0, 0.0) for s in summaries]
    edges = [even_edges(low, high, BINS) for low, high in ranges]
    counted = [_counts(values, own) for values, own in zip(tensors, edges, strict=True)]
    counts = _reduced(tensors, counted, "SUM")
    return [
        {
            "edges": own.tolist(),
            "counts": [int(count) for count in row[: len(own) - 1]],
            "count": int(summary.count),
            "non_finite": int(summary.non_finite),
            "min": low,
            "max": high,
            "sum": float(np.nan_to_num(summary.sum)),
            "sum_squares": float(np.nan_to_num(summary.sum_squares)),
        }
        for summary, (low, high), own, row in zip(summaries, ranges, edges, counts, strict=True)
    ]


def _counts(values: Values, edges: Any) -> Tensor:
    counts, inner = values.new([0] * (BINS + 1)), values.new(edges[1:-1])
    for chunk in values.chunks():
        bins = torch.bucketize(chunk, inner, right=True).masked_fill_(~chunk.isfinite(), BINS)
        counts += torch.bincount(bins, minlength=BINS + 1)
    counts[int(np.searchsorted(edges[1:-1], 0, "right"))] += values.zeros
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
            if table.is_cpu and dist.get_backend(group) == "nccl":  # offloaded parameters
                table = table.cuda()
            dist.all_reduce(table, getattr(dist.ReduceOp, op), group)
        results.update(zip(numbers, table.tolist(), strict=True))
    return [results[number] for number in range(len(rows))]
