"""Reading and writing the small JSON files that hold sglog's state, in strict JSON."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import TypeVar

import msgspec

from sglog._util.atomic import replacing

T = TypeVar("T")


def json_number(number: float) -> float | str:
    """Return a float in a form that strict JSON allows.

    NaN and the infinities become "NaN", "Infinity" and "-Infinity", which `float()` reads back.
    """
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def write_json(path: Path, value: object, durable: bool = True, indent: int | None = 2) -> None:
    """Write `value` to `path` atomically, as strict JSON.

    With `durable`, the file is synced to the disk. `indent=None` is several times faster.
    """
    with replacing(path, durable) as file:
        file.write(json.dumps(value, indent=indent, allow_nan=False).encode() + b"\n")


def load_json(path: Path, schema: type[T]) -> T | None:
    """Read one of sglog's state files as `schema`, such as a dataclass or `dict[str, int]`.

    Returns None if it is missing, or damaged: losing such a file only repeats work.
    """
    try:
        return msgspec.convert(json.loads(path.read_bytes()), schema)
    except (OSError, RecursionError, ValueError, msgspec.ValidationError):
        return None
