"""The index: what a run's records add up to, which is all that a launch must know of them.

A series is the values of one tag and kind on one axis. The index gives each series its name and
next step, and keeps track of the run's configs, checkpoints, added files, alerts and summary.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from sglog._util import json_number, load_json, write_json
from sglog.format import journal, layout
from sglog.format.alerts import Alert
from sglog.format.kinds import FILE_KINDS, KINDS
from sglog.format.non_finite import NonFiniteCurves, Onset
from sglog.format.records import (
    CACHED_COLUMNS,
    Position,
    Record,
    ScalarColumns,
    ScalarPoint,
    ScalarRow,
)
from sglog.format.summary import cleared_numbers, updated_summary
from sglog.values import DEFAULT_AXIS, ScalarCall

_INDEXED_ALERTS = 100


class _CheckpointMeta(TypedDict):
    """What a saved index must hold for each checkpoint, or it counts as damaged."""

    bytes: int
    mtime_ns: int
    digest: str


class _FolderMeta(TypedDict):
    """What a saved index must hold for each added folder, or it counts as damaged."""

    time: float
    state: str


@dataclass(kw_only=True)
class IndexSummary:
    """The file .sglog/index.json: a saved `Index`, whose attributes of the same names it has.

    It is a cache. Keys of a later release are ignored and not saved again, because this release
    could not keep them up to date.
    """

    end: tuple[int, int]
    log_step: int
    numbered_step: int
    configs: dict[str, dict[str, Any]]
    scalars: dict[str, float | str]
    """NaN and the infinities are text."""
    checkpoints: dict[str, dict[str, Any]]
    checkpoints_saved: int
    earlier_saves: dict[str, dict[str, int]] = field(default_factory=dict)
    removed: list[str]
    numbered: dict[str, dict[str, Any]] = field(default_factory=dict)
    retention: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str | None]
    folders: dict[str, dict[str, Any]] = field(default_factory=dict)
    media_files: int
    alerts: list[dict[str, Any]] = field(default_factory=list)
    alert_count: int = 0
    summary: dict[str, Any] | None = None
    """None if an earlier release saved the index, and so left out any alerts and summary."""
    summary_count: int = 0
    best: tuple[str, str] | None = None
    non_finite: NonFiniteCurves = field(default_factory=NonFiniteCurves)
    series: list[tuple[str, str, str, str, int]]
    """The kind, tag, axis, name and last step of each. A tag's latest axis follows its others."""

    @classmethod
    def read(cls, folder: Path) -> IndexSummary | None:
        """Return the folder's summary. None if it is missing, damaged or ahead of the records."""
        summary = load_json(folder / layout.INDEX, cls)
        if summary is None:
            return None
        segment, offset = summary.end
        try:
            # Only checked: converting them would drop their other keys.
            msgspec.convert(summary.checkpoints, dict[str, _CheckpointMeta])
            msgspec.convert(summary.folders, dict[str, _FolderMeta])
            msgspec.convert(summary.alerts, list[Alert])
            summary.last_values()
            size = (folder / layout.segment_name(segment)).stat().st_size
        except (OSError, ValueError, msgspec.ValidationError):
            return None
        return summary if 0 <= offset <= size else None

    def last_values(self) -> dict[str, float]:
        """Return `scalars` as numbers."""
        return {tag: float(value) for tag, value in self.scalars.items()}


def _curves(kind: str, name: str) -> list[str]:
    """Return all the names that a series takes up in a backend."""
    suffixes = KINDS[kind].name_suffixes if kind in KINDS else ()
    return [name, *(name + suffix for suffix in suffixes)] if suffixes else [name]


@dataclass(slots=True)
class SeriesState:
    """The name, axis and last step of one series."""

    name: str
    axis: str
    step: int = -1
    first_step: int = field(default=0, compare=False)
    """It is known only for a series that began after the index was loaded."""


StepBackListener = Callable[[str, SeriesState, int], None]
"""Takes a tag, its series as it stood, and a new step that is lower than the series' last."""


@dataclass(slots=True)
class _Reservation:
    """Where the series of one kind and tag will stand, once their waiting values are recorded."""

    waiting: int = 0
    by_axis: dict[str, SeriesState] = field(default_factory=dict)
    """The axis that the tag was last on comes last."""


@dataclass
class Index:
    """The state of a run after its records up to `end`. Only the writer thread changes it."""

    end: Position = field(default_factory=Position)
    log_step: int = 0
    """The step that the next `log()` without a step gets."""
    numbered_step: int = -1
    """The step of the last checkpoint that was named by its step."""
    configs: dict[str, dict[str, Any]] = field(default_factory=dict)
    scalars: dict[str, float] = field(default_factory=dict)
    """The latest value of each tag."""
    checkpoints: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The meta of each checkpoint by its name in the run folder, in the order of saving."""
    checkpoints_saved: int = 0
    """How many saves there have been, including those since replaced or removed."""
    earlier_saves: dict[str, dict[str, int]] = field(default_factory=dict)
    """By a file's name, the time of each save that has been replaced, by that save's digest."""
    removed: list[str] = field(default_factory=list)
    """The checkpoints that were removed, and not saved again since."""
    numbered: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The "metric" and "score" of each checkpoint named by its step, in the order of saving.

    Removed ones stay, because storage keeps them until their successors have arrived.
    """
    retention: dict[str, Any] = field(default_factory=dict)
    """The options `keep_last`, `keep_best` and so on, as of the last save that had any."""
    files: dict[str, str | None] = field(default_factory=dict)
    """The names given to `add_file`, each with the path that it was copied from.

    Sharded checkpoints are among them, since their records are of the kind "file".
    """
    folders: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The names in `files` that are folders, each with its "state" and the "time" it was added."""
    media_files: int = 0
    """How many media files the records name."""
    alerts: list[dict[str, Any]] = field(default_factory=list)
    """The fields of each `Alert`, or of the first 100."""
    alert_count: int = 0
    summary: dict[str, Any] = field(default_factory=dict)
    """The run's summary, with its values as the records have them."""
    summary_count: int = 0
    """How many records have changed the summary."""
    best: tuple[str, str] | None = None
    """The `best_metric` and `best_mode` by which the summary's "best/" keys were chosen."""
    non_finite: NonFiniteCurves = field(default_factory=NonFiniteCurves)
    _onsets: dict[str, Onset] = field(default_factory=dict, compare=False)
    _series: dict[tuple[str, str, str], SeriesState] = field(default_factory=dict)
    _latest: dict[str, dict[str, SeriesState]] = field(default_factory=lambda: defaultdict(dict))
    """By kind and tag: the series on the axis that the tag was last on."""
    _names: set[str] = field(default_factory=set)
    _reserved: dict[tuple[str, str], _Reservation] = field(default_factory=dict)
    """By kind and tag. It is never saved, since it describes no record yet."""
    _columns: dict[tuple[tuple[str, ...], str], tuple[ScalarColumns, dict[str, SeriesState]]] = (
        field(default_factory=dict, compare=False)
    )
    """A cache for `add_row`, by the tags and the axis of a call."""
    _on_step_back: StepBackListener = field(default=lambda *_: None, compare=False)

    def report_steps_back(self, listener: StepBackListener) -> None:
        """From now on, call `listener` whenever a series goes back to an earlier step."""
        self._on_step_back = listener

    def place(
        self, kind: str, tag: str, axis: str | None, step: int | None, is_placeholder: bool = False
    ) -> tuple[str, str, int]:
        """Return the name, axis and step that a new value gets, without changing the index.

        Without an axis it goes where its tag last was, and without a step after the last one. A
        placeholder, a text such as "n/a", leaves the plain tag to the numbers that will follow.
        """
        if kind in FILE_KINDS:
            return tag, axis or DEFAULT_AXIS, step or 0
        if kind in ("alert", "summary"):
            return tag, kind, self.alert_count if kind == "alert" else self.summary_count
        reserved = self._reserved[kind, tag].by_axis if (kind, tag) in self._reserved else {}
        if axis is None:
            latest = next(reversed(reserved.values()), None) or self._latest[kind].get(tag)
            axis = latest.axis if latest else DEFAULT_AXIS
        if (series := reserved.get(axis) or self._series.get((kind, tag, axis))) is None:
            series = SeriesState(self._free_name(kind, tag, axis, is_placeholder), axis)
        return series.name, axis, series.step + 1 if step is None else step

    def reserve(
        self, kind: str, tag: str, axis: str | None, step: int | None
    ) -> tuple[str, str, int]:
        """Return what `place` does, for a value whose record will come after those of later calls.

        Those are placed as if it had come already. Call `release` once it is applied or lost.
        """
        name, axis, step = self.place(kind, tag, axis, step)
        reservation = self._reserved.setdefault((kind, tag), _Reservation())
        reservation.waiting += 1
        reservation.by_axis.pop(axis, None)
        reservation.by_axis[axis] = SeriesState(name, axis, step)
        self._names.update(_curves(kind, name))
        return name, axis, step

    def is_reserved(self, kind: str, tag: str) -> bool:
        """Whether a value of this kind and tag is waiting, so that the next must wait behind it."""
        return (kind, tag) in self._reserved

    def release(self, kind: str, tag: str) -> None:
        """End one `reserve`. A name that no record has come to use is free again."""
        reservation = self._reserved[kind, tag]
        reservation.waiting -= 1
        if not reservation.waiting:
            for axis, series in self._reserved.pop((kind, tag)).by_axis.items():
                if (kind, tag, axis) not in self._series:
                    self._names.difference_update(_curves(kind, series.name))

    def add_numbers(self, numbers: Iterable[ScalarCall]) -> list[ScalarPoint]:
        """Give each scalar its name, axis and step, and add it: a fast `place` and `apply`."""
        points, latest, scalars = [], self._latest["scalar"], self.scalars
        non_finite = self.non_finite.current
        for tag, value, axis, step, time in numbers:
            series = latest.get(tag)
            if series is None or (axis is not None and axis != series.axis):
                name, axis, step = self.place("scalar", tag, axis, step)
                series = self._track("scalar", tag, axis, name, step)
            if step is None:
                step = series.step + 1
            elif step < series.step:
                self._on_step_back(tag, series, step)
            series.step = step
            if value - value or tag in non_finite:  # the difference is 0 unless it is NaN
                self._check_finite(Onset(tag, series.axis, step, value, time))
            scalars[tag] = value
            points.append((tag, series.name, series.axis, step, time, value))
        return points

    def add_row(
        self, tags: tuple[str, ...], values: tuple[float, ...], axis: str, step: int, time: float
    ) -> ScalarRow:
        """Add the scalars of one call, whose tags all differ, as `add_numbers` would."""
        if (known := self._columns.get((tags, axis))) is None:
            if len(self._columns) >= CACHED_COLUMNS:
                self._columns.clear()
            points = self.add_numbers(
                (tag, value, axis, step, time) for tag, value in zip(tags, values, strict=True)
            )
            columns = ScalarColumns(tags, tuple(point[1] for point in points), axis)
            known = columns, {tag: self._latest["scalar"][tag] for tag in tags}
            self._columns[tags, axis] = known
        columns, series_by_tag = known
        for tag, series in series_by_tag.items():
            if step < series.step:
                self._on_step_back(tag, series, step)
            series.step = step
        self._latest["scalar"].update(series_by_tag)
        if (non_finite := self.non_finite.current) or not math.isfinite(sum(values)):
            for tag, value in zip(tags, values, strict=True):
                if value - value or tag in non_finite:
                    self._check_finite(Onset(tag, axis, step, value, time))
        self.scalars.update(zip(tags, values, strict=True))
        return ScalarRow(columns, step, time, values)

    def _check_finite(self, point: Onset) -> None:
        """Take a point that is not finite, or whose curve was not, before `scalars` has it."""
        if self.non_finite.add_point(point, self.scalars.get(point.tag)):
            self._onsets.setdefault(point.tag, point)

    def take_onsets(self) -> list[Onset]:
        """Return the first onset of each curve that has become non-finite since the last call."""
        onsets, self._onsets = self._onsets, {}
        return list(onsets.values())

    def shared_next_step(self, tags: Iterable[str]) -> tuple[str, int] | None:
        """Return the axis and step that all these scalars would get by default, if they agree."""
        latest = map(self._latest["scalar"].get, tags)
        places = {(item.axis, item.step + 1) if item else (DEFAULT_AXIS, 0) for item in latest}
        return places.pop() if len(places) == 1 else None

    def _free_name(self, kind: str, tag: str, axis: str, is_placeholder: bool) -> str:
        """Return an unused name for a new series, such as "loss" or else "loss (epoch)".

        Backends hold one series a name, so a tag's second kind or axis needs another.
        """
        if not is_placeholder and self._names.isdisjoint(_curves(kind, tag)):
            return tag
        has_other_axis = tag in self._latest[kind] or self.is_reserved(kind, tag)
        qualified = f"{tag} ({axis if has_other_axis else kind})"
        numbered = (f"{qualified} {number}" for number in itertools.count(2))
        names = itertools.chain([qualified], numbered)
        return next(name for name in names if self._names.isdisjoint(_curves(kind, name)))

    def summary_meta(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the meta by which `summary_numbers` tells what these changes mean for curves."""
        taken = (key for key in changes if key in self._names)
        names = {key: self._free_name("summary", key, DEFAULT_AXIS, True) for key in taken}
        meta = {"names": names, "cleared": cleared_numbers(self.summary, changes)}
        return {key: value for key, value in meta.items() if value}

    def last_steps(self, axis: str) -> dict[str, int]:
        """Return the last step of each tag on this axis, reserved ones too. Any thread may ask."""
        # Copies, since the writer may be changing them. What it releases is in `_series` by then.
        reserved = [(tag, item.by_axis.copy()) for (_, tag), item in self._reserved.copy().items()]
        steps = {tag: item.step for (_, tag, on), item in self._series.copy().items() if on == axis}
        return steps | {tag: by_axis[axis].step for tag, by_axis in reserved if axis in by_axis}

    def last_steps_by_name(self) -> dict[str, int]:
        """Return the last step of every series."""
        return {series.name: series.step for series in self._series.values()}

    def has_kind(self, kind: str) -> bool:
        """Whether the run has a series of this kind."""
        return bool(self._latest.get(kind))

    def axes(self) -> dict[str, str]:
        """Return the axis of each series other than a config's, by the series' name."""
        series = self._series.items()
        return {item.name: item.axis for (kind, _, _), item in series if kind != "config"}

    def apply(self, record: Record) -> None:
        """Update the index with one more record. The caller advances `end`."""
        kind, tag = record.kind, record.tag
        if kind in FILE_KINDS:
            self._apply_file(record)
            return
        if kind in ("alert", "summary"):  # not among the series, which earlier releases would list
            self._apply_to_run(record)
            return
        self._track(kind, tag, record.axis, record.name, record.step)
        if kind == "scalar":
            if record.value - record.value or tag in self.non_finite.current:
                self._check_finite(Onset(tag, record.axis, record.step, record.value, record.time))
            self.scalars[tag] = record.value
        elif kind == "config":
            self.configs[tag] = {**self.configs.get(tag, {}), **record.value}
        elif record.path is not None:
            self.media_files += 1
        if record.meta:
            self.log_step = record.meta.get("next_log_step", self.log_step)

    def _track(self, kind: str, tag: str, axis: str, name: str, step: int) -> SeriesState:
        if (series := self._series.get((kind, tag, axis))) is None:
            series = self._series[kind, tag, axis] = SeriesState(name, axis, first_step=step)
            self._names.update(_curves(kind, name))
        elif step < series.step and kind != "tensorboard":  # its events are no curve
            self._on_step_back(tag, series, step)
        series.step = step
        self._latest[kind][tag] = series
        return series

    def _apply_to_run(self, record: Record) -> None:
        with contextlib.suppress(TypeError, msgspec.ValidationError):  # a damaged record
            if record.kind == "summary":
                self.summary = updated_summary(self.summary, record.value)
                self.summary_count = record.step + 1  # a fork leaves gaps
                if "best" in record.meta:
                    self.best = msgspec.convert(record.meta["best"], tuple[str, str])
                return
            alert = msgspec.convert({**record.value, "time": record.time}, Alert)
            self.alert_count += 1
            if len(self.alerts) < _INDEXED_ALERTS:
                self.alerts.append(asdict(alert))

    def _apply_file(self, record: Record) -> None:
        name = record.tag
        if record.kind == "file":
            self.files[name] = record.meta.get("source")
            if not is_save(record.kind, record.meta):
                if added := as_added(record):
                    self.folders[name] = added
                return
        if record.kind == "removal" and name in self.files and name not in self.checkpoints:
            del self.files[name]  # a trainer's own checkpoint
            return
        last_save = self.checkpoints.pop(name, {})
        if record.kind == "removal":
            if last_save.get("sharded"):
                self.files.pop(name, None)
                self.folders.pop(name, None)
            self.earlier_saves.pop(name, None)
            self.removed.append(name)
            self.non_finite.remove(name)
            return
        if last_save and not last_save.get("sharded"):
            self.earlier_saves.setdefault(name, {})[last_save["digest"]] = last_save["mtime_ns"]
        self.checkpoints[name] = dict(record.meta)
        self.checkpoints_saved += 1
        self.non_finite.add_save(record)
        if name in self.removed:
            self.removed.remove(name)
        self.numbered.pop(name, None)
        if (meta := record.meta).get("numbered"):
            self.numbered_step = record.step
            self.numbered[name] = {key: meta[key] for key in ("metric", "score") if key in meta}
            self.retention = meta.get("retention", self.retention)

    def save(self, folder: Path) -> None:
        """Write the summary file, so that resuming a long run need not read all of its records."""
        # The axis that a tag was last on goes last, which is how `_from_summary` finds it.
        latest = {id(item) for by_tag in self._latest.values() for item in by_tag.values()}
        series = sorted(self._series.items(), key=lambda item: id(item[1]) in latest)
        summary = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        summary["scalars"] = {tag: json_number(value) for tag, value in self.scalars.items()}
        summary["non_finite"] = vars(self.non_finite)
        summary["series"] = [(*key, item.name, item.step) for key, item in series]
        write_json(folder / layout.INDEX, summary, durable=False, indent=None)

    @classmethod
    def load(cls, folder: Path) -> Index:
        """Return the index of all of a folder's records, reading only those past its summary."""
        summary = IndexSummary.read(folder)
        index = cls._from_summary(summary) if summary and summary.summary is not None else cls()
        for record in journal.skim(folder, index.end):
            index.apply(record)
            index.end = record.position
        index.take_onsets()  # an earlier launch has raised its alert for them
        return index

    @classmethod
    def _from_summary(cls, summary: IndexSummary) -> Index:
        index = cls(**{key: value for key, value in vars(summary).items() if key != "series"})
        index.end, index.scalars = Position(*summary.end), summary.last_values()
        for series in summary.series:
            index._track(*series)
        return index


def is_save(kind: str, meta: Mapping[str, Any]) -> bool:
    """Whether a record with this kind and meta tells of a call of `add_checkpoint`.

    A sharded checkpoint has a "file" record: to earlier releases, and to backends that were
    written for them, a "checkpoint" is one file.
    """
    return kind == "checkpoint" or (kind == "file" and "sharded" in meta)


def as_added(record: Record) -> dict[str, Any] | None:
    """Return the "state" and "time" of the folder that a "file" record adds, or None for a file."""
    return {"state": record.meta["state"], "time": record.time} if "state" in record.meta else None
