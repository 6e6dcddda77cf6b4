"""Records as rows of a W&B run's history.

Rows never use `step=`, which drops a point below the highest step so far. Each carries its own
axis instead, and a marker of how far in the records it reaches.
"""

from __future__ import annotations

import collections
import html
import json
import re
from typing import Any

import wandb

from sglog.backends.marks import mark
from sglog.backends.wandb import internals
from sglog.backends.wandb.internals import Run
from sglog.records import Position, Record
from sglog.run import layout

MARKER = "_sglog"
MEDIA_KINDS = ("image", "video", "audio", "text", "graph", "table")
# The client silently drops a row of over 10 MB. JSON takes up to 12 bytes a character of a key.
_ROW_BYTES, _BYTES_A_CHARACTER, _BYTES_A_NUMBER = 4 * 2**20, 12, 32
_MOST_WAITING_ROWS = 1000  # so that a dead client stops the mirror, and costs no memory
_RESERVED = re.compile(r"_(step|runtime|timestamp|wandb|sglog)_*")


def key_of(name: str) -> str:
    return f"{name}_" if _RESERVED.fullmatch(name) else name


def media_id(record: Record) -> str:
    """Ends the name of the record's file in W&B, so that a missing one can be sent again."""
    return f"{record.position.segment}x{record.position.offset}"


class History:
    def __init__(self, run_id: str) -> None:
        self.end = Position()
        """How far the rows reach."""
        self._run_id = run_id
        self._whole_rows: collections.deque[dict[str, Any]] = collections.deque()
        self._row: dict[str, Any] = {}
        self._place: tuple[str, int] | None = None
        self._size = 0
        self._latest: Record | None = None
        self._run: Run = None
        self._keys: dict[str, tuple[str, str]] = {}
        self._defined: set[str] = set()

    @property
    def is_pending(self) -> bool:
        return bool(self._row or self._whole_rows)

    def add(self, run: Run, record: Record) -> None:
        """Neighbouring numbers of one step share a row: a row costs far more than a key."""
        if run is not self._run:
            self._run, self._defined = run, set()
        key, axis = self._keys.get(record.name) or self._choose_keys(record)
        place, is_media = (axis, record.step), record.kind in MEDIA_KINDS
        if place != self._place or key in self._row or self._size > _ROW_BYTES:
            self._end_row()
        if is_media or len(self._whole_rows) >= _MOST_WAITING_ROWS:
            self.flush(run)
        values = {key: record.value} if record.kind == "scalar" else _values(run, key, record)
        if not self._defined.issuperset(values):
            for name in values.keys() - self._defined:
                internals.define_metric(run, name, axis)
                self._defined.add(name)
        if is_media:
            run.log(self._marked(values, axis, record))
        else:
            self._row.update(values)
            self._place, self._latest = place, record
            numbers = 1 if record.kind == "scalar" else 2 * len(record.value["edges"])
            self._size += _BYTES_A_CHARACTER * len(key) + _BYTES_A_NUMBER * numbers
        self.end = record.position

    def _choose_keys(self, record: Record) -> tuple[str, str]:
        key, axis = key_of(record.name), key_of(record.axis)
        self._keys[record.name] = keys = key, f"{axis} (axis)" if key == axis else axis
        return keys

    def _end_row(self) -> None:
        if self._row and self._place and self._latest:
            self._whole_rows.append(self._marked(self._row, self._place[0], self._latest))
            self._row, self._size = {}, 0

    def flush(self, run: Run) -> None:
        self._end_row()
        if self._whole_rows:
            internals.log_rows(run, self._whole_rows)

    def _marked(self, values: dict[str, Any], axis: str, last: Record) -> dict[str, Any]:
        marker = mark(self._run_id, last.position)
        return {**values, axis: last.step, "_timestamp": last.time, MARKER: marker}


def _values(run: Run, key: str, record: Record) -> dict[str, Any]:
    if record.kind in MEDIA_KINDS:
        return {key: upload_media(run, record)}
    bins = record.value
    values = {key: wandb.Histogram(np_histogram=(bins["counts"], bins["edges"])).to_json()}
    return {**values, f"{key}/non_finite": bins["non_finite"]} if bins["non_finite"] else values


def upload_media(run: Run, record: Record) -> Any:
    """Bound here under a safe name, because `run.log` would make a path of the tag."""
    media, name = _media(record), layout.slug(record.name)
    if record.kind == "table":
        internals.log_table_artifact(run, media, name)
    media.bind_to_run(run, name, record.step, id_=media_id(record))
    return media


def _media(record: Record) -> Any:
    """From the encoded file, so that W&B has the very bytes that TensorBoard has."""
    if record.kind in ("text", "graph"):
        page = f'<meta charset="utf-8"><pre>\n{html.escape(record.value)}</pre>'
        page = page.encode("ascii", "xmlcharrefreplace").decode()  # wandb writes it in any locale
        return wandb.Html(page, inject=False, data_is_not_path=True)
    if record.path is None or not record.path.is_file():
        raise ValueError(f"{record.path} is gone")
    match record.kind:
        case "image":
            return wandb.Image(str(record.path), caption=record.meta.get("caption"))
        case "video":
            return wandb.Video(str(record.path), format="gif")
        case "audio":
            return wandb.Audio(str(record.path), sample_rate=record.meta["sample_rate"])
    table = json.loads(record.path.read_bytes())
    return wandb.Table(columns=table["columns"], data=table["rows"], allow_mixed_types=True)
