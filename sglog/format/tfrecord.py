"""TFRecord, the framing of TensorBoard's event files.

A record is the payload's length (8 bytes), the length's checksum (4), the payload, and the
payload's checksum (4). A torn last record is not damage: it is being written, or its writer was
killed.
"""

from __future__ import annotations

import functools
import io
import itertools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from google_crc32c import value as crc32c

_LENGTH, _CHECKSUM, _HEADER = struct.Struct("<Q"), struct.Struct("<I"), struct.Struct("<QI")
_BATCH_BYTES = 2**17


def frame(payload: bytes) -> bytes:
    """Return the record that holds this payload."""
    return b"".join((_header(len(payload)), payload, _CHECKSUM.pack(_masked(crc32c(payload)))))


def frame_each(payloads: Sequence[bytes]) -> list[bytes]:
    """Return the record of each payload, faster than `frame` would for many small ones."""
    headers = map(_header, map(len, payloads))
    checksums = map(_CHECKSUM.pack, map(_masked, map(crc32c, payloads)))
    return list(map(b"".join, zip(headers, payloads, checksums, strict=True)))


@functools.lru_cache(maxsize=256)
def _header(length: int) -> bytes:
    return _HEADER.pack(length, _masked(crc32c(_LENGTH.pack(length))))


def unchecked_payloads(data: bytes) -> list[bytes]:
    """Return the payloads of a file's whole records, without verifying the payloads' checksums."""
    batches = _unchecked_batches(io.BytesIO(data), len(data), [])
    return [payload for _, payloads, _ in batches for payload in payloads]


def read_batches(
    file: BinaryIO, size: int, damaged: list[int]
) -> Iterator[tuple[list[int], list[bytes]]]:
    """Yield the offsets and payloads of the sound records in the first `size` bytes, in batches.

    The offsets of the damaged records are added to `damaged`.
    """
    import numpy as np  # writing must not need it

    for offsets, payloads, checksums in _unchecked_batches(file, size, damaged):
        found = _masked(np.fromiter(map(crc32c, payloads), np.uint32, len(payloads)))
        is_sound = found == np.frombuffer(b"".join(checksums), "<u4")
        if not is_sound.all():
            damaged += itertools.compress(offsets, ~is_sound)
            offsets = list(itertools.compress(offsets, is_sound))
            payloads = list(itertools.compress(payloads, is_sound))
        yield offsets, payloads


def _unchecked_batches(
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
    """Return the first sound header from this one on (b"" if none), and the bytes skipped."""
    skipped = 0
    while len(header) == _HEADER.size:
        if _HEADER.unpack(header)[1] == _masked(crc32c(header[:8])):
            return header, skipped
        header, skipped = header[1:] + file.read(1), skipped + 1
    return b"", skipped


def _masked(crc: Any) -> Any:
    """Scramble a CRC, or a numpy array of them, as the format demands."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
