"""The exceptions that sglog defines, and helpers that word error messages."""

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
"""The exceptions that using damaged data can raise, such as JSON with a field of the wrong type."""


class LoggerError(RuntimeError):
    """Raised when a run, a backend or remote storage cannot do what you asked for.

    That is the case when:

    - A run cannot be opened, for instance because credentials are rejected, a bucket is missing
      or another logger is using the folder.
    - A transfer that you asked for fails, as in `download_remote_ckpt` or `read_run`.
    - A checkpoint with `blocking=False` could not be saved. The next save or `close()` raises it.
    - The logger has `strict=True`, and something failed in the background. The next call raises
      it. Without `strict`, such a failure gives one warning and training goes on.

    Bad input, such as an image of the wrong shape, raises `TypeError` or `ValueError` instead.
    """

    __module__ = "sglog"  # as tracebacks and pickles should name it


class MissingFileError(FileNotFoundError, ValueError):
    """Raised for a name that matches no file.

    It is a `ValueError` like all bad input, and `except FileNotFoundError` catches it too.
    """


def describe_value(value: object) -> str:
    """Describe a value briefly for an error message, as in "Tensor of shape (3, 4)" or "int 5"."""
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
    """Return the message for an unknown name, which suggests the nearest of the `valid` ones."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {what} {name!r}.{hint} Valid: {', '.join(names)}."


def did_you_mean(misspelt: str, names: Iterable[str]) -> str:
    """Return the end of a message that suggests the nearest name, or "" if none is near.

    A run can have too many tags to list them.
    """
    nearest = difflib.get_close_matches(misspelt, names, n=1, cutoff=0.5)
    return f". Did you mean {nearest[0]!r}?" if nearest else ""


def with_subject(subject: str, error: TypeError | ValueError) -> TypeError | ValueError:
    """Return a new TypeError or ValueError whose message is `error`'s, after "subject: "."""
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"{subject}: {error}")
