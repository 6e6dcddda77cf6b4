"""Which curves have gone from finite to NaN or infinite, and the last checkpoint before each."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from sglog.format.records import Record


class Onset(NamedTuple):
    """The point at which a curve that was finite became NaN or infinite."""

    tag: str
    axis: str
    step: int
    value: float
    time: float


@dataclass
class NonFiniteCurves:
    """The part of the index that tracks non-finite curves, and which checkpoints to keep for them.

    "Checkpoint" here means a numbered one, which retention can delete.
    """

    current: dict[str, str | None] = field(default_factory=dict)
    """The tags that are non-finite now, each with its last checkpoint from before, if any."""
    recovered: dict[str, str | None] = field(default_factory=dict)
    """The same for those that are finite again, until the next save."""
    saves: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The axis and step of each checkpoint, in the order of saving."""
    onset_times: dict[str, float] = field(default_factory=dict)
    """When each tag in `current` became non-finite."""

    def add_point(self, point: Onset, previous: float | None) -> bool:
        """Take a curve's new point and its value before. Returns whether the point is an onset."""
        tag = point.tag
        if math.isfinite(point.value):
            if tag in self.current:
                self.recovered[tag] = self.current.pop(tag)
                self.onset_times.pop(tag, None)
            return False
        if previous is None or not math.isfinite(previous):
            return False
        # After a rollback the newest save is still one from the last time that it was non-finite.
        is_relapse = tag in self.recovered
        self.current[tag] = self.recovered.pop(tag) if is_relapse else self._last_before(point)
        self.onset_times[tag] = point.time
        return True

    def _last_before(self, point: Onset) -> str | None:
        """Return the last checkpoint before the point.

        One at the point's own step has the weights that gave it, so it is a last resort.
        """
        earlier = (n for n, at in reversed(self.saves.items()) if at != (point.axis, point.step))
        return next(earlier, next(reversed(self.saves), None))

    def add_save(self, record: Record) -> None:
        """Take the record of any save. That of a background save can follow a later onset."""
        self.remove(name := record.tag)
        if record.meta.get("numbered"):
            self.saves[name] = record.axis, record.step
            later = (tag for tag, time in self.onset_times.items() if record.time < time)
            self.current.update(dict.fromkeys(later, name))
            self.recovered.clear()

    def remove(self, name: str) -> None:
        """Forget a save that was deleted or replaced."""
        self.saves.pop(name, None)
        self.recovered = {tag: kept for tag, kept in self.recovered.items() if kept != name}

    def protected(self) -> set[str]:
        """Return the checkpoints that retention must keep for now."""
        return {name for name in self.current.values() if name is not None}
