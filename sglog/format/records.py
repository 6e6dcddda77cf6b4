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
    """A place in a run's records: the number of a record file, and a byte offset in it.

    Later records have greater positions, and `Position()` comes before all of them.
    """

    segment: int = 0
    offset: int = 0


@dataclass(slots=True)
class Record:
    """One logged value, as it is kept in the run folder and given to `Backend.write`.

    What it holds depends on its kind. Ignore the kinds and the `meta` keys that you do not know.

    - "scalar": `value` is a float, which can be NaN or infinite.
    - "config": `value` is a dict, whose keys update those of the tag's earlier records.
    - "text": `value` is a str. `meta` has "markdown" if it is to be rendered as that.
    - "histogram": `value` is a dict with N + 1 "edges" and N "counts", and with "count",
      "non_finite", "min", "max", "sum" and "sum_squares".
    - "image", "video": `path` is a PNG or a GIF. `meta` has "height" and "width", and can have
      an image's "caption". A video's has "frames" and "fps".
    - "audio": `path` is a 16-bit WAV. `meta` has "sample_rate", "channels" and "frames".
    - "table": `path` is a JSON file with "columns" and "rows".
    - "graph": `value` is the printed model, and `path` a GraphDef file if the model was traced.
    - "checkpoint", "file": `path` is the saved .pth file, or the added file or folder. A
      sharded checkpoint is a "file" whose `meta` has "sharded".
    - "removal": the checkpoint named `tag` was deleted.
    """

    kind: str
    """What sort of value it is, such as "scalar" or "image"."""
    tag: str
    """The tag as it was logged. For a checkpoint or a file, its name in the run folder."""
    name: str
    """What a backend calls the series: the tag, unless another kind or axis had it first."""
    axis: str
    """What `step` counts, such as "global_step" or "epoch"."""
    step: int
    time: float
    """When the logging call was made, in seconds since 1970."""
    value: Any = None
    """The value, unless a file holds it."""
    path: Path | None = None
    """The value's file, inside the run folder, or None if it has none."""
    meta: Mapping[str, Any] = field(default_factory=dict)
    """Details that depend on the kind."""
    position: Position = field(default_factory=Position)
    """Where the record ends. A backend can use it to recognise one that it already holds."""


# A scalar's tag, name, axis, step, time and value. Most records are scalars, and building a
# `Record` for each would take longer than writing it.
ScalarPoint = tuple[str, str, str, int, float, float]

_encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


def to_line(record: Record, folder: Path) -> bytes:
    """Encode a record as one line of strict JSON, with its path relative to the run `folder`."""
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
    """Encodes many scalars as the lines that `to_line` would give, but much faster.

    The constant text of each series is encoded only once.
    """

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
    """Parse a record's line as JSON, without checking its fields.

    Where orjson will not do, `json` steps in: orjson would round a config's large integers, and
    refuses a file name that is not UTF-8.
    """
    try:
        record = orjson.loads(line)
    except ValueError:
        return json.loads(line)
    return json.loads(line) if record["kind"] == "config" else record


def from_line(line: bytes, folder: Path, position: Position) -> Record:
    """Decode the line that ends at `position`. Raises ValueError if it is not a record."""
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
