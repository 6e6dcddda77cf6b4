"""Sends records to one client run, leaving out what the server already holds."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sglog.backends.added_files import added_files, is_last_save
from sglog.backends.base import RunInfo
from sglog.backends.wandb import history, media
from sglog.backends.wandb.artifacts import ArtifactUpload, ArtifactUploader
from sglog.backends.wandb.client import WandbClient
from sglog.backends.wandb.files import RunFiles
from sglog.format import Position, Record, merged


class WandbSender:
    """Routes each record to the history, the config, the run files or an artifact."""

    def __init__(
        self,
        client: WandbClient,
        info: RunInfo,
        uploader: ArtifactUploader,
        *,
        as_artifacts: bool,
        written_before: Position,
        held_rows: Position,
        is_superseded: bool,
    ) -> None:
        """Records up to `written_before` went to earlier client runs, so W&B may hold them.

        It does hold the rows up to `held_rows`. If `is_superseded`, the run has gone on from
        another folder, so W&B's checkpoints may be newer than those of earlier launches here.
        """
        self.run = client.run
        self.history = history.HistoryWriter(client.run, client.metrics, info.id)
        self.files = RunFiles(client, uploader, info.folder)
        self.held_rows = min(held_rows, written_before)
        self._client, self._info, self._uploader = client, info, uploader
        self._as_artifacts, self._is_superseded = as_artifacts, is_superseded
        self._written_before = written_before
        self._configs = {tag: dict(config) for tag, config in info.configs.items()}
        self._sent_config: dict[str, Any] = {}
        self._config_is_due = bool(self._configs)

    @property
    def is_pending(self) -> bool:
        return self.history.is_pending or self._config_is_due or self.files.is_pending

    def write(self, record: Record) -> None:
        is_earlier = record.position <= self._info.launch_start
        may_be_held = record.position <= self._written_before
        if may_be_held and not self._client.is_online:
            return  # it is in an earlier offline folder
        if record.kind in ("scalar", "histogram", *media.KINDS):
            if record.position > self.held_rows:
                self.history.add(record)
            elif record.kind in media.KINDS:
                self._restore_media(record)
        elif record.kind == "config" and not is_earlier:
            self._configs.setdefault(record.tag, {}).update(record.value)
            self._config_is_due = True
        elif record.kind == "checkpoint":
            self._write_checkpoint(record, is_earlier, may_be_held)
        elif record.kind == "file" and (
            self._info.save_checkpoints or "checkpoint" not in record.meta
        ):
            for name in added_files(record, self._info.folder):
                self.files.add(name, may_be_held)

    def _restore_media(self, record: Record) -> None:
        """W&B has its row, but the client may have died before the file was up."""
        media_id = media.media_id(record)
        if not self.files.holds_media(media_id) and media.upload(self._client.run, record)[1]:
            self.history.media_ids.add(media_id)

    def _write_checkpoint(self, record: Record, is_earlier: bool, may_be_held: bool) -> None:
        upload = ArtifactUpload.of_checkpoint(record)
        if not self._info.save_checkpoints or (is_earlier and self._is_superseded):
            self._uploader.release(upload)
        elif self._as_artifacts:
            self._uploader.add(upload)
        elif not is_earlier or is_last_save(record, self._info):
            self.files.add(record.tag, may_be_held)

    def send_logs(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self.files.add(path.name, may_be_held=any(self._written_before))
        self.flush()

    def flush(self) -> None:
        self.history.flush()
        if self._config_is_due:
            self._send_config()
        self.files.flush()

    def send_again(self) -> None:
        """Hand over the config and the files that the client has given up on."""
        self._sent_config = {}
        self._send_config()
        self.files.send_again(self.history.media_ids)

    def _send_config(self) -> None:
        config = {history.key_of(key): value for key, value in merged(self._configs).items()}
        sent = self._sent_config
        changed = {key: value for key, value in config.items() if sent.get(key, ...) != value}
        self._client.run.config.update(_as_text(changed), allow_val_change=True)
        self._sent_config, self._config_is_due = config, False


def _as_text(value: Any) -> Any:
    """The client would look up an artifact for such a string, unless a space leads it."""
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    is_reference = isinstance(value, str) and value.startswith("wandb-artifact://")
    return f" {value}" if is_reference else value
