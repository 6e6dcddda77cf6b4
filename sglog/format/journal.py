"""The records of a run: JSON lines, in segments that are only ever appended to."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from sglog.format import layout, records
from sglog.format.records import Position, Record, ScalarPoint
from sglog.format.rolling import RollingLog

# A finished segment is uploaded once, so this bounds what an upload sends again.
SEGMENT_BYTES = 8 * 2**20
_START = Position()
_SCALAR = b'{"kind":"scalar"'


def segments(folder: Path) -> list[int]:
    matches = map(layout.SEGMENT.fullmatch, os.listdir(folder))
    return sorted(int(match[1]) for match in matches if match)


def _opened(folder: Path, after: Position) -> Iterator[tuple[int, int, BinaryIO]]:
    """Each segment from a position on: its number, the offset, and its file at that offset."""
    for segment in segments(folder):
        if segment >= after.segment:
            with (folder / layout.segment_name(segment)).open("rb") as file:
                yield segment, file.seek(after.offset if segment == after.segment else 0), file


def read(
    folder: Path, after: Position = _START, scalars_after: Position = _START
) -> Iterator[Record]:
    """The records past a position. A torn or damaged line is skipped."""
    for segment, offset, file in _opened(folder, after):
        for line in file:
            if not line.endswith(b"\n"):
                break
            offset += len(line)
            if (segment, offset) <= scalars_after and line.startswith(_SCALAR):
                continue
            try:
                yield records.from_line(line, folder, Position(segment, offset))
            except ValueError:
                continue


def skim(folder: Path, after: Position) -> Iterator[Record]:
    """As `read`, but of each scalar only the last record in a segment: many times faster."""
    for segment, start, file in _opened(folder, after):
        lines = file.readlines()
        if lines and not lines[-1].endswith(b"\n"):
            lines.pop()
        end, found, seen = start + sum(map(len, lines)), [], set()
        for line in reversed(lines):
            # A series is known by the text before its step. Only `meta` ends in two braces.
            series = line.partition(b',"step":')[0], line[-3:] == b"}}\n"
            if series not in seen:
                with contextlib.suppress(ValueError):
                    found.append(records.from_line(line, folder, Position(segment, end)))
                    if line.startswith(_SCALAR):
                        seen.add(series)
            end -= len(line)
        yield from reversed(found)


class Journal(RollingLog):
    """Appends records. Each launch has segments of its own, so none follows a torn line."""

    def __init__(self, folder: Path, end: Position) -> None:
        self.end = end
        """The end of the last whole record on disk."""
        self._folder = folder
        self._point_lines = records.ScalarLineEncoder()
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
        self._file.add(records.to_line(record, self._folder))
        self._unwritten += 1

    def write_points(self, points: Sequence[ScalarPoint]) -> None:
        self._file.add(self._point_lines(points))
        self._unwritten += len(points)

    def flush(self, durable: bool) -> None:
        self._file.flush(durable)
        if self._unwritten:
            self._unwritten = 0
            self.end = Position(self._segment, self._file.written)
        self._roll_if_due()
