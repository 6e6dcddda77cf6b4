"""The files that keep the data behind a drawing: the clean picture, the boxes and the masks.

They are a record's further files. Where a record has several pictures, each has a prefix for its
keys. `docs/run-folder.md` describes the formats.
"""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

import numpy as np
import PIL.PngImagePlugin

from sglog._util import json_number
from sglog.values import pixels, png
from sglog.values.arrays import Array
from sglog.values.payload import Warnings
from sglog.values.pictures import drawing, layers
from sglog.values.pictures.boxes import Boxes, DescribedBoxes, box_details
from sglog.values.pictures.value import Image, has_layers, layout_doubts, mask_doubts

CLEAN, LAYERS, MASKS = "clean.png", "layers.json", "masks.npz"


@dataclass
class Rendering:
    """A picture that is ready to be encoded."""

    clean: Array
    """Its own pixels, as HWC uint8."""
    drawn: Array
    """The same with its layers painted on, if it has any."""
    warnings: Warnings


def render(image: Image) -> Rendering:
    """Scale a picture's values and paint its layers."""
    levels, warnings = pixels.picture_levels(image.data, image.value_range)
    warnings |= layout_doubts(image)
    if not has_layers(image):
        return Rendering(levels, levels, warnings)
    for name, boxes in image.boxes.items():
        for cause, doubt in layers.doubts_about(boxes.xyxy, levels.shape[:2]).items():
            warnings.setdefault(cause, f"has boxes in the layer {name!r} {doubt}")
    return Rendering(levels, drawing.draw(image, levels), warnings | mask_doubts(image))


def pack(image: Image, clean: Array, prefix: str = "") -> dict[str, bytes]:
    """Return the files of a picture whose uint8 pixels are `clean`, by their keys."""
    masks = image.masks
    description = {
        "boxes": {name: _to_json(boxes) for name, boxes in image.boxes.items()},
        "masks": list(masks),
        "class_names": image.class_names,
        "caption": image.caption,
    }
    files = {CLEAN: png.encode(clean), LAYERS: json.dumps(description, allow_nan=False).encode()}
    if masks:
        np.savez_compressed(archive := io.BytesIO(), *map(_narrowed, masks.values()))
        files[MASKS] = archive.getvalue()
    return {prefix + key: data for key, data in files.items()}


def _to_json(boxes: Boxes) -> dict[str, Any]:
    return {
        "xyxy": [list(map(json_number, box)) for box in boxes.xyxy.tolist()],
        "labels": None if boxes.labels is None else boxes.labels.tolist(),
        "scores": None if boxes.scores is None else list(map(json_number, boxes.scores.tolist())),
        **({"details": details} if any(details := box_details(boxes)) else {}),
    }


def _narrowed(mask: Array) -> Array:
    low, high = int(mask.min()), int(mask.max())
    for dtype in (np.uint8, np.int16, np.int32):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return mask.astype(dtype, copy=False)
    return mask


def prefixes(keys: Container[str]) -> list[str]:
    """Return the prefix of each picture that an image record keeps, given its files' keys.

    That is "" for one picture, "0/", "1/" and so on for a grid, and none if nothing was drawn.
    """
    if LAYERS in keys:
        return [""]
    found: list[str] = []
    while f"{len(found)}/{LAYERS}" in keys:
        found.append(f"{len(found)}/")
    return found


def unpack(read: Callable[[str], bytes], prefix: str = "") -> dict[str, Any]:
    """Return what `pack` stored, as arguments of `Image`. `read` gives a file by its key."""
    # Not `PIL.Image.open`, which refuses the largest pictures that can be logged.
    with PIL.PngImagePlugin.PngImageFile(io.BytesIO(read(prefix + CLEAN))) as clean:
        levels = np.atleast_3d(np.asarray(clean))
    boxes, masks, class_names, caption = unpack_layers(read, prefix)
    return {
        "data": levels,
        "data_format": "HWC",
        "caption": caption,
        "boxes": {
            name: {"boxes": layer.xyxy, "labels": layer.labels, "scores": layer.scores}
            for name, layer in boxes.items()
        },
        "masks": masks,
        "class_names": class_names,
    }


def unpack_layers(
    read: Callable[[str], bytes], prefix: str = ""
) -> tuple[dict[str, Boxes], dict[str, Array], dict[int, str], str | None]:
    """Return a stored picture's boxes, masks, class names and caption."""
    description = json.loads(read(prefix + LAYERS))
    boxes = {name: _from_json(**layer) for name, layer in description["boxes"].items()}
    masks = {}
    if description["masks"]:
        with np.load(io.BytesIO(read(prefix + MASKS))) as archive:
            masks = {name: archive[f"arr_{n}"] for n, name in enumerate(description["masks"])}
    return boxes, masks, layers.to_class_names(description["class_names"]), description["caption"]


def _from_json(
    xyxy: Any, labels: Any, scores: Any, details: Any = None, **later_fields: object
) -> Boxes:
    arrays = np.array(xyxy, float), labels, None if scores is None else np.array(scores, float)
    return Boxes(*arrays) if details is None else DescribedBoxes(*arrays, details)
