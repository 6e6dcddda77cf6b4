"""The bytes of an event file: framing, and scalars' events without the protobuf library."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Sequence

from google_crc32c import value as crc32c

_LENGTH, _CHECKSUM, _FLOAT32 = struct.Struct("<Q"), struct.Struct("<I"), struct.Struct("<f")
_WALL_TIME = struct.Struct("<cdc")  # between the keys of Event.wall_time and Event.step
_SMALL_VARINTS = [bytes([number]) for number in range(128)]


def framed(event: bytes) -> bytes:
    return _header(len(event)) + event + _checksum(event)


def unframed(data: bytes) -> list[bytes]:
    """The whole events of a file, unchecked."""
    events, end = [], 0
    while (start := end + _LENGTH.size + _CHECKSUM.size) <= len(data):
        end = start + _LENGTH.unpack_from(data, end)[0] + _CHECKSUM.size
        if end <= len(data):
            events.append(data[start : end - _CHECKSUM.size])
    return events


@functools.lru_cache(maxsize=256)
def _header(size: int) -> bytes:
    length = _LENGTH.pack(size)
    return length + _checksum(length)


def _checksum(data: bytes) -> bytes:
    crc = crc32c(data)
    return _CHECKSUM.pack(((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def scalar_head(name: str) -> bytes:
    """A `Summary.value` with this tag, up to the four bytes of its `simple_value`."""
    tag = name.encode()
    fields = b"\x0a" + _varint(len(tag)) + tag + b"\x15"
    return b"\x0a" + _varint(len(fields) + _FLOAT32.size) + fields


def float32(value: float) -> bytes:
    try:
        return _FLOAT32.pack(value)
    except OverflowError:
        return _FLOAT32.pack(math.copysign(math.inf, value))


def scalars_event(time: float, step: int, values: Sequence[bytes]) -> bytes:
    """A framed `Event`. Each value is a `scalar_head` and a `float32`."""
    summary = b"".join(values)
    head = _WALL_TIME.pack(b"\x09", time, b"\x10")
    return framed(b"%b%b\x2a%b%b" % (head, _varint(step), _varint(len(summary)), summary))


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
