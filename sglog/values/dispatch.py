"""Choosing the method that `add` and `log` give a value to, from its type alone.

`leaves` has opened the containers by then.
"""

from __future__ import annotations

import datetime
import importlib
import inspect
import math
import numbers
from collections.abc import Sequence
from typing import Any

from sglog._util import describe_value
from sglog.values import foreign
from sglog.values.config_fields import fields_of
from sglog.values.payload import Encoded, Payload
from sglog.values.pictures import is_picture
from sglog.values.plain import is_collection, to_text
from sglog.values.scalars import to_scalar

Method = str
"""The name of one of the logger's `add_*` methods."""

# The module in `encoders`, and its function. Most of them load numpy, so each waits for its use.
_ENCODERS = {
    "add_text": ("text", "text_payload"),
    "add_image": ("images", "image_payload"),
    "add_images": ("images", "grid_payload"),
    "add_figure": ("figures", "figure_payload"),
    "add_table": ("tables", "table_payload"),
    "add_histogram": ("histograms", "histogram_payload"),
    "add_video": ("video_files", "wandb_video_payload"),
    "add_audio": ("audio", "audio_payload"),
    "add_mesh": ("meshes", "mesh_payload"),
}
_WANDB_METHODS = {
    "Image": "add_image",
    "Table": "add_table",
    "Histogram": "add_histogram",
    "Video": "add_video",
    "Audio": "add_audio",
    "Html": "add_text",
    "Plotly": "add_figure",
    "CustomChart": "add_figure",
    "Object3D": "add_mesh",
}

ROW, OTHER = "row", "other"
"""In a list: an item that is a table's row, and one that can only be logged by itself."""
_MAX_ROW_LENGTH = 1000  # a longer Series is a sample of data, whatever its labels
NUMBERS = frozenset({"add_scalar", "add_histogram"})
PICTURES = frozenset({"add_image", "add_figure"})

# What loops log until a number exists, without case, spaces or punctuation: "N.A.", "n/a", "--".
_PLACEHOLDERS = frozenset(
    [
        "",
        "na",
        "nan",
        "nd",
        "nil",
        "none",
        "null",
        "tba",
        "tbd",
        "missing",
        "pending",
        "skipped",
        "notavailable",
        "notapplicable",
        "notyet",
        "unavailable",
        "undefined",
        "unknown",
    ]
)


def media_method(value: Any) -> Method | None:
    """Return the method for a value that is a picture, a figure, a frame, bins or W&B's own."""
    if (name := foreign.wandb_type(value)) is not None:
        if name not in _WANDB_METHODS:
            raise TypeError(f"got a wandb.{name}, which sglog has no kind for; use add_file")
        return _WANDB_METHODS[name]
    if is_picture(value):
        return "add_image"
    if foreign.is_binned(value):
        return "add_histogram"
    if foreign.is_data_frame(value):
        return "add_table"
    if foreign.is_plotly_figure(value) or foreign.figure_of(value) is not None:
        return "add_figure"
    return None


def method_for(value: Any) -> Method:
    """Return the name of the logger's method for a leaf. Raises TypeError if there is none.

    An array of many numbers is a histogram, since its shape cannot tell an image from a weight.
    """
    if isinstance(value, str):
        return "add_text"
    if isinstance(value, numbers.Number | datetime.timedelta):
        return "add_scalar"
    if method := media_method(value):
        return method
    if isinstance(value, list | tuple):
        methods = item_methods(value)
        if methods <= NUMBERS:
            return "add_histogram"
        if methods <= PICTURES:
            return "add_figure" if methods == {"add_figure"} else "add_images"
        return "add_table"
    if foreign.is_array(value):
        return "add_scalar" if math.prod(shape_of(value)) == 1 else "add_histogram"
    if hasattr(type(value), "__float__") or (value is not None and foreign.is_missing(value)):
        return "add_scalar"
    advice = "did you mean to call it?" if inspect.isroutine(value) else "pass its str() for text"
    raise TypeError(
        "expected a number, str, array, picture, figure, table or a container of those, "
        f"got {describe_value(value)}; {advice}"
    )


def item_methods(items: Sequence[Any]) -> set[str]:
    """Return what the items of a list are: the method for each of their types, `ROW` or `OTHER`."""
    return set(map(_item_method, {type(item): item for item in reversed(items)}.values()))


def _item_method(item: Any) -> str:
    if isinstance(item, numbers.Number) or foreign.is_missing(item):
        return "add_scalar"
    if to_text(item) is not None:
        return "add_text"
    if method := media_method(item):
        is_drawn = method == "add_image" or foreign.figure_of(item) is not None
        return method if is_drawn else OTHER
    if fields_of(item) is not None or (foreign.is_series(item) and _is_row(item)):
        return ROW
    if isinstance(item, list | tuple):
        cells = {type(cell): cell for cell in item}.values()
        are_numbers = all(isinstance(c, list | tuple) or _item_method(c) in NUMBERS for c in cells)
        return "add_histogram" if are_numbers else ROW
    if foreign.is_metric(item) or (is_collection(item) and not foreign.is_array(item)):
        return OTHER
    return method_for(item)


def _is_row(series: Any) -> bool:
    return len(series) <= _MAX_ROW_LENGTH and all(isinstance(name, str) for name in series.index)


def shape_of(array: Any) -> tuple[int, ...]:
    """Return the shape of any array, without a copy if the array tells it."""
    if hasattr(array, "shape"):
        return tuple(array.shape)
    from sglog.values.arrays import snapshot

    return snapshot(array).shape


def any_payload(value: Any) -> Payload:
    """Check and snapshot a leaf as its method would, with that method's defaults."""
    if type(value) is float:
        return value
    if type(value) is int or (foreign.is_plain_tensor(value) and value.ndim == 0):
        return to_scalar(value)
    method = method_for(value)
    if method == "add_scalar":
        return to_scalar(value)
    module, function = _ENCODERS[method]
    encode = getattr(importlib.import_module(f"sglog.values.encoders.{module}"), function)
    return mark_placeholder(encode(value))


def mark_placeholder(payload: Payload) -> Payload:
    """Mark a text such as "n/a", so that it leaves its tag to the numbers that will follow."""
    if isinstance(payload, Encoded) and payload.kind == "text":
        text = payload.value
        if len(text) < 20 and "".join(filter(str.isalnum, text)).lower() in _PLACEHOLDERS:
            payload.meta["placeholder"] = True
    return payload
