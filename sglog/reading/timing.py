"""When a run started, and when it last logged a value. Times are in seconds since 1970.

What the system monitor logs does not count, and nor do alerts: both go on when training hangs.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from datetime import datetime
from typing import BinaryIO

from sglog._util import DAMAGE_ERRORS
from sglog.format import KINDS, parse_line, segments
from sglog.reading.history import History
from sglog.reading.source import Source
from sglog.values import SYSTEM_AXIS

_BLOCK_BYTES = 2**14


def from_manifest(text: str | None) -> float | None:
    """Return one of run.json's times, or None if it is missing or damaged."""
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text or "").timestamp()
    return None


def first_in(history: History) -> float | None:
    """Return the time of the first value that was read, or None if there is none."""
    return min((float(item.points["time"][0]) for item in history.series.values()), default=None)


def last_in(history: History) -> float | None:
    """Return the time of the last value that was read, or None if there is none."""
    own = (item for item in history.series.values() if item.axis != SYSTEM_AXIS)
    return max((float(item.points["time"][-1]) for item in own), default=0) or None


def last_in_records(source: Source) -> float | None:
    """Return the time of the last value, reading the records backwards only as far as that."""
    for name in reversed(segments(source).values()):
        with source.open(name) as file:
            for line in _lines_backwards(file, source.files[name]):
                with contextlib.suppress(*DAMAGE_ERRORS):
                    record = parse_line(line)
                    is_value = KINDS[record["kind"]].role in ("scalar", "media")
                    if is_value and record["axis"] != SYSTEM_AXIS:
                        return float(record["time"])
    return None


def _lines_backwards(file: BinaryIO, end: int) -> Iterator[bytes]:
    begun = b""
    while end > 0:
        start = max(0, end - max(_BLOCK_BYTES, len(begun)))
        file.seek(start)
        begun, *lines = (file.read(end - start) + begun).split(b"\n")
        yield from reversed(lines)
        end = start
    yield begun
