"""Finding the best point of `best_metric` in the journal, and every scalar at its step.

The answer is that of `Run.best`. It comes from the records alone, so it is the same whatever kills
and resumes lie between them. Patterns pick out the few lines that are worth parsing.
"""

from __future__ import annotations

import math
import re
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import orjson

from sglog._util import json_number
from sglog.format.index import Index
from sglog.format.records import Position
from sglog.format.scanner import Block, ListedFolder, scan
from sglog.values import Encoded

_PREFIX = "best/"


class _Line(msgspec.Struct):
    """What is needed of a scalar's record."""

    kind: str
    tag: str
    axis: str
    step: int
    value: float | str
    name: str | None = None


class _Point(NamedTuple):
    """A point of the metric. A lower score is better."""

    step: int
    score: float


_decode = msgspec.json.Decoder(_Line).decode


class BestSearch:
    """Searches one run's records. A later search reads only what is new, if the step stays best."""

    def __init__(self, metric: str, mode: str) -> None:
        self._choice, self._sign = (metric, mode), 1 if mode == "min" else -1
        self._pattern = re.compile(re.escape(b'{"kind":"scalar","tag":%b,' % orjson.dumps(metric)))
        self._axis: str | None = None  # the metric's first
        self._improvements: list[_Point] = []  # those that no restart has superseded
        self._step: int | None = None
        self._values: dict[str, float] = {}  # at that step, by name
        self._metric_end = self._values_end = Position()

    def read_on(self, folder: Path | ListedFolder) -> Iterator[None]:
        """Search up to the journal's end. It yields after each block, for the caller to pause."""
        for block in scan(folder, self._metric_end):
            for line, value in _scalars(block, self._pattern):
                self._add_metric(line, value)
            self._metric_end = _end_of(block)
            yield
        step = self._improvements[-1].step if self._improvements else None
        if step != self._step:
            self._step, self._values, self._values_end = step, {}, Position()
        if step is not None:
            yield from self._read_values(folder, step)

    def _add_metric(self, line: _Line, value: float) -> None:
        self._axis, best = self._axis or line.axis, self._improvements
        if line.axis == self._axis:
            while best and best[-1].step >= line.step:
                best.pop()
            if not math.isnan(value) and not (best and best[-1].score <= self._sign * value):
                best.append(_Point(line.step, self._sign * value))

    def _read_values(self, folder: Path | ListedFolder, step: int) -> Iterator[None]:
        head = b',"axis":%b,"step":' % orjson.dumps(self._axis)
        at_step = b"%b%d," % (head, step)
        up_to_step = re.compile(b"%b(?:%b)," % (re.escape(head), _numbers_up_to(step)))
        for block in scan(folder, self._values_end):
            if self._values or at_step in block.data:
                for line, value in _scalars(block, up_to_step):
                    if line.step == step:
                        self._values[line.name or line.tag] = value
                    elif line.step < step:  # the series has gone back, which supersedes its point
                        self._values.pop(line.name or line.tag, None)
            self._values_end = _end_of(block)
            yield

    def update(self, index: Index) -> Encoded | None:
        """Return the payload that brings the summary up to what was found, if it is behind."""
        changes = self.changes(index.summary, index.axes())
        if self._step is not None and index.best != self._choice:
            changes["best/step"] = self._step  # so that the choice is on record
        return Encoded("summary", changes, meta={"best": list(self._choice)}) if changes else None

    def changes(self, summary: Mapping[str, Any], curves: Container[str]) -> dict[str, Any]:
        """Return what a summary record must hold to bring `summary` up to date with the search.

        `curves` has the names of the run's series. Other keys under "best/" are the user's own.
        """
        wanted: dict[str, Any] = {
            key: None
            for key in summary
            if key.startswith(_PREFIX) and (key == "best/step" or key[len(_PREFIX) :] in curves)
        }
        if self._step is not None:
            wanted.update({_PREFIX + name: json_number(v) for name, v in self._values.items()})
            wanted["best/step"] = self._step
        return {key: value for key, value in wanted.items() if summary.get(key) != value}


def _scalars(block: Block, pattern: re.Pattern[bytes]) -> Iterator[tuple[_Line, float]]:
    """Yield each scalar whose line has the pattern, with its value. Damaged lines are skipped."""
    data = block.data
    for match in pattern.finditer(data):
        start = data.rfind(b"\n", 0, match.start()) + 1
        try:
            line = _decode(data[start : data.index(b"\n", start)])
            if line.kind == "scalar":
                yield line, float(line.value)
        except (ValueError, msgspec.DecodeError):
            continue


def _numbers_up_to(limit: int) -> bytes:
    """Return a pattern for the whole numbers up to `limit`, and for all negative ones."""
    digits = b"%d" % max(limit, 0)
    choices = [rb"-\d+", digits, *([rb"\d{1,%d}" % (len(digits) - 1)] if limit > 9 else [])]
    for at, digit in enumerate(digits):
        if digit > ord("0"):
            choices.append(rb"%b[0-%c]\d{%d}" % (digits[:at], digit - 1, len(digits) - at - 1))
    return b"|".join(choices)


def _end_of(block: Block) -> Position:
    return Position(block.segment, block.offset + len(block.data))
