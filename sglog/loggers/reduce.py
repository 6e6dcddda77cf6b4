"""Combining metrics over the ranks of a job."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sglog._util import read_option, unknown_name_message, with_subject
from sglog.distributed import has_process_group, reduce_numbers
from sglog.values import flatten, to_float, to_tag

if TYPE_CHECKING:
    from sglog.values.types import ScalarLike

_OPS = ("mean", "sum", "min", "max")


def reduce_metrics(
    metrics: Mapping[Any, ScalarLike | Mapping[Any, Any]],
    op: str = "mean",
    *,
    weight: ScalarLike | None = None,
) -> dict[Any, Any]:
    """Combine each number of a dict over all ranks. It is a collective: call it on every rank.

    Args:
        metrics: Numbers, or tensors or arrays with one element. The dict may be nested, and must
            have the same keys on every rank.
        op: "mean", "sum", "min" or "max".
        weight: How many samples stand behind this rank's numbers, for a true mean of uneven
            batches. A rank with weight 0 counts for nothing, whatever its numbers and the `op`.

    Returns:
        A dict of floats with the same keys. With no process group, they are this process's own.

    Raises:
        TypeError, ValueError: A value is not one number, or `op` or `weight` is bad.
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
    """Put the numbers, which are by flat tag, back into the shape of `metrics`."""
    return {
        key: _nested(value, numbers, f"{prefix}{to_tag(key)}/")
        if isinstance(value, Mapping)
        else numbers[prefix + to_tag(key)]
        for key, value in metrics.items()
    }
