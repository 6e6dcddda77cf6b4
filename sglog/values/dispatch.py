"""The kind of a value, from its type alone, for `add` and `log`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any, Literal

from sglog._util import describe_value
from sglog.values import foreign
from sglog.values.encoders.text import text_payload
from sglog.values.payload import Encoded, Payload
from sglog.values.scalars import to_scalar

Kind = Literal["scalar", "text", "image", "figure", "table", "histogram"]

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


def kind_of(value: Any) -> Kind:
    """An array of many numbers is a histogram: its shape cannot tell an image from a weight."""
    if isinstance(value, str):
        return "text"
    if isinstance(value, numbers.Number):
        return "scalar"
    if foreign.is_pil_image(value):
        return "image"
    if foreign.is_figure(value) or foreign.is_figure(getattr(value, "figure", None)):
        return "figure"
    if foreign.is_data_frame(value):
        return "table"
    if isinstance(value, list | tuple):
        return "table" if value and isinstance(value[0], Mapping) else "histogram"
    if hasattr(value, "__array__"):
        shape = value.shape if hasattr(value, "shape") else value.__array__().shape
        return "scalar" if math.prod(shape) == 1 else "histogram"
    raise TypeError(
        "expected a number, str, array, PIL image, matplotlib figure, DataFrame or list of dicts, "
        f"got {describe_value(value)}; other kinds have an add_* method of their own"
    )


def any_payload(value: Any) -> Payload:
    if type(value) is float:
        return value
    match kind_of(value):
        case "scalar":
            return to_scalar(value)
        case "text":
            return _text_or_placeholder(value)
        case "image":
            from sglog.values.encoders.images import image_payload

            return image_payload(value)
        case "figure":
            from sglog.values.encoders.figures import figure_payload

            return figure_payload(value)
        case "table":
            from sglog.values.encoders.tables import table_payload

            return table_payload(value)
        case "histogram":
            from sglog.values.encoders.histograms import histogram_payload

            return histogram_payload(value)


def _text_or_placeholder(text: str) -> Encoded:
    payload = text_payload(text)
    if len(text) < 20 and "".join(filter(str.isalnum, text)).lower() in _PLACEHOLDERS:
        payload.meta["placeholder"] = True
    return payload
