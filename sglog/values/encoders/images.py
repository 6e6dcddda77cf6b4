"""The image kind: encoding an image, or several as a grid, as a PNG file.

`sglog.values.pixels` orders the axes and scales the values, `sglog.values.pictures` paints boxes,
masks and captions, and `sglog.values.png` writes the file.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sglog._util import clean_text, describe_value
from sglog.values import pixels, png
from sglog.values.arrays import Array, check_size, snapshot
from sglog.values.encoders.drawing import drawn_picture
from sglog.values.foreign import figure_of, is_array, is_pil_image
from sglog.values.layouts import CHW, NCHW, doubts_about_layout
from sglog.values.payload import Deferred, Encoded, Warnings
from sglog.values.pictures.value import MAX_ELEMENTS as MAX_ELEMENTS
from sglog.values.pictures.value import Image, has_layers, is_picture, layout_doubts, snapshot_bytes
from sglog.values.plain import is_collection, to_list

MAX_CAPTIONED = 1024  # pictures in a grid that has captions, layers or mixed sizes
_GRID_COLUMNS = 8


def image_payload(
    image: Any,
    data_format: str = CHW,
    value_range: Any = None,
    caption: str | None = None,
    boxes: Any = None,
    masks: Any = None,
    class_names: Any = None,
) -> Deferred:
    """Snapshot a picture, for another thread to encode. The arguments are those of `Image`."""
    picture = Image(
        image,
        data_format,
        value_range=value_range,
        caption=caption,
        boxes=boxes,
        masks=masks,
        class_names=class_names,
    )
    return Deferred("image", lambda: _encode_picture(picture), snapshot_bytes(picture))


def _encode_picture(picture: Image) -> Encoded:
    meta = {"caption": picture.caption} if picture.caption else {}
    if not has_layers(picture):
        levels, warnings = pixels.picture_levels(picture.data, picture.value_range)
        return _encode_png(levels, warnings | layout_doubts(picture), meta)
    from sglog.values.pictures import files

    rendering = files.render(picture)
    value = _encode_png(rendering.drawn, rendering.warnings, meta)
    value.extra_files = files.pack(picture, rendering.clean)
    return value


def grid_payload(
    images: Any, data_format: str = NCHW, value_range: object = None, captions: Any = None
) -> Deferred:
    """Snapshot a batch or a list of images, for another thread to encode as one grid.

    Every backend then shows the same thing. A plain batch has eight images to a row.
    """
    scale = pixels.to_value_range(value_range)
    if is_collection(images) and not is_array(images):
        images = _with_figures_drawn(to_list(images))
    if isinstance(images, list | tuple) and not images:
        raise ValueError("expected at least one picture, got an empty list")
    if isinstance(images, list | tuple) and not _is_batch(images):
        return _mixed_grid_payload(images, data_format, scale, captions)
    if isinstance(images, list | tuple) and all(map(is_pil_image, images)):
        images, data_format = pixels.from_pil_list(images, MAX_ELEMENTS), "NHWC"
    array = snapshot(images, MAX_ELEMENTS)
    batch = pixels.transpose_to(array, data_format, "NHWC")
    texts = None if captions is None else _to_captions(captions, len(batch))

    def encode() -> Encoded:
        levels, warnings = pixels.picture_levels(batch, scale)
        warnings |= doubts_about_layout(array.shape, data_format)
        if texts is None:
            return _encode_png(_tile(levels), warnings, {"images": len(batch)})
        return _encode_captioned(list(levels), texts, warnings)

    return Deferred("image", encode, batch.nbytes)


def _with_figures_drawn(images: Any) -> Any:
    """Put a picture in the place of each matplotlib figure, and close that as `add_figure` does."""
    if all(figure_of(image) is None for image in {type(x): x for x in images}.values()):
        return images
    _to_captions(None, len(images))  # which refuses too many before any is drawn
    return [image if figure_of(image) is None else drawn_picture(image, True) for image in images]


def _is_batch(images: list[Any] | tuple[Any, ...]) -> bool:
    """Whether the items of a list can be stacked: they are plain, and of one sort and size."""
    if any(is_picture(image) and not is_pil_image(image) for image in images):
        return False
    if any(map(is_pil_image, images)):
        return all(is_pil_image(image) and image.size == images[0].size for image in images)
    return len({tuple(image.shape) for image in images if hasattr(image, "shape")}) < 2


def _to_captions(captions: Any, count: int) -> list[str | None]:
    """Check the captions of `count` pictures. Numbers, such as a batch's labels, become text."""
    if count > MAX_CAPTIONED:
        raise ValueError(
            f"expected at most {MAX_CAPTIONED:,} pictures with captions, layers or mixed sizes, "
            f"got {count:,}"
        )
    if captions is None:
        return [None] * count
    texts = captions.tolist() if hasattr(captions, "tolist") else captions
    if not isinstance(texts, list | tuple | range):
        raise TypeError(f"expected captions to be a list, got {describe_value(captions)}")
    if len(texts) != count:
        raise ValueError(f"expected a caption for each of {count} pictures, got {len(texts)}")
    return [None if text is None else clean_text(str(text)) for text in texts]


def _mixed_grid_payload(
    images: Any, data_format: str, scale: pixels.ValueRange | None, captions: object
) -> Deferred:
    """Snapshot a list whose pictures differ in size, or have layers or captions of their own."""
    layout = data_format.upper().replace("N", "") if isinstance(data_format, str) else data_format
    layout = CHW if data_format is NCHW else layout
    pictures, elements = [], 0
    for image, text in zip(images, _to_captions(captions, len(images)), strict=True):
        pictures.append(Image(image, layout, value_range=scale, caption=text))
        check_size((elements := elements + pictures[-1].data.size,), MAX_ELEMENTS)

    def encode() -> Encoded:
        from sglog.values.pictures import files

        renderings = list(map(files.render, pictures))
        warnings = dict(pair for item in reversed(renderings) for pair in item.warnings.items())
        texts = [picture.caption for picture in pictures]
        value = _encode_captioned([item.drawn for item in renderings], texts, warnings)
        if any(map(has_layers, pictures)):
            for number, picture in enumerate(pictures):
                value.extra_files |= files.pack(picture, renderings[number].clean, f"{number}/")
        return value

    return Deferred("image", encode, sum(map(snapshot_bytes, pictures)))


def _encode_captioned(
    pictures: list[Array], captions: list[str | None], warnings: Warnings
) -> Encoded:
    from sglog.values.pictures import grid

    meta = {"images": len(pictures), **({"captions": captions} if any(captions) else {})}
    return _encode_png(grid.lay_out(pictures, captions), warnings, meta)


def _tile(batch: Array) -> Array:
    """Lay out an NHWC batch as one HWC grid. Cells that are left over are zero."""
    count, height, width, channels = batch.shape
    columns = min(count, _GRID_COLUMNS)
    rows = math.ceil(count / columns)
    cells = np.zeros((rows * columns, height, width, channels), np.uint8)
    cells[:count] = batch
    grid = cells.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
    return grid.reshape(rows * height, columns * width, channels)


def _encode_png(levels: Array, warnings: Warnings, meta: dict[str, Any]) -> Encoded:
    meta = {"height": levels.shape[0], "width": levels.shape[1], **meta}
    return Encoded("image", data=png.encode(levels), suffix=".png", meta=meta, warnings=warnings)
