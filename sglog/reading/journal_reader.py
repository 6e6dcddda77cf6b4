"""Reading a run's records into a `History`, with a fast path for scalars."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
import struct

import orjson

from sglog._util import DAMAGE_ERRORS, is_safe_path
from sglog.format import KINDS, Position, parse_line, scan, segments
from sglog.reading import damage
from sglog.reading.history import History, pack_point
from sglog.reading.source import Source

_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}

# Nearly every line is a finite point of a known curve: the same head as before, and this end.
# Parsing only the three numbers is much faster than parsing the line.
_POINT_END = re.compile(
    rb',"step":([^,]*),"time":([^,]*),"value":([-+.0-9e]+)'
    rb'(?:\}\n|(?:,"name":"[^"\\\n]*")?(?:,"meta":\{"next_log_step":[0-9]+\})?\}\n)'
)
_Curves = dict[bytes, bytearray]  # each scalar's `Series.packed`, by the head of its lines


def read(source: Source) -> History:
    """Read all of a run's records. Damaged lines are skipped, with a warning for each file."""
    read_on(source, history := History(), Position())
    return history


def read_end(source: Source) -> History | None:
    """Read where a run stands: its configs, each series' last step and each scalar's last value.

    This takes no longer for a long run, because it starts from the index that the writer keeps.
    Returns None if there is no index that will do.
    """
    if (summary := source.index()) is None:
        return None
    history, values = History(configs=summary.configs), summary.last_values()
    try:
        for kind, tag, axis, name, step in summary.series:
            if kind not in ("config", "alert", "summary"):
                value = values.pop(tag) if kind == "scalar" else 0
                history.series_for(name, kind, tag, axis).packed += pack_point(step, 0, value)
    except (KeyError, struct.error):  # a tag's second axis has no value; a step is too large
        return None
    read_on(source, history, Position(*summary.end))
    return history


def read_on(source: Source, history: History, start: Position) -> Position:
    """Add the records past `start` to a history, and return where the last of them ends."""
    curves: _Curves = {}
    names, end = segments(source), start
    for segment, blocks in itertools.groupby(scan(source, start), lambda block: block.segment):
        name, lines_read, damaged = names[segment], 0, []
        for block in blocks:
            count, damaged_here = _add_block(history, block.data, curves)
            damaged += [lines_read + at for at in damaged_here]
            lines_read += count
            end = Position(segment, block.offset + len(block.data))
        if damaged:
            first = _line_number(source, name, start.offset) if segment == start.segment else 1
            damage.report(source.url_of(name), "line", [first + at for at in damaged])
    return end


def _line_number(source: Source, name: str, offset: int) -> int:
    with source.open(name) as file:
        return file.read(offset).count(b"\n") + 1


def _add_block(history: History, block: bytes, curves: _Curves) -> tuple[int, list[int]]:
    """Add a block of whole lines. Returns their number, and the indices of the damaged ones."""
    heads, points = _split(block)
    lines: list[bytes] = []
    done, damaged = 0, []

    def add_one_by_one(count: int) -> int:
        lines[:] = lines or block.split(b"\n")
        for at in range(done, done + count):
            try:
                _add_line(history, lines[at] + b"\n", curves)
            except DAMAGE_ERRORS:
                damaged.append(at)
        return count

    for head, point in zip(heads, points, strict=False):
        if (packed := curves.get(head)) is not None:
            packed += point
            done += 1
        else:
            done += add_one_by_one(head.count(b"\n") + 1)
    if rest := heads[-1].count(b"\n"):
        done += add_one_by_one(rest)
    return done, damaged


def _split(block: bytes) -> tuple[list[bytes], list[bytes]]:
    """Split a block at each line end that holds a finite point.

    Returns the texts before, between and after those ends, and the packed points.
    """
    parts = _POINT_END.split(block)
    heads = parts[::4]
    del parts[::4]
    text = b",".join(parts)
    with contextlib.suppress(*DAMAGE_ERRORS):
        if not text.translate(None, b"0123456789+-.e,"):
            numbers = orjson.loads(b"[%b]" % text)
            return heads, list(map(pack_point, numbers[0::3], numbers[1::3], numbers[2::3]))
    return [block], []


def _add_line(history: History, line: bytes, curves: _Curves) -> None:
    """Add a record of any kind. Raises one of `DAMAGE_ERRORS` if the line is damaged."""
    if not line.strip():
        return
    record = parse_line(line)
    _require(str, kind := record["kind"])
    declared = KINDS.get(kind)  # None for a kind of a later release
    if declared is None or (declared.role in ("file", "event") and kind != "checkpoint"):
        return
    if declared.role == "run":
        history.outcome = history.outcome.after(line)
        return
    tag, axis, value = record["tag"], record["axis"], record.get("value")
    _require(str, name := record.get("name", tag), tag, axis)
    _require(dict, record.get("meta", {}))
    _require(declared.value_type, value)
    if (declared.has_file or "path" in record) and not is_safe_path(record["path"]):
        raise ValueError("the path leads out of the run")
    number = _NOT_FINITE.get(value, value) if kind == "scalar" else 0
    if bool in (type(record["step"]), type(number)):
        raise TypeError("expected a number")
    point = pack_point(record["step"], record["time"], number)

    if kind == "config":
        history.configs.setdefault(tag, {}).update(value)
    elif kind == "checkpoint":
        history.saves[tag] = record
    else:
        series = history.series_for(name, kind, tag, axis)
        series.packed += point
        if kind != "scalar":
            series.lines.append(line)
        elif end := _POINT_END.search(line):
            curves[line[: end.start()]] = series.packed


def _require(expected: type, *values: object) -> None:
    if not all(isinstance(value, expected) for value in values):
        raise TypeError(f"expected {expected.__name__}")
