"""The events of scalars in protobuf's wire format, written by hand because the library is slow."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from sglog.format import tfrecord

_FLOAT32 = struct.Struct("<f")
_WALL_TIME = struct.Struct("<cdc")  # between the keys of Event.wall_time and Event.step
_SMALL_VARINTS = [bytes([number]) for number in range(128)]


def scalar_head(name: str) -> bytes:
    """Return a `Summary.value` with this tag, up to the four bytes of its `simple_value`."""
    tag = name.encode()
    fields = b"\x0a" + _varint(len(tag)) + tag + b"\x15"
    return b"\x0a" + _varint(len(fields) + _FLOAT32.size) + fields


def float32(value: float) -> bytes:
    """Return the four bytes of a `simple_value`. A number that is too large becomes infinite."""
    try:
        return _FLOAT32.pack(value)
    except OverflowError:
        return _FLOAT32.pack(math.copysign(math.inf, value))


def scalars_event(time: float, step: int, values: Sequence[bytes]) -> bytes:
    """Return an `Event` as a TFRecord. Each value is a `scalar_head` followed by a `float32`."""
    summary = b"".join(values)
    head = _WALL_TIME.pack(b"\x09", time, b"\x10")
    return tfrecord.frame(b"%b%b\x2a%b%b" % (head, _varint(step), _varint(len(summary)), summary))


def _varint(number: int) -> bytes:
    if 0 <= number < 128:
        return _SMALL_VARINTS[number]
    number &= 2**64 - 1
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    digits.append(number)
    return bytes(digits)
