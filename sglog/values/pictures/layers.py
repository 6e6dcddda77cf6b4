"""Checking and copying a picture's boxes, masks and class names, on the calling thread."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Collection, Mapping, Set
from typing import Any, TypeVar

import numpy as np

from sglog._util import clean_text, describe_value, with_subject
from sglog.values.arrays import Array, snapshot
from sglog.values.foreign import is_instance
from sglog.values.payload import Warnings
from sglog.values.tags import to_tag

MAX_BOXES = 10_000  # in one layer
MAX_LAYERS = 16  # of boxes, and of masks
MAX_CLASSES = 100_000
UNNAMED_BOXES, UNNAMED_MASK = "boxes", "mask"

_Layer = TypeVar("_Layer")


def to_corners(xyxy: Any) -> Array:
    """Copy boxes into a float64 array of shape (N, 4)."""
    if is_instance(xyxy, "torchvision.tv_tensors", "BoundingBoxes") and xyxy.format.name != "XYXY":
        raise ValueError(
            f"expected boxes as XYXY, got {xyxy.format.name}; "
            "convert them with torchvision's ConvertBoundingBoxFormat"
        )
    corners = snapshot(xyxy, 100 * MAX_BOXES).astype(np.float64, copy=False)
    if corners.size == 0 or corners.shape == (4,):
        return corners.reshape(-1, 4)
    if corners.ndim != 2 or corners.shape[1] != 4:
        raise ValueError(
            f"expected one picture's boxes as xyxy of shape (N, 4), got {corners.shape}; "
            "labels and scores are further arguments of Boxes"
        )
    if len(corners) > MAX_BOXES:
        raise ValueError(f"expected at most {MAX_BOXES:,} boxes in a layer, got {len(corners):,}")
    return corners


def to_labels(labels: Any, count: int) -> Array:
    """Copy the labels of `count` boxes into an array of int64 ids, or of names."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "UO":
        labels = labels.tolist()
    if isinstance(labels, list | tuple) and labels and all(isinstance(x, str) for x in labels):
        return _one_each(np.array([clean_text(name) for name in labels], object), count, "label")
    array = snapshot(labels, MAX_BOXES * 2000)
    if array.ndim == 2 and array.shape[1] > 1 and len(array) == count:
        array = array.argmax(1)
    if not _is_whole(array := _one_each(array, count, "label")):
        raise ValueError(
            "expected labels to be whole class ids, got fractions; scores come after labels"
        )
    return array.astype(np.int64, copy=False)


def to_scores(scores: object, count: int) -> Array:
    """Copy the scores of `count` boxes into a float64 array."""
    return _one_each(snapshot(scores, MAX_BOXES), count, "score").astype(np.float64, copy=False)


def _one_each(array: Array, count: int, what: str) -> Array:
    if array.size != count or (count and array.shape not in ((), (count,), (count, 1))):
        raise ValueError(f"expected a {what} for each of {count} boxes, got shape {array.shape}")
    return array.reshape(count)


def _is_whole(array: Array) -> bool:
    return array.dtype.kind != "f" or bool(
        np.isfinite(array).all() and (np.rint(array) == array).all()
    )


def to_mask_layers(masks: object, size: tuple[int, ...], limit: int) -> dict[str, Array]:
    """Copy the `masks` of a picture of `size`, each as (H, W) ids or as (C, H, W) scores."""
    if isinstance(masks, Mapping):
        return by_layer("masks", masks, lambda mask: _to_mask(mask, size, limit // len(masks)))
    return {UNNAMED_MASK: _to_mask(masks, size, limit)}


def by_layer(
    argument: str, layers: Mapping[Any, Any], convert: Callable[[Any], _Layer]
) -> dict[str, _Layer]:
    """Convert each layer of the named argument. An error says which layer it is about."""
    if len(layers) > MAX_LAYERS:
        raise ValueError(f"expected at most {MAX_LAYERS} layers of {argument}, got {len(layers)}")
    converted = {}
    for key, layer in layers.items():
        if (name := to_tag(key, "a layer's name")) in converted:
            raise ValueError(f"two layers of {argument} are both spelled {name!r}; rename one")
        try:
            converted[name] = convert(layer)
        except (TypeError, ValueError) as error:
            raise with_subject(f"{argument}[{name!r}]", error) from None
    return converted


def _to_mask(value: object, size: tuple[int, ...], limit: int) -> Array:
    mask = given = snapshot(value, limit)
    if mask.ndim == 4 and len(mask) == 1:
        mask = mask[0]
    if mask.ndim == 3 and mask.shape[1:] != size and mask.shape[:2] == size:
        mask = mask.transpose(2, 0, 1)
    if mask.ndim not in (2, 3) or mask.shape[-2:] != size:
        raise ValueError(
            f"expected a mask of the picture's height and width, {size}, or scores of shape "
            f"(C, {size[0]}, {size[1]}), got {given.shape}; resize ids with mode='nearest'"
        )
    if mask.ndim == 3 and len(mask) != 1:
        if mask.dtype.kind in "iu" and mask.size and mask.max() > 1:
            raise ValueError(
                f"expected a mask of shape {given.shape} to be one-hot or logits, got integers up "
                f"to {mask.max()}; pass one picture's class ids, and not colours or a batch"
            )
        return mask
    plane = mask.reshape(size)
    if _is_whole(plane):
        return plane
    # One channel is a binary segmenter's output, unless it holds ids above 1 that were resized
    # with interpolation. Those have fractions only along their borders.
    if mask.ndim == 3 and (
        (plane < 0).any() or not (plane > 1).any() or (np.rint(plane) == plane).mean() < 0.5
    ):
        return mask
    raise ValueError(
        "expected a mask of whole class ids, got fractions or NaN; pass `logits > 0` or "
        "`probabilities > 0.5`, and resize ids with mode='nearest'"
    )


def class_ids(mask: Array) -> Array:
    """Return a checked mask as integers of shape (H, W).

    A pixel gets -1 if it is in no one-hot plane, or if one of its scores is NaN.
    """
    if mask.ndim == 2:
        return mask if mask.dtype.kind in "iu" else mask.astype(np.int64)
    if len(mask) == 0:
        return np.full(mask.shape[1:], -1)
    if len(mask) == 1:
        are_logits = ((mask < 0) | (mask > 1)).any()
        return np.where(np.isnan(mask[0]), -1, mask[0] > (0 if are_logits else 0.5))
    return np.where(mask.any(0) & ~np.isnan(mask).any(0), mask.argmax(0), -1)


def doubts_about_mask(mask: Array, class_names: Mapping[int, str]) -> Warnings:
    """Say why the drawing of a checked mask is probably not what was meant."""
    if mask.ndim == 2:
        if 255 not in class_names and mask.max() == 255 and ((mask == 0) | (mask == 255)).all():
            return {
                "255 mask": "of only 0 and 255, and 255 is left clear. If that is the object, "
                "pass mask > 0"
            }
    elif np.isnan(mask).any():
        return {"NaN mask": "with NaN scores, whose pixels get the id -1"}
    elif len(mask) == 1 and _are_scaled_ids(mask):
        return {
            "scaled mask": "that looks like class ids divided by 255, as ToTensor gives them, and "
            "is taken for probabilities. Pass (mask * 255).round()"
        }
    elif len(mask) > 1 and _are_separate_planes(mask):
        return {
            "instance masks": f"whose {len(mask)} planes overlap or leave much uncovered, but are "
            "taken for the classes from 0. For instances, pass "
            "((masks > 0.5) * labels[:, None, None]).amax(0)"
        }
    return {}


def _are_scaled_ids(plane: Array) -> bool:
    """Whether all values are 255ths, of ids that are too low to pass for an object, or of 255."""
    if not 0 <= plane.min() <= plane.max() <= 1:
        return False
    ids = plane[plane < 1].astype(np.float32) * 255
    return bool(0.5 < ids.max(initial=0) < 128 and np.allclose(ids, np.rint(ids), 0, 1e-3))


def _are_separate_planes(planes: Array) -> bool:
    """Whether planes are neither logits nor one-hot, beyond some pixels that are ignored."""
    if not 0 <= planes.min() <= planes.max() <= 1:
        return False
    return bool((np.abs(planes.sum(0, dtype=np.float32) - 1) > 0.1).mean() > 0.25)


def to_class_names(names: Any) -> dict[int, str]:
    """Return the `class_names` argument, a list or a dict, as a dict by class id."""
    if isinstance(names, str | bytes | Set) or not isinstance(names, Collection):
        raise TypeError(f"expected class_names to be a list or a dict, got {describe_value(names)}")
    if len(names) > MAX_CLASSES:
        raise ValueError(f"expected at most {MAX_CLASSES:,} class names, got {len(names):,}")
    if not isinstance(names, Mapping):
        return {number: clean_text(str(name)) for number, name in enumerate(names)}
    for key in names:
        is_digits = isinstance(key, str) and key.removeprefix("-").isdecimal()  # as from JSON
        if not (is_digits or isinstance(key, numbers.Integral)):
            raise TypeError(f"expected class_names to map ids to names, got the key {key!r}")
    return {int(key): clean_text(str(name)) for key, name in names.items()}


def doubts_about(xyxy: Array, size: tuple[int, ...]) -> Warnings:
    """Say what looks wrong with a layer's boxes in a picture of `size`.

    These only warn: an untrained or diverged model can give such boxes too.
    """
    corners, doubts = xyxy[np.isfinite(xyxy).all(1)], {}
    if len(corners) and min(size) > 4 and 0 < np.abs(corners).max() <= 1.5:
        doubts["normalised boxes"] = (
            "that look normalised, since all lie within the first pixel or two. Multiply x by the "
            f"width, {size[1]}, and y by the height, {size[0]}"
        )
    if inverted := int((corners[:, 2:] < corners[:, :2]).any(1).sum()):
        doubts["inverted boxes"] = (
            f"that are not xyxy: {inverted} of {len(xyxy)} end before they begin. Convert xywh or "
            "cxcywh, such as with torchvision.ops.box_convert"
        )
    if len(corners) < len(xyxy):
        doubts["NaN boxes"] = "with NaN or infinite corners, which are kept but not shown"
    return doubts
