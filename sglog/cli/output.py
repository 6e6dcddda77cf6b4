"""Printing for people and for scripts. Nothing in a run can steer the terminal."""

from __future__ import annotations

import contextlib
import json
import logging
import sys
import time
import unicodedata
from collections.abc import Container, Sequence
from typing import Any

from sglog._util import LoggerError, json_number

RUN_HELP = "a run folder, s3://bucket/prefix/name, or a TensorBoard folder"
EXPECTED_ERRORS = (LoggerError, OSError, ValueError)
"""The errors that are printed as one line. Any other is a bug, and keeps its traceback."""


class WarningHandler(logging.Handler):
    """Prints sglog's warnings safely, since they can quote a run's tags and file names."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def print_error(problem: object) -> None:
    """Print a problem as one line on standard error."""
    print(f"sglog: {printable(str(problem))}", file=sys.stderr)


def printable(text: str) -> str:
    """Return the text as one line, with escape sequences and invisible characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shortened(text: str, length: int) -> str:
    """Cut a text to `length` in the middle, because paths and tags tend to differ at their ends."""
    half = (length - 3) // 2
    return text if len(text) <= length else f"{text[:half]}...{text[-half:]}"


def number(value: float | None) -> str:
    """Format a number with five significant digits, and None as "-"."""
    return "-" if value is None else f"{value:.5g}"


def date(seconds: float | None) -> str:
    """Format a time in seconds since 1970 as local time, to the minute, and None as "-"."""
    with contextlib.suppress(OSError, OverflowError, ValueError):  # a damaged time
        if seconds is not None:
            return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
    return "-"


def ago(seconds: float | None) -> str:
    """Format a time as in "5 min ago", and None as "-". Another machine's clock can be ahead."""
    return "-" if seconds is None else f"{duration(max(0, time.time() - seconds))} ago"


def duration(seconds: float) -> str:
    """Format a duration in the largest unit of which it has two, as in "90 s" and "3 h"."""
    units = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))
    unit, size = next((unit for unit in units if seconds >= 2 * unit[1]), units[-1])
    return f"{seconds / size:.0f} {unit}"


def print_table(rows: Sequence[Sequence[str]], right: Container[int] = (), indent: int = 0) -> None:
    """Print rows in aligned columns. `right` has the indices of those to align on the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = []
        for column, cell in enumerate(row):
            gap = " " * (widths[column] - _width(cell))
            padded.append(gap + cell if column in right else cell + gap)
        print(" " * indent + "  ".join(padded).rstrip())


def _width(text: str) -> int:
    spacing = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def print_json(value: Any) -> None:
    """Print a value as strict JSON, in ASCII so that it is the same in every locale."""
    print(json.dumps(to_strict_json(value), indent=2, allow_nan=False))


def to_strict_json(value: Any) -> Any:
    """Return a value with each NaN and infinity in it replaced by text, as in the records."""
    if isinstance(value, dict):
        return {key: to_strict_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_strict_json(item) for item in value]
    return json_number(value) if isinstance(value, float) else value
