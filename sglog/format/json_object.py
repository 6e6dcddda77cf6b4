"""A typed JSON object that other releases also read and write, so that no key may be lost."""

from __future__ import annotations

import dataclasses
import functools
import typing
from typing import Any, NamedTuple, TypeVar

import msgspec

T = TypeVar("T", bound="JsonObject")


class _Key(NamedTuple):
    """One declared key of a `JsonObject`, and how its value is checked."""

    name: str
    schema: Any
    is_required: bool
    is_strict: bool


@dataclasses.dataclass(kw_only=True)
class JsonObject:
    """The base of dataclasses that are read from a JSON object, with a key for each attribute.

    An attribute without a default is required. One with a default reads as that default if its
    key is missing or holds another type. `to_json` changes only the keys of attributes that were
    changed, so whatever a later release has added is written back as it was.

    A field's metadata can set "read_as", a wider type to accept, and "strict", which makes
    another type an error in spite of the default.
    """

    _original: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False)

    @classmethod
    def from_json(cls: type[T], value: object) -> T:
        """Read parsed JSON. Raises ValueError if a required key is missing or has another type."""
        original = _convert(value, dict[str, Any])
        attributes = {}
        for name, schema, is_required, is_strict in cls._keys():
            try:
                if name in original:
                    attributes[name] = _convert(original[name], schema)
                elif is_required:
                    raise ValueError(f"the key {name!r} is missing")
            except ValueError:
                if is_required or is_strict:
                    raise
        return cls(_original=original, **attributes)

    def to_json(self) -> dict[str, Any]:
        """Return the object that was read, with the changes made since."""
        result = dict(self._original)
        as_read = self.from_json(self._original) if self._original else None
        for name, *_ in self._keys():
            value = getattr(self, name)
            if as_read is None or value != getattr(as_read, name):
                result[name] = _to_json(value)
        return result

    @classmethod
    @functools.cache
    def _keys(cls) -> list[_Key]:
        hints = typing.get_type_hints(cls)
        return [
            _Key(
                field.name,
                field.metadata.get("read_as", hints[field.name]),
                field.default is dataclasses.MISSING
                and field.default_factory is dataclasses.MISSING,
                field.metadata.get("strict", False),
            )
            for field in dataclasses.fields(cls)
            if field.name != "_original"
        ]


def _convert(value: object, schema: Any) -> Any:
    if typing.get_origin(schema) is list and isinstance(value, list):
        return [_convert(item, *typing.get_args(schema)) for item in value]
    if dataclasses.is_dataclass(schema):
        return typing.cast(JsonObject, schema).from_json(value)
    if schema is int and isinstance(value, bool):  # an int to Python, but not to msgspec
        return value
    try:
        return msgspec.convert(value, schema)
    except msgspec.ValidationError as error:  # not a ValueError in every version
        raise ValueError(str(error)) from error


def _to_json(value: object) -> object:
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    return value.to_json() if isinstance(value, JsonObject) else value
