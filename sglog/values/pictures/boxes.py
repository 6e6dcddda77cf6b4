"""`Boxes`: the bounding boxes of a picture, and the other forms in which they can be given."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sglog._util import describe_value

if TYPE_CHECKING:
    from sglog.values.arrays import Array
    from sglog.values.types import TensorLike

_FIRST_TEXT_ID = 2**24  # above the ids that a data set uses


class Boxes:
    """The bounding boxes of one picture. They are copied at once, from any device.

    Args:
        xyxy: Shape (N, 4): left, top, right and bottom, in pixels. N is from 0 to 10,000, and a
            box may reach past the edge.
        labels: The class of each box: N ids, N names, or one-hot rows or logits of shape (N, C).
        scores: The confidence of each box, of shape (N,).

    Raises:
        TypeError, ValueError: The shapes do not fit each other, or an id is not a whole number.
    """

    def __init__(
        self,
        xyxy: TensorLike,
        labels: TensorLike | Sequence[str] | None = None,
        scores: TensorLike | None = None,
    ) -> None:
        from sglog.values.pictures import layers

        self.xyxy: Array = layers.to_corners(xyxy)
        """The corners, as float64 of shape (N, 4)."""
        self.labels: Array | None = None if labels is None else layers.to_labels(labels, len(self))
        """The ids as int64, or the names, of shape (N,)."""
        self.scores: Array | None = None if scores is None else layers.to_scores(scores, len(self))
        """The confidences, as float64 of shape (N,)."""
        for array in (self.xyxy, self.labels, self.scores):
            if array is not None:  # another thread may be drawing them
                array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.xyxy)

    def __repr__(self) -> str:
        return f"<Boxes: {len(self)}>"


class DescribedBoxes(Boxes):
    """Boxes with what W&B can say of each: a "caption", and "scores" by name."""

    def __init__(self, xyxy: Any, labels: Any, scores: Any, details: list[dict[str, Any]]) -> None:
        super().__init__(xyxy, labels, scores)
        self.details = details


def box_details(boxes: Boxes) -> list[dict[str, Any]]:
    """Return each box's caption and named scores, in a dict that is empty if it has neither."""
    return boxes.details if isinstance(boxes, DescribedBoxes) else [{}] * len(boxes)


def to_box_layers(boxes: object) -> dict[str, Boxes]:
    """Return the `boxes` argument of a picture as `Boxes` by layer name."""
    from sglog.values.pictures import layers

    if not isinstance(boxes, Mapping) or _is_detection(boxes):
        return {layers.UNNAMED_BOXES: _to_boxes(boxes)}
    return layers.by_layer("boxes", boxes, _to_boxes)


def _is_detection(value: Mapping[Any, Any]) -> bool:
    """Whether this is a dict as torchvision's detectors give, and not one of layers."""
    if "boxes" not in value or isinstance(value["boxes"], Boxes | Mapping):
        return False
    others = [item for key, item in value.items() if key != "boxes"]
    has_only_layers = others and all(map(_could_be_layer, others))
    return "labels" in value or "scores" in value or not has_only_layers


def _could_be_layer(value: Any) -> bool:
    if hasattr(value, "shape"):
        return tuple(value.shape[1:]) == (4,)
    is_rows = isinstance(value, list) and value and isinstance(value[0], list | tuple)
    return isinstance(value, Boxes | Mapping) or bool(is_rows and len(value[0]) == 4)


def _to_boxes(boxes: Any) -> Boxes:
    if isinstance(boxes, Boxes):
        return boxes
    if isinstance(boxes, Mapping) and _is_detection(boxes):
        return Boxes(boxes["boxes"], boxes.get("labels"), boxes.get("scores"))
    is_batch = isinstance(boxes, list | tuple) and boxes and isinstance(boxes[0], Boxes | Mapping)
    if is_batch or isinstance(boxes, Mapping):
        raise TypeError(
            "expected one picture's Boxes, or a dict with the key 'boxes', "
            f"got {describe_value(boxes)}"
        )
    return Boxes(boxes)


def box_classes(boxes: Boxes, class_names: Mapping[int, str]) -> list[tuple[int, str]] | None:
    """Return each box's class id and name, or None if the boxes have no labels.

    A name that `class_names` lacks gets an id from its text, which is the same in every picture.
    """
    if boxes.labels is None:
        return None
    labels: list[Any] = boxes.labels.tolist()
    if boxes.labels.dtype.kind == "i":
        return [(label, class_names.get(label, str(label))) for label in labels]
    ids = {name: number for number, name in class_names.items()}
    return [
        (ids.get(name, _FIRST_TEXT_ID + zlib.crc32(name.encode()) % _FIRST_TEXT_ID), name)
        for name in labels
    ]
