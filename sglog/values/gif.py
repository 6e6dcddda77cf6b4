"""Writing a clip as a GIF file, with Pillow. `sglog.values.palette` chooses the colours."""

from __future__ import annotations

import io
from collections.abc import Iterator

import numpy as np
from PIL import GifImagePlugin, Image  # noqa: F401  (Pillow would import it on another thread)

from sglog.values import palette
from sglog.values.arrays import Array

_MAX_MILLISECONDS = 600_000  # of one frame


def encode(levels: Array, fps: float) -> bytes:
    """Return the looping GIF of a THWC uint8 array with 1 or 3 channels."""
    # GIF counts in hundredths of a second, and browsers slow down anything under two of them.
    milliseconds = 10 * round(min(max(100 / fps, 2), 6000))
    images, durations = [], []
    previous = None
    for indices, colours in _indexed(levels):
        # Pillow would join equal frames itself, and overflow the longest time that one can last.
        if previous is None or colours != previous[1] or not np.array_equal(indices, previous[0]):
            images.append(Image.fromarray(indices))
            if colours is not None:
                images[-1].putpalette(colours)
            durations.append(0)
        durations[-1] = min(durations[-1] + milliseconds, _MAX_MILLISECONDS)
        previous = indices, colours
    first, *rest = images
    file, duration = io.BytesIO(), durations if rest else durations[0]
    first.save(file, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
    return file.getvalue()


def _indexed(levels: Array) -> Iterator[tuple[Array, bytes | None]]:
    """Yield each frame's palette indices and palette. Grey levels are their own indices."""
    if levels.shape[-1] == 1:
        return ((frame[..., 0], None) for frame in levels)
    return palette.quantize(levels)
