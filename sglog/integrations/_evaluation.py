"""Steps for an evaluation whose trainer has lost count, so that no earlier point is erased."""

from __future__ import annotations

from sglog.integrations.base import Integration
from sglog.values import Step

_AXIS = "evaluation"


class EvaluationSteps:
    """Replaces a step that a curve had already reached when this object was made.

    TensorBoard takes a step that goes back for a restart, and drops the points from there on.
    """

    def __init__(self, integration: Integration) -> None:
        self._reached, self._counts = integration.last_steps(), integration.last_steps(_AXIS)
        self._offsets: dict[str, int] = {}

    def beside_curve(self, tag: str, step: int | None) -> Step | int | None:
        """Return `step`, or if the curve has reached it, the next step on the axis `evaluation`."""
        if step is None or tag not in self._reached or step > self._reached[tag]:
            return step
        self._counts[tag] = self._counts.get(tag, -1) + 1
        return Step(_AXIS, self._counts[tag])

    def after_curve(self, tag: str, step: int) -> int:
        """Shift a count of batches that began anew, so that it goes on where its curve ends."""
        return step + self._offsets.setdefault(tag, max(0, self._reached.get(tag, -1) + 1 - step))
