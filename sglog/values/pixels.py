"""Pixel handling that images and video share: axis order, channels and scaling to 0..255."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sglog._util import describe_value
from sglog.values.arrays import Array, check_size, finite_part, snapshot
from sglog.values.layouts import suggest_layout
from sglog.values.payload import Warnings
from sglog.values.scalars import to_float

if TYPE_CHECKING:
    from PIL.Image import Image

ValueRange = tuple[float, float]
_CHUNK_SIZE = 2**17  # elements; as float64 a chunk stays in the processor's cache
_DARK_LEVEL = 32  # integers up to this look black
_HALF_LEVEL = 0.5 / 255  # rounding error this small changes no pixel, so it is not out of range


def transpose_to(array: Array, data_format: object, target: str) -> Array:
    """Return a view of `array`, whose axes are `data_format`, with the axes in `target` order.

    Both are letters such as "CHW", and `target` ends in "C". An array without a C axis gets one
    channel. Raises ValueError unless there are 1, 3 or 4 channels and at least one pixel.
    """
    if not isinstance(data_format, str):
        raise TypeError(
            f"expected data_format to be text such as {target!r}, "
            f"got {describe_value(data_format)}; pass a step as global_step="
        )
    layout = data_format.strip().upper()
    if sorted(layout) not in (sorted(target), sorted(target.replace("C", ""))):
        raise ValueError(f"expected data_format to order the axes {target}, got {data_format!r}")
    if array.ndim == len(target) - 1:
        array, layout = array[..., None], layout.replace("C", "") + "C"
    elif array.ndim != len(target) or "C" not in layout:
        raise ValueError(f"expected the axes {layout}, got shape {array.shape}")
    arranged = array.transpose([layout.index(axis) for axis in target])
    if arranged.shape[-1] not in (1, 3, 4):
        raise ValueError(
            f"expected 1, 3 or 4 channels, got {arranged.shape[-1]} "
            f"from shape {array.shape} read as {layout}{suggest_layout(array.shape, layout)}"
        )
    if arranged.size == 0:
        raise ValueError(f"expected at least one pixel, got shape {array.shape}")
    return arranged


def from_pil(image: Image, limit: int) -> Array:
    """Copy a PIL image into an HWC array. At four channels, it must fit in `limit` elements."""
    if image.width * image.height > limit // 4:
        raise ValueError(f"expected at most {limit // 4:,} pixels, got {image.size}")
    if image.mode not in ("L", "RGB", "RGBA", "F") and not image.mode.startswith("I"):
        transparent = image.mode in ("LA", "PA", "RGBa") or "transparency" in image.info
        image = image.convert("RGBA" if transparent else "L" if image.mode == "1" else "RGB")
    return transpose_to(snapshot(image), "HWC", "HWC")


def from_pil_list(images: Sequence[Image], limit: int) -> list[Array]:
    """Copy PIL images into HWC arrays, all with alpha if their modes differ, within `limit`."""
    sizes = {image.size for image in images}
    if len(sizes) > 1:
        raise ValueError(f"expected images of one shape, got the sizes {sorted(sizes)[:8]}")
    first, is_mixed = images[0], len({image.mode for image in images}) > 1
    channels = 4 if is_mixed else len(first.getbands())
    check_size((len(images), first.height, first.width, channels), limit)
    return [from_pil(image.convert("RGBA") if is_mixed else image, limit) for image in images]


def to_value_range(value_range: Any) -> ValueRange | None:
    """Check the user's `value_range`: None, or the finite values to show as black and as white."""
    if value_range is None:
        return None
    try:
        low, high = map(to_float, value_range)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"expected value_range=(low, high) with low < high, got {value_range!r}")
    return low, high


def to_uint8(array: Array, value_range: ValueRange | None) -> tuple[Array, Warnings]:
    """Scale channels-last pixels to uint8. Returns them, and any warnings.

    Without a `value_range`, integers run from 0 to 255 and floats from 0 to 1. Pixels outside of
    that are rescaled from their minimum and maximum, with a warning.
    """
    if array.dtype == np.uint8 and value_range is None:
        return array, {}
    warnings: Warnings = {}
    if value_range is None and array.shape[-1] == 4:  # colours out of range leave alpha as it is
        (colours, warnings), (alpha, alpha_warnings) = (
            to_uint8(p, None) for p in np.split(array, [3], -1)
        )
        return np.concatenate([colours, alpha], -1), alpha_warnings | warnings
    if value_range is None:
        value_range, warnings = _default_range(array)
    levels = np.empty(array.shape, np.uint8)
    rows = max(1, _CHUNK_SIZE * len(array) // array.size)
    with np.errstate(all="ignore"):
        for start in range(0, len(array), rows):
            chunk = _scaled(array[start : start + rows], *value_range)
            for channel in range(array.shape[-1]):  # faster than numpy's inner loop of 3 elements
                levels[start : start + rows, ..., channel] = chunk[..., channel]
    return levels, warnings


def picture_levels(array: Array, value_range: ValueRange | None) -> tuple[Array, Warnings]:
    """Scale a picture or a batch as `to_uint8` does, and also warn if it looks like class ids."""
    levels, warnings = to_uint8(array, value_range)
    if value_range is None and array.dtype.kind in "iu" and not warnings:
        colours = array[..., :3]
        highest = _DARK_LEVEL if colours.shape[-1] == 1 else 1
        is_dark = colours[..., 0, :, :].max() <= highest  # the first row rules out nearly all
        top = int(colours.max()) if is_dark else 0
        if 0 < top <= highest and colours.min() == 0 and (top == 1 or colours.size >= 16 * top):
            warnings["dark"] = (
                f"has only the integers 0 to {top}, which look black on the scale of 0 to 255. "
                f"For class ids pass masks=, and else value_range=(0, {top})"
            )
    return levels, warnings


def _scaled(chunk: Array, low: float, high: float) -> Array:
    chunk = chunk.astype(np.float64)
    if (low, high) != (0, 1):
        chunk /= 2  # the span between two huge values would overflow
        chunk -= low / 2
        chunk /= high / 2 - low / 2
    chunk *= 255
    if not 0 <= chunk.min() <= chunk.max() <= 255:
        chunk = np.nan_to_num(chunk.clip(0, 255))
    return np.rint(chunk, out=chunk)


def _default_range(array: Array) -> tuple[ValueRange, Warnings]:
    """Choose the value range for pixels that were given none, with a warning if they exceed it."""
    top = 255.0 if array.dtype.kind in "iu" else 1.0
    finite, low, high = finite_part(array)
    if finite.size == 0:
        return (0.0, top), {"NaN": "has no finite value, so it is black whatever its value_range"}
    if low > -_HALF_LEVEL and high < top + _HALF_LEVEL:
        return (0.0, top), {}
    warning = (
        f"has values from {low:g} to {high:g}, outside 0 to {top:g}, and is "
        f"{'rescaled from those' if low < high else 'clipped'}. "
        "Pass value_range=(low, high) to an image call for a fixed scale"
    )
    return ((low, high) if low < high else (0.0, top)), {"range": warning}
