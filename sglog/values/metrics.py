"""Reading the result of a metric object, such as one of torchmetrics, without a collective."""

from __future__ import annotations

import sys
from typing import Any

from sglog._util import describe_error
from sglog.distributed import has_process_group
from sglog.values.foreign import is_instance


def compute(metric: Any) -> Any:
    """Return a metric's result so far. The metric is not reset.

    Raises ValueError if it fails, and in a distributed job: only the main rank logs, so it would
    wait for the other ranks forever, or give its own share as if that were the whole.
    """
    name = type(metric).__name__
    is_distributed = has_process_group() and sys.modules["torch.distributed"].get_world_size() > 1
    if is_distributed and not _is_meant_for_one_rank(metric):
        raise ValueError(
            f"got the metric {name} in a distributed job; pass its compute(), called on every rank"
        )
    try:
        return metric.compute()
    except (RuntimeError, IndexError) as error:  # as when it has seen no batch
        raise ValueError(f"{name}.compute() failed: {describe_error(error)}") from error


def _is_meant_for_one_rank(metric: Any) -> bool:
    """Whether a metric, and each one within it, was made with `sync_on_compute=False`."""
    parts = metric.modules() if is_instance(metric, "torch.nn", "Module") else [metric]
    settings = [part.sync_on_compute for part in parts if hasattr(part, "sync_on_compute")]
    return bool(settings) and not any(settings)
