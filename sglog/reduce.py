"""Combining metrics over the ranks of a job."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from typing import Any

from sglog.errors import about, unknown
from sglog.options import read
from sglog.ranks import has_process_group
from sglog.values.scalars import to_float
from sglog.values.text import flatten, to_tag

_OPS = ("mean", "sum", "min", "max")
# If gloo's thread is the last to hold a tensor, freeing it can deadlock destroy_process_group.
_last_reduced: list[object] = []


def reduce_metrics(
    metrics: Mapping[Any, Any], op: str = "mean", *, weight: Any = None
) -> dict[Any, Any]:
    """The dict with each number combined over all ranks. A collective: every rank must call it.

    `weight` is how many samples stand behind this rank's numbers, for a true mean of uneven
    batches. A rank with weight 0 counts for nothing, whatever its numbers and the `op`.
    """
    if op not in _OPS:
        raise ValueError(unknown("op", op, _OPS))
    try:
        share = 1.0 if weight is None else to_float(weight)
        if not 0 <= share < math.inf:
            raise ValueError(f"expected a weight from 0 up, got {share}")
        flat = sorted(flatten(metrics).items())
        numbers = {tag: read(repr(tag), to_float, value) for tag, value in flat}
    except (TypeError, ValueError) as error:
        raise about("reduce_metrics", error) from None
    if has_process_group():
        # It travels with the numbers, to catch ranks that would add up different metrics.
        checksum = float(zlib.crc32(repr([op, *numbers]).encode()))
        combine = _extremes if op in ("min", "max") else _totals
        combined = combine(list(numbers.values()), op, share, checksum)
        numbers = dict(zip(numbers, combined, strict=True))
    return _nested(metrics, numbers, "")


def _totals(numbers: list[float], op: str, share: float, checksum: float) -> list[float]:
    factor = share if op == "mean" else 1.0
    own = [factor * number if share else 0.0 for number in numbers]
    checksums, ranks, shares, *totals = _all_reduce([checksum, 1.0, share, *own], "SUM")
    _require_same_keys(checksums == checksum * ranks)
    return [total if op == "sum" else total / shares if shares else math.nan for total in totals]


def _extremes(numbers: list[float], op: str, share: float, checksum: float) -> list[float]:
    sign = 1 if op == "max" else -1
    # What a maximum does with NaN depends on the backend, so that goes as a flag.
    flags = [float(math.isnan(number) and share > 0) for number in numbers]
    own = [sign * number if share and not math.isnan(number) else -math.inf for number in numbers]
    head = [checksum, -checksum, share]
    highest, negated_lowest, any_share, *rest = _all_reduce([*head, *flags, *own], "MAX")
    _require_same_keys(highest == -negated_lowest)
    pairs = zip(rest[: len(flags)], rest[len(flags) :], strict=True)
    return [math.nan if flag or not any_share else sign * peak for flag, peak in pairs]


def _all_reduce(numbers: list[float], op: str) -> list[float]:
    import torch
    import torch.distributed as dist

    from sglog.values.collectives import served_device

    tensor = torch.tensor(numbers, dtype=torch.float64, device=served_device(torch.device("cpu")))
    dist.all_reduce(tensor, getattr(dist.ReduceOp, op))
    _last_reduced[:] = [tensor]
    return tensor.tolist()


def _require_same_keys(are_same: bool) -> None:
    if not are_same:
        raise ValueError("reduce_metrics: every rank must pass the same keys")


def _nested(
    metrics: Mapping[Any, Any], numbers: Mapping[str, float], prefix: str
) -> dict[Any, Any]:
    return {
        key: _nested(value, numbers, f"{prefix}{to_tag(key)}/")
        if isinstance(value, Mapping)
        else numbers[prefix + to_tag(key)]
        for key, value in metrics.items()
    }
