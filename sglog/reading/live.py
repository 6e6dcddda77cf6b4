"""Following a run as it grows. Each look reads only the records that are new since the last."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from sglog.format import (
    Alert,
    HeartbeatWatch,
    IndexSummary,
    Manifest,
    Position,
    layout,
    segments,
)
from sglog.reading import event_folders, event_reader, identity, journal_reader, outcome, timing
from sglog.reading.history import History, Series, pack_point
from sglog.reading.results import Scalars
from sglog.reading.source import Source
from sglog.values import SYSTEM_AXIS

RECENT_POINTS = 1000
_FIRST_LOOK_BYTES = 2**24  # of a long run, only this much of the end is read, in whole segments
_SPEED_SECONDS = 30.0


@dataclasses.dataclass(frozen=True)
class Progress:
    """How far a run has come on one axis."""

    step: int
    per_second: float | None
    """Its recent speed, or None until this launch has logged two steps."""


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """Where a run stood at one look."""

    status: identity.RunStatus | Literal["waiting"] = "waiting"
    """As `Run.status`, or "waiting" while there is no run."""
    run_id: str | None = None
    launches: int = 0
    last_logged: float | None = None
    last_active: float | None = None
    """When it last logged, or a launch began or ended."""
    progress: dict[str, Progress] = dataclasses.field(default_factory=dict)
    """By axis."""
    curves: dict[str, Scalars] = dataclasses.field(default_factory=dict)
    """The recent points of each scalar, by name. One without news is the same object as before."""
    alerts: tuple[Alert, ...] = ()
    summary: dict[str, Any] = dataclasses.field(default_factory=dict)
    may_be_alive: bool = False
    """Whether it is too early to tell that a job without a lock has no heartbeat either."""


class LiveRun:
    """A place that holds a run, or will. It follows resumes, and a new run that replaces it."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._unlisted: Source | None = None
        self._reader = _Reader(None)
        self._heartbeat: HeartbeatWatch | None = None

    def look(self) -> Snapshot:
        """Read what is new, and return where the run stands. Raises as `read_run` does."""
        try:
            return self._look()
        except FileNotFoundError:  # not made yet, deleted, or being moved to previous/
            self._reader = _Reader(None)
            return Snapshot()

    def _look(self) -> Snapshot:
        self._unlisted = self._unlisted or Source.at(self._location)
        source = copy.copy(self._unlisted)  # a source lists its files only once
        manifest = identity.read_manifest(source)
        # Before the files are listed, so that a run that reads as finished is also whole.
        status = identity.status(source, manifest)
        if not (manifest or segments(source) or event_folders.is_tensorboard_run(source)):
            raise FileNotFoundError(source.url)
        run_id = manifest.id if manifest else None
        if not self._reader.can_go_on(run_id, source):
            self._reader = _Reader(run_id)
        self._reader.read_on(source)
        snapshot = self._snapshot(status, manifest)
        if source.folder and manifest and manifest.status == "running" and status != "running":
            heartbeat = self._heartbeat or HeartbeatWatch(source.folder / layout.HEARTBEAT)
            self._heartbeat = heartbeat
            found = identity.by_heartbeat(status, heartbeat, manifest.last_started)
            snapshot = dataclasses.replace(snapshot, status=found or status, may_be_alive=not found)
        else:
            self._heartbeat = None  # where the lock is seen, losing it means the end
        if identity.was_killed(snapshot.status, manifest) and not snapshot.may_be_alive:
            return dataclasses.replace(snapshot, summary=self._reader.summary_after_kill(source))
        return snapshot

    def _snapshot(self, status: identity.RunStatus, manifest: Manifest | None) -> Snapshot:
        reader, launches = self._reader, manifest.launches if manifest else []
        began = timing.from_manifest(launches[-1].started) if launches else None
        ended = timing.from_manifest(launches[-1].ended) if launches else None
        return Snapshot(
            status,
            reader.run_id,
            len(launches),
            reader.last_logged,
            max(filter(None, (reader.last_logged, began, ended)), default=None),
            _progress(reader.curves.values(), began or 0),
            dict(sorted(reader.curves.items())),
            tuple(reader.history.outcome.alerts),
            reader.history.outcome.summary,
        )


class _Reader:
    """Keeps the recent points of one run, and its place in that run's records."""

    def __init__(self, run_id: str | None) -> None:
        self.run_id = run_id
        self.history, self.position = History(), Position()
        self.curves: dict[str, Scalars] = {}
        self.last_logged: float | None = None
        self._lengths: dict[str, int] = {}
        self._segments: list[int] = []
        self._event_bytes = 0
        self._after_kill: tuple[Position, dict[str, Any]] | None = None

    def summary_after_kill(self, source: Source) -> dict[str, Any]:
        """Return the exact summary. The records are searched again only if they have grown."""
        if self._after_kill is None or self._after_kill[0] != self.position:
            summary = self.history.outcome.summary_after_kill(source, self.history.series)
            self._after_kill = self.position, summary
        return self._after_kill[1]

    def can_go_on(self, run_id: str | None, source: Source) -> bool:
        """Whether the folder still has this run, and just the records that were read of it."""
        names, (segment, offset) = segments(source), self.position
        if names and self._event_bytes:
            return False
        is_whole = [number for number in names if number <= segment] == self._segments
        has_shrunk = segment in names and source.files[names[segment]] < offset
        return run_id == self.run_id and is_whole and not has_shrunk

    def read_on(self, source: Source) -> None:
        """Add what has been logged since the last call."""
        if not (names := segments(source)):
            self._read_events(source)
        elif self.position == Position() and (index := source.index()):
            self._read_end(source, index)
        else:
            self.position = journal_reader.read_on(source, self.history, self.position)
        self._segments = [number for number in names if number <= self.position.segment]
        self._trim()

    def _read_events(self, source: Source) -> None:
        """A folder without records is read whole, each time that its event files have grown."""
        if (size := event_reader.size(source)) != self._event_bytes:
            self.history = event_reader.read(source, with_subfolders=self.run_id is None)
            self._event_bytes, self._lengths = size, {}

    def _read_end(self, source: Source, index: IndexSummary) -> None:
        """Read the last segments. The index has the last value of each scalar that ended before."""
        start, size = Position(*index.end), 0
        for number, name in reversed(segments(source).items()):
            if size < _FIRST_LOOK_BYTES:
                start, size = min(start, Position(number, 0)), size + source.files[name]
        self.position = journal_reader.read_on(source, self.history, start)
        self.history.outcome = outcome.read(source)
        self.last_logged = timing.last_in_records(source)
        values = index.last_values()
        latest = {row[1]: row for row in index.series if row[0] == "scalar" and row[1] in values}
        for kind, tag, axis, name, step in latest.values():
            if name not in self.history.series and abs(step) < 2**63:
                point = pack_point(step, 0, values[tag])
                self.history.series_for(name, kind, tag, axis).packed += point

    def _trim(self) -> None:
        grown = {
            name: series
            for name, series in self.history.series.items()
            if len(series.packed) != self._lengths.get(name)
        }
        self.last_logged = max(
            filter(None, (self.last_logged, timing.last_in(History(series=grown)))), default=None
        )
        for name, series in grown.items():
            series.keep_last(RECENT_POINTS if series.kind == "scalar" else 1)
            self._lengths[name] = len(series.packed)
            if series.kind == "scalar":
                self.curves[name] = _curve(series)


def _curve(series: Series) -> Scalars:
    parts = (series.points[part].copy() for part in ("step", "value", "time"))
    return Scalars(series.tag, series.axis, *parts)


def _progress(curves: Iterable[Scalars], launched: float) -> dict[str, Progress]:
    """Return the progress of the curve that leads on each axis.

    The curves that this launch has logged come first, since it may have gone back to a checkpoint.
    """
    by_axis: dict[str, list[Scalars]] = {}
    for curve in curves:
        if curve.axis != SYSTEM_AXIS:
            by_axis.setdefault(curve.axis, []).append(curve)
    progress = {}
    for axis, its in sorted(by_axis.items()):
        leader = max(its, key=lambda c: (c.times[-1] >= launched, c.steps[-1], len(c.steps)))
        progress[axis] = Progress(int(leader.steps[-1]), _speed(leader, launched))
    return progress


def _speed(curve: Scalars, launched: float) -> float | None:
    """Return the steps a second over a curve's last half minute, or between its last two points."""
    is_own = curve.times >= max(launched, 1)  # a point from the index has no time
    steps, times = curve.steps[is_own], curve.times[is_own]
    if len(steps) < 2:
        return None
    first = min(int(np.argmax(times >= times[-1] - _SPEED_SECONDS)), len(steps) - 2)
    seconds = float(times[-1] - times[first])
    return (int(steps[-1]) - int(steps[first])) / seconds if seconds > 0 else None
