"""The plain text or the plain list that a value of another type stands for."""

from __future__ import annotations

import collections
import datetime
import enum
import io
import itertools
import os
import uuid
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sglog._util import describe_value
from sglog.values.foreign import is_array, is_instance

MAX_ITEMS = 5_000_000  # of a collection that has to be copied into a list
_TOO_MANY = f"expected at most {MAX_ITEMS:,} items, got more"
_SPELLED_BY_STR = (
    ("numpy", "datetime64"),
    ("numpy", "dtype"),
    ("torch", "device"),
    ("torch", "dtype"),
)


def to_text(value: Any) -> str | None:
    """Return the text of a str, bytes, an enum member, a date, a path or their like, or else None.

    Raises ValueError for bytes that are not UTF-8.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, enum.Enum):
        return value.name or str(value)  # Python 3.10 has no name for a combination of flags
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise ValueError("expected bytes of UTF-8 text, got others; use add_file") from None
    if isinstance(value, uuid.UUID | collections.UserString):
        return str(value)
    if any(is_instance(value, *kind) for kind in _SPELLED_BY_STR):
        return str(value)
    return None


def is_collection(value: object) -> bool:
    """Whether a value is just some items, as a list, a deque, a dict's view or a generator is."""
    others = (str, bytes, bytearray, Mapping, io.IOBase, enum.Enum, type)
    return isinstance(value, Collection | Iterator) and not isinstance(value, others)


def to_list(items: Any) -> list[Any] | tuple[Any, ...]:
    """Return the items of a collection, or an array's along its first axis, as Python's own values.

    A set is sorted. Raises ValueError if there are too many, as from an endless generator.
    """
    if isinstance(items, list | tuple):
        return items
    if isinstance(items, Collection) and len(items) > MAX_ITEMS:
        raise ValueError(f"{_TOO_MANY} in {describe_value(items)}")
    if isinstance(items, set | frozenset):
        return sorted(items, key=lambda item: (0, item) if type(item) is int else (1, str(item)))
    if is_array(items):
        items = to_python(items)
    listed = list(itertools.islice(items, MAX_ITEMS + 1))
    if len(listed) > MAX_ITEMS:
        raise ValueError(f"{_TOO_MANY} in {describe_value(items)}")
    return listed


def to_python(array: Any) -> Any:
    """Return an array or a column of any library as nested lists, or as its one value.

    Anything that has no method for that is returned as it is.
    """
    if is_instance(array, "numpy", "ndarray") and array.dtype.kind in "mM":
        return list(array) if array.ndim else array[()]  # `tolist` would give bare nanoseconds
    for method in ("to_pylist", "tolist", "to_list", "as_py"):
        if hasattr(type(array), method):
            return getattr(array, method)()
    return array
