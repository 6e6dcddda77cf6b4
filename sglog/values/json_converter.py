"""Converting arbitrary Python objects, such as configs and table cells, to strict JSON values."""

from __future__ import annotations

import argparse
import dataclasses
import enum
import math
import numbers
import os
import types
from collections.abc import Callable, Mapping
from typing import Any

from sglog._util import clean_text, json_number
from sglog.values.foreign import is_instance, is_omegaconf
from sglog.values.scalars import to_number
from sglog.values.tags import MAX_DEPTH

_MAX_ARRAY_ELEMENTS = 1024  # a larger array is data, not a setting: it gets its short repr
_CHARACTERS_PER_VALUE = 16  # so much text counts as one more value towards the limit


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """Return the named fields of a config container, or None if `value` is not one.

    Those are mappings, OmegaConf, namespaces, dataclasses, pydantic models and named tuples.
    """
    if is_omegaconf(value) and isinstance(value, Mapping):
        return {key: _resolve_entry(value, key) for key in value}
    if isinstance(value, Mapping):
        return value
    if isinstance(value, argparse.Namespace | types.SimpleNamespace):
        return vars(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if any(is_instance(value, module, "BaseModel") for module in ("pydantic", "pydantic.v1")):
        return dict(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    return None


def _resolve_entry(container: Any, key: Any) -> Any:
    """Return an OmegaConf entry, or its text as typed if it is missing or cannot be resolved."""
    try:
        return container[key]
    except Exception:
        return str(container._get_node(key)._value())


class JsonConverter:
    """Converts one object to strict JSON values. Use a new converter for each object.

    It counts the values, and stops as soon as there are more than `limit`. An unknown object
    becomes its repr. `edit_repr`, given that text and the object, can change it.
    """

    def __init__(self, limit: int, edit_repr: Callable[[str, object], str] | None = None) -> None:
        self._limit = limit
        self._edit_repr = edit_repr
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
        if isinstance(value, enum.Enum):
            return self.convert(value.value) if isinstance(value, str | int) else repr(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return clean_text(value)
        if isinstance(value, numbers.Integral):
            return int(value)
        if isinstance(value, numbers.Real):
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
            if (fields := fields_of(value)) is not None:
                return self._convert_mapping(fields)
            if is_omegaconf(value):
                return [self.convert(_resolve_entry(value, index)) for index in range(len(value))]
            if isinstance(value, list | tuple):
                return [self.convert(item) for item in value]
            if isinstance(value, set | frozenset):
                return sorted((self.convert(item) for item in value), key=str)
            plain = _array_or_repr(value)
            if self._edit_repr and isinstance(plain, str):
                plain = self._edit_repr(plain, value)
            return self.convert(plain)
        finally:
            self._parents.pop()

    def _convert_mapping(self, fields: Mapping[Any, Any]) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for key, value in fields.items():
            name = clean_text(key if isinstance(key, str) else str(key))
            if name in plain:
                raise ValueError(f"two keys are both spelled {name!r}; rename one")
            plain[name] = self.convert(value)
        return plain


def _array_or_repr(value: Any) -> Any:
    try:
        if hasattr(value, "__array__") and math.prod(value.shape) <= _MAX_ARRAY_ELEMENTS:
            return value.tolist() if value.shape else to_number(value)
    except Exception:
        pass  # not numbers after all
    try:
        return repr(value)
    except Exception:  # half-built objects, which configs often hold
        return object.__repr__(value)
