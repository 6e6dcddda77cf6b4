"""Turning calls into records: each value gets its series and step, and goes to the outputs.

Names, steps and the counter of `log` are settled in the order of the calls. Records are written in
that order too, except that a slow piece of media is overtaken by other series.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sglog._util import ErrorReporter, describe_error, safe_join
from sglog.checkpoints import Retention, delete_save, last_file_of
from sglog.format import KINDS, Index, Record, ScalarPoint, is_save, with_nested_removals
from sglog.values import (
    DEFAULT_AXIS,
    Call,
    Encoded,
    PendingScalar,
    ScalarCall,
    ScalarsCall,
    is_media,
)
from sglog.writer.media import MediaJob, MediaLanes
from sglog.writer.outputs import Outputs
from sglog.writer.restarts import RestartDetector

_MOST_NAMED = 10  # of the unfinished media, in one warning


class Recorder:
    """Writes calls to `outputs` as records, and applies `retention` after each checkpoint.

    Only the writer thread may call it, unless a method says otherwise.
    """

    def __init__(
        self,
        folder: Path,
        index: Index,
        outputs: Outputs,
        retention: Retention,
        reporter: ErrorReporter,
    ) -> None:
        self.index, self.outputs, self.journal = index, outputs, outputs.journal
        self.media = MediaLanes(folder)
        self.is_stored: Callable[[str], bool] = lambda checkpoint: False
        """Whether remote storage has a checkpoint."""
        self.on_media: Callable[[str], None] = lambda name: None
        """Told of each media file once it is on the disk, before a record names it."""
        self._folder, self._retention, self._reporter = folder, retention, reporter
        self._restarts = RestartDetector(folder, index, reporter)
        self._failed = 0  # values that could not be encoded

    def record_numbers(self, numbers: Sequence[ScalarCall]) -> list[ScalarPoint]:
        """Queue the records of single scalars, and return those that there was room for."""
        points = self.index.add_numbers(numbers)
        if not self.outputs.has_room():
            self.outputs.dropped += len(points)
            return []
        self.journal.write_points(points)
        self.outputs.events.write_points(points)
        return points

    def record_scalars(self, call: ScalarsCall) -> None:
        """Queue the records of a call that has only numbers."""
        self._record_row(call, *self._take_step(call))

    def record(self, call: Call, deadline: float) -> list[MediaJob]:
        """Queue the records of any call, its numbers first, and return the jobs of its media.

        It waits for the media until `deadline`, a monotonic time. The record of what is not ready
        by then is left to `record_finished_media`.
        """
        axis, step, carries_counter = self._take_step(call)
        for scalars in call.scalars():
            self._record_row(scalars, axis, step, carries_counter)
        others = [(tag, value) for tag, value in call.values if not isinstance(value, float)]
        carries_counter &= len(others) == len(call.values)  # else a number has it already
        jobs = []
        for tag, value in others:
            assert not isinstance(value, PendingScalar)
            if is_media(value) or self.index.is_reserved(value.kind, tag):
                place = self.index.reserve(value.kind, tag, axis, step)
                record = Record(value.kind, tag, *place, call.time)
                jobs.append(MediaJob(record, value, carries_counter))
                self.media.submit(jobs[-1], deadline)
                self.record_finished_media()
            else:
                assert isinstance(value, Encoded)
                self._record_value(tag, value, axis, step, call.time, carries_counter)
        return jobs

    def _record_row(
        self, call: ScalarsCall, axis: str | None, step: int | None, carries_counter: bool
    ) -> None:
        index, outputs = self.index, self.outputs
        if axis is None or step is None:
            if (shared := index.shared_next_step(call.tags)) is None:
                pairs = zip(call.tags, call.values, strict=True)
                points = self.record_numbers([(*pair, None, None, call.time) for pair in pairs])
                if call.source == "scalars" and points:
                    outputs.text_log.write_points(points)
                return
            axis, step = shared
        row = index.add_row(call.tags, call.values, axis, step, call.time)
        if not outputs.has_room():
            outputs.dropped += len(call.values)
            return
        self.journal.write_row(row, index.log_step if carries_counter else None)
        outputs.events.write_row(row)
        if call.source == "scalars":
            outputs.text_log.write_row(row)

    def _take_step(self, call: Call | ScalarsCall) -> tuple[str | None, int | None, bool]:
        """Return a call's axis and step, and whether it has moved the counter of `log`."""
        if call.source not in ("log", "log_uncommitted") or call.axis not in (None, DEFAULT_AXIS):
            return call.axis, call.step, False
        step = self.index.log_step if call.step is None else call.step
        self.index.log_step = step + (call.source == "log")
        return DEFAULT_AXIS, step, True

    def record_finished_media(self) -> None:
        """Queue the records of the media whose files have reached the disk."""
        for job in self.media.take_finished():
            if job.error:
                self._failed += 1
                self._report_lost(job.record.tag, job.error)
            elif job.is_dropped:
                self.outputs.dropped += 1
            else:
                for name in job.files:
                    self.on_media(name)
                assert isinstance(job.payload, Encoded)
                self._write(job.record, job.payload, job.carries_counter)
            self.index.release(job.record.kind, job.record.tag)

    def _record_value(
        self,
        tag: str,
        value: Encoded,
        axis: str | None,
        step: int | None,
        time: float,
        carries_counter: bool = False,
    ) -> None:
        """Queue the record of a value that has no file to write."""
        kind, meta = value.kind, value.meta
        if is_save(kind, meta):
            meta = {**self._retention.score(self.index.scalars), **meta}
        elif kind == "summary":
            if "best" not in meta:  # the search for the best step names each key that is to go
                value = replace(value, value=with_nested_removals(self.index.summary, value.value))
            meta = {**meta, **self.index.summary_meta(value.value)}
        place = self.index.place(kind, tag, axis, step, "placeholder" in meta)
        path = safe_join(self._folder, value.path) if value.path else None
        record = Record(kind, tag, *place, time, value.value, path, meta)
        self._write(record, value, carries_counter)
        if is_save(kind, meta):
            self._remove_surplus(record)

    def _write(self, record: Record, value: Encoded, carries_counter: bool) -> None:
        outputs = self.outputs
        for cause, text in value.warnings.items():
            subject = f"{record.kind} {record.tag!r}"
            self._reporter.warn(f"{subject} {cause}", f"{subject} {text}.")
        if record.kind not in KINDS:  # or no reader and no backend would show it, silently
            message = f"the kind {record.kind!r} has no row in sglog/format/kinds.py."
            self._reporter.fail(f"kind {record.kind}", message)
        if carries_counter:  # as it is now: a record that was overtaken must not set it back
            record.meta = {**record.meta, "next_log_step": self.index.log_step}
        try:
            self.index.apply(record)
            outputs.config_changed |= record.kind == "config"
            if not outputs.has_room():
                outputs.dropped += 1
                return
            self.journal.write(record)
        except Exception as error:
            outputs.dropped += 1
            self._report_lost(record.tag, error)
            return
        try:
            if record.kind == "config":
                outputs.text_log.write_config(record)
            outputs.events.write(record, value.data)
        except Exception as error:
            message = f"{record.tag!r} is recorded, but cannot be shown: {describe_error(error)}"
            self._reporter.fail(f"show {record.tag}", message, error)

    def _report_lost(self, tag: str, error: Exception) -> None:
        self._reporter.fail(f"encode {tag}", f"{tag!r} is lost: {describe_error(error)}", error)

    def _remove_surplus(self, saved: Record) -> None:
        metric = self._retention.best_metric
        if self._retention.keep_best and metric not in self.index.scalars:
            message = f"best_metric {metric!r} was not logged before {saved.tag} was saved"
            self._reporter.warn("best_metric", f"{message}, so that one cannot be among the best.")
        protected = self.index.non_finite.protected()
        for name in self._retention.surplus(self.index.checkpoints, self._exists, protected):
            delete_save(self._folder, name)
            self._record_value(name, Encoded("removal"), saved.axis, saved.step, saved.time)

    def _exists(self, checkpoint: str) -> bool:
        return (self._folder / checkpoint).exists() or self.is_stored(last_file_of(checkpoint))

    def describe_unfinished_media(self) -> str:
        """Name the media that has no record yet, or return "". Any thread may call it."""
        records = self.media.unfinished()
        names = [f"{r.kind} {r.tag!r} at {r.axis} {r.step}" for r in records[:_MOST_NAMED]]
        if rest := records[_MOST_NAMED:]:
            tags = list(dict.fromkeys(record.tag for record in rest))
            more = ", ..." if len(tags) > _MOST_NAMED else ""
            names.append(
                f"and {len(rest)} more of {', '.join(map(repr, tags[:_MOST_NAMED]))}{more}"
            )
        return ", ".join(names)

    def flush(self, force_hparams: bool) -> None:
        """Hand the queued records to the operating system, as `Outputs.flush` does."""
        self.outputs.flush(force_hparams, self.media.raise_disk_error)
        self._restarts.warn()

    def close(self) -> None:
        """Flush and close the files, give up unfinished media, and report all that was lost."""
        self.media.stop()
        self.flush(force_hparams=True)
        self.outputs.close()
        unwritten = self.journal.unwritten + len(self.media.unfinished())
        if lost := self.outputs.dropped + self._failed + unwritten:
            message = f"{lost} value{'s' * (lost > 1)} could not be kept in {self._folder}."
            if names := self.describe_unfinished_media():
                message += f" Not encoded and written in time: {names}."
            self._reporter.fail("lost", message)
