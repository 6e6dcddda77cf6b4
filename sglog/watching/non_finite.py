"""Finding the first gradient that is not finite, without making a GPU wait."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor


class BadGradient(NamedTuple):
    """A gradient that is not finite."""

    name: str
    step: int
    was_skipped: bool
    """Whether GradScaler kept it from the weights."""


class NonFiniteGradDetector:
    """Checks the gradients of each step for NaN and infinity, on a GPU asynchronously."""

    def __init__(self) -> None:
        # For each check on a GPU: its step, the names, their largest magnitudes and a CUDA event.
        # One more number follows the magnitudes, which is not 0 if the step was skipped.
        self._pending: collections.deque[tuple[int, list[str], Tensor, Any]] = collections.deque()

    def check(
        self, gradients: Mapping[str, Tensor], step: int, skipped: bool | Tensor
    ) -> BadGradient | None:
        """Return a gradient that is not finite, or None if none is known.

        It does not wait for gradients on a GPU, so a later call may be the one to report them.
        `skipped` says whether GradScaler skips the step, and can be on a GPU too.
        """
        on_gpus: dict[torch.device, dict[str, Tensor]] = collections.defaultdict(dict)
        # Backwards, the way that a NaN spreads, so that the name is near to where it arose.
        for name in reversed(list(gradients)):
            values = _local_values(gradients[name])
            if values.is_cuda and values.numel():
                on_gpus[values.device][name] = values
            elif not math.isfinite(abs(values.sum().item())) and not values.isfinite().all():
                # A sum is much the faster, but can overflow by itself.
                return BadGradient(name, step, bool(skipped))
        for device, named in on_gpus.items():
            peaks = torch.stack(torch._foreach_norm(list(named.values()), math.inf))
            flag = skipped if isinstance(skipped, Tensor) else peaks.new_full([1], skipped)
            copy = torch.cat([peaks, flag.to(device).reshape(1)]).to("cpu", non_blocking=True)
            event = torch.cuda.current_stream(device).record_event()
            self._pending.append((step, list(named), copy, event))
        return self.collect(wait=False)

    def collect(self, wait: bool) -> BadGradient | None:
        """Return the first non-finite gradient that a GPU has reported.

        With `wait`, wait for all pending checks. Without, look only at those that have finished.
        One whose step was taken comes before any whose step was skipped.
        """
        first_skipped = None
        while self._pending and (wait or self._pending[0][3].query()):
            step, names, peaks, event = self._pending.popleft()
            event.synchronize()
            *magnitudes, skipped = peaks.tolist()
            for name, peak in zip(names, magnitudes, strict=True):
                if not math.isfinite(peak):
                    if not skipped:
                        return BadGradient(name, step, False)
                    first_skipped = first_skipped or BadGradient(name, step, True)
        return first_skipped


def _local_values(gradient: Any) -> Tensor:
    """Return the values that this rank stores of a gradient, as a dense tensor."""
    values: Tensor = gradient.to_local() if hasattr(gradient, "placements") else gradient
    if values.layout != torch.strided:
        values = values._values() if values.is_sparse else values.values()
    return values.detach().float() if values.element_size() == 1 else values.detach()
