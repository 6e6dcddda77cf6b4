"""Boxes, masks and media cells in W&B's forms, as code written for a W&B logger passes them."""

from __future__ import annotations

import wave
from collections.abc import Mapping
from typing import Any

from sglog.values import Boxes, Image, is_instance


def with_wandb_layers(image: Image, boxes: Any, masks: Any, classes: Any = None) -> Image:
    """Add layers to a picture. Each can be as `wandb.Image` takes it, or as `Image` does."""
    names = {**image.class_names, **{item["id"]: item["name"] for item in classes or ()}}
    if isinstance(masks, Mapping):
        masks = {name: _mask(layer, names) for name, layer in masks.items()}
    if isinstance(boxes, Mapping):
        boxes = {name: _boxes(layer, names, image) for name, layer in boxes.items()}
    return Image(image, boxes=boxes, masks=masks, class_names=names)


def _add_names(names: dict[int, str], layer: Mapping[str, Any]) -> bool:
    """Add a layer's class names to the picture's, unless it names an id differently."""
    own = layer.get("class_labels", {})
    if agrees := all(names.get(class_id, name) == name for class_id, name in own.items()):
        names.update(own)
    return agrees


def _mask(layer: Any, names: dict[int, str]) -> Any:
    if not isinstance(layer, Mapping):
        return layer
    if not _add_names(names, layer):
        raise ValueError("two masks give one class id different names; log a picture for each")
    if "mask_data" in layer:
        return layer["mask_data"]
    if "path" not in layer:
        raise ValueError(f"expected a mask to have 'mask_data' or 'path', got {list(layer)}")
    import PIL.Image

    with PIL.Image.open(layer["path"]) as opened:
        return opened.copy()


def _boxes(layer: Any, names: dict[int, str], image: Image) -> Any:
    if not (isinstance(layer, Mapping) and "box_data" in layer):
        return layer
    data, labels, scores = layer["box_data"], None, None
    agrees = _add_names(names, layer)
    if all("class_id" in box for box in data):
        labels = [box["class_id"] for box in data]
        if not agrees:
            labels = [layer["class_labels"].get(label, str(label)) for label in labels]
    if all(box.get("scores") for box in data):
        scores = [next(iter(box["scores"].values())) for box in data]
    return Boxes([_corners(box, image) for box in data], labels, scores)


def _corners(box: Mapping[str, Any], image: Image) -> list[float]:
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
    height, width = (1, 1) if box.get("domain") == "pixel" else image.data.shape[:2]
    return [float(x) * size for x, size in zip(corners, (width, height) * 2, strict=True)]


def from_wandb(value: Any) -> Any:
    """Return a `wandb.Image` or `wandb.Audio` as sglog takes it, and anything else as it is."""
    is_image = is_instance(value, "wandb", "Image")
    if not (is_image or is_instance(value, "wandb", "Audio")):
        return value
    from sglog.backends.wandb.internals import media_parts

    parts = media_parts(value)
    if is_image:
        image = Image(value.image, caption=parts.get("caption"))
        return with_wandb_layers(image, parts.get("boxes"), parts.get("masks"))
    return _read_wav(parts["path"]) if parts else value


def _read_wav(path: str) -> dict[str, Any]:
    import numpy as np

    try:
        with wave.open(path) as file:
            if file.getsampwidth() != 2:
                raise wave.Error(f"{8 * file.getsampwidth()} bits")
            samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
            array = samples.reshape(-1, file.getnchannels())
            return {"array": array, "sampling_rate": file.getframerate()}
    except (wave.Error, EOFError, OSError) as error:
        raise ValueError(f"expected a wandb.Audio of samples or a 16-bit WAV: {error}") from None
