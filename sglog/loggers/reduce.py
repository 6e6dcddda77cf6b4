"""Combining metrics over the ranks of a job."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from sglog._util import read_option, unknown_name_message, with_subject
from sglog.distributed import has_process_group, reduce_numbers
from sglog.values import flatten, to_float, to_tag

_OPS = ("mean", "sum", "min", "max")


def reduce_metrics(
    metrics: Mapping[Any, Any], op: str = "mean", *, weight: Any = None
) -> dict[Any, Any]:
    """The dict with each number combined over all ranks. A collective: every rank must call it.

    `weight` is how many samples stand behind this rank's numbers, for a true mean of uneven
    batches. A rank with weight 0 counts for nothing, whatever its numbers and the `op`.
    """
    if op not in _OPS:
        raise ValueError(unknown_name_message("op", op, _OPS))
    try:
        share = 1.0 if weight is None else to_float(weight)
        if not 0 <= share < math.inf:
            raise ValueError(f"expected a weight from 0 up, got {share}")
        flat = sorted(flatten(metrics).items())
        numbers = {tag: read_option(repr(tag), to_float, value) for tag, value in flat}
    except (TypeError, ValueError) as error:
        raise with_subject("reduce_metrics", error) from None
    if has_process_group():
        numbers = reduce_numbers(numbers, op, share)
    return _nested(metrics, numbers, "")


def _nested(
    metrics: Mapping[Any, Any], numbers: Mapping[str, float], prefix: str
) -> dict[Any, Any]:
    return {
        key: _nested(value, numbers, f"{prefix}{to_tag(key)}/")
        if isinstance(value, Mapping)
        else numbers[prefix + to_tag(key)]
        for key, value in metrics.items()
    }
