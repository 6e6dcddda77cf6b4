"""The image kind: encoding an image, or a batch of them as a grid, as a PNG file.

`sglog.values.pixels` orders the axes and scales the values, and `sglog.values.png` writes the file.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sglog._util import clean_text, describe_value
from sglog.values import pixels, png
from sglog.values.arrays import Array, snapshot
from sglog.values.foreign import is_pil_image
from sglog.values.payload import Deferred, Encoded

MAX_ELEMENTS = 2**28  # 8192 x 8192 with four channels
_GRID_COLUMNS = 8


def image_payload(
    image: Any, data_format: str = "CHW", value_range: object = None, caption: str | None = None
) -> Deferred:
    """Snapshot a tensor, array or PIL image, for another thread to encode.

    `data_format` orders the axes C, H and W, and is ignored for a PIL image. `value_range` is the
    pair of values to show as black and as white.
    """
    if caption is not None and not isinstance(caption, str):
        raise TypeError(f"expected caption to be a str, got {describe_value(caption)}")
    scale = pixels.to_value_range(value_range)
    if is_pil_image(image):
        array = pixels.from_pil(image, MAX_ELEMENTS)
    else:
        array = pixels.transpose_to(snapshot(image, MAX_ELEMENTS), data_format, "HWC")
    meta = {"caption": clean_text(caption)} if caption else {}
    return Deferred(
        "image", lambda: _encode_png(*pixels.to_uint8(array, scale), meta), array.nbytes
    )


def grid_payload(images: Any, data_format: str = "NCHW", value_range: object = None) -> Deferred:
    """Snapshot a batch or a list of images, for another thread to encode as one grid.

    The grid has eight images to a row, so that every backend shows the same thing.
    """
    scale = pixels.to_value_range(value_range)
    if isinstance(images, list | tuple) and images and all(map(is_pil_image, images)):
        images, data_format = pixels.from_pil_list(images, MAX_ELEMENTS), "NHWC"
    batch = pixels.transpose_to(_stack(images), data_format, "NHWC")

    def encode() -> Encoded:
        levels, warning = pixels.to_uint8(batch, scale)
        return _encode_png(_tile(levels), warning, {"images": len(batch)})

    return Deferred("image", encode, batch.nbytes)


def _stack(images: object) -> Array:
    if isinstance(images, list | tuple):
        shapes = {tuple(image.shape) for image in images if hasattr(image, "shape")}
        if len(shapes) > 1:
            raise ValueError(f"expected images of one shape, got {sorted(shapes)[:8]}")
    return snapshot(images, MAX_ELEMENTS)


def _tile(batch: Array) -> Array:
    """Lay out an NHWC batch as one HWC grid. Cells that are left over are zero."""
    count, height, width, channels = batch.shape
    columns = min(count, _GRID_COLUMNS)
    rows = math.ceil(count / columns)
    cells = np.zeros((rows * columns, height, width, channels), np.uint8)
    cells[:count] = batch
    grid = cells.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
    return grid.reshape(rows * height, columns * width, channels)


def _encode_png(levels: Array, warning: str | None, meta: dict[str, Any]) -> Encoded:
    meta = {"height": levels.shape[0], "width": levels.shape[1], **meta}
    return Encoded("image", data=png.encode(levels), suffix=".png", meta=meta, warning=warning)
