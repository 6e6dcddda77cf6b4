"""The summary kind: converting a run's final figures to JSON, with their secrets masked."""

from __future__ import annotations

import datetime
import enum
import math
import numbers
from typing import Any

from sglog._util import describe_value, json_number, with_subject
from sglog._util.secrets import mask_remembered, mask_tagged
from sglog.values.foreign import is_array, is_data_frame, is_missing, is_tensor, wandb_type
from sglog.values.json_converter import JsonConverter
from sglog.values.leaves import named_parts
from sglog.values.payload import Encoded
from sglog.values.plain import is_collection, to_list, to_python, to_text
from sglog.values.scalars import to_float, to_number
from sglog.values.tags import MAX_DEPTH, Errors, flatten

MAX_KEYS = 10_000
MAX_LIST_LENGTH = 1024
MAX_TEXT_LENGTH = 4096


def summary_payload(values: object) -> tuple[Encoded, Exception | None]:
    """Return the payload for the good ones among the values, and the first bad one's error."""
    errors: Errors = []
    flat = flatten(_opened(values, errors), errors)
    if len(flat) > MAX_KEYS:
        raise ValueError(f"expected at most {MAX_KEYS:,} values, got {len(flat):,}; use add_table")
    plain = {}
    for key, value in flat.items():
        try:
            plain[key] = _to_json(key, value)
        except (TypeError, ValueError) as error:
            errors.append((key, error))
    if not errors:
        return Encoded("summary", plain), None
    tag, first_error = errors[0]
    subject = f"add_summary({tag[:80]!r})" if tag else "add_summary"
    return Encoded("summary", plain), with_subject(subject, first_error)


def _opened(values: Any, errors: Errors) -> Any:
    """Return the values with a dict in the place of each record or labelled Series, as in `log`."""
    if (parts := named_parts(values, as_curves=True)) is None:
        return values
    flat = flatten(parts, errors)
    for _ in range(MAX_DEPTH):
        inner = {key: found for key, value in flat.items() if (found := named_parts(value, False))}
        if not inner or len(flat) > MAX_KEYS:
            break
        flat = flatten({**flat, **inner}, errors)
    return flat


def _to_plain(value: Any) -> Any:
    """Return one value of any library as None, a bool, a number, a text or an enum member."""
    if value is None or isinstance(value, bool | str | enum.Enum):
        return value
    if is_missing(value):
        return math.nan  # None would remove the key
    if (text := to_text(value)) is not None:
        return text
    if is_array(value) or hasattr(type(value), "as_py"):
        item = None if is_tensor(value) and value.is_floating_point() else to_python(value)
        while isinstance(item, list) and len(item) == 1:
            item = item[0]
        if isinstance(item, bool | str):
            return item
    elif not isinstance(value, numbers.Number | datetime.timedelta):
        raise TypeError(f"expected a number, a bool, text or a list, got {describe_value(value)}")
    return to_number(value)


def _to_json(key: str, value: Any, depth: int = 0) -> Any:
    if is_data_frame(value) or wandb_type(value):
        name = f"a {type(value).__name__}"
        raise TypeError(f"expected a number, a bool, text or a list, got {name}; use log")
    has_shape = is_array(value) and hasattr(value, "shape")
    if math.prod(value.shape) != 1 if has_shape else is_array(value) or is_collection(value):
        return _to_list(key, value if has_shape else to_list(value), depth)
    value = _to_plain(value)
    if isinstance(value, float):
        return json_number(value)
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
