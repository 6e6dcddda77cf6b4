"""Sends records to one ClearML task, leaving out what it already holds.

The server keeps one event for each series and step, so sending one again does no harm. The cursors
therefore move only now and then, which saves requests. They are among the task's runtime
properties, which a reset clears along with the events, and a clone does not inherit.
"""

from __future__ import annotations

import functools
import hashlib
import json
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from sglog.backends.access import RefusedError
from sglog.backends.base import RunInfo, StartOver
from sglog.backends.clearml.kinds import KIND_TABLE, Converter
from sglog.backends.clearml.task import ClearMLTask, Json, artifacts_of
from sglog.backends.halving import send_in_halves
from sglog.backends.remote_cursor import format_cursor
from sglog.backends.resuming import ResumingSender
from sglog.backends.upload_queue import UploadQueue
from sglog.format import (
    SUMMARY_TAG,
    Alert,
    Record,
    is_number,
    leaves,
    summary_values,
    updated_summary,
)

NUMBERS, _FILES = "_sglog_numbers", "_sglog_files"
_ARTIFACTS = "execution.artifacts"
LOCKED = ("publishing", "published")
HEARTBEAT_SECONDS = 60.0  # the server stops a task that has been silent for two hours
_SINGLE_VALUE = -(2**31)  # the step by which ClearML knows a value that is no curve
_MAX_FLOAT = 3.4028234e38  # the server's index holds float32
_MAX_BATCH_BYTES, _MAX_PLOT_BYTES = 2**20, 2**23  # the client allows a request 15 MiB


class ClearMLSender(ResumingSender[Converter]):
    """Sends each record as events, hyperparameters or an artifact."""

    def __init__(self, task: ClearMLTask, run: RunInfo) -> None:
        held = task.read("runtime", "configuration", _ARTIFACTS) or {}
        cursors = map(held.get("runtime", {}).get, (NUMBERS, _FILES))
        super().__init__(run, KIND_TABLE, cursors, UploadQueue(run, self._send_file))
        self.task = task
        self._events: list[Json] = []
        self._alerts: list[Json] = []
        self._artifacts: list[Json] = []
        self._sizes = {a["key"]: a.get("content_size") for a in artifacts_of(held)}
        self._summary = _stored_summary(held)
        self._files_cursor = format_cursor(run.id, self.files_sent_until)
        self._config_is_due, self._summary_is_due = bool(self.configs), False
        self._bytes, self._files_sent, self._next_heartbeat = 0, 0, 0.0

    def progress(self) -> object:
        return self.records.end, self._files_sent, self.task.client.furthest

    def add_scalar(self, record: Record) -> None:
        self._add_number(record, record.name, record.name, record.value, record.step)

    def add_summary(self, record: Record) -> None:
        self._summary = updated_summary(self._summary, record.value)
        self._summary_is_due = True
        for key, value in summary_values(record.value).items():
            if is_number(value):
                self._add_number(record, "Summary", key, value, _SINGLE_VALUE)

    def _add_number(self, record: Record, plot: str, line: str, value: float, step: int) -> None:
        """Gather a point. One that ClearML cannot hold is a 0 on a line such as "loss is nan"."""
        if not -_MAX_FLOAT <= value <= _MAX_FLOAT:
            word = "inf" if value > 0 else "-inf" if value < 0 else "nan"
            line, value = f"{line} is {word}", 0
        fields = {"metric": plot, "variant": line, "value": value, "iter": step}
        self._events.append(self._event(record, type="training_stats_scalar", **fields))
        self._bytes += 160 + 2 * len(line)

    def add_alert(self, record: Record) -> None:
        alert = Alert.of(record)
        self._alerts.append(self._event(record, type="log", level=alert.level, msg=str(alert)))

    def add_media(self, record: Record, converter: Converter) -> None:
        if record.position > self.files_sent_until:
            self.uploads.add_media(record, functools.partial(self._send_media, record, converter))

    def add_logs(self, paths: Iterable[Path]) -> None:
        """Queue the event files and logs that the task lacks."""
        self.uploads.add_logs(paths, self._sizes.get)

    def config_changed(self) -> None:
        self._config_is_due = True

    def is_batch_too_full_for(self, record: Record) -> bool:
        return self._bytes >= _MAX_BATCH_BYTES

    def send_numbers(self) -> None:
        self._send_events(self._events)
        self._events, self._bytes = [], 0
        while self._alerts:
            if not self.task.has_line(self._alerts[0]):
                self._send_events(self._alerts[:1])
            del self._alerts[0]
        if self._artifacts:
            self._try("the list of artifacts", lambda: self.task.add_artifacts(self._artifacts))
            self._artifacts = []
        if self._config_is_due:
            sections = {tag.strip(): _params(tag.strip(), c) for tag, c in self.configs.items()}
            self._try("the config", lambda: self._update("hyperparams", sections))
            self._config_is_due = False
        if self._summary_is_due:
            item = {"name": SUMMARY_TAG, "value": json.dumps(self._summary, indent=2)}
            self._try("the summary", lambda: self._update("configuration", {SUMMARY_TAG: item}))
            self._summary_is_due = False
        if not self.uploads.is_pending:
            self._files_cursor = self.files_cursor()
        if time.monotonic() >= self._next_heartbeat:
            self.save_cursors()

    def send_files(self) -> None:
        if self.uploads.is_pending:
            self.uploads.send()
            self.send_numbers()

    def download(self, name: str, target: Path) -> bool:
        urls = [a["uri"] for a in artifacts_of(self.task.read(_ARTIFACTS)) if a["key"] == name]
        if urls:
            self.task.client.call("download", urls[0], target.absolute())
        return bool(urls)

    def save_cursors(self) -> None:
        """Say how far the task has got, which is also its sign of life. No event may be waiting."""
        cursors = {NUMBERS: self.numbers_cursor(), _FILES: self._files_cursor}
        self.task.edit(runtime={**self._revive(), **cursors})
        self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS

    def _revive(self) -> Json:
        """See that the task is running and has lost nothing. Returns its runtime properties."""
        task = self.task.read("status", "runtime")
        if task is None or task.get("status") in LOCKED:
            raise StartOver
        if self._next_heartbeat and NUMBERS not in task.get("runtime", {}):  # it has been reset
            raise StartOver
        if task.get("status") != "in_progress":
            self.task.set_status("started")
        return dict(task.get("runtime", {}))

    def _try(self, what: str, send: Callable[[], object]) -> None:
        try:
            send()
        except RefusedError:
            self._revive()  # the task's state may be the cause
            try:
                send()
            except RefusedError as error:
                self.run.report_refusal(what, error)

    def _send_events(self, events: list[Json]) -> None:
        send_in_halves(events, self._send_batch, self._revive, self._leave_out)

    def _send_batch(self, events: list[Json]) -> None:
        if events and (errors := self.task.add_events(events)):
            self.run.report_refusal("part of a batch of values", RefusedError(errors))

    def _leave_out(self, event: Json, error: RefusedError) -> None:
        self.run.report_refusal(f"a value of {event.get('metric', 'alerts')!r}", error)

    def _update(self, field: str, entries: Json) -> None:
        self.task.edit(**{field: {**(self.task.read(field) or {}).get(field, {}), **entries}})

    def _send_file(self, name: str, path: Path) -> None:
        url, size = self.task.upload(path, self._key("artifacts", name), is_artifact=True)
        fields = {"key": name, "type": "custom", "mode": "output", "timestamp": int(time.time())}
        self._artifacts.append({**fields, "uri": url, "content_size": size})
        self._files_sent, self.task.client.furthest = self._files_sent + 1, 0

    def _send_media(self, record: Record, converter: Converter) -> None:
        def upload(source: Path | bytes, ending: str) -> dict[str, str]:
            key = f"{self._key(record.kind, record.name)}/{record.step}{_safe(ending)}"
            return {"url": self.task.upload(source, key, is_artifact=False)[0], "key": key}

        if self._artifacts or self._bytes >= _MAX_BATCH_BYTES:
            self.send_numbers()
        try:
            events = converter(record, upload)
        except (LookupError, ValueError) as error:  # its file is damaged
            raise RefusedError(error) from None
        size = len(str(events))
        if size > _MAX_PLOT_BYTES and record.path:
            return self._send_file(record.path.relative_to(self.run.folder).as_posix(), record.path)
        series = {"metric": record.name, "variant": record.name, "iter": record.step}
        self._events += [self._event(record, **series | event) for event in events]
        self._bytes += size
        self._files_sent, self.task.client.furthest = self._files_sent + 1, 0

    def _event(self, record: Record, **fields: object) -> Json:
        return {"task": self.task.id, "timestamp": int(1000 * record.time), **fields}

    def _key(self, folder: str, name: str) -> str:
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]
        return f"sglog/task.{self.task.id}/{folder}/{digest}/{_safe(name).lstrip('.') or '_'}"


def _safe(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-100:]


def _stored_summary(task: Json) -> Json:
    try:
        return dict(json.loads(task["configuration"][SUMMARY_TAG]["value"]))
    except (KeyError, TypeError, ValueError):  # there is none, or someone has edited it
        return {}


def _params(section: str, config: Json) -> Json:
    """Return a config as one section of hyperparameters, which are text with a type's name."""
    params: Json = {}
    for path, value in leaves(config):
        name = "/".join(path).strip() or "_"
        while name in params:  # both {"a/b": 1} and {"a": {"b": 2}}
            name += "'"
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value)
        typed = {"value": ""} if value is None else {"value": text, "type": type(value).__name__}
        params[name] = {"section": section, "name": name, **typed}
    return params
