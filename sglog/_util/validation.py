"""Checking and converting options, in the forms that people type into config files.

A reader is a function that takes a raw value and returns the checked one, or raises TypeError or
ValueError. The `to_*` functions are readers, and `optional`, `choice` and the like build one.
`read_option` applies a reader, and puts the option's name in its errors.
"""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from sglog._util.errors import describe_value, unknown_name_message, with_subject

T = TypeVar("T")

URL_PATTERN = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/*(.*)", re.DOTALL)
"""Matches a URL. Its groups are the scheme, and what follows the slashes."""
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


def clean_text(text: str) -> str:
    """Return `text` as a plain `str` that UTF-8 can encode.

    A lone surrogate, as in a file name of another encoding, becomes a backslash escape.
    """
    text = str.__str__(text)
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def read_option(name: str, reader: Callable[[Any], T], value: object) -> T:
    """Return `reader(value)`. If the value is refused, the error's message starts with `name`."""
    try:
        return reader(value)
    except (TypeError, ValueError) as error:
        raise with_subject(name, error) from None


def optional(reader: Callable[[Any], T]) -> Callable[[object], T | None]:
    """Return a reader that gives None for None, "", "none" and "null", and else calls `reader`."""

    def read_unless_empty(value: object) -> T | None:
        is_empty = isinstance(value, str) and value.strip().lower() in ("", "none", "null")
        return None if value is None or is_empty else reader(value)

    return read_unless_empty


def to_bool(value: object) -> bool:
    """Convert a bool, 1 or 0, or a word such as "yes" or "off" in any case, to a bool."""
    word = str(value).strip().lower()
    if word not in _YES + _NO:
        kind = ValueError if isinstance(value, str) else TypeError
        raise kind(f"expected true or false, got {describe_value(value)}")
    return word in _YES


def to_text(value: object) -> str:
    """Convert a string, a path or a number to text without surrounding whitespace."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise TypeError(f"expected text, got {describe_value(value)}")
    if "\0" in str(value):
        raise ValueError(f"expected text without a NUL character, got {value!r}")
    return clean_text(value if isinstance(value, str) else str(value)).strip()


def _to_number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise TypeError(f"expected a number, got {describe_value(value)}")
    try:
        return float(value)
    except (OverflowError, ValueError):
        raise ValueError(f"expected a number, got {describe_value(value)}") from None


def whole_number(low: int, high: float = math.inf) -> Callable[[object], int]:
    """Return a reader of whole numbers from `low` to `high`, both included. It takes "3" too."""

    def read_whole(value: object) -> int:
        number = _to_number(value)
        if not (number.is_integer() and low <= number <= high):
            span = f"from {low} " + ("up" if high == math.inf else f"to {high}")
            raise ValueError(f"expected a whole number {span}, got {value!r}")
        return int(number)

    return read_whole


def to_seconds(value: object) -> float:
    """Convert a number, or its text, to a duration of 0 seconds or more. Infinity is allowed."""
    if not (number := _to_number(value)) >= 0:
        raise ValueError(f"expected seconds from 0 up, got {value!r}")
    return number


def to_local_path(value: object) -> Path:
    """Convert a value to an absolute path, with `~` expanded. A URL is refused."""
    if URL_PATTERN.fullmatch(name := to_text(value)) and "://" in name:
        raise ValueError(f"expected a local folder, got {name!r}; a URL is a storage_location")
    return Path(os.path.abspath(os.path.expanduser(name)))


def choice(what: str, valid: tuple[str, ...]) -> Callable[[object], str]:
    """Return a reader that accepts one of the `valid` words in any case. Errors call it `what`."""

    def read_choice(value: object) -> str:
        if (word := to_text(value).lower()) not in valid:
            raise ValueError(unknown_name_message(what, value, valid))
        return word

    return read_choice


def text_matching(pattern: str, what: str) -> Callable[[object], str]:
    """Return a reader of text that matches an ASCII `pattern` whole. Errors call it `what`."""

    def read_matching(value: object) -> str:
        if not re.fullmatch(pattern, text := to_text(value), re.ASCII):
            raise ValueError(f"expected {what}, got {text!r}")
        return text

    return read_matching


def to_list(value: object) -> list[Any]:
    """Return an iterable's items as a list, and a string or any other value as a list of one."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
