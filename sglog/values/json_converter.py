"""Converting arbitrary Python objects, such as configs and table cells, to strict JSON values."""

from __future__ import annotations

import collections
import contextlib
import enum
import math
import numbers
import os
from collections.abc import ItemsView, KeysView, Mapping, Set, ValuesView
from decimal import Decimal
from typing import Any

from sglog._util import clean_text, json_number
from sglog.values.config_fields import fields_of, resolve_entry
from sglog.values.descriptions import describe_object
from sglog.values.foreign import (
    is_data_frame,
    is_instance,
    is_missing,
    is_omegaconf,
    is_series,
    is_tensor,
)
from sglog.values.frames import frame_columns, labelled_items
from sglog.values.plain import to_python
from sglog.values.scalars import to_number
from sglog.values.tags import MAX_DEPTH

_MAX_ARRAY_ELEMENTS = 1024  # a larger array is data, not a setting: it gets its short repr
_CHARACTERS_PER_VALUE = 16  # so much text counts as one more value towards the limit
_DICT_VIEWS = (KeysView, ItemsView, ValuesView)  # unlike sets, they have an order
_SEQUENCES = (list, tuple, collections.deque, collections.UserList, *_DICT_VIEWS)


class JsonConverter:
    """Converts one object to strict JSON values. Use a new converter for each object.

    It counts the values, and stops as soon as there are more than `limit`. An unknown object
    becomes the text that `describe_object` gives it.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._size = 0
        self._parents: list[int] = []

    def convert(self, value: object) -> Any:
        """Return a copy of `value` made of dicts, lists, strings, numbers, bools and None.

        Raises ValueError for a cycle, for two keys of one spelling, and for input that is too large
        or too deeply nested.
        """
        self._size += 1 + (len(value) // _CHARACTERS_PER_VALUE if isinstance(value, str) else 0)
        if self._size > self._limit:
            raise ValueError(f"expected at most {self._limit:,} values, got more; use add_file")
        if value is None or isinstance(value, bool) or type(value) is int:
            return value
        if isinstance(value, str):  # also an enum whose members are strings
            return clean_text(value)
        if isinstance(value, enum.Enum):
            return describe_object(value)
        if isinstance(value, numbers.Integral) and hasattr(value, "__index__"):
            return int(value)
        if type(value) is not float and not isinstance(value, list | dict):
            if is_missing(value):
                return None
            if is_instance(value, "numpy", "timedelta64"):  # which claims to be an integer
                return describe_object(value)
        if isinstance(value, numbers.Real | Decimal):
            return json_number(float(value))
        if isinstance(value, os.PathLike):
            return clean_text(os.fsdecode(value))
        return self._convert_container(value)

    def _convert_container(self, value: Any) -> Any:
        if id(value) in self._parents:
            raise ValueError(f"got a cycle: a {type(value).__name__} that contains itself")
        if len(self._parents) > MAX_DEPTH:
            raise ValueError(f"expected nesting at most {MAX_DEPTH} deep, got deeper")
        self._parents.append(id(value))
        try:
            if type(value) is list:  # the common case, spared the questions below
                return [self.convert(item) for item in value]
            if is_omegaconf(value) and not isinstance(value, Mapping):
                return [self.convert(resolve_entry(value, index)) for index in range(len(value))]
            if (fields := self._fields_of(value)) is not None:
                return self._convert_mapping(fields)
            if isinstance(value, _SEQUENCES):
                return [self.convert(item) for item in value]
            if isinstance(value, Set):
                return sorted((self.convert(item) for item in value), key=_order_in_a_set)
            if (elements := _small_array(value)) is not value:
                return self.convert(elements)
            return self._convert_object(value)
        finally:
            self._parents.pop()

    def _fields_of(self, value: object) -> Mapping[Any, Any] | None:
        return fields_of(value)

    def _convert_object(self, value: object) -> Any:
        """Convert what is neither a number, a text nor a container."""
        return self.convert(describe_object(value))

    def _convert_mapping(self, fields: Mapping[Any, Any]) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for key, value in fields.items():
            name = clean_text(key if isinstance(key, str) else _spell_key(key))
            if name in plain:
                raise ValueError(f"two keys are both spelled {name!r}; rename one")
            plain[name] = self.convert(value)
        return plain


def _small_array(value: Any) -> Any:
    """Return the elements of a small array, column or frame of any library, or else the value.

    A frame gives its columns by name, and a Series keeps its labels.
    """
    with contextlib.suppress(Exception):  # it has no elements to give, as on the meta device
        if hasattr(type(value), "as_py"):  # one of Arrow's scalars
            return value.as_py()
        if not hasattr(value, "__array__"):
            return value
        shape = value.shape if hasattr(value, "shape") else (len(value),)
        if math.prod(shape) > _MAX_ARRAY_ELEMENTS:
            return value
        if is_data_frame(value):
            return frame_columns(value)
        if is_series(value) and (items := labelled_items(value)):
            return items
        if not shape:
            is_number = not is_instance(value, "numpy", "ndarray") or value.dtype.kind in "biuf"
            return to_number(value) if is_number else value[()]
        if is_tensor(value) and "sparse" in str(value.layout):
            return value.to_dense().tolist()
        return to_python(value)
    return value


def _spell_key(key: Any) -> str:
    if type(key) is tuple:
        return describe_object(tuple(map(_plain_key, key)))
    if is_tensor(key):
        key = _plain_key(key)
    is_plain = isinstance(key, numbers.Number | os.PathLike) and not isinstance(key, enum.Enum)
    return str(key) if is_plain else describe_object(key)


def _plain_key(key: Any) -> Any:
    """Return a label that is in a tensor, or of one of numpy's types, as Python's own value."""
    return key.item() if getattr(key, "shape", None) == () else key


def _order_in_a_set(item: object) -> tuple[float, str]:
    return (item, "") if isinstance(item, int | float) else (math.inf, str(item))
