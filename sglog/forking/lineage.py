"""Which of a run's records make up the history that led to its end, or to one of its saves."""

from __future__ import annotations

import bisect
import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sglog.format import FILE_KINDS, KINDS, Record
from sglog.reading.history import surviving
from sglog.values import SYSTEM_AXIS

_SeriesKey = tuple[str, str, str]  # kind, tag and axis
_LEFT_OUT = {*FILE_KINDS, "alert"}  # an alert would notify people again, of the parent's trouble


@dataclass(frozen=True)
class ForkPoint:
    """When a checkpoint was saved, and at which step if that is known."""

    time: float
    axis: str | None = None
    step: int | None = None


@dataclass
class _Series:
    """For each point of a series: its step, its launch, and its number among all the records."""

    steps: array[int] = field(default_factory=lambda: array("q"))
    launches: array[int] = field(default_factory=lambda: array("i"))
    numbers: array[int] = field(default_factory=lambda: array("q"))


class Lineage:
    """The surviving records of a run, up to `point` if there is one, but for files and alerts.

    A record survives unless its series later went back to or past its step. Only what had happened
    by `point` counts, so a checkpoint that a rollback has left behind still gets its own history.

    Args:
        records: Returns all of the run's records in order, the same ones at each call.
        resume_times: When each launch but the first started, in seconds since 1970.
        point: The save to stop at.
    """

    def __init__(
        self,
        records: Callable[[], Iterable[Record]],
        resume_times: Sequence[float],
        point: ForkPoint | None,
    ) -> None:
        self._records, self._resume_times, self._point = records, resume_times, point

    def __iter__(self) -> Iterator[Record]:
        """Read the records twice, so that a long run costs 20 bytes of memory for each."""
        by_key: dict[_SeriesKey, _Series] = defaultdict(_Series)
        launch_ends: dict[int, int] = {}  # how many records there are by the end of each launch
        for number, record in enumerate(self._until_point()):
            launch_ends[launch := self._launch_of(record)] = number + 1
            if _is_point(record):
                series = by_key[record.kind, record.tag, record.axis]
                series.steps.append(record.step)
                series.launches.append(launch)
                series.numbers.append(number)
        is_kept = np.ones(max(launch_ends.values(), default=0), np.bool_)
        for series in by_key.values():
            is_kept[np.asarray(series.numbers)] &= surviving(np.asarray(series.steps))
            for first, launch in _rolled_back(series) if self._point else ():
                is_kept[first : launch_ends[launch]] = False
        return itertools.compress(self._until_point(), is_kept)

    def _launch_of(self, record: Record) -> int:
        """Return the record's launch, from its segment's number: a start time in milliseconds."""
        return bisect.bisect(self._resume_times, record.position.segment / 1000)

    def _until_point(self) -> Iterator[Record]:
        """Yield what was logged before the save, and what followed it at the same step.

        Times are compared only within the save's launch, since other machines have other clocks.
        """
        records = (record for record in self._records() if record.kind not in _LEFT_OUT)
        if (point := self._point) is None:
            yield from records
            return
        last_launch = bisect.bisect(self._resume_times, point.time)
        reached: dict[str, int] = {}  # the step on each axis at the save
        has_moved_on = False
        for record in records:
            if (launch := self._launch_of(record)) > last_launch:
                return
            has_step = _is_point(record) and record.axis != SYSTEM_AXIS
            if launch < last_launch or record.time <= point.time:
                if has_step:
                    reached[record.axis] = record.step
                yield record
            elif has_step and not has_moved_on:  # an epoch's metrics often follow its checkpoint
                is_at_save = (record.axis, record.step) == (point.axis, point.step)
                has_moved_on = not (is_at_save or record.step == reached.get(record.axis))
                if not has_moved_on:
                    yield record


def _rolled_back(series: _Series) -> Iterator[tuple[int, int]]:
    """Yield the stretches that a resume went back over, and that the series has not reached again.

    Each is the number of its first record, and the launch with whose end it ends. After a rollback
    from step 100 to 50, a save at 60 must not inherit the accuracy of step 80, although no later
    accuracy has superseded it yet.
    """
    steps, launches = np.asarray(series.steps), np.asarray(series.launches)
    starts = np.flatnonzero(steps[1:] <= steps[:-1]) + 1
    if ((launches[starts] == launches[starts - 1]) | (steps[starts] <= steps[0])).any():
        return  # a counter that begins anew with each epoch or launch says nothing of the run
    reached = steps[-1]
    for start, end in reversed(list(itertools.pairwise([0, *starts]))):
        if len(ahead := np.flatnonzero(steps[start:end] > reached)):
            yield series.numbers[start + ahead[0]], launches[end - 1]
        reached = min(reached, steps[end - 1])


def _is_point(record: Record) -> bool:
    """Whether a record is part of a series. That is assumed for a kind of a later release."""
    return record.kind not in KINDS or KINDS[record.kind].role in ("scalar", "media")
