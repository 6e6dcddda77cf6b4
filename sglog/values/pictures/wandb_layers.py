"""Boxes and masks in W&B's forms: as `wandb.Image` takes them, and as it holds them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import PIL.Image

from sglog._util import clean_text, describe_error, with_subject
from sglog.values import wandb_internals
from sglog.values.foreign import wandb_type
from sglog.values.pictures.boxes import DescribedBoxes
from sglog.values.scalars import to_float

Size = tuple[int, ...]
"""A picture's height and width."""


def convert(boxes: Any, masks: Any, names: dict[int, str], size: Size) -> tuple[Any, Any]:
    """Return `boxes` and `masks` in sglog's forms, and add their class names to `names`.

    A layer that is not in W&B's form stays as it is.
    """

    def each(argument: str, layers: Any, convert_one: Callable[..., Any]) -> Any:
        if not isinstance(layers, Mapping):
            return layers
        converted = dict(layers)
        for name, layer in layers.items():
            if wandb_type(layer) in ("BoundingBoxes2D", "ImageMask"):
                layer = wandb_internals.layer_arguments(layer)
            if isinstance(layer, Mapping) and (argument == "masks" or "box_data" in layer):
                try:
                    converted[name] = convert_one(layer, names, size)
                except (TypeError, ValueError) as error:
                    raise with_subject(f"{argument}[{name!r}]", error) from None
        return converted

    masks = each("masks", masks, _mask)  # first, since only boxes can have names of their own
    return each("boxes", boxes, _boxes), masks


def _labels(layer: Mapping[str, Any]) -> dict[int, str]:
    return {int(key): str(name) for key, name in layer.get("class_labels", {}).items()}


def _is_made_up(class_id: int, name: str | None) -> bool:
    """Whether this is no name, or the one that W&B gives a class that the user has not named."""
    return name in (None, f"class_{class_id}")


def with_names(names: dict[int, str], classes: Mapping[int, str]) -> dict[int, str]:
    """Return the layers' class names, with the picture's `classes` where they have none."""
    return names | {n: name for n, name in classes.items() if _is_made_up(n, names.get(n))}


def _mask(layer: Mapping[str, Any], names: dict[int, str], size: Size) -> Any:
    # A picture has one name for each id, so an id that two masks name differently gets both.
    for class_id, name in _labels(layer).items():
        if _is_made_up(class_id, known := names.get(class_id)):
            names[class_id] = name
        elif not _is_made_up(class_id, name) and name not in str(known).split(" / "):
            names[class_id] = f"{known} / {name}"
    if "mask_data" in layer:
        return layer["mask_data"]
    if "path" not in layer:
        raise ValueError(f"expected a mask to have 'mask_data' or 'path', got {list(layer)}")
    try:
        with PIL.Image.open(layer["path"]) as opened:  # W&B stretches a mask over its picture
            return np.asarray(opened.resize((size[1], size[0]), PIL.Image.Resampling.NEAREST))
    except OSError as error:
        raise ValueError(f"cannot read the mask: {describe_error(error)}") from None


def _boxes(layer: Mapping[str, Any], names: dict[int, str], size: Size) -> DescribedBoxes:
    data, own = layer["box_data"], _labels(layer)
    own = {n: name for n, name in own.items() if n not in names or not _is_made_up(n, name)}
    agrees = all(_is_made_up(n, names.get(n)) or names[n] == name for n, name in own.items())
    if agrees:
        names.update(own)
    labels: list[Any] | None = None
    if all("class_id" in box for box in data):
        labels = [int(box["class_id"]) for box in data]
        if not agrees:
            labels = [own.get(label) or names.get(label, str(label)) for label in labels]
    details = list(map(_details, data))
    scores = [next(iter(item.get("scores", {}).values()), math.nan) for item in details]
    has_scores = not all(map(math.isnan, scores))
    corners = [_corners(box, size) for box in data]
    return DescribedBoxes(corners, labels, scores if has_scores else None, details)


def _details(box: Mapping[str, Any]) -> dict[str, Any]:
    scores = {clean_text(str(k)): to_float(v) for k, v in (box.get("scores") or {}).items()}
    details = {
        "caption": clean_text(str(box.get("box_caption") or "")),
        "scores": {name: score for name, score in scores.items() if math.isfinite(score)},
    }
    return {key: value for key, value in details.items() if value}


def _corners(box: Mapping[str, Any], size: Size) -> list[float]:
    """Return a box as xyxy in pixels. By default W&B's are fractions of the picture."""
    at = box.get("position", {})
    if {"middle", "width", "height"} <= at.keys():
        (x, y), half_width, half_height = at["middle"], at["width"] / 2, at["height"] / 2
        corners = [x - half_width, y - half_height, x + half_width, y + half_height]
    elif {"minX", "minY", "maxX", "maxY"} <= at.keys():
        corners = [at["minX"], at["minY"], at["maxX"], at["maxY"]]
    else:
        raise ValueError(
            "expected a box's position to have minX, minY, maxX and maxY, or middle, width and "
            f"height, got {list(at)}"
        )
    height, width = (1, 1) if box.get("domain") == "pixel" else size
    return [to_float(x) * side for x, side in zip(corners, (width, height) * 2, strict=True)]
