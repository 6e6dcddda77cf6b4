"""Choosing how `add` and `log` treat a value, from its type alone."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any, Literal

from sglog._util import describe_value
from sglog.values import foreign
from sglog.values.encoders.text import text_payload
from sglog.values.payload import Encoded, Payload
from sglog.values.pictures import is_picture
from sglog.values.scalars import to_scalar

Method = Literal[
    "add_scalar", "add_text", "add_image", "add_images", "add_figure", "add_table", "add_histogram"
]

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


def method_for(value: Any) -> Method:
    """Return the name of the logger's method for a value. Raises TypeError if there is none.

    An array of many numbers is a histogram, since its shape cannot tell an image from a weight.
    """
    if isinstance(value, str):
        return "add_text"
    if isinstance(value, numbers.Number):
        return "add_scalar"
    if is_picture(value):
        return "add_image"
    if foreign.is_figure(value) or foreign.is_figure(getattr(value, "figure", None)):
        return "add_figure"
    if foreign.is_plotly_figure(value):
        return "add_figure"
    if foreign.is_data_frame(value):
        return "add_table"
    if isinstance(value, list | tuple):
        if value and is_picture(value[0]):
            return "add_images"
        return "add_table" if value and isinstance(value[0], Mapping) else "add_histogram"
    if hasattr(value, "__array__"):
        shape = value.shape if hasattr(value, "shape") else value.__array__().shape
        return "add_scalar" if math.prod(shape) == 1 else "add_histogram"
    raise TypeError(
        "expected a number, str, array, PIL image, matplotlib figure, DataFrame or list of dicts, "
        f"got {describe_value(value)}; other kinds have an add_* method of their own"
    )


def any_payload(value: Any) -> Payload:
    """Check and snapshot a value as its method would, with that method's defaults."""
    if type(value) is float:
        return value
    if type(value) is int or (foreign.is_plain_tensor(value) and value.ndim == 0):
        return to_scalar(value)
    match method_for(value):
        case "add_scalar":
            return to_scalar(value)
        case "add_text":
            return mark_placeholder(text_payload(value))
        case "add_image":
            from sglog.values.encoders.images import image_payload

            return image_payload(value)
        case "add_images":
            from sglog.values.encoders.images import grid_payload

            return grid_payload(value)
        case "add_figure":
            from sglog.values.encoders.figures import figure_payload

            return figure_payload(value)
        case "add_table":
            from sglog.values.encoders.tables import table_payload

            return table_payload(value)
        case "add_histogram":
            from sglog.values.encoders.histograms import histogram_payload

            return histogram_payload(value)


def mark_placeholder(payload: Payload) -> Payload:
    """Mark a text such as "n/a", so that it leaves its tag to the numbers that will follow."""
    if isinstance(payload, Encoded) and payload.kind == "text":
        text = payload.value
        if len(text) < 20 and "".join(filter(str.isalnum, text)).lower() in _PLACEHOLDERS:
            payload.meta["placeholder"] = True
    return payload
