"""Writes records as the rows of a W&B run's history.

Rows never use `step=`, which drops a point below the highest step so far. Each carries its own axis
instead, and a cursor that says how far in the records it reaches.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Mapping
from typing import Any

from sglog.backends.remote_cursor import format_cursor
from sglog.backends.wandb import internals, media
from sglog.backends.wandb.internals import ClientRun
from sglog.backends.wandb.kinds import AsMedia, AsRowValues
from sglog.backends.wandb.metrics import MetricDefinitions, escaped
from sglog.backends.wandb.server import CURSOR_KEY
from sglog.format import Position, Record, layout

# The client silently drops a row of over 10 MB. JSON takes up to 12 bytes a character of a key.
_ROW_BYTES, _BYTES_A_CHARACTER, _BYTES_A_NUMBER = 4 * 2**20, 12, 32
_MOST_WAITING_ROWS = 1000  # so that a dead client stops the mirror, and costs no memory
_RESERVED = re.compile(r"_(step|runtime|timestamp|wandb|sglog)_*")
_SAFE_AS_PATH = re.compile(r"\w[\w/ -]{0,100}", re.ASCII)


def key_of(name: str) -> str:
    """Return the key for a name: the name itself, unless W&B or sglog has a use for it."""
    return f"{name}_" if _RESERVED.fullmatch(name) else name


def _keys(name: str, axis: str) -> tuple[str, str]:
    key, axis = key_of(name), key_of(axis)
    return key, f"{axis} (axis)" if key == axis else axis


def defined_axes(axes: Mapping[str, str]) -> dict[str, str]:
    """Return the axis of each series, by name, as W&B's metric definitions spell both."""
    pairs = (_keys(*pair) for pair in axes.items())
    return {escaped(key): escaped(axis) for key, axis in pairs}


class HistoryWriter:
    """Gathers records into rows, and hands them to one client run."""

    def __init__(self, run: ClientRun, metrics: MetricDefinitions, sglog_id: str) -> None:
        self.end = Position()
        """How far the rows reach that the client has been handed."""
        self.media_ids: set[str] = set()
        """The id, from `media.upload`, of each file that those rows name."""
        self._run, self._metrics, self._sglog_id = run, metrics, sglog_id
        self._whole_rows: collections.deque[dict[str, Any]] = collections.deque()
        self._row: dict[str, Any] = {}
        self._place: tuple[str, int] | None = None
        self._size = 0
        self._latest: Record | None = None
        self._keys: dict[str, tuple[str, str]] = {}
        self._new_axes: dict[str, str] = {}

    @property
    def is_pending(self) -> bool:
        return bool(self._row or self._whole_rows)

    def add_scalar(self, record: Record) -> None:
        """Put a scalar into the row of its step."""
        key, axis = self._keys.get(record.name) or self._choose_keys(record.name, record.axis)
        self._make_room(key, axis, record, numbers=1)
        self._row[key] = record.value

    def add_values(self, record: Record, kind: AsRowValues) -> None:
        """Put the values of a record such as a histogram into the row of its step."""
        key, axis = self._keys.get(record.name) or self._choose_keys(record.name, record.axis)
        values, numbers = kind.convert(record)
        self._make_room(key, axis, record, numbers)
        for suffix, value in values.items():
            self._row[key + suffix] = value
            if suffix:
                self._new_axes[escaped(key + suffix)] = escaped(axis)

    def add_media(self, record: Record, kind: AsMedia) -> None:
        """Hand over the waiting rows, and then the record as a row of its own."""
        key, axis = self._keys.get(record.name) or self._choose_keys(record.name, record.axis)
        self.flush()
        objects, ids = media.upload(self._run, record, kind, key)
        self.media_ids.update(ids)
        if not ids and not _SAFE_AS_PATH.fullmatch(key):
            key = layout.slug(key)
        row = {key + suffix: value for suffix, value in objects.items()}
        type(self._run).log(self._run, self._with_cursor(row, axis, record))
        self.end = record.position

    def _make_room(self, key: str, axis: str, record: Record, numbers: int) -> None:
        """Begin a new row if need be. Neighbours of one step share one: a row costs far more."""
        place = axis, record.step
        if place != self._place or key in self._row or self._size > _ROW_BYTES:
            self._end_row()
            if len(self._whole_rows) >= _MOST_WAITING_ROWS:
                self.flush()
        self._place, self._latest = place, record
        self._size += _BYTES_A_CHARACTER * len(key) + _BYTES_A_NUMBER * numbers

    def _choose_keys(self, name: str, axis: str) -> tuple[str, str]:
        self._keys[name] = key, axis = _keys(name, axis)
        self._new_axes[escaped(key)] = escaped(axis)
        return key, axis

    def _end_row(self) -> None:
        if self._row and self._place and self._latest:
            self._whole_rows.append(self._with_cursor(self._row, self._place[0], self._latest))
            self._row, self._size = {}, 0

    def flush(self) -> None:
        """Hand over the definitions, and then the rows."""
        self._end_row()
        self._metrics.add_axes(self._new_axes)
        self._new_axes = {}
        self._metrics.publish()
        if self._whole_rows and self._latest:
            internals.log_rows(self._run, self._whole_rows)
            self.end = self._latest.position

    def _with_cursor(self, values: dict[str, Any], axis: str, last: Record) -> dict[str, Any]:
        cursor = format_cursor(self._sglog_id, last.position)
        return {**values, axis: last.step, "_timestamp": last.time, CURSOR_KEY: cursor}
