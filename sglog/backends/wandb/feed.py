"""Sending records to an open W&B run, leaving out what the server already holds."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sglog.backends.added_files import added_files, is_last_save
from sglog.backends.base import RunInfo
from sglog.backends.marks import marked_position
from sglog.backends.wandb import files, history
from sglog.backends.wandb.client import Client
from sglog.backends.wandb.internals import Run
from sglog.backends.wandb.server import address_of
from sglog.records import Position, Record
from sglog.values.config import merged

_CONFIRM_SECONDS = 5.0  # the server may show what it was sent a little later
_MEDIA_ID = re.compile(r"media/.*_(\d+x\d+)\.")


class Feed:
    def __init__(self, client: Client, info: RunInfo, as_artifacts: bool) -> None:
        self._client, self._info, self._as_artifacts = client, info, as_artifacts
        self._history = history.History(info.id)
        self._configs = {tag: dict(config) for tag, config in info.configs.items()}
        self._sent_config: dict[str, Any] = {}
        self._config_is_due = bool(self._configs)
        self._due_files: dict[str, bool] = {}  # whether each is from an earlier launch
        self._artifacts: dict[str, Any] = {}
        self._sent_files: dict[str, int] = {}
        self._sent_media: set[str] = set()
        self._held_rows = Position()
        self._held_files: dict[str, dict[str, Any]] | None = None
        self._held_media: set[str] = set()

    @property
    def _run(self) -> Run:
        return self._client.run

    @property
    def is_pending(self) -> bool:
        return self._history.is_pending or self._config_is_due or bool(self._due_files)

    def settle(self) -> Position:
        """How far no row is needed. A killed launch's client may not have sent all of its."""
        if not self._client.is_online:
            return self._info.launch_start
        if self._info.launch_start != Position():
            self._held_rows = self._ask_for_rows()
        return self._held_rows

    def _ask_for_rows(self) -> Position:
        server, key = self._client.server, history.MARKER
        marker = server.latest(address_of(self._run), key) if server else self._run.summary.get(key)
        return marked_position(marker, self._info.id)

    def artifacts_arrived(self) -> bool:
        """Waits for them. The client finishes a run as usual when one was turned down."""
        try:
            for artifact in self._artifacts.values():
                artifact.wait()
        except ValueError:
            return False
        return True

    def rows_and_files_arrived(self) -> bool:
        """Asked after the run has finished, which the client also does when it gave up on them."""
        deadline = time.monotonic() + _CONFIRM_SECONDS
        while self._client.server and not self._is_confirmed():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.5)
        return True

    def _is_confirmed(self) -> bool:
        self._held_files = None
        held = self._list_held_files()
        for name, sent_ns in list(self._sent_files.items()):
            path = self._info.folder / name
            is_unchanged = path.is_file() and path.stat().st_mtime_ns == sent_ns
            if is_unchanged and not files.is_held(path, held.get(files.name_in_run(name))):
                return False
            del self._sent_files[name]
        return self._sent_media <= self._held_media and self._ask_for_rows() >= self._history.end

    def write(self, record: Record) -> None:
        is_earlier = record.position <= self._info.launch_start
        if is_earlier and not self._client.is_online:
            return  # it is in that launch's own offline folder
        if record.kind == "config" and not is_earlier:
            self._configs.setdefault(record.tag, {}).update(record.value)
            self._config_is_due = True
        elif record.kind == "checkpoint" and self._info.save_checkpoints:
            self._write_checkpoint(record, is_earlier)
        elif record.kind == "file" and (
            self._info.save_checkpoints or "checkpoint" not in record.meta
        ):
            self._due_files.update(
                dict.fromkeys(added_files(record, self._info.folder), is_earlier)
            )
        elif record.kind in ("scalar", "histogram", *history.MEDIA_KINDS):
            self._write_row(record, is_held=is_earlier and record.position <= self._held_rows)

    def _write_row(self, record: Record, is_held: bool) -> None:
        is_media = record.kind in history.MEDIA_KINDS
        if not is_held:
            self._history.add(self._run, record)
        elif is_media:
            self._list_held_files()
            if history.media_id(record) not in self._held_media:
                history.upload_media(self._run, record)
        if is_media:
            self._sent_media.add(history.media_id(record))

    def _write_checkpoint(self, record: Record, is_earlier: bool) -> None:
        if is_earlier and self._held_rows > self._info.launch_start:
            return  # the run went on elsewhere, so W&B's may be newer
        if self._as_artifacts:
            self._send_artifact(record, is_earlier)
        elif not is_earlier or is_last_save(record, self._info):
            self._due_files[record.tag] = is_earlier

    def _send_artifact(self, record: Record, is_earlier: bool) -> None:
        if (path := files.saved_version(record, self._info.folder)) is None:
            return
        if is_earlier and (server := self._client.server):
            held = files.find_artifact(server, self._run, record.tag)
            if held is not None and held.metadata.get("time", 0) >= record.time:
                return
        self._artifacts[record.tag] = files.send_artifact(self._run, record, path)

    def _list_held_files(self) -> dict[str, dict[str, Any]]:
        if self._held_files is None:
            server = self._client.server
            self._held_files = server.files(self._run) if server else {}
            self._held_media = {m[1] for m in map(_MEDIA_ID.match, self._held_files) if m}
        return self._held_files

    def send_files(self, paths: Iterable[Path]) -> None:
        is_resumed = self._info.launch_start != Position()
        for path in paths:
            if path.name not in self._due_files:
                self._due_files[path.name] = is_resumed
        self.flush()

    def flush(self) -> None:
        self._history.flush(self._run)
        if self._config_is_due:
            self._send_config()
        for name, may_be_held in list(self._due_files.items()):
            path, name_in_run = self._info.folder / name, files.name_in_run(name)
            with contextlib.suppress(FileNotFoundError):  # rotated out, or removed by retention
                held = self._list_held_files().get(name_in_run) if may_be_held else None
                if path.is_file() and not files.is_held(path, held):
                    self._sent_files[name] = path.stat().st_mtime_ns
                    files.send(self._run, path, name_in_run)
            del self._due_files[name]

    def _send_config(self) -> None:
        config = {history.key_of(key): value for key, value in merged(self._configs).items()}
        sent = self._sent_config
        changed = {key: value for key, value in config.items() if sent.get(key, ...) != value}
        self._run.config.update(_as_text(changed), allow_val_change=True)
        self._sent_config, self._config_is_due = config, False


def _as_text(value: Any) -> Any:
    """The client would look up an artifact for such a string, unless a space leads it."""
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    is_reference = isinstance(value, str) and value.startswith("wandb-artifact://")
    return f" {value}" if is_reference else value
