"""A fast PNG encoder for the image kind.

Pillow is not used because it tries five filters on every row, which alone takes longer than this.
"""

from __future__ import annotations

import struct
import zlib

import numpy as np

from sglog.values.arrays import Array

_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels
_UNFILTERED, _MINUS_ROW_ABOVE = 0, 2
_SAMPLE_BANDS, _BAND_ROWS = 4, 4


def encode(levels: Array) -> bytes:
    """Return the PNG file of an HWC uint8 array with 1, 3 or 4 channels."""
    height, width, channels = levels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0)
    chunks = [(b"IHDR", header), (b"IDAT", _image_data(levels.reshape(height, -1))), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(_chunk(*chunk) for chunk in chunks)


def _image_data(rows: Array) -> bytes:
    """Compress the rows with the filter and the strategy that do best on a sample of them.

    A photograph has no repeats worth searching for, so run-length coding is enough. A chart or a
    colour map is made of repeats.
    """
    differences = _filtered(rows, _MINUS_ROW_ABOVE)
    bands = np.linspace(0, len(rows), 2 * _SAMPLE_BANDS + 1).astype(int)[1::2]
    sample = np.unique((bands[:, None] + np.arange(_BAND_ROWS)).clip(max=len(rows) - 1))
    by_runs = len(_deflate(differences[sample], 1, zlib.Z_RLE))
    searched = {
        _MINUS_ROW_ABOVE: len(_deflate(differences[sample], 1)),
        _UNFILTERED: len(_deflate(rows[sample], 1)),
    }
    best = min(searched, key=searched.__getitem__)
    if searched[best] > 0.85 * by_runs and by_runs > rows[sample].size / 8:
        return _deflate(differences, 1, zlib.Z_RLE)
    return _deflate(differences if best == _MINUS_ROW_ABOVE else _filtered(rows, best), 5)


def _filtered(rows: Array, method: int) -> Array:
    """Apply a PNG filter to the rows, and put the filter's number before each row."""
    lines = np.empty((rows.shape[0], 1 + rows.shape[1]), np.uint8)
    lines[:, 0], lines[:, 1:] = method, rows
    if method == _MINUS_ROW_ABOVE:
        lines[1:, 1:] -= rows[:-1]
    return lines


def _deflate(lines: Array, level: int, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> bytes:
    compressor = zlib.compressobj(level, strategy=strategy)
    return compressor.compress(np.ascontiguousarray(lines).data) + compressor.flush()


def _chunk(kind: bytes, data: bytes) -> bytes:
    checksum = zlib.crc32(data, zlib.crc32(kind))
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)
