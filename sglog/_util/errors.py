"""The exceptions that sglog adds to Python's own, and help with wording the others."""

from __future__ import annotations

import difflib
import reprlib
import struct
from collections.abc import Iterable

DAMAGE_ERRORS = (
    AttributeError,
    LookupError,
    OverflowError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
)
"""What JSON of the wrong form or with a field of the wrong type raises when it is used."""


class LoggerError(RuntimeError):
    """A run cannot be opened, or a backend failed while `strict=True`."""

    __module__ = "sglog"  # as tracebacks and pickles should name it


class MissingFileError(FileNotFoundError, ValueError):
    """A name that matches no file: bad input, and also what `except FileNotFoundError` expects."""


def describe_value(value: object) -> str:
    """What came, short enough for a message."""
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple) and shape:
        return f"{type(value).__name__} of shape {tuple(shape)}"
    if value is None:
        return "None"
    try:
        return f"{type(value).__name__} {reprlib.repr(value)}"
    except ValueError:  # an integer too long to print
        return type(value).__name__


def unknown_name_message(what: str, name: object, valid: Iterable[str]) -> str:
    """A message about a name that does not exist, with the nearest one that does."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {what} {name!r}.{hint} Valid: {', '.join(names)}."


def with_subject(subject: str, error: TypeError | ValueError) -> TypeError | ValueError:
    """The same complaint, beginning with what it is about."""
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"{subject}: {error}")
