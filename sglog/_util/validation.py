"""Reading options the way that people type them in config files."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sglog._util.errors import describe_value, unknown_name_message, with_subject


def clean_text(text: str) -> str:
    """Plain `str` that UTF-8 can hold: a lone surrogate, as in an odd file name, is spelled out."""
    text = str.__str__(text)
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
URL_PATTERN = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/*(.*)", re.DOTALL)


def read_option(name: str, reader: Callable[[Any], Any], value: Any) -> Any:
    try:
        return reader(value)
    except (TypeError, ValueError) as error:
        raise with_subject(name, error) from None


def optional(reader: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def read_unless_empty(value: Any) -> Any:
        is_empty = isinstance(value, str) and value.strip().lower() in ("", "none", "null")
        return None if value is None or is_empty else reader(value)

    return read_unless_empty


def to_bool(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in _YES + _NO:
        kind = ValueError if isinstance(value, str) else TypeError
        raise kind(f"expected true or false, got {describe_value(value)}")
    return word in _YES


def to_text(value: Any) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise TypeError(f"expected text, got {describe_value(value)}")
    if "\0" in str(value):
        raise ValueError(f"expected text without a NUL character, got {value!r}")
    return clean_text(value if isinstance(value, str) else str(value)).strip()


def _to_number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise TypeError(f"expected a number, got {describe_value(value)}")
    try:
        return float(value)
    except (OverflowError, ValueError):
        raise ValueError(f"expected a number, got {describe_value(value)}") from None


def whole_number(low: int, high: float = math.inf) -> Callable[[Any], int]:
    def read_whole(value: Any) -> int:
        number = _to_number(value)
        if not (number.is_integer() and low <= number <= high):
            span = f"from {low} " + ("up" if high == math.inf else f"to {high}")
            raise ValueError(f"expected a whole number {span}, got {value!r}")
        return int(number)

    return read_whole


def to_seconds(value: Any) -> float:
    if not (number := _to_number(value)) >= 0:
        raise ValueError(f"expected seconds from 0 up, got {value!r}")
    return number


def to_local_path(value: Any) -> Path:
    if URL_PATTERN.fullmatch(name := to_text(value)) and "://" in name:
        raise ValueError(f"expected a local folder, got {name!r}; a URL is a storage_location")
    return Path(os.path.abspath(os.path.expanduser(name)))


def choice(what: str, valid: tuple[str, ...]) -> Callable[[Any], str]:
    def read_choice(value: Any) -> str:
        if (word := to_text(value).lower()) not in valid:
            raise ValueError(unknown_name_message(what, value, valid))
        return word

    return read_choice


def to_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
