"""The finished form of a logged value: a line in the run folder, and all a backend sees."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from sglog._util import json_number, safe_join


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


# A scalar's tag, name, axis, step, time and value. Most records are scalars, and building a
# `Record` for each would take longer than writing it.
ScalarPoint = tuple[str, str, str, int, float, float]

_encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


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
    # orjson is many times faster, but a config can hold integers that are too large for it.
    return (_encode(fields).encode() if record.kind == "config" else _dump(fields)) + b"\n"


def _dump(fields: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(fields)
    except TypeError:  # a file name that is not UTF-8
        return _encode(fields).encode()


class ScalarLineEncoder:
    """The lines that `to_line` would give, with each series' text encoded only once."""

    def __init__(self) -> None:
        self._templates: dict[str, bytes] = {}

    def __call__(self, points: Sequence[ScalarPoint]) -> bytes:
        _, names, _, steps, times, values = zip(*points, strict=True)
        if not self._templates.keys() >= set(names):
            new = {point[1]: point[:3] for point in points if point[1] not in self._templates}
            self._templates.update((name, _template(*series)) for name, series in new.items())
        if not math.isfinite(sum(values)):
            values = tuple(map(json_number, values))
        cells = itertools.chain.from_iterable(zip(steps, times, values, strict=True))
        texts = orjson.dumps(list(cells))[1:-1].split(b",")
        return b"".join(map(self._templates.__getitem__, names)) % tuple(texts)


def _template(tag: str, name: str, axis: str) -> bytes:
    head = _dump({"kind": "scalar", "tag": tag, "axis": axis})[:-1]
    tail = b"," + _dump({"name": name})[1:] if name != tag else b"}"
    head, tail = head.replace(b"%", b"%%"), tail.replace(b"%", b"%%")
    return head + b',"step":%b,"time":%b,"value":%b' + tail + b"\n"


def parse_line(line: bytes) -> Any:
    """orjson would round a config's large integers, and refuses a file name that is not UTF-8."""
    try:
        record = orjson.loads(line)
    except ValueError:
        return json.loads(line)
    return json.loads(line) if record["kind"] == "config" else record


def from_line(line: bytes, folder: Path, position: Position) -> Record:
    """Raises ValueError for a line that is not a record."""
    try:
        fields = parse_line(line)
        kind, tag, path = fields["kind"], fields["tag"], fields.get("path")
        value = float(fields["value"]) if kind == "scalar" else fields.get("value")
        return Record(
            kind,
            tag,
            fields.get("name", tag),
            fields["axis"],
            fields["step"],
            fields["time"],
            value,
            None if path is None else safe_join(folder, path),
            fields.get("meta", {}),
            position,
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"not a record: {line[:80]!r}") from error
