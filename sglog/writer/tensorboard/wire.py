"""The events of scalars in protobuf's wire format, written by hand because the library is slow.

Such an event is laid out as

    0x09 time (8 bytes) | 0x10 step (a varint) | 0x2a length | for each scalar: head, value (4)

where only a scalar's name changes its head.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

from sglog.format import CACHED_COLUMNS, ScalarColumns, ScalarPoint, ScalarRow, tfrecord

_FLOAT32 = struct.Struct("<f")
_BYTES = [bytes([number]) for number in range(256)]
_TIME = struct.Struct("<cdc")  # between the keys of Event.wall_time and Event.step


class ScalarEventEncoder:
    """Encodes scalars as framed events. What is constant for a series is encoded only once."""

    def __init__(self) -> None:
        self._summary_head = functools.cache(lambda name: _heads([name])[0])
        self._row_template = functools.lru_cache(CACHED_COLUMNS)(_row_template)

    def encode_points(self, points: Sequence[ScalarPoint]) -> list[bytes]:
        """Return an event for each scalar."""
        start, head, float32 = _TIME.pack, self._summary_head, _FLOAT32.pack
        try:
            events = [
                b"".join((start(b"\x09", time, b"\x10"), _varint(step), head(name), float32(value)))
                for _, name, _, step, time, value in points
            ]
        except OverflowError:
            return self.encode_points([(*point[:-1], _in_range(point[-1])) for point in points])
        return tfrecord.frame_each(events)

    def encode_row(self, row: ScalarRow) -> bytes:
        """Return one event with all the scalars of a row."""
        summary, fields = self._row_template(row.columns)
        fields[1::2] = row.values
        try:
            packed = summary.pack(*fields)
        except OverflowError:
            fields[1::2] = map(_in_range, row.values)
            packed = summary.pack(*fields)
        return tfrecord.frame(_TIME.pack(b"\x09", row.time, b"\x10") + _varint(row.step) + packed)


def _row_template(columns: ScalarColumns) -> tuple[struct.Struct, list[Any]]:
    """Return the layout of a row's summary, and its fields: each head, then room for its value."""
    heads = _heads(columns.names)
    layout = struct.Struct("<" + "".join(f"{len(head)}sf" for head in heads))
    return layout, [field for head in heads for field in (head, 0.0)]


def _heads(names: Sequence[str]) -> list[bytes]:
    """Return the bytes before each value of an `Event.summary`. The first has the summary's own."""
    heads = []
    for name in names:
        tag = name.encode()
        fields = b"\x0a" + _varint(len(tag)) + tag + b"\x15"
        heads.append(b"\x0a" + _varint(len(fields) + _FLOAT32.size) + fields)
    length = sum(map(len, heads)) + _FLOAT32.size * len(heads)
    return [b"\x2a" + _varint(length) + heads[0], *heads[1:]]


def _in_range(value: float) -> float:
    """Return the value, or an infinity if it is too large for a float32."""
    try:
        _FLOAT32.pack(value)
    except OverflowError:
        return math.copysign(math.inf, value)
    return value


def _varint(number: int) -> bytes:
    """Encode an int64, seven bits to a byte. Steps rise slowly, so the higher bits are cached."""
    if 0 <= number < 128:
        return _BYTES[number]
    return _BYTES[number & 127 | 128] + _cached_varint(number >> 7 & 2**57 - 1)


_cached_varint = functools.lru_cache(maxsize=256)(_varint)
