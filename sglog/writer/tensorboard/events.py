"""TensorBoard's event files, written so that its Python and Rust loaders draw the same curves."""

from __future__ import annotations

import base64
import dataclasses
import itertools
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event

from sglog._util import atomic
from sglog.format import (
    AppendFile,
    Index,
    Record,
    RollingLog,
    ScalarPoint,
    ScalarRow,
    layout,
    merged,
    summary_numbers,
    tfrecord,
)
from sglog.values import STEP_LIMIT
from sglog.writer.tensorboard import summaries, wire
from sglog.writer.tensorboard.projector import ProjectorConfig
from sglog.writer.tensorboard.sub_runs import SubRuns

FILE_BYTES = 32 * 2**20
_PREFIX = "events.out.tfevents."
_STAMP = re.compile(rf"{re.escape(_PREFIX)}(\d{{10}})\.")


class EventFile(RollingLog):
    """Writes a launch's records to event files in the run folder, on the writer thread."""

    def __init__(
        self,
        folder: Path,
        index: Index,
        to_come: Sequence[str] = (),
        writer_suffix: str | None = None,
    ) -> None:
        """`to_come` names the run's earlier event files that have yet to arrive from storage.

        With a `writer_suffix` the files are as torch's writer leaves them: their names end in it,
        and what a repeated step means is left to TensorBoard.
        """
        self._suffix, self._supersedes = writer_suffix or "", writer_suffix is None
        self._sub_runs = SubRuns(folder, self._begin_sub_run)
        self._folder, self._to_come = folder, to_come
        self._index = index
        self.projector = ProjectorConfig(folder, index, self._supersedes)
        self._is_resumed = any(map(layout.is_event_file, [*os.listdir(folder), *to_come]))
        self._last_steps: dict[str, int] = {}
        # Where a series stands that this launch has not written: an earlier one may have gone far.
        self._unknown_step = STEP_LIMIT if self._is_resumed else -STEP_LIMIT
        self._scalars = wire.ScalarEventEncoder()
        self._hparams = self._wanted_hparams() if self._is_resumed else None
        self._hparams_due = False
        self._override: Path | None = None
        self._latest_kind = ""
        super().__init__(FILE_BYTES)

    def _next_path(self) -> Path:
        return self._new_path(self._folder, "sglog", self._to_come)

    def _new_path(self, folder: Path, mark: str, to_come: Sequence[str] = ()) -> Path:
        # TensorBoard reads files in the order of their names, and never goes back to one.
        matches = map(_STAMP.match, [*os.listdir(folder), *to_come])
        stamp = max([int(time.time()), *(int(match[1]) + 1 for match in matches if match)])
        unique = time.time_ns() // 1000 % 10**6  # unlike any on another machine
        return folder / f"{_PREFIX}{stamp}.{mark}{unique:06d}{self._suffix}"

    def _begin_sub_run(self, folder: Path) -> AppendFile:
        file = AppendFile(self._new_path(folder, layout.SUB_RUN_MARK))
        file.add(_version(2))
        return file

    @property
    def backlog(self) -> int:
        """How many bytes wait in memory."""
        return self._file.backlog + self._sub_runs.backlog

    def flush(self) -> None:
        """Hand the queued events to the operating system, those of the sub-runs too."""
        super().flush()
        self._sub_runs.flush()

    def sync(self) -> None:
        """Wait until the disk has what was flushed. Any thread may call it."""
        super().sync()
        self._sub_runs.sync()

    def start(self) -> None:
        """Begin the file now, so that TensorBoard lists a run that has logged nothing yet."""
        if not (self._file.written or self._file.backlog):
            self._file.add(_version(2))

    def write(self, record: Record, data: bytes | None, is_replay: bool = False) -> None:
        """Queue the events that show a record. `data` is the contents of its file, if any.

        With `is_replay` they may have been written before, so they always replace those.
        """
        self._latest_kind = record.kind
        self._hparams_due |= record.kind == "config" and not summaries.is_hidden(record)
        self.projector.add(record)
        if record.kind == "summary" and not summaries.is_hidden(record):
            self._write_results(record)
            if "best" in record.meta:  # it changes all through training, and has only numbers
                return
        if record.kind == "graph" and data:
            self.start()
            self._file.add(_framed(Event(wall_time=record.time, graph_def=data)))
        if summaries.is_hidden(record):
            return
        where, may_supersede = record.meta.get("tensorboard", {}), self._supersedes or is_replay
        if record.kind == "scalar":
            tag = where.get("tag", record.name)
            point = tag, tag, record.axis, record.step, record.time, record.value
            (framed,) = self._scalars.encode_points([point])
        elif (event := self._event(record, data)) is not None:
            framed, may_supersede = _framed(event), may_supersede and event.HasField("summary")
        else:
            return
        run = where.get("run", ".")
        series = record.name if run == "." else f"{run}\0{record.name}"
        if may_supersede and self._rewinds(series, record.step):
            framed = _superseding(framed)
        if run == ".":
            self.start()
            self._file.add(framed)
        else:
            self._sub_runs.add(run, framed)

    def _write_results(self, record: Record) -> None:
        """Give each number a curve of one point: the HParams table shows curves' last values."""
        numbers = summary_numbers(record).items()
        self.write_points([(name, name, record.axis, 0, record.time, n) for name, n in numbers])
        self._hparams_due = True  # a run without hparams has no row there

    def _event(self, record: Record, data: bytes | None) -> Any:
        """Return the `Event` with a record's summary, or None if there is nothing to show."""
        if record.kind == "tensorboard":
            event = Event.FromString(data or base64.b64decode(record.value))
            event.wall_time, event.step = record.time, record.step
            return event
        if tag := record.meta.get("tensorboard", {}).get("tag"):
            record = dataclasses.replace(record, name=tag)
        if values := summaries.render(record, data, self._folder):
            return Event(wall_time=record.time, step=record.step, summary={"value": values})
        return None

    def write_points(self, points: Sequence[ScalarPoint]) -> None:
        """Queue an event for each of some scalars."""
        self._latest_kind = "scalar"
        self.start()
        events = self._scalars.encode_points(points)
        last_steps, unknown = self._last_steps, self._unknown_step
        for number, (_, name, _, step, _, _) in enumerate(points if self._supersedes else ()):
            if step <= last_steps.get(name, unknown):  # `_rewinds`, without the cost of a call
                events[number] = _superseding(events[number])
            last_steps[name] = step
        self._file.add(b"".join(events))

    def write_row(self, row: ScalarRow) -> None:
        """Queue one event for the scalars of one call, unless a series goes back to its step."""
        names, last_steps = row.columns.names, self._last_steps
        if row.step <= max(map(last_steps.get, names, itertools.repeat(self._unknown_step))):
            return self.write_points(row.points())
        self._latest_kind = "scalar"
        self.start()
        for name in names:
            last_steps[name] = row.step
        return self._file.add(self._scalars.encode_row(row))

    def _rewinds(self, name: str, step: int) -> bool:
        """Remember a series' new step, and return whether it may go back over earlier points."""
        last = self._last_steps.get(name, self._unknown_step)
        self._last_steps[name] = step
        return step <= last

    def add_changed_hparams(self, force: bool) -> None:
        """Queue the hparams if they have changed, and with `force` even right after a config."""
        # TensorBoard shows only a run's first hparams, so wait for the configs to be complete.
        if self._hparams_due and (force or self._latest_kind != "config"):
            self._write_hparams()

    def _write_hparams(self) -> None:
        hparams = self._wanted_hparams()
        if hparams is not None and hparams != self._hparams:
            if self._hparams is not None:
                self.override_hparams()
            else:
                self.start()
                self._file.add(self._hparams_event())
            self._hparams = hparams
        self._hparams_due = False

    def _wanted_hparams(self) -> dict[str, Any] | None:
        """Return the run's hparams, or None if it has nothing for a row in the HParams table."""
        # The table shows no metrics while no run has a hyperparameter.
        stand_in = {"config": "none"} if self._index.summary_count else None
        return merged(self._index.configs) or stand_in

    def _hparams_event(self) -> bytes:
        value = summaries.hparams_value(self._wanted_hparams() or {})
        return _framed(Event(wall_time=time.time(), summary={"value": [value]}))

    def override_hparams(self) -> None:
        """Write the current hparams to a file of their own, named to be read before all others.

        TensorBoard shows only the first hparams that it reads for a run.
        """
        path = self._folder / f"{_PREFIX}0.{10**17 - time.time_ns() // 1000}.hparams"
        with atomic.replacing(path) as file:
            file.write(_version(2) + self._hparams_event())
        if self._override is not None:
            self._override.unlink(missing_ok=True)
        self._override = path


def _superseding(event: bytes) -> bytes:
    """Make an event replace its tags' points from its step on, as after a restart.

    The Rust loader always does that. The Python loader does it only in a version 1 file, for
    an event whose step is below that of the event before.
    """
    far_ahead = _framed(Event(wall_time=time.time(), step=STEP_LIMIT, summary={}))
    return _version(1) + far_ahead + event + _version(2)


def _version(number: int) -> bytes:
    return _framed(Event(wall_time=time.time(), file_version=f"brain.Event:{number}"))


def _framed(event: Any) -> bytes:
    return tfrecord.frame(event.SerializeToString())
