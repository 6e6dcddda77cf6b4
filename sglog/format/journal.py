"""The journal: all of a run's records, as JSON lines in files (segments) that only ever grow."""

from __future__ import annotations

import contextlib
import itertools
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from sglog.format import layout, records
from sglog.format.records import Position, Record, ScalarPoint, ScalarRow
from sglog.format.rolling import RollingLog
from sglog.format.scanner import scan, segments

# A finished segment is uploaded once, so this bounds what an upload sends again.
SEGMENT_BYTES = 8 * 2**20
_START = Position()
_SCALAR = b'{"kind":"scalar"'
_NOT_FINITE = re.compile(rb',"value":"(?:NaN|-?Infinity)"')


def read(
    folder: Path,
    after: Position = _START,
    scalars_after: Position = _START,
    paths_within: Path | None = None,
) -> Iterator[Record]:
    """Yield the records past `after`, in order. A torn or damaged line is skipped.

    Scalars that end at or before `scalars_after` are left out, without the cost of parsing them.
    `paths_within` is the folder that has the records' files, if that is another than `folder`.
    """
    files = paths_within or folder
    for block in scan(folder, after):
        segment, offset = block.segment, block.offset
        for line in block.lines():
            offset += len(line)
            if (segment, offset) <= scalars_after and line.startswith(_SCALAR):
                continue
            try:
                yield records.from_line(line, files, Position(segment, offset))
            except ValueError:
                continue


def skim(folder: Path, after: Position) -> Iterator[Record]:
    """Yield what `read` does, but of each scalar series only its last record in each segment.

    That is all that the index needs, and many times faster. It does need all of a series that is
    not always finite in the segment.
    """
    for segment, blocks in itertools.groupby(scan(folder, after), lambda block: block.segment):
        found, seen, listed = [], set(), list(blocks)
        not_finite = {head for block in listed for head in _heads_of_non_finite(block.data)}
        for block in reversed(listed):
            end = block.offset + len(block.data)
            for line in reversed(block.lines()):
                # A series is known by the text before its step. Only `meta` ends in two braces.
                series = line.partition(b',"step":')[0], line[-3:] == b"}}\n"
                if series not in seen:
                    with contextlib.suppress(ValueError):
                        found.append(records.from_line(line, folder, Position(segment, end)))
                        if line.startswith(_SCALAR) and series[0] not in not_finite:
                            seen.add(series)
                end -= len(line)
        yield from reversed(found)


def _heads_of_non_finite(lines: bytes) -> Iterator[bytes]:
    for match in _NOT_FINITE.finditer(lines):
        line = lines[lines.rfind(b"\n", 0, match.start()) + 1 : match.start()]
        yield line.partition(b',"step":')[0]


def count(folder: Path, after: Position = _START) -> int:
    """Return how many records lie past `after`. Nothing is parsed, so a damaged line counts."""
    return sum(block.data.count(b"\n") for block in scan(folder, after))


class Journal(RollingLog):
    """Appends records to the journal. They wait in memory until `flush`.

    Each launch has segments of its own, so no record follows a torn line.
    """

    def __init__(self, folder: Path, end: Position) -> None:
        self.end = end
        """The end of the last whole record on disk."""
        self._folder = folder
        self._scalars = records.ScalarLineEncoder()
        self._segment = max(segments(folder), default=0)
        self._unwritten = 0
        super().__init__(SEGMENT_BYTES)

    def _next_path(self) -> Path:
        # A time, not a count: a machine that restored only part of the history must not
        # reuse the name of a segment that it has never seen.
        self._segment = max(time.time_ns() // 1_000_000, self._segment + 1)
        return self._folder / layout.segment_name(self._segment)

    @property
    def unwritten(self) -> int:
        """How many records wait in memory."""
        return self._unwritten

    def write(self, record: Record) -> None:
        """Queue one record of any kind."""
        self._file.add(records.to_line(record, self._folder))
        self._unwritten += 1

    def write_points(self, points: Sequence[ScalarPoint]) -> None:
        """Queue one or more scalars, much faster than `write` would."""
        self._file.add(self._scalars.encode_points(points))
        self._unwritten += len(points)

    def write_row(self, row: ScalarRow, next_log_step: int | None) -> None:
        """Queue the scalars of one call. The last carries the counter of `log`, if it is given."""
        self._file.add(self._scalars.encode_row(row, next_log_step))
        self._unwritten += len(row.values)

    def flush(self) -> None:
        """Hand the queued records to the operating system, and advance `end`."""
        self._file.flush()
        if self._unwritten:
            self._unwritten = 0
            self.end = Position(self._segment, self._file.written)
        super().flush()
