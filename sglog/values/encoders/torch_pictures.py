"""Reading pictures and clips by the rules of torch's `SummaryWriter`, which differ from sglog's.

There, uint8 runs to 255, any other dtype runs to 1, and what lies outside is clipped.
"""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import PIL.Image

from sglog.values import pixels
from sglog.values.arrays import Array, snapshot
from sglog.values.encoders import images, video
from sglog.values.encoders.figures import figure_payload
from sglog.values.foreign import is_figure, is_pil_image
from sglog.values.payload import Encoded
from sglog.values.pictures import Boxes
from sglog.values.scalars import to_positive

_GRID_COLUMNS = 8


def value_range_of(picture: object) -> pixels.ValueRange | None:
    """Return the `value_range` at which a tensor or array looks as it does with torch's writer."""
    return None if str(getattr(picture, "dtype", "uint8")).endswith("uint8") else (0.0, 1.0)


def with_alpha_expanded(picture: Any, data_format: object) -> Any:
    """Return a picture with two channels, grey and alpha, as RGBA. Any other stays as it is."""
    shape, layout = getattr(picture, "shape", ()), str(data_format).upper()
    if len(shape) != len(layout) or "C" not in layout or shape[layout.index("C")] != 2:
        return picture
    return snapshot(picture, images.MAX_ELEMENTS // 2).take([0, 0, 0, 1], layout.index("C"))


def boxed(
    picture: Any, data_format: str, corners: Any, labels: Sequence[object] | None, rescale: object
) -> tuple[Array, Boxes]:
    """Return a picture as HWC, or a batch as a grid, and its boxes, both enlarged by `rescale`."""
    factor, value_range = to_positive("rescale", rescale), value_range_of(picture)
    if is_pil_image(picture):
        array = pixels.from_pil(picture, images.MAX_ELEMENTS)
    else:
        array = snapshot(with_alpha_expanded(picture, data_format), images.MAX_ELEMENTS)
        is_batch = "N" in str(data_format).upper()
        array = pixels.transpose_to(array, data_format, "NHWC" if is_batch else "HWC")
        if is_batch:
            columns = min(len(array), _GRID_COLUMNS)
            array = _tiled(array[:, None], math.ceil(len(array) / columns), columns)[0]
    if factor != 1:
        levels = pixels.to_uint8(array, value_range)[0]
        size = max(1, int(array.shape[1] * factor)), max(1, int(array.shape[0] * factor))
        whole = PIL.Image.fromarray(levels[..., 0] if levels.shape[-1] == 1 else levels)
        array = np.atleast_3d(np.asarray(whole.resize(size, PIL.Image.Resampling.LANCZOS)))
    xyxy = snapshot(corners).astype(np.float64)
    xyxy = xyxy[:, :4] if xyxy.ndim == 2 else xyxy  # torch ignores a detector's further columns
    names = None if labels is None else ["" if label is None else str(label) for label in labels]
    return array, Boxes(xyxy * factor, names)


def tiled_clips(clips: Any) -> Array:
    """Return a batch of clips of shape (N, T, C, H, W) as one clip, THWC, in torch's layout."""
    batch = snapshot(clips, video.MAX_ELEMENTS)
    if batch.ndim != 5:
        raise ValueError(f"expected shape (N, T, C, H, W), got {batch.shape}")
    batch = pixels.transpose_to(batch, "NTCHW", "NTHWC")
    if batch.dtype.kind == "f":
        np.clip(batch, 0, 1, out=batch)
    elif batch.dtype != np.uint8:
        batch = batch > 0
    cells, rows = 2 ** (len(batch) - 1).bit_length(), 2 ** ((len(batch).bit_length() - 1) // 2)
    return _tiled(batch, rows, cells // rows)


def _tiled(batch: Array, rows: int, columns: int) -> Array:
    """Lay out an NTHWC batch as one THWC clip. Cells that are left over are black."""
    if len(batch) == 1:
        return batch[0]  # type: ignore[no-any-return]
    frames, height, width, channels = batch.shape[1:]
    grid = np.zeros((frames, rows * height, columns * width, channels), batch.dtype)
    for number, clip in enumerate(batch):
        top, left = number // columns * height, number % columns * width
        grid[:, top : top + height, left : left + width] = clip
    return grid


def drawn(figures: Sequence[Any], close: bool) -> list[PIL.Image.Image]:
    """Return a picture of each of some matplotlib figures."""
    if not all(map(is_figure, figures)):
        raise TypeError("expected a list of matplotlib figures")
    files = (cast(Encoded, figure_payload(figure, close)).data or b"" for figure in figures)
    return [PIL.Image.open(io.BytesIO(file)).convert("RGB") for file in files]
