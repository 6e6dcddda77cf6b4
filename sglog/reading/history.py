"""What a run has logged, as the readers of records and of event files collect it."""

from __future__ import annotations

import functools
import itertools
import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sglog.reading.outcome import Outcome

_NO_OUTCOME = Outcome()
# Packing checks a point's types and stores it in 24 bytes, in one call.
pack_point = struct.Struct("=qdd").pack
POINT = np.dtype([("step", "=i8"), ("time", "=f8"), ("value", "=f8")])


def surviving(steps: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return a mask of the points that no later one superseded by going back to or past them."""
    lowest_from_here = np.minimum.accumulate(steps[::-1])[::-1]
    return np.append(steps[:-1] < lowest_from_here[1:], True)


@dataclass
class Series:
    """The values of one tag and kind on one axis, in the order of logging."""

    name: str
    kind: str
    tag: str
    axis: str
    packed: bytearray = field(default_factory=bytearray)
    """A `pack_point(step, time, value)` for each point. Only a scalar's value means anything."""
    lines: list[bytes] = field(default_factory=list)
    """Each point's record as JSON, unless it is a scalar. Parsed, it takes far more memory."""

    @property
    def points(self) -> NDArray[np.void]:
        """A view of `packed` with the fields "step", "time" and "value", of shape (N,)."""
        return np.frombuffer(self.packed, POINT)

    @functools.cached_property
    def kept(self) -> NDArray[np.bool_]:
        """A mask of the points that are not superseded."""
        return surviving(self.points["step"])

    @functools.cached_property
    def lines_by_step(self) -> dict[int, bytes]:
        """The `lines` of the points that are kept, by step."""
        pairs = zip(self.points["step"].tolist(), self.lines, strict=True)
        return dict(itertools.compress(pairs, self.kept))

    def keep_last(self, count: int) -> None:
        """Drop all `lines`, and all but the last so many points that are kept. More may follow."""
        self.packed[:] = self.points[self.kept][-count:].tobytes()
        self.lines.clear()
        del self.kept


@dataclass
class History:
    """The configs, series and checkpoint records that have been read from a run."""

    configs: dict[str, dict[str, Any]] = field(default_factory=dict)
    series: dict[str, Series] = field(default_factory=dict)
    """Each series by its name, which is its tag unless another series had that first."""
    saves: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The latest record of each checkpoint, by file name."""
    outcome: Outcome = _NO_OUTCOME
    """What the alerts and summaries among those records add up to."""
    _known: dict[tuple[str, str, str], Series] = field(default_factory=dict)

    def series_for(self, name: str, kind: str, tag: str, axis: str) -> Series:
        """Return the series of this kind, tag and axis, and create it as `name` if it is new.

        The caller must then add a point: no series is empty.
        """
        if (series := self._known.get((kind, tag, axis))) is None:
            # Two machines that continued one run can each have given this name away.
            names = itertools.chain([name], (f"{name} {n}" for n in itertools.count(2)))
            name = next(free for free in names if free not in self.series)
            series = self.series[name] = Series(name, kind, tag, axis)
            self._known[kind, tag, axis] = series
        return series
