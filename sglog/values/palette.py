"""Reducing the frames of a clip to 256 colours each, as GIF demands.

Pillow's median cut takes up to 200 ms for a small frame, and its fast octree loses up to 10 dB on
smooth pictures. Here similar frames share a palette, which is cut by variance from a histogram.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

from sglog.values.arrays import Array

_COLOURS = 256
_CELL_BITS = 6  # a channel; colours that agree in these bits get the same palette entry
_COARSE_BITS = 4
_MOST_NEW_COLOURS = 1.15  # how much frames that share a palette may widen the first one's range
_MOST_SHARED_PIXELS = 2**20


def quantize(frames: Iterable[Array]) -> Iterator[tuple[Array, bytes]]:
    """Yield for each HW3 uint8 frame its HW palette indices, and the palette as RGB triples.

    A frame that has at most 256 colours keeps them exactly.
    """
    group: list[Array] = []
    seen, most_seen = np.zeros(8**_COARSE_BITS, bool), 0.0
    for frame in frames:
        if colours := Image.fromarray(frame).getcolors(_COLOURS):
            yield from _with_shared_palette(group)
            group = []
            yield _with_exact_palette(frame, np.array([rgb for _, rgb in colours], np.uint8))
            continue
        own = np.bincount(_cells(frame[::2, ::2], _COARSE_BITS).ravel(), minlength=len(seen)) > 0
        seen |= own
        is_full = len(group) * frame[..., 0].size >= _MOST_SHARED_PIXELS
        if not group or is_full or seen.sum() > most_seen:
            yield from _with_shared_palette(group)
            group, seen, most_seen = [], own, _MOST_NEW_COLOURS * own.sum()
        group.append(frame)
    yield from _with_shared_palette(group)


def _cells(pixels: Array, bits: int) -> Array:
    """Return a number for each RGB pixel, made of the highest `bits` bits of its channels."""
    cells = (pixels[..., 0] >> 8 - bits).astype(np.int32)
    for channel in (1, 2):
        cells <<= bits
        cells |= pixels[..., channel] >> 8 - bits
    return cells


def _with_exact_palette(frame: Array, colours: Array) -> tuple[Array, bytes]:
    palette = colours[np.argsort(_cells(colours, 8))]
    return np.searchsorted(_cells(palette, 8), _cells(frame, 8)).astype(np.uint8), palette.tobytes()


def _with_shared_palette(frames: list[Array]) -> Iterator[tuple[Array, bytes]]:
    if not frames:
        return
    pixels = np.stack(frames)
    cells = _cells(pixels, _CELL_BITS).ravel().astype(np.intp)
    counts = np.bincount(cells)
    used = np.flatnonzero(counts)
    sums = np.array([np.bincount(cells, pixels[..., n].ravel())[used] for n in range(3)])
    entries, palette = _cut(sums / counts[used], counts[used].astype(np.float64))
    entry_of_cell = np.zeros(len(counts), np.uint8)
    entry_of_cell[used] = entries
    for indices in entry_of_cell.take(cells).reshape(pixels.shape[:-1]):
        yield indices, palette.tobytes()


def _cut(colours: Array, weights: Array) -> tuple[Array, Array]:
    """Divide weighted colours, of shape (3, N), into boxes. Returns their boxes, and the means.

    Each round halves the boxes with the largest squared errors, across their widest channel.
    """
    boxes, count = np.zeros(len(weights), np.intp), 1
    weighted = colours * weights
    moments = [weights, *weighted, *(weighted * colours)]
    places = np.arange(len(weights))
    while True:
        totals = np.array([np.bincount(boxes, moment) for moment in moments])
        means = totals[1:4] / totals[0]
        errors = totals[4:] - totals[1:4] * means
        channels, widest = errors.argmax(0), errors.max(0)
        worst = np.argsort(-widest)[: min(1 + count // 2, _COLOURS - count)]
        worst = worst[widest[worst] > 0.01]  # else the box has one colour
        if not len(worst):
            return boxes, means.T.round().astype(np.uint8)
        upper_halves = np.arange(count)
        upper_halves[worst] = count + np.arange(len(worst))
        is_upper = colours[channels[boxes], places] > means[channels, np.arange(count)][boxes]
        boxes, count = np.where(is_upper, upper_halves[boxes], boxes), count + len(worst)
