"""Sends records to one Trackio run as rows, leaving out what it already holds.

The cursors are in the run's config. Trackio stores a batch of rows and its config in one
transaction, and ignores a row whose id it knows, so a batch whose answer was lost can go again.
"""

from __future__ import annotations

import functools
import io
import json
import shlex
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from sglog._util import json_number
from sglog.backends import origin
from sglog.backends.access import RefusedError
from sglog.backends.base import RunInfo, StartOver
from sglog.backends.remote_cursor import format_cursor, parse_cursor
from sglog.backends.resuming import ResumingSender
from sglog.backends.rows import Row, RowBatcher
from sglog.backends.trackio.artifact import RunArtifact
from sglog.backends.trackio.internals import TrackioStore, project_folder, series_key
from sglog.backends.trackio.kinds import KIND_TABLE, Converter, storable
from sglog.backends.upload_queue import UploadQueue
from sglog.format import Position, Record, merged, updated_summary
from sglog.values import DEFAULT_AXIS

_STATE, _STATUS, _SUMMARY = "_sglog", "sglog/status", "sglog/summary"  # keys of the config
_LEVELS = {"info": "info", "warning": "warn", "error": "error"}


class TrackioSender(ResumingSender[Converter]):
    """Sends the rows, alerts, config and files."""

    def __init__(self, store: TrackioStore, run: RunInfo, project: str, run_id: str) -> None:
        self._store, self._project, self._id = store, project, run_id
        self._row_prefix = f"{run_id}:{run.id}"
        self._name, self._config, self._state = self._find(run)
        cursors = self._state["rows"], self._state["files"]
        # Only media waits in the queue: files go to the artifact.
        super().__init__(run, KIND_TABLE, cursors, UploadQueue(run, lambda *file: None))
        self._artifact, self._rows = RunArtifact(store, run, project), RowBatcher(run, self._log)
        self._started, self._media_sent = _iso(origin.started_ms(run.folder) / 1000), 0

    def _find(self, run: RunInfo) -> tuple[str, dict[str, Any], dict[str, Any]]:
        """Return the run's name, which a user may have changed, its config and the cursors.

        Those count only beside the first row. If a run is deleted just before a batch, that batch
        makes it again, with cursors that are too far on.
        """
        name, config, is_whole = self._store.find_run(self._project, self._id, self._row_prefix)
        state = config.get(_STATE) if is_whole else None
        return name or run.experiment_name, config, state or {"rows": "", "files": "", "axes": {}}

    def start(self, group: str | None) -> None:
        """Create the run, or mark it as running again."""
        self._config.setdefault("_Created", self._started)
        self._config.update({"_Group": group or self._config.get("_Group"), _STATUS: "running"})
        if launch := origin.last_launch(self.run.folder):
            self._config["_Command"] = shlex.join(launch.command)
        self.config_changed()
        self._state["rows"] = self.numbers_cursor()
        self._store.log([self._config_row(self._row_prefix, self._state)])

    def set_status(self, status: str) -> None:
        """Put the status in the config: Trackio's runs have none."""
        self._config[_STATUS] = status
        self.send_numbers()

    def progress(self) -> object:
        return self.records.end, len(self._rows.rows), self._media_sent, self._artifact.progress

    def add_scalar(self, record: Record) -> None:
        self._rows.add_number(record, self._key(record), json_number(record.value))

    def add_media(self, record: Record, converter: Converter) -> None:
        def attach(data: Path | bytes) -> str:
            name = data.name if isinstance(data, Path) else "{}-{}.html".format(*record.position)
            if record.position > self.files_sent_until:
                self.uploads.add_media(record, functools.partial(self._upload, name, data))
            return f"{project_folder(self._project)}/{self._id}/{name}"

        try:
            values: dict[str, Any] = {self._key(record): converter(record, attach)}
        except (FileNotFoundError, LookupError, ValueError) as error:  # its file is damaged
            return self.run.report_refusal(f"{record.kind} {record.tag!r}", error)
        if record.kind == "histogram" and (count := record.value["non_finite"]):
            values[f"{self._key(record)}/non_finite"] = count
        if record.position > self.numbers_sent_until:
            self._rows.add_alone(record, values)

    def add_file(self, name: str, record: Record) -> None:
        if self._store.uses_inbox:
            error = RefusedError("they need its database, which is on a network file system")
            return self.run.report_refusal("checkpoints and files", error)
        self._artifact.add(name, record)

    def remove_checkpoint(self, record: Record) -> None:
        self._artifact.remove(record.tag)

    def add_alert(self, record: Record) -> None:
        fields = {**record.value, "level": _LEVELS[record.value["level"]]}
        try:  # at once, since alerts are rare
            self._store.alert(self._entry("alert_id", record, fields))
        except RefusedError as error:
            self.run.report_refusal(f"alert {fields['title']!r}", error)

    def add_summary(self, record: Record) -> None:
        changes = storable(json.dumps(record.value))
        self._config[_SUMMARY] = updated_summary(self._config.get(_SUMMARY, {}), changes)

    def config_changed(self) -> None:
        for key, value in storable(json.dumps(merged(self.configs))).items():
            self._config[f"config/{key}" if key.startswith(("_", "sglog/")) else key] = value

    def is_batch_too_full_for(self, record: Record) -> bool:
        return self._rows.is_too_full_for(record)

    def send_numbers(self) -> None:
        if not self._store.uses_inbox:
            self._name, _, held = self._find(self.run)
            there, sent = (parse_cursor(s["rows"], self.run.id) for s in (held, self._state))
            if there < sent or not held["rows"]:  # deleted, or the server has an older database
                raise StartOver
        if not (self.uploads.is_pending or self._artifact.added):
            self._state["files"] = self.files_cursor()
        self._rows.send()

    def send_files(self) -> None:
        were_due = self.uploads.is_pending or self._artifact.added
        self._artifact.send(self._id, self._name)
        self.uploads.send()
        if were_due:
            self.send_numbers()  # for the cursor

    def download(self, name: str, target: Path) -> bool:
        return self._artifact.download(name, target)

    def _key(self, record: Record) -> str:
        key = series_key(record.name)
        if record.axis != DEFAULT_AXIS:  # Trackio calls every axis "step"
            self._state["axes"][key] = record.axis
        return key

    def _upload(self, name: str, data: Path | bytes) -> None:
        with data.open("rb") if isinstance(data, Path) else io.BytesIO(data) as file:
            self._store.put_media(self._project, self._id, name, file)
        self._media_sent += 1

    def _log(self, rows: list[Row]) -> None:
        state = dict(self._state)
        if len(rows) == len(self._rows.rows):
            state["rows"] = self.numbers_cursor()
        elif rows:
            state["rows"] = format_cursor(self.run.id, rows[-1].last.position)
        entries = [self._entry("log_id", r, {"metrics": v, "step": r.step}) for r, v in rows]
        carrier = self._config_row(format_cursor(self._row_prefix, Position()), state)
        self._store.log([carrier, *entries])
        self._state = state

    def _config_row(self, row_id: str, state: dict[str, Any]) -> dict[str, Any]:
        """Return an empty row, since a config can only travel with a row."""
        row = {"log_id": row_id, "timestamp": self._started, "metrics": {}, "step": 0}
        return {**self._owner(), **row, "config": {**self._config, _STATE: state}}

    def _entry(self, id_key: str, record: Record, fields: dict[str, Any]) -> dict[str, Any]:
        entry_id = format_cursor(self._row_prefix, record.position)
        return {**self._owner(), id_key: entry_id, "timestamp": _iso(record.time), **fields}

    def _owner(self) -> dict[str, str]:
        return {"project": self._project, "run": self._name, "run_id": self._id}


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="microseconds")
