"""Combining numbers over the ranks of a job, in one collective."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping

from sglog.distributed.collectives import served_device

# Keeps the last reduced tensor alive. If gloo's thread is the last to hold a tensor, freeing it can
# deadlock destroy_process_group.
_last_reduced: list[object] = []


def reduce_numbers(numbers: Mapping[str, float], op: str, weight: float) -> dict[str, float]:
    """Combine each number with those of the other ranks by "mean", "sum", "min" or "max".

    This is a collective, so every rank must call it. `weight` is this rank's weight in a mean. A
    rank of weight 0 is left out, whatever the `op`. Raises ValueError unless every rank passes the
    same `op`, and the same tags in the same order.
    """
    # The checksum is reduced with the numbers, to catch ranks that would add up different metrics.
    checksum = float(zlib.crc32(repr([op, *numbers]).encode()))
    combine = _min_or_max if op in ("min", "max") else _sum_or_mean
    return dict(zip(numbers, combine(list(numbers.values()), op, weight, checksum), strict=True))


def _sum_or_mean(numbers: list[float], op: str, weight: float, checksum: float) -> list[float]:
    factor = weight if op == "mean" else 1.0
    own = [factor * number if weight else 0.0 for number in numbers]
    checksums, ranks, total_weight, *totals = _all_reduce([checksum, 1.0, weight, *own], "SUM")
    _require_same_keys(checksums == checksum * ranks)
    return [
        total if op == "sum" else total / total_weight if total_weight else math.nan
        for total in totals
    ]


def _min_or_max(numbers: list[float], op: str, weight: float, checksum: float) -> list[float]:
    sign = 1 if op == "max" else -1  # one MAX serves both: a minimum is a negated maximum
    # What a maximum does with NaN depends on the backend, so NaN is sent as a separate flag.
    nan_flags = [float(math.isnan(number) and weight > 0) for number in numbers]
    own = [sign * number if weight and not math.isnan(number) else -math.inf for number in numbers]
    head = [checksum, -checksum, weight]
    highest, negated_lowest, max_weight, *rest = _all_reduce([*head, *nan_flags, *own], "MAX")
    _require_same_keys(highest == -negated_lowest)
    pairs = zip(rest[: len(nan_flags)], rest[len(nan_flags) :], strict=True)
    return [math.nan if flag or not max_weight else sign * peak for flag, peak in pairs]


def _all_reduce(numbers: list[float], op: str) -> list[float]:
    import torch
    import torch.distributed as dist

    tensor = torch.tensor(numbers, dtype=torch.float64, device=served_device(torch.device("cpu")))
    dist.all_reduce(tensor, getattr(dist.ReduceOp, op))
    _last_reduced[:] = [tensor]
    return tensor.tolist()


def _require_same_keys(are_same: bool) -> None:
    if not are_same:
        raise ValueError("reduce_metrics: every rank must pass the same keys")
