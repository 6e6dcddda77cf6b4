"""Finding the first gradient that is not finite, without making a GPU wait."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor


class NonFiniteGradDetector:
    """Checks the gradients of each step for NaN and infinity, on a GPU asynchronously."""

    def __init__(self) -> None:
        # For each check on a GPU: its step, the names, their largest magnitudes and a CUDA event.
        self._pending: collections.deque[tuple[int, list[str], Tensor, Any]] = collections.deque()

    def check(self, gradients: Mapping[str, Tensor], step: int) -> tuple[str, int] | None:
        """Return the name and step of a gradient that is not finite, or None if none is known.

        It does not wait for gradients on a GPU, so a later call may be the one to report them.
        """
        on_gpus: dict[torch.device, dict[str, Tensor]] = collections.defaultdict(dict)
        # Backwards, the way that a NaN spreads, so that the name is near to where it arose.
        for name in reversed(list(gradients)):
            values = _local_values(gradients[name])
            if values.is_cuda and values.numel():
                on_gpus[values.device][name] = values
            elif not math.isfinite(abs(values.sum().item())) and not values.isfinite().all():
                return name, step  # a sum is much the faster, but can overflow by itself
        for device, named in on_gpus.items():
            peaks = torch.stack(torch._foreach_norm(list(named.values()), math.inf))
            copy = peaks.to("cpu", non_blocking=True)
            event = torch.cuda.current_stream(device).record_event()
            self._pending.append((step, list(named), copy, event))
        return self.collect(wait=False)

    def collect(self, wait: bool) -> tuple[str, int] | None:
        """Return the name and step of the first non-finite gradient that a GPU has reported.

        With `wait`, wait for all pending checks. Without, look only at those that have finished.
        """
        while self._pending and (wait or self._pending[0][3].query()):
            step, names, peaks, event = self._pending.popleft()
            event.synchronize()
            for name, peak in zip(names, peaks.tolist(), strict=True):
                if not math.isfinite(peak):
                    return name, step
        return None


def _local_values(gradient: Any) -> Tensor:
    """Return the values that this rank stores of a gradient, as a dense tensor."""
    values: Tensor = gradient.to_local() if hasattr(gradient, "placements") else gradient
    if values.layout != torch.strided:
        values = values._values() if values.is_sparse else values.values()
    return values.detach().float() if values.element_size() == 1 else values.detach()
