"""Converting arbitrary Python objects, such as configs and table cells, to strict JSON values."""

from __future__ import annotations

import collections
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
from sglog.values.foreign import is_omegaconf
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
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):  # also an enum whose members are strings
            return clean_text(value)
        if isinstance(value, enum.Enum):
            return describe_object(value)
        if isinstance(value, numbers.Integral):
            return int(value)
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
            if is_omegaconf(value) and not isinstance(value, Mapping):
                return [self.convert(resolve_entry(value, index)) for index in range(len(value))]
            if (fields := self._fields_of(value)) is not None:
                return self._convert_mapping(fields)
            if isinstance(value, _SEQUENCES):
                return [self.convert(item) for item in value]
            if isinstance(value, Set):
                return sorted((self.convert(item) for item in value), key=_order_in_a_set)
            if (elements := _small_array(value)) is not None:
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
    """Return the elements of a small array as lists or as one number, and else None."""
    try:
        if hasattr(value, "__array__") and math.prod(value.shape) <= _MAX_ARRAY_ELEMENTS:
            return value.tolist() if value.shape else to_number(value)
    except Exception:
        pass  # not numbers after all
    return None


def _spell_key(key: object) -> str:
    is_plain = isinstance(key, numbers.Number | os.PathLike) and not isinstance(key, enum.Enum)
    return str(key) if is_plain else describe_object(key)


def _order_in_a_set(item: object) -> tuple[float, str]:
    return (item, "") if isinstance(item, int | float) else (math.inf, str(item))
