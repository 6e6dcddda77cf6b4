"""Checking tags, the names that values are logged under, and flattening nested dicts to tags."""

from __future__ import annotations

import enum
import functools
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from sglog._util import clean_text, describe_value
from sglog.values.plain import to_text

MAX_TAG_LENGTH = 1024
MAX_DEPTH = 64  # of nested containers
MAX_ENTRIES = 1_000_000  # of the nested dicts of one call

Errors = list[tuple[str | None, TypeError | ValueError]]
"""What was wrong with each value that was left out, after its tag if it has one."""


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


def join_key(prefix: str, key: Any) -> str:
    """Return the tag for a dict's key, after a `prefix` that is empty or ends in "/".

    Beyond what `to_tag` takes, a key can be anything that has a plain text, or a tuple of keys.
    """
    parts = key if isinstance(key, tuple) and key else [key]
    return to_tag(prefix + "/".join(map(_spell, parts)))


def _spell(key: Any) -> str:
    if not isinstance(key, str | enum.Enum):
        if (text := to_text(key)) is not None:
            key = text
        elif key is None or getattr(key, "shape", None) == ():  # such as a label in a tensor
            key = str(key if key is None or isinstance(key, numbers.Real) else key.item())
    return to_tag(key)


@functools.lru_cache(maxsize=256)
def known_tags(keys: tuple[object, ...]) -> tuple[str, ...] | None:
    """Return a dict's keys if each is a valid tag just as it is, and else None.

    A loop logs the same keys at every step, so the answer is cached.
    """
    tags = tuple(key for key in keys if type(key) is str and 0 < len(key) <= MAX_TAG_LENGTH)
    text = "".join(tags)
    return tags if tags and len(tags) == len(keys) and clean_text(text) == text else None


def flatten(data: object, errors: Errors | None = None) -> dict[str, Any]:
    """Return the leaves of nested mappings in a new dict, under their keys joined by "/".

    Raises TypeError or ValueError for a key that is no valid tag, if two keys give one tag, and
    if there are too many entries. With `errors`, a bad key is added there and costs only its value.
    """
    if not isinstance(data, Mapping):
        raise TypeError(f"expected a mapping of tags to values, got {describe_value(data)}")
    if type(data) is dict:  # usually flat already, which is found without a loop in Python
        copy = data.copy()
        is_nested = any(issubclass(kind, Mapping) for kind in set(map(type, copy.values())))
        if not is_nested and (tags := known_tags(tuple(copy))):
            return dict(zip(tags, copy.values(), strict=True))
    _count_entries(data, "", 0, {})
    flat: dict[str, Any] = {}
    found: Errors = [] if errors is None else errors
    for tag, value in _leaves(data, "", found):
        if tag in flat:
            found.append((None, ValueError(f"two keys both give the tag {tag!r}; rename one")))
        else:
            flat[tag] = value
    if errors is None and found:
        raise found[0][1]
    return flat


def entries(data: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Return a mapping, or the public attributes of a dict's subclass that holds nothing else."""
    if not isinstance(data, dict) or len(data):
        return data
    attributes = getattr(data, "__dict__", {})  # a plain dict has none
    return {name: value for name, value in attributes.items() if not str(name).startswith("_")}


def tagged_entries(
    data: Mapping[Any, Any], prefix: str, errors: Errors
) -> Iterator[tuple[str, Any]]:
    """Yield each entry with its tag. One whose key gives none is added to `errors` instead."""
    for key, value in entries(data).items():
        try:
            tag = to_tag(prefix + key) if type(key) is str and key else join_key(prefix, key)
        except (TypeError, ValueError) as error:
            errors.append((prefix[:-1] or None, error))
        else:
            yield tag, value


def _count_entries(
    data: Mapping[Any, Any], prefix: str, depth: int, counted: dict[int, tuple[object, int]]
) -> int:
    """Return the number of entries at all depths, and raise ValueError past a limit.

    A few dicts that share their children can have billions, so each dict is `counted` only once.
    """
    if depth > MAX_DEPTH:
        raise ValueError(f"{prefix[:40]!r} contains itself, or is nested over {MAX_DEPTH} deep")
    if id(data) not in counted:
        count = len(held := entries(data))
        for key, value in held.items() if count <= MAX_ENTRIES else ():
            if type(value) is not float and isinstance(value, Mapping):
                count += _count_entries(value, f"{prefix}{key}/", depth + 1, counted)
        if count > MAX_ENTRIES:
            raise ValueError(f"expected at most {MAX_ENTRIES:,} entries in nested dicts, got more")
        counted[id(data)] = data, count  # holding the dict keeps its id from being reused
    return counted[id(data)][1]


def _leaves(data: Mapping[Any, Any], prefix: str, errors: Errors) -> Iterator[tuple[str, Any]]:
    for tag, value in tagged_entries(data, prefix, errors):
        if type(value) is not float and isinstance(value, Mapping):
            yield from _leaves(value, f"{tag}/", errors)
        else:
            yield tag, value
