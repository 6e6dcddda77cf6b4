"""Steps for an evaluation whose trainer has lost count, so that no earlier point is erased."""

from __future__ import annotations

from sglog.loggers import BaseLogger
from sglog.values import DEFAULT_AXIS, Step

AXIS = "evaluation"


class Evaluation:
    """TensorBoard takes a step that goes back for a restart, and drops the points from there on."""

    def __init__(self, logger: BaseLogger) -> None:
        index = logger._session().index()
        self._reached, self._counts = index.last_steps(DEFAULT_AXIS), index.last_steps(AXIS)
        self._offsets: dict[str, int] = {}

    def beside(self, tag: str, step: int | None) -> Step | int | None:
        """A value whose curve has reached its step goes on an axis that counts such values."""
        if step is None or tag not in self._reached or step > self._reached[tag]:
            return step
        self._counts[tag] = self._counts.get(tag, -1) + 1
        return Step(AXIS, self._counts[tag])

    def after(self, tag: str, step: int) -> int:
        """A count of batches that began anew goes on from where its curve ends."""
        return step + self._offsets.setdefault(tag, max(0, self._reached.get(tag, -1) + 1 - step))
