"""Turning calls into records, and writing those to the files of the run folder."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from sglog._util import ErrorReporter, atomic, describe_error, load_json, safe_join, write_json
from sglog.checkpoints import Retention, delete_save, last_file_of
from sglog.format import (
    Index,
    Journal,
    Record,
    ScalarPoint,
    is_save,
    layout,
    move_into,
    unnamed_label,
)
from sglog.values import DEFAULT_AXIS, Call, Deferred, Encoded, Payload, PendingScalar, ScalarCall
from sglog.writer.text_log import TextLog

# How much may wait in memory for a full disk. Media gives way first: numbers are small.
MAX_BACKLOG = 64 * 2**20
MAX_MEDIA_BACKLOG = 32 * 2**20


class BufferedFile(Protocol):
    """A file that is written through a buffer."""

    @property
    def backlog(self) -> int: ...

    def flush(self, durable: bool) -> None: ...

    def restore(self) -> None: ...

    def close(self) -> None: ...


class RecordSink(BufferedFile, Protocol):
    """Another rendering of the records in the run folder, such as TensorBoard's."""

    def write(self, record: Record, data: bytes | None) -> None: ...

    def write_points(self, points: Sequence[ScalarPoint]) -> None: ...


class Recorder:
    """Gives each value its series and step, and writes it to the journal and to the sinks.

    Only the writer thread may call it.
    """

    def __init__(
        self,
        folder: Path,
        index: Index,
        sinks: Sequence[RecordSink],
        retention: Retention,
        reporter: ErrorReporter,
        restore_folder: Callable[[], None],
    ) -> None:
        self.index = index
        self.is_stored: Callable[[str], bool] = lambda checkpoint: False
        """Whether remote storage has a checkpoint."""
        self.on_media: Callable[[str], None] = lambda name: None
        """Told of each media file once it is on the disk."""
        self._folder = folder
        self._sinks = sinks
        self._retention = retention
        self._reporter = reporter
        self._restore_folder = restore_folder
        self.journal = Journal(folder, index.end)
        self._text_log = TextLog(folder)
        # Sinks come first: after a kill they may be ahead of the records, but never behind.
        self._outputs: list[BufferedFile] = [*sinks, self.journal, self._text_log]
        # A media record waits for its file, so that no record names a file that is not there.
        self._media: collections.deque[tuple[Record, bytes]] = collections.deque()
        self._media_bytes = 0
        # A kill may have left config.json behind the records.
        written = load_json(folder / layout.CONFIG, dict[str, object])
        self._config_changed = bool(index.configs) and written != index.configs
        self._blocked = False
        self._dropped = 0  # values that the index counts, but the records lack
        self._failed = 0  # values that could not be encoded
        self._deleted = False
        self._was_whole = (folder / layout.MANIFEST).exists()
        self._saved_segment = index.end.segment

    @property
    def waiting(self) -> int:
        """How many values are in memory only."""
        return len(self._media) + self.journal.unwritten

    def record(self, call: Call) -> None:
        """Encode a call's values, and queue their records for the next `flush`."""
        axis, step = call.axis, call.step
        is_log = call.source in ("log", "log_uncommitted")
        if is_log and step is None:
            axis, step = DEFAULT_AXIS, self.index.log_step
        next_log_step = None
        if is_log and axis == DEFAULT_AXIS and step is not None:
            next_log_step = self.index.log_step = step + (call.source == "log")

        numbers: list[ScalarCall] = []
        values, last = list(call.values), None
        if values and next_log_step is not None:
            last = values.pop()  # its record carries the counter
        for tag, payload in values:
            if type(payload) is float:
                numbers.append((tag, payload, axis, step, call.time))
            else:
                self.record_numbers(numbers)
                numbers.clear()
                self._record_payload(tag, payload, axis, step, call.time)
        points = self.record_numbers(numbers)
        if last is not None:
            self._record_payload(*last, axis, step, call.time, next_log_step=next_log_step)
        if call.source == "scalars" and points:
            self._text_log.write_scalars(points)

    def record_numbers(self, numbers: Sequence[ScalarCall]) -> list[ScalarPoint]:
        """Queue the records of scalars, and return those that there was room for."""
        if not numbers:
            return []
        points = self.index.add_numbers(numbers)
        if not self._has_room():
            self._dropped += len(points)
            return []
        self.journal.write_points(points)
        for sink in self._sinks:
            sink.write_points(points)
        return points

    def _record_payload(
        self,
        tag: str,
        payload: Payload,
        axis: str | None,
        step: int | None,
        time: float,
        **meta: object,
    ) -> None:
        value = None
        try:
            value = self._encoded(tag, payload)
            value.meta = {**value.meta, **meta}
            record = self._record(tag, value, axis, step, time)
        except Exception as error:
            if value is None:
                self._failed += 1
            else:
                self._dropped += 1
            self._reporter.fail(f"encode {tag}", f"{tag!r} is lost: {describe_error(error)}", error)
        else:
            if is_save(record.kind, record.meta):
                self._remove_surplus(record)

    def _remove_surplus(self, saved: Record) -> None:
        metric = self._retention.best_metric
        if self._retention.keep_best and metric not in self.index.scalars:
            message = f"best_metric {metric!r} was not logged before {saved.tag} was saved"
            self._reporter.warn("best_metric", f"{message}, so that one cannot be among the best.")
        for name in self._retention.surplus(self.index.checkpoints, self._exists):
            delete_save(self._folder, name)
            self._record(name, Encoded("removal"), saved.axis, saved.step, saved.time)

    def _exists(self, checkpoint: str) -> bool:
        return (self._folder / checkpoint).exists() or self.is_stored(last_file_of(checkpoint))

    def _encoded(self, tag: str, payload: Payload) -> Encoded:
        if isinstance(payload, float):
            return Encoded("scalar", payload)
        assert not isinstance(payload, PendingScalar)
        value = payload.encode() if isinstance(payload, Deferred) else payload
        if is_save(value.kind, value.meta):
            value.meta = {**self._retention.score(self.index.scalars), **value.meta}
        if value.warning:
            self._reporter.warn(f"value {tag}", f"{value.kind} {tag!r} {value.warning}.")
        return value

    def _record(
        self, tag: str, value: Encoded, axis: str | None, step: int | None, time: float
    ) -> Record:
        kind, data = value.kind, value.data
        name, axis, step = self.index.place(kind, tag, axis, step, "placeholder" in value.meta)
        path = layout.media_name(kind, name, step, data, value.suffix) if data else value.path
        file = safe_join(self._folder, path) if path else None
        record = Record(kind, tag, name, axis, step, time, value.value, file, value.meta)
        self.index.apply(record)
        self._config_changed |= kind == "config"
        if not self._has_room() or (data and self._media_bytes > MAX_MEDIA_BACKLOG):
            self._dropped += 1
        elif data:
            self._media.append((record, data))
            self._media_bytes += len(data)
            if len(self._media) == 1:
                self._write_media()
        else:
            self._write(record, None)
        return record

    def _has_room(self) -> bool:
        return not self._blocked or sum(out.backlog for out in self._outputs) < MAX_BACKLOG

    def _write(self, record: Record, data: bytes | None) -> None:
        self.journal.write(record)
        if record.kind == "config":
            self._text_log.write_config(record)
        for sink in self._sinks:
            try:
                sink.write(record, data)
            except Exception as error:
                message = (
                    f"{record.tag!r} is recorded, but cannot be shown: {describe_error(error)}"
                )
                self._reporter.fail(f"sink {record.tag}", message, error)

    def _write_media(self) -> None:
        with self._tolerating_disk_errors():
            while self._media:
                record, data = self._media[0]
                assert record.path is not None
                with atomic.replacing(record.path) as file:
                    file.write(data)
                self.on_media(record.path.relative_to(self._folder).as_posix())
                self._media.popleft()
                self._media_bytes -= len(data)
                self._write(record, data)

    def flush(self, durable: bool) -> None:
        """Write all that is queued. If `durable`, wait for the disk."""
        was_blocked, self._blocked = self._blocked, False
        with self._tolerating_disk_errors():
            self._recover_from_deletion()
        self._write_media()
        for output in self._outputs:
            with self._tolerating_disk_errors():
                output.flush(durable)
        self.index.end = self.journal.end
        with self._tolerating_disk_errors():
            if self._config_changed:
                self._write_config()
        if self._saved_segment != self.index.end.segment:
            atomic.sync_folder(self._folder)
            self._save_index()
        if was_blocked and not self._blocked and self._dropped:
            message = f"{self._folder} is writable again; {self._dropped} values could not be kept."
            self._reporter.warn(f"recovered {self._dropped}", message)

    def _write_config(self) -> None:
        path = self._folder / layout.CONFIG
        tags = (load_json(path, dict[str, object]) or {}).keys()
        if path.exists() and not (tags and tags <= self.index.configs.keys()):
            # Hugging Face's save_pretrained, for one, writes a file of this name.
            target = self._folder / layout.FILES / unnamed_label()
            move_into(self._folder, layout.CONFIG, target)
            self._reporter.warn(str(target), f"{path} is sglog's, so yours is now in {target}.")
        write_json(path, self.index.configs)
        self._config_changed = False

    def _recover_from_deletion(self) -> None:
        if not self._deleted and (self._folder / layout.MANIFEST).exists():
            self._was_whole = True
            return
        if not self._was_whole:  # the disk has been full from the start
            return self._restore_folder()
        self._deleted = True
        self._restore_folder()
        self._config_changed = bool(self.index.configs)
        self._reporter.fail(
            "folder deleted",
            f"{self._folder} was deleted, and logging goes on in a new one. The open logs are "
            f"restored. Up to {self.index.media_files} media files, {len(self.index.checkpoints)} "
            "checkpoints and any older log files could not be kept, unless they were uploaded.",
        )
        for output in self._outputs:
            output.restore()
        self._deleted = False

    def _save_index(self) -> None:
        if not self._blocked and not self._dropped:  # else it would describe unwritten records
            self._saved_segment = self.index.end.segment
            with contextlib.suppress(OSError):
                self.index.save(self._folder)

    @contextlib.contextmanager
    def _tolerating_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._blocked = True
            self._reporter.fail(
                "disk",
                f"cannot write to {self._folder} ({describe_error(error)}). Training goes on; "
                f"values wait in memory, up to {MAX_BACKLOG // 2**20} MiB, until there is room.",
                error,
            )

    def close(self) -> None:
        """Flush, save the index, close the files, and report how many values were lost."""
        self.flush(durable=True)
        self._save_index()
        for output in self._outputs:
            with self._tolerating_disk_errors():
                output.close()
        if lost := self._dropped + self._failed + self.waiting:
            self._reporter.fail("lost", f"{lost} values could not be kept in {self._folder}.")
