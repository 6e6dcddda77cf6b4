"""What a run has logged, as the readers of records and of event files collect it."""

from __future__ import annotations

import functools
import itertools
import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Packing checks a point's types and stores it in 24 bytes, in one call.
pack_point = struct.Struct("=qdd").pack
POINT = np.dtype([("step", "=i8"), ("time", "=f8"), ("value", "=f8")])


@dataclass
class Series:
    """The values of one tag and kind on one axis, in the order of logging."""

    name: str
    kind: str
    tag: str
    axis: str
    packed: bytearray = field(default_factory=bytearray)
    """A `pack_point(step, time, value)` for each. Only a scalar's value means anything."""
    lines: list[bytes] = field(default_factory=list)
    """The records of the other kinds, which would take several times the room if parsed."""

    @property
    def points(self) -> NDArray[np.void]:
        return np.frombuffer(self.packed, POINT)

    @functools.cached_property
    def kept(self) -> NDArray[np.bool_]:
        """Which points no later one has superseded, by going back to their step or before."""
        steps = self.points["step"]
        lowest_from_here = np.minimum.accumulate(steps[::-1])[::-1]
        return np.append(steps[:-1] < lowest_from_here[1:], True)

    @functools.cached_property
    def lines_by_step(self) -> dict[int, bytes]:
        """Of the points that are kept."""
        pairs = zip(self.points["step"].tolist(), self.lines, strict=True)
        return dict(itertools.compress(pairs, self.kept))


@dataclass
class History:
    configs: dict[str, dict[str, Any]] = field(default_factory=dict)
    series: dict[str, Series] = field(default_factory=dict)
    """By name."""
    saves: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The latest record of each checkpoint, by file name."""
    _known: dict[tuple[str, str, str], Series] = field(default_factory=dict)

    def series_for(self, name: str, kind: str, tag: str, axis: str) -> Series:
        """The caller must add a point: no series is empty."""
        if (series := self._known.get((kind, tag, axis))) is None:
            # Two machines that continued one run can each have given this name away.
            names = itertools.chain([name], (f"{name} {n}" for n in itertools.count(2)))
            name = next(free for free in names if free not in self.series)
            series = self.series[name] = Series(name, kind, tag, axis)
            self._known[kind, tag, axis] = series
        return series
