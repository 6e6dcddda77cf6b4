"""Adding to TensorBoard's event files the records that they lack.

Each log is uploaded at its own pace, so those of a lost machine can end at different points.
"""

from __future__ import annotations

import contextlib
import itertools
import os
from pathlib import Path
from typing import Protocol

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event

from sglog.format import FILE_KINDS, Position, all_files, journal, layout, segments, tfrecord
from sglog.writer.tensorboard.events import EventFile
from sglog.writer.tensorboard.summaries import HPARAMS_TAG, is_hidden

_BYTES_A_FLUSH = 2**20


class DeferredHistory(Protocol):
    """The run's media and event files that are still only in storage."""

    def __contains__(self, name: object, /) -> bool:
        """Whether the file of this name in the run is among them."""

    def event_files(self) -> list[str]:
        """Return the names of those event files."""

    def fetch(self, path: Path) -> None:
        """Bring one file now, if it is among them."""


def backfill(folder: Path, events: EventFile, deferred: DeferredHistory | None = None) -> None:
    """Write to `events` the folder's records that are later than its last event.

    Call it before the launch logs anything. A value that is written again only replaces itself.
    """

    def read(path: Path) -> bytes:
        if deferred:
            deferred.fetch(path)
        return path.read_bytes()

    names = {*filter(layout.is_event_file, os.listdir(folder))}
    names.update(deferred.event_files() if deferred else ())
    paths = [folder / name for name in sorted(names) if not layout.is_foreign_event_file(name)]
    if not paths:  # they were not wanted in storage
        return
    drawn_until = next(filter(None, map(_last_time, map(read, reversed(paths)))), 0.0)
    begun = [stamp for stamp in segments(folder) if stamp <= 1000 * drawn_until]
    records = journal.read(folder, Position(max(begun, default=0)))
    replayed: set[str] = set()  # a series that is written again loses its later points
    for record in itertools.dropwhile(lambda record: record.time < drawn_until, records):
        # A config's hparams come after its text, so they may be missing.
        if record.kind == "config" and not is_hidden(record):
            events.override_hparams()
        # Not `>`: slow media is recorded after later calls, with the time of its own.
        is_due = record.time != drawn_until or record.name in replayed
        if is_due and record.kind not in FILE_KINDS:
            replayed.add(record.name)
            with contextlib.suppress(FileNotFoundError):
                if deferred and record.kind == "table":  # its cells are shown from their files
                    for path in all_files(record):
                        deferred.fetch(path)
                events.write(record, read(record.path) if record.path else None, is_replay=True)
        if events.backlog > _BYTES_A_FLUSH:
            events.flush()


def _last_time(contents: bytes) -> float | None:
    """Return the time of a file's last event that stands for a record, or None if none does.

    The other events have the time when they were written, which says nothing about the records.
    """
    for data in reversed(tfrecord.unchecked_payloads(contents)):
        with contextlib.suppress(DecodeError):
            event = Event.FromString(data)
            if any(value.tag != HPARAMS_TAG for value in event.summary.value):
                return float(event.wall_time)
    return None
