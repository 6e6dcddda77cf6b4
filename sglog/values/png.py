"""A fast PNG encoder for the image kind.

Pillow is not used because it tries five filters on every row, which alone takes longer than this.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable

import numpy as np

from sglog.values.arrays import Array

try:
    from isal import isal_zlib as fast_zlib
except ImportError:  # it has wheels only for x86-64 and ARM64
    fast_zlib = zlib  # type: ignore[misc]

_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels
# PNG's numbers for what is subtracted from each byte: nothing, the byte above it, the mean of that
# and the one to its left, or the nearest of three neighbours.
_NONE, _UP, _AVERAGE, _PAETH = _FILTERS = 0, 2, 3, 4
_SAMPLE_BANDS, _BAND_ROWS = 4, 4
_CHUNK_BYTES = 2**16  # the temporary arrays of a filter stay in the processor's cache


def encode(levels: Array) -> bytes:
    """Return the PNG file of an HWC uint8 array with 1, 3 or 4 channels."""
    height, width, channels = levels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0)
    chunks = [(b"IHDR", header), (b"IDAT", _image_data(levels)), (b"IEND", b"")]
    return b"".join([b"\x89PNG\r\n\x1a\n", *(part for c in chunks for part in _chunk(*c))])


def _image_data(levels: Array) -> bytes:
    """Filter and compress the pixels, in the way that does best on a sample of their rows."""
    height, width, channels = levels.shape
    padded = np.zeros((1 + height, (1 + width) * channels), np.uint8)  # PNG takes 0 past the edges
    padded[1:, channels:] = levels.reshape(height, -1)
    bands = np.linspace(0, height, 2 * _SAMPLE_BANDS + 1).astype(int)[1::2]
    sample = np.unique((bands[:, None] + np.arange(_BAND_ROWS)).clip(max=height - 1))
    method, compress = _choose_compression(padded[sample + 1], padded[sample], channels)

    lines = np.empty((height, 1 + width * channels), np.uint8)
    lines[:, 0], step = method, 1 + _CHUNK_BYTES // lines.shape[1]
    for start in range(0, height, step):
        part = padded[start : start + step + 1]
        lines[start : start + step, 1:] = _filtered(part[1:], part[:-1], channels, method)
    return compress(lines)


def _choose_compression(
    rows: Array, above: Array, channels: int
) -> tuple[int, Callable[[Array], bytes]]:
    """Return the filter and the compressor for a picture, given some rows and those above them.

    A photograph has few repeats, and the distant ones cost more bits than they save. A chart or a
    colour map is made of repeats, and zlib's slower search finds more of them.
    """
    samples = {method: _filtered(rows, above, channels, method) for method in _FILTERS}
    sizes = {method: len(_deflate_nearby(lines)) for method, lines in samples.items()}
    best = min(sizes, key=sizes.__getitem__)
    size, unfiltered = len(_deflate_quickly(samples[best])), len(_deflate_quickly(samples[_NONE]))
    if unfiltered < 0.9 * size or size < rows.size / 5:
        return min(best, _NONE, key=lambda f: len(_deflate_well(samples[f]))), _deflate_well
    return best, _deflate_quickly if size < sizes[best] else _deflate_nearby


def _deflate_quickly(lines: Array, window_bits: int = 15) -> bytes:
    compressor = fast_zlib.compressobj(2, wbits=window_bits)
    return compressor.compress(lines.data) + compressor.flush()


def _deflate_nearby(lines: Array) -> bytes:
    return _deflate_quickly(lines, window_bits=9)


def _deflate_well(lines: Array) -> bytes:
    return zlib.compress(lines.data, 5)


def _filtered(rows: Array, above: Array, channels: int, method: int) -> Array:
    """Apply a PNG filter to rows that begin with a blank pixel, given the row above each."""
    own, left, up = rows[:, channels:], rows[:, :-channels], above[:, channels:]
    if method == _NONE:
        return own.copy()
    if method == _UP:
        prediction = up
    elif method == _AVERAGE:
        prediction = (left & up) + (left ^ up) // 2  # their sum would overflow
    else:
        prediction = _paeth(left, up, above[:, :-channels])
    difference: Array = own - prediction
    return difference


def _paeth(left: Array, up: Array, corner: Array) -> Array:
    """Return whichever of the three is nearest to `left + up - corner`, all within uint8."""
    from_left, from_up = _distance(up, corner), _distance(left, corner)
    # The corner can be the nearest only if it lies between the other two.
    is_between = (left < corner) != (up < corner)
    takes_corner = is_between & (_distance(from_left, from_up) < np.minimum(from_left, from_up))
    nearest: Array = left + (up - left) * (from_up < from_left).view(np.uint8)  # `where` is slower
    nearest += (corner - nearest) * takes_corner.view(np.uint8)
    return nearest


def _distance(first: Array, second: Array) -> Array:
    distance: Array = np.maximum(first, second) - np.minimum(first, second)
    return distance


def _chunk(kind: bytes, data: bytes) -> tuple[bytes, ...]:
    checksum = fast_zlib.crc32(data, fast_zlib.crc32(kind))
    return struct.pack(">I", len(data)), kind, data, struct.pack(">I", checksum)
