"""The finished form of a logged value: a line in the run folder, and all a backend sees."""

from __future__ import annotations

import functools
import json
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
      an image's "caption", or a grid's "captions". Boxes and masks are drawn in the PNG.
      A video's has "frames" and "fps", and "mp4" if there is also an MP4:
      that is its name in the run, and it differs from `path` only in its suffix.
    - "audio": `path` is a 16-bit WAV. `meta` has "sample_rate", "channels" and "frames".
    - "table": `path` is a JSON file with "columns" and "rows". A cell with a picture or a sound
      holds the key of one of the record's further files.
    - "graph": `value` is the printed model, and `path` a GraphDef file if the model was traced.
    - "pr_curve": `path` is a picture, as for "image". `value` is a dict of lists: "thresholds",
      and at each of them "tp", "fp", "tn", "fn", "precision" and "recall".
    - "confusion_matrix": `path` is a picture, and the further file "data.npz" has the "counts".
    - "embedding": `path` is an .npz file with the "vectors". The projector's files are further.
    - "mesh": `path` is a GLB file, and the further file "data.npz" has the arrays as logged.
    - "plotly": `path` is a web page, and the further file "data.json" is the figure.
    - "alert": `value` is a dict with "title", "text" and "level".
    - "summary": `value` is a dict, whose keys update the run's summary. None removes a key, and
      "NaN", "Infinity" and "-Infinity" stand for those numbers.
    - "checkpoint", "file": `path` is the saved .pth file, or the added file or folder. A
      sharded checkpoint is a "file" whose `meta` has "sharded".
    - "removal": the checkpoint named `tag` was deleted.

    If a value has further files, `meta["files"]` gives the name in the run of each, by a key such
    as "mask.png". They are in the same folder as `path`.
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


@dataclass(frozen=True, eq=False)
class ScalarColumns:
    """Series that get their values together, call after call. Encoders keep a template for each."""

    tags: tuple[str, ...]
    names: tuple[str, ...]
    axis: str


@dataclass(slots=True)
class ScalarRow:
    """The scalars of one call: a value for each of the `columns`, all at one step and time."""

    columns: ScalarColumns
    step: int
    time: float
    values: tuple[float, ...]

    def points(self) -> list[ScalarPoint]:
        """Return the same scalars one by one."""
        columns, place = self.columns, (self.columns.axis, self.step, self.time)
        cells = zip(columns.tags, columns.names, self.values, strict=True)
        return [(tag, name, *place, value) for tag, name, value in cells]


CACHED_COLUMNS = 256
"""For how many `ScalarColumns` the index and the encoders keep what they have worked out."""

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

    The constant text of each series is encoded only once, as a template for `%`.
    """

    def __init__(self) -> None:
        self._point_templates: dict[str, bytes] = {}
        self._row_template = functools.lru_cache(CACHED_COLUMNS)(_row_template)

    def encode_points(self, points: Sequence[ScalarPoint]) -> bytes:
        """Return the lines of one or more scalars of any series."""
        templates, lines = self._point_templates, []
        cells: list[float] = []
        for tag, name, axis, step, time, value in points:
            if name not in templates:
                head, tail = _template(tag, name, axis)
                templates[name] = head + b'"step":%b,"time":%b' + tail
            lines.append(templates[name])
            cells += step, time, value
        return b"".join(lines) % _json_numbers(cells)

    def encode_row(self, row: ScalarRow, next_log_step: int | None = None) -> bytes:
        """Return the lines of a row. The last has `next_log_step` in its meta, if it is given."""
        place = orjson.dumps({"step": row.step, "time": row.time})[1:-1]
        lines = place.join(self._row_template(row.columns)) % _json_numbers(row.values)
        if next_log_step is None:
            return lines
        return lines[:-2] + b',"meta":{"next_log_step":%d}}\n' % next_log_step


def _template(tag: str, name: str, axis: str) -> tuple[bytes, bytes]:
    """Return a scalar's line before and after its step and time, with `%b` for the value."""
    head = _dump({"kind": "scalar", "tag": tag, "axis": axis})[:-1] + b","
    end = b"," + _dump({"name": name})[1:] if name != tag else b"}"
    return head.replace(b"%", b"%%"), b',"value":%b' + end.replace(b"%", b"%%") + b"\n"


def _row_template(columns: ScalarColumns) -> list[bytes]:
    """Return the lines of a row, in pieces that are to be joined by its step and time."""
    pieces = [b""]
    for tag, name in zip(columns.tags, columns.names, strict=True):
        head, tail = _template(tag, name, columns.axis)
        pieces[-1:] = pieces[-1] + head, tail
    return pieces


def _json_numbers(numbers: Sequence[float]) -> tuple[bytes, ...]:
    """Return the JSON text of each number, from one call of the encoder."""
    text = orjson.dumps(numbers)
    if b"n" in text:  # "null", which orjson writes for NaN and the infinities
        text = orjson.dumps([n if type(n) is int else json_number(n) for n in numbers])
    return tuple(text[1:-1].split(b","))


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
