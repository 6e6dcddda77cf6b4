"""Checking tags, the names that values are logged under, and flattening nested dicts to tags."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from sglog._util import clean_text, describe_value

MAX_TAG_LENGTH = 1024
MAX_DEPTH = 64  # of nested containers


def to_tag(tag: object, what: str = "a tag") -> str:
    """Convert a string, an enum member or a number to a tag of 1 to 1024 characters.

    Raises TypeError or ValueError for anything else, with a message that calls the value `what`.
    """
    if type(tag) is str and tag.isascii() and 0 < len(tag) <= MAX_TAG_LENGTH:
        return tag
    if isinstance(tag, enum.Enum):
        tag = tag.value if isinstance(tag.value, str) else tag.name
    elif type(tag) is not str and isinstance(tag, numbers.Real):
        tag = str(tag)
    if not isinstance(tag, str):
        raise TypeError(f"expected {what} to be text, got {describe_value(tag)}")
    if not 0 < len(tag) <= MAX_TAG_LENGTH:
        raise ValueError(
            f"expected {what} of 1 to {MAX_TAG_LENGTH} characters, got {len(tag)}: {tag[:40]!r}"
        )
    return clean_text(tag)


def flatten(data: object) -> dict[str, Any]:
    """Return the leaves of nested mappings in a new dict, under their keys joined by "/".

    Raises TypeError or ValueError for a key that is no valid tag, and if two keys give one tag.
    """
    if type(data) is dict and _is_flat_already(copy := data.copy()):
        return copy
    if not isinstance(data, Mapping):
        raise TypeError(f"expected a mapping of tags to values, got {describe_value(data)}")
    flat: dict[str, Any] = {}
    for tag, value in _leaves(data, "", 0):
        if tag in flat:
            raise ValueError(f"two keys both give the tag {tag!r}; rename one")
        flat[tag] = value
    return flat


def _is_flat_already(data: dict[Any, Any]) -> bool:
    """Detect the usual case, valid tags with plain numbers, without a loop in Python."""
    if set(map(type, data)) != {str} or not set(map(type, data.values())) <= {float, int}:
        return False
    tags = "".join(data)
    fit = len(tags) <= MAX_TAG_LENGTH or max(map(len, data)) <= MAX_TAG_LENGTH
    return fit and tags.isascii() and "" not in data


def _leaves(data: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > MAX_DEPTH:
        raise ValueError(f"{prefix[:40]!r} contains itself, or is nested over {MAX_DEPTH} deep")
    for key, value in data.items():
        tag = to_tag(prefix + to_tag(key)) if prefix else to_tag(key)
        if type(value) is not float and isinstance(value, Mapping):
            yield from _leaves(value, f"{tag}/", depth + 1)
        else:
            yield tag, value
