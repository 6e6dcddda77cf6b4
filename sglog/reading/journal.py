"""A run's records as a `History`."""

from __future__ import annotations

import contextlib
import io
import json
import math
import struct
from collections.abc import Iterator
from typing import Any

import orjson

from sglog.reading import damage
from sglog.reading.history import History, pack_point
from sglog.reading.source import Source, is_relative
from sglog.records import Position
from sglog.run import atomic, layout

_FILE_KINDS = ("image", "video", "audio", "table")
_VALUE_TYPES = {"config": dict, "histogram": dict, "text": str, "graph": str}
MEDIA_KINDS = (*_FILE_KINDS, "text", "histogram", "graph")
_KINDS = ("scalar", "config", "checkpoint", *MEDIA_KINDS)
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_DAMAGE = (KeyError, RecursionError, TypeError, ValueError, struct.error)
_BATCH_BYTES = 2**15  # its parsed records stay in the CPU's cache, and set off no collection

_Curves = dict[str, tuple[str, bytearray]]  # by tag: its latest axis, and that `Series.packed`


def segments(source: Source) -> dict[int, str]:
    """The names of the record files, by number and in order."""
    matches = map(layout.SEGMENT.fullmatch, source.files)
    return dict(sorted((int(match[1]), match[0]) for match in matches if match))


def read(source: Source) -> History:
    return _read_on(source, History(), Position())


def read_end(source: Source) -> History | None:
    """The configs and at least each series' last step, and a scalar's last value.

    This takes no longer for a long run, because it starts from the index that the writer keeps.
    None if there is no index that will do.
    """
    if source.folder is None:
        return None
    index, history = atomic.read_note(source.folder / layout.INDEX), History()
    try:
        end = Position(*map(int, index["end"]))
        if not 0 <= end.offset <= source.files[layout.segment_name(end.segment)]:
            return None
        history.configs = {tag: {**config} for tag, config in index["configs"].items()}
        for kind, tag, axis, name, step in index["series"]:
            if kind != "config":
                # The index has one value a tag, so a tag's second axis is a KeyError.
                value = float(index["scalars"].pop(tag)) if kind == "scalar" else 0
                _require(str, name, kind, tag, axis)
                history.series_for(name, kind, tag, axis).packed += pack_point(step, 0, value)
    except (AttributeError, OverflowError, *_DAMAGE):
        return None
    return _read_on(source, history, end)


def _read_on(source: Source, history: History, start: Position) -> History:
    curves: _Curves = {}
    for segment, name in segments(source).items():
        if Position(segment, source.files[name]) <= start:
            continue
        with source.open(name) as file:
            offset = start.offset if segment == start.segment else 0
            number = file.read(offset).count(b"\n") + 1
            data = file.read(source.files[name] - offset)
        damaged = []
        for lines in _batches(data):
            damaged += [number + at for at in _add_lines(history, lines, curves)]
            number += len(lines)
        damage.report(source.url_of(name), "line", damaged)
    return history


def _batches(data: bytes) -> Iterator[list[bytes]]:
    stream = io.BytesIO(data)
    while lines := stream.readlines(_BATCH_BYTES):
        if not lines[-1].endswith(b"\n"):  # it is being written, or was torn by a kill
            lines.pop()
        yield lines


def _add_lines(history: History, lines: list[bytes], curves: _Curves) -> Iterator[int]:
    """Yields the positions of the damaged ones."""
    for at, record in enumerate(_parse_at_once(lines)):
        try:  # nearly every line: one more finite point of a curve
            axis, packed = curves[record["tag"]]
            value = record["value"]
            if record["kind"] == "scalar" and record["axis"] == axis and type(value) is float:
                packed += pack_point(record["step"], record["time"], value)
                continue
        except _DAMAGE:
            pass
        try:
            _add_line(history, lines[at], curves)
        except _DAMAGE:
            yield at


def _parse_at_once(lines: list[bytes]) -> list[Any]:
    """If one is damaged, all are None, and so go the slow way."""
    with contextlib.suppress(ValueError):
        records: list[Any] = orjson.loads(b"[%b]" % b",".join(lines))
        if len(records) == len(lines):
            return records
    return [None] * len(lines)


def _add_line(history: History, line: bytes, curves: _Curves) -> None:
    if not line.strip():
        return
    record = parse(line)
    _require(str, kind := record["kind"])
    if kind not in _KINDS:
        return
    tag, axis, value = record["tag"], record["axis"], record.get("value")
    _require(str, name := record.get("name", tag), tag, axis)
    _require(dict, record.get("meta", {}))
    _require(_VALUE_TYPES.get(kind, object), value)
    if (kind in _FILE_KINDS or "path" in record) and not is_relative(record["path"]):
        raise ValueError("the path leads out of the run")
    number = _NOT_FINITE.get(value, value) if kind == "scalar" else 0
    if isinstance(number, bool):
        raise TypeError("expected a number")
    point = pack_point(record["step"], record["time"], number)

    if kind == "config":
        history.configs.setdefault(tag, {}).update(value)
    elif kind == "checkpoint":
        history.saves[tag] = record
    else:
        series = history.series_for(name, kind, tag, axis)
        series.packed += point
        if kind == "scalar":
            curves[tag] = axis, series.packed
        else:
            series.lines.append(line)


def parse(line: bytes) -> Any:
    """orjson would round a config's large integers, and refuses a file name that is not UTF-8."""
    try:
        record = orjson.loads(line)
    except ValueError:
        return json.loads(line)
    return json.loads(line) if record["kind"] == "config" else record


def _require(expected: type, *values: object) -> None:
    if not all(isinstance(value, expected) for value in values):
        raise TypeError(f"expected {expected.__name__}")
