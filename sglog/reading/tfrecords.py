"""The framing of an event file: a length, its checksum, the payload and its checksum."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from google_crc32c import value as crc32c

_HEADER = struct.Struct("<QI")
_BATCH_BYTES = 2**17


def batches(
    file: BinaryIO, size: int, damaged: list[int]
) -> Iterator[tuple[list[int], list[bytes]]]:
    """The offsets and payloads of the whole records in the first `size` bytes, many at a time.

    The offsets of the others go in `damaged`. A torn last record is not damage: it is being
    written, or its writer was killed.
    """
    for offsets, payloads, checksums in _unchecked(file, size, damaged):
        found = _masked(np.fromiter(map(crc32c, payloads), np.uint32, len(payloads)))
        is_whole = found == np.frombuffer(b"".join(checksums), "<u4")
        if not is_whole.all():
            damaged += itertools.compress(offsets, ~is_whole)
            offsets = list(itertools.compress(offsets, is_whole))
            payloads = list(itertools.compress(payloads, is_whole))
        yield offsets, payloads


def _unchecked(
    file: BinaryIO, size: int, damaged: list[int]
) -> Iterator[tuple[list[int], list[bytes], list[bytes]]]:
    lengths: dict[bytes, int] = {}  # few headers differ, so each is checked once
    read, offset = file.read, 0
    while offset < size:
        offsets, payloads, checksums = [], [], []
        stop = min(offset + _BATCH_BYTES, size)
        while offset < stop:
            length = lengths.get(header := read(12))
            if length is None:
                header, skipped = _next_header(file, header)
                damaged += [offset] if skipped else []
                offset += skipped
                length = lengths[header] = _HEADER.unpack(header)[0] if header else size
            if (end := offset + length + 16) <= size:
                offsets.append(offset)
                payloads.append(read(length))
                checksums.append(read(4))
            offset = end
        yield offsets, payloads, checksums


def _next_header(file: BinaryIO, header: bytes) -> tuple[bytes, int]:
    """This one if it is sound, or else the next that is, and how far on that is. Empty if none."""
    skipped = 0
    while len(header) == _HEADER.size:
        if _HEADER.unpack(header)[1] == _masked(crc32c(header[:8])):
            return header, skipped
        header, skipped = header[1:] + file.read(1), skipped + 1
    return b"", skipped


def _masked(crc: Any) -> Any:
    """Of one checksum, or of an array of them."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
