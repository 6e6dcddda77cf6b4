"""The framing of an event file: a length, its checksum, the payload and its checksum."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import BinaryIO

from google_crc32c import value as crc32c

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")


def payloads(file: BinaryIO, size: int, damaged: list[int]) -> Iterator[tuple[int, bytes]]:
    """Each whole record in the first `size` bytes, with its offset. Adds those of the others.

    A torn last record is not damage: it is being written, or its writer was killed.
    """
    read, unpack_checksum = file.read, _CHECKSUM.unpack
    lengths: dict[bytes, int] = {}  # few headers differ, so each is checked once
    offset, is_lost = 0, False
    header = read(_HEADER.size)
    while len(header) == _HEADER.size:
        length = lengths.get(header)
        if length is None:
            length, checksum = _HEADER.unpack(header)
            if checksum != _masked(header[:8]):  # look for the next record, a byte at a time
                damaged += [] if is_lost else [offset]
                offset, is_lost, header = offset + 1, True, header[1:] + read(1)
                continue
            lengths[header] = length
        end = offset + length + 16
        if end > size:
            return
        payload, footer = read(length), read(4)
        if len(footer) == 4 and unpack_checksum(footer)[0] == _masked(payload):
            yield offset, payload
        else:
            damaged.append(offset)
        offset, is_lost, header = end, False, read(_HEADER.size)


def _masked(data: bytes) -> int:
    crc: int = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
