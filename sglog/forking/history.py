"""Writing inherited records to a new run folder, with their media and TensorBoard's events."""

from __future__ import annotations

import collections
import itertools
import time
from collections.abc import Iterable
from pathlib import Path

from sglog._util import log, write_json
from sglog.format import (
    FILE_KINDS,
    SUMMARY_TAG,
    BestSearch,
    Index,
    Journal,
    Record,
    all_files,
    layout,
)
from sglog.reading.source import Source
from sglog.writer import EventFile

_RECORDS_A_FLUSH = 500  # their media files are fetched side by side


class HistoryCopier:
    """Writes records to the empty run `folder` as a logger would have, but raises on any failure.

    The records' paths lie in `folder` already, and their media files come from `source`.
    """

    def __init__(self, source: Source, folder: Path) -> None:
        self._source, self._folder, self._index = source, folder, Index()
        self._journal = Journal(folder, self._index.end)
        self._events = EventFile(folder, self._index)

    def copy(self, records: Iterable[Record], best: tuple[str, str] | None) -> int:
        """Write the records and close the files. Returns how many were written.

        One whose media file the source lacks is left out, with one warning for all of them.
        `best` is the metric and the mode by which the summary's "best/" keys are chosen anew.
        """
        remaining, written, lost = iter(records), 0, 0
        try:
            while batch := list(itertools.islice(remaining, _RECORDS_A_FLUSH)):
                whole = self._fetch_media(batch)
                self._write(whole)
                written, lost = written + len(whole), lost + len(batch) - len(whole)
            if best:
                self._update_best(*best)
            self._finish()
        finally:
            self._events.close()
            self._journal.close()
        if lost:
            message = "sglog: %s lacks the files of %d media values, so those are left out"
            log.warning(message, self._source.url, lost)
        return written

    def _fetch_media(self, batch: list[Record]) -> list[Record]:
        """Return the records that have all of their files."""
        names = [self._media_names(record) for record in batch]
        missing = self._source.download_files(set().union(*names), self._folder)
        return list(itertools.compress(batch, (own.isdisjoint(missing) for own in names)))

    def _media_names(self, record: Record) -> set[str]:
        paths = [] if record.kind in FILE_KINDS else all_files(record)
        return {path.relative_to(self._folder).as_posix() for path in paths}

    def _write(self, records: list[Record]) -> None:
        for record in records:
            self._index.apply(record)
            self._journal.write(record)
            if record.kind == "scalar" and "tensorboard" not in record.meta:  # else in a sub-run
                place = record.axis, record.step, record.time
                self._events.write_points([(record.tag, record.name, *place, record.value)])
            elif record.kind not in FILE_KINDS:
                self._events.write(record, record.path.read_bytes() if record.path else None)
        self._events.flush()
        self._journal.flush()

    def _update_best(self, metric: str, mode: str) -> None:
        """Find the best step anew, since the parent's can be among the points left out."""
        search = BestSearch(metric, mode)
        collections.deque(search.read_on(self._folder), maxlen=0)
        if update := search.update(self._index):
            place = self._index.place("summary", SUMMARY_TAG, None, None)
            meta = {**update.meta, **self._index.summary_meta(update.value)}
            self._write(
                [Record("summary", SUMMARY_TAG, *place, time.time(), update.value, None, meta)]
            )

    def _finish(self) -> None:
        self._events.start()
        self._events.add_changed_hparams(force=True)
        self._events.projector.flush(force=True)
        for file in (self._events, self._journal):
            file.flush()
            file.sync()
        self._index.end = self._journal.end
        self._index.save(self._folder)
        if self._index.configs:
            write_json(self._folder / layout.CONFIG, self._index.configs)
