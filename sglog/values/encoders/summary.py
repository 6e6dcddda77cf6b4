"""The summary kind: converting a run's final figures to JSON, with their secrets masked."""

from __future__ import annotations

import enum
import math
import numbers
import os
from typing import Any

from sglog._util import describe_value, json_number, with_subject
from sglog._util.secrets import mask_remembered, mask_tagged
from sglog.values.config_fields import fields_of
from sglog.values.json_converter import JsonConverter
from sglog.values.payload import Encoded
from sglog.values.scalars import to_float, to_number
from sglog.values.tags import flatten

MAX_KEYS = 10_000
MAX_LIST_LENGTH = 1024
MAX_TEXT_LENGTH = 4096


def summary_payload(values: object) -> tuple[Encoded, Exception | None]:
    """Return the payload for the good ones among the values, and the first bad one's error."""
    fields = fields_of(values)
    flat = flatten(values if fields is None else dict(fields))
    if len(flat) > MAX_KEYS:
        raise ValueError(f"expected at most {MAX_KEYS:,} values, got {len(flat):,}; use add_table")
    plain, first_error = {}, None
    for key, value in flat.items():
        try:
            plain[key] = _to_json(key, value)
        except (TypeError, ValueError) as error:
            first_error = first_error or with_subject(f"add_summary({key[:80]!r})", error)
    return Encoded("summary", plain), first_error


def _to_json(key: str, value: Any, depth: int = 0) -> Any:
    if isinstance(value, list | tuple) or math.prod(getattr(value, "shape", ())) != 1:
        return _to_list(key, value, depth)
    if hasattr(value, "__array__"):  # a tensor's or numpy's number, bool or str
        value = value.item() if str(value.dtype).endswith("bool") else value
        value = value if isinstance(value, bool | str) else to_number(value)
    if isinstance(value, float):
        return json_number(value)
    if not (value is None or isinstance(value, str | numbers.Real | os.PathLike | enum.Enum)):
        raise TypeError(f"expected a number, a bool, text or a list, got {describe_value(value)}")
    plain = JsonConverter(MAX_TEXT_LENGTH).convert(value)
    if type(plain) is int:
        to_float(plain)  # services keep it as one
    if not isinstance(plain, str):
        return plain
    if len(plain) > MAX_TEXT_LENGTH:
        raise ValueError(f"expected at most {MAX_TEXT_LENGTH:,} characters; use add_text")
    return mask_remembered(mask_tagged(key, plain))


def _to_list(key: str, values: Any, depth: int) -> list[Any]:
    if depth or len(values) > MAX_LIST_LENGTH:
        raise ValueError(
            f"expected a flat list of at most {MAX_LIST_LENGTH:,} values; use add_table"
        )
    return [_to_json(key, value, depth + 1) for value in values]
