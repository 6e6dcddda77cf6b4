"""Laying out pictures of any sizes, each over its caption, as one picture."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import PIL.Image

from sglog.values.arrays import Array
from sglog.values.pictures import lettering
from sglog.values.pictures.drawing import to_rgb

_LARGEST_SIDE = 8192  # of the whole grid
_CAPTIONED_SIDE = 96  # a smaller picture is enlarged, to make room for its caption
_CAPTION_LINES, _GAP = 3, 4


def lay_out(
    pictures: Sequence[Array], captions: Sequence[str | None], largest_side: int = _LARGEST_SIDE
) -> Array:
    """Return HWC uint8 pictures as one RGB grid on white, about as wide as it is high.

    All keep their relative sizes. They shrink if the grid would be longer than `largest_side`.
    """
    height, width = (max(picture.shape[axis] for picture in pictures) for axis in (0, 1))
    columns = min(len(pictures), math.ceil(math.sqrt(len(pictures) * height / width)))
    rows = math.ceil(len(pictures) / columns)
    wanted = math.ceil(_CAPTIONED_SIDE / max(height, width)) if any(captions) else 1
    scale = min(wanted, largest_side / max(columns * width, rows * height))
    height, width = math.ceil(height * scale), math.ceil(width * scale)
    width = max(width, _CAPTIONED_SIDE) if any(captions) else width
    size = max(12, min(columns * width // 45, width // 14))
    texts = [lettering.wrapped(text or "", size, width, _CAPTION_LINES) for text in captions]
    line = lettering.line_height(size)
    cell_width, cell_height = width + _GAP, height + max(map(len, texts)) * line + _GAP
    whole = columns * cell_width - _GAP, rows * cell_height - _GAP
    canvas = PIL.Image.new("RGB", whole, lettering.WHITE)
    for number, (levels, lines) in enumerate(zip(pictures, texts, strict=True)):
        left, top = number % columns * cell_width, number // columns * cell_height
        canvas.paste(picture := _scaled(to_rgb(levels), scale), (left, top))
        for count, text in enumerate(lines):
            y = top + picture.height + count * line
            lettering.write(canvas, left, y, text, size, lettering.BLACK)
    return np.asarray(canvas)


def _scaled(picture: PIL.Image.Image, scale: float) -> PIL.Image.Image:
    size = math.ceil(picture.width * scale), math.ceil(picture.height * scale)
    methods = PIL.Image.Resampling
    return picture.resize(size, methods.NEAREST if scale >= 1 else methods.BOX)
