"""The finished form of a logged value: a line in the run folder, and all a backend sees."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


class Position(NamedTuple):
    """A place in a run's records. Later records have greater positions."""

    segment: int = 0
    offset: int = 0


@dataclass(slots=True)
class Record:
    """One logged value. `docs/run-folder.md` lists the kinds and what each one holds."""

    kind: str
    tag: str
    name: str
    """What a backend calls the series: the tag, unless another kind or axis had it first."""
    axis: str
    step: int
    time: float
    value: Any = None
    path: Path | None = None
    meta: Mapping[str, Any] = field(default_factory=dict)
    position: Position = field(default_factory=Position)
    """Where the record ends. A backend can use it to recognise one that it already holds."""


_encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


def json_number(number: float) -> float | str:
    """Strict JSON has no NaN or infinity, so those become the text that `float()` reads."""
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def to_line(record: Record, folder: Path) -> bytes:
    fields: dict[str, Any] = {
        "kind": record.kind,
        "tag": record.tag,
        "axis": record.axis,
        "step": record.step,
        "time": record.time,
    }
    if record.value is not None:
        fields["value"] = json_number(record.value) if record.kind == "scalar" else record.value
    if record.path is not None:
        fields["path"] = record.path.relative_to(folder).as_posix()
    if record.name != record.tag:
        fields["name"] = record.name
    if record.meta:
        fields["meta"] = record.meta
    return _encode(fields).encode() + b"\n"


def from_line(line: bytes, folder: Path, position: Position) -> Record:
    """Raises ValueError for a line that is not a record."""
    try:
        fields = json.loads(line)
        kind, tag, path = fields["kind"], fields["tag"], fields.get("path")
        return Record(
            kind=kind,
            tag=tag,
            name=fields.get("name", tag),
            axis=fields["axis"],
            step=fields["step"],
            time=fields["time"],
            value=float(fields["value"]) if kind == "scalar" else fields.get("value"),
            path=None if path is None else inside(folder, path),
            meta=fields.get("meta", {}),
            position=position,
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"not a record: {line[:80]!r}") from error


def inside(folder: Path, name: str) -> Path:
    """The path of `name` in `folder`. Raises ValueError if the name would lead out of it."""
    relative = Path(name)
    if relative.anchor or not relative.parts or ".." in relative.parts or "\0" in name:
        raise ValueError(f"{name!r} is not a path inside {folder}")
    return folder / relative
