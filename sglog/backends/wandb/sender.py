"""Sends records to one client run, leaving out what the server already holds."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sglog.backends.base import RunInfo
from sglog.backends.sender import RecordSender
from sglog.backends.wandb import history, media
from sglog.backends.wandb.alerts import AlertSender
from sglog.backends.wandb.artifacts import ArtifactUpload, ArtifactUploader
from sglog.backends.wandb.client import WandbClient
from sglog.backends.wandb.files import RunFiles
from sglog.backends.wandb.kinds import KIND_TABLE, AsMedia, AsRowValues
from sglog.format import Position, Record, is_save, merged, summary_values


class WandbSender(RecordSender[AsMedia | AsRowValues]):
    """Sends each record to the history, the config, the summary, the alerts or the files."""

    def __init__(
        self,
        client: WandbClient,
        info: RunInfo,
        uploader: ArtifactUploader,
        alerts: AlertSender,
        *,
        as_artifacts: bool,
        written_before: Position,
        rows_sent_until: Position,
        is_superseded: bool,
    ) -> None:
        """Records up to `written_before` went to earlier client runs, so W&B may hold them.

        It does hold the rows up to `rows_sent_until`. If `is_superseded`, the run has gone on from
        another folder, so W&B's checkpoints may be newer than those of earlier launches here.
        """
        super().__init__(info, KIND_TABLE, numbers_sent_until=min(rows_sent_until, written_before))
        self.client_run = client.run
        self.history = history.HistoryWriter(client.run, client.metrics, info.id)
        self.files = RunFiles(client, uploader, info.folder)
        self._client, self._uploader, self._alerts = client, uploader, alerts
        self._as_artifacts, self._is_superseded = as_artifacts, is_superseded
        self._written_before = written_before
        self._sent_config: dict[str, Any] = {}
        self._config_is_due = bool(self.configs)
        self._summary: dict[str, Any] = {}  # None for a key that was removed
        self._summary_is_due = False

    @property
    def is_pending(self) -> bool:
        """Whether `flush` has anything to hand to the client."""
        is_due = self._config_is_due or self._summary_is_due
        return self.history.is_pending or is_due or self.files.is_pending

    def write(self, record: Record) -> None:
        """Gather a record for `flush`, unless an earlier offline folder has it."""
        if record.position > self._written_before or self._client.is_online:
            self.route(record)

    def add_scalar(self, record: Record) -> None:
        self.history.add_scalar(record)

    def add_media(self, record: Record, converter: AsMedia | AsRowValues) -> None:
        has_row = record.position <= self.numbers_sent_until  # one cursor covers all rows
        if isinstance(converter, AsMedia):
            (self._restore_media if has_row else self.history.add_media)(record, converter)
        elif not has_row:
            self.history.add_values(record, converter)

    def _restore_media(self, record: Record, kind: AsMedia) -> None:
        """Send the files of a row that W&B has, if the client died before they were up."""
        if media.has_layers(record) or not self.files.holds_media(media.media_id(record)):
            _, ids = media.upload(self._client.run, record, kind, history.key_of(record.name))
            self.history.media_ids.update(ids)

    def add_file(self, name: str, record: Record) -> None:
        is_stale = self._is_superseded and self.is_from_earlier_launch(record)
        if not (is_stale and is_save(record.kind, record.meta)):
            self.files.add(name, may_be_held=record.position <= self._written_before)

    def config_changed(self) -> None:
        self._config_is_due = True

    def add_alert(self, record: Record) -> None:
        self._alerts.add(record)

    def add_summary(self, record: Record) -> None:
        if not (self._is_superseded and self.is_from_earlier_launch(record)):
            values = summary_values(record.value).items()
            self._summary.update({history.key_of(key): value for key, value in values})
            self._summary_is_due = True

    def send_summary(self) -> None:
        """Hand over the whole summary. A later row with one of its keys replaces that value."""
        summary = self._client.run.summary
        if values := {key: value for key, value in self._summary.items() if value is not None}:
            summary.update(values)
        for key in self._summary.keys() - values.keys():
            del summary[key]
        self._summary, self._summary_is_due = values, False

    def add_checkpoint(self, record: Record) -> None:
        if self._is_superseded and self.is_from_earlier_launch(record):
            self.skip_checkpoint(record)
        elif self._as_artifacts:
            self._uploader.add(ArtifactUpload.of_checkpoint(record))
        else:
            super().add_checkpoint(record)

    def skip_checkpoint(self, record: Record) -> None:
        self._uploader.release(ArtifactUpload.of_checkpoint(record))

    def send_logs(self, paths: Iterable[Path]) -> None:
        """Make event files and logs due, and flush. `files.send_events` sends the former."""
        for path in paths:
            self.files.add(path.name, may_be_held=any(self._written_before))
        self.flush()

    def flush(self) -> None:
        """Hand the rows, the summary, the config and the files to the client."""
        self.history.flush()
        if self._summary_is_due:
            self.send_summary()
        if self._config_is_due:
            self._send_config()
        self.files.flush()

    def send_again(self) -> None:
        """Hand over the config and the files that the client has given up on."""
        self._sent_config = {}
        self._send_config()
        self.files.send_again(self.history.media_ids)

    def _send_config(self) -> None:
        config = {history.key_of(key): value for key, value in merged(self.configs).items()}
        sent = self._sent_config
        changed = {key: value for key, value in config.items() if sent.get(key, ...) != value}
        self._client.run.config.update(_as_text(changed), allow_val_change=True)
        self._sent_config, self._config_is_due = config, False


def _as_text(value: Any) -> Any:
    """Put a space before each "wandb-artifact://" string, or the client would look it up."""
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    is_reference = isinstance(value, str) and value.startswith("wandb-artifact://")
    return f" {value}" if is_reference else value
