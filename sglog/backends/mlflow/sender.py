"""Sending records to an open MLflow run, leaving out what it already holds."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from sglog.backends.added_files import added_files, is_last_save
from sglog.backends.base import RunInfo
from sglog.backends.mlflow import cursors, kinds, params
from sglog.backends.mlflow.artifacts import Artifacts
from sglog.backends.mlflow.files import ArtifactQueue
from sglog.backends.mlflow.metrics import MetricBatcher
from sglog.backends.mlflow.run import MLflowRunWriter
from sglog.backends.remote_cursor import format_cursor
from sglog.format import Position, Record, journal, layout


class MLflowSender:
    """Metrics go first, and are marked apart, so that they outlive a failing artifact store."""

    def __init__(
        self, run: MLflowRunWriter, artifacts: Artifacts, tags: Mapping[str, str], info: RunInfo
    ) -> None:
        self._run, self._artifacts, self._info = run, artifacts, info
        self._metrics = MetricBatcher(run, info.id)
        self._files = ArtifactQueue(run, artifacts, info)
        self._held_metrics, self._held_files = (
            min(position, info.launch_start) for position in cursors.read_both(tags, info.id)
        )
        self._end = min(self._held_metrics, self._held_files)
        self._is_in_step = False
        self._configs = {tag: dict(config) for tag, config in info.configs.items()}
        self._params_are_due = self._config_file_is_due = bool(self._configs)

    def progress(self) -> object:
        return self._end, self._run.requests, self._artifacts.progress

    def write(self, record: Record) -> None:
        if not self._is_in_step:
            self._catch_up(min(record.position, self._info.launch_start))
        if record.position > self._end:
            self._take(record)

    def _catch_up(self, end: Position) -> None:
        """The mirror goes on from where it was, but this run may be new, or on another server."""
        for record in journal.read(self._info.folder, self._end):
            if record.position > end:
                break
            self._take(record)
        self._is_in_step = True

    def _take(self, record: Record) -> None:
        if self._metrics.is_full or self._files.is_full:  # first: if it fails, nothing piles up
            self._send_metrics()
        if self._files.is_full:
            self._send_files()
        if record.position > self._held_metrics:
            self._take_number(record)
        if record.position > self._held_files:
            self._take_other(record)
        self._end = record.position

    def _take_number(self, record: Record) -> None:
        if record.kind == "scalar":
            self._metrics.add(record.name, record.value, record)
        elif record.kind == "histogram" and (count := record.value["non_finite"]):
            self._metrics.add(f"{record.name}/non_finite", float(count), record)

    def _take_other(self, record: Record) -> None:
        info, is_new = self._info, record.position > self._info.launch_start
        if record.kind in kinds.KINDS:
            self._files.add_media(record)
        elif record.kind == "config" and is_new:
            self._configs.setdefault(record.tag, {}).update(record.value)
            self._params_are_due = self._config_file_is_due = True
        elif record.kind == "checkpoint" and info.save_checkpoints:
            if is_new or is_last_save(record, self._info):
                self._files.add([record.tag])
        elif record.kind == "file" and (info.save_checkpoints or "checkpoint" not in record.meta):
            self._files.add(added_files(record, info.folder))

    def upload(self, logs: Iterable[Path]) -> None:
        self._files.add_logs(logs)
        self.flush()

    def flush(self) -> None:
        self._send_metrics()
        self._send_files()

    def finish(self) -> None:
        self._catch_up(self._info.launch_start)
        self.flush()

    def _send_metrics(self) -> None:
        self._metrics.send({} if self._files.is_pending else self._files_cursor())
        if self._params_are_due:
            params.send(self._run, self._configs)
            self._params_are_due = False

    def _send_files(self) -> None:
        if self._config_file_is_due:
            text = json.dumps(self._configs, indent=2, ensure_ascii=False)
            self._artifacts.put(layout.CONFIG, text.encode())
            self._config_file_is_due = False
        if self._files.is_pending:
            self._files.send()
            self._run.set_tags(self._files_cursor())

    def _files_cursor(self) -> dict[str, str]:
        return {cursors.ARTIFACTS: format_cursor(self._info.id, max(self._end, self._held_files))}
