"""Sends records to an open MLflow run, leaving out what it already holds."""

from __future__ import annotations

import dataclasses
import json
import posixpath
from collections.abc import Iterable, Mapping
from pathlib import Path

from sglog.backends.base import RunInfo
from sglog.backends.mlflow import cursors, names, params
from sglog.backends.mlflow.artifacts import Artifacts
from sglog.backends.mlflow.files import ArtifactQueue
from sglog.backends.mlflow.kinds import KIND_TABLE, AsArtifacts
from sglog.backends.mlflow.metrics import MetricBatcher
from sglog.backends.mlflow.run import MLflowRunWriter
from sglog.backends.resuming import ResumingSender
from sglog.format import Record, is_number, layout, summary_numbers, summary_values


class MLflowSender(ResumingSender[AsArtifacts]):
    """Sends each record as metrics, params or artifacts.

    Metrics go first and have a cursor of their own, so that they outlive a failing artifact store.
    """

    def __init__(
        self, writer: MLflowRunWriter, artifacts: Artifacts, tags: Mapping[str, str], run: RunInfo
    ) -> None:
        """`tags` are those that the MLflow run has now. Its cursors are among them."""
        self._files = ArtifactQueue(writer, artifacts, run)
        stored = map(tags.get, (cursors.METRICS, cursors.ARTIFACTS))
        super().__init__(run, KIND_TABLE, stored, self._files)
        self._writer, self._artifacts = writer, artifacts
        self._metrics = MetricBatcher(writer, run.id)
        self._params_are_due = self._config_file_is_due = bool(self.configs)
        self._summary_tags: dict[str, str | None] = {}  # None for one that must not be there
        self._summary_time = 0.0

    def progress(self) -> object:
        return self.records.end, self._writer.requests, self._artifacts.progress

    def is_batch_too_full_for(self, record: Record) -> bool:
        return self._metrics.is_full

    def add_scalar(self, record: Record) -> None:
        self._metrics.add(record.name, record.value, record)

    def add_media(self, record: Record, converter: AsArtifacts) -> None:
        if record.position > self.numbers_sent_until:
            for name, value in converter.metrics(record).items():
                self._metrics.add(name, value, record)
        if record.position > self.files_sent_until:
            self._files.add_artifacts(record, converter)

    def add_summary(self, record: Record) -> None:
        """Numbers become metrics, whose last value the table of runs shows, and the rest tags."""
        # The last value is that of the highest step, then of the latest millisecond. A count
        # would not do for a step: it goes back with the records of a lost machine.
        self._summary_time = max(record.time, self._summary_time + 0.002)
        place = dataclasses.replace(record, step=0, time=self._summary_time)
        for name, number in summary_numbers(record).items():
            self._metrics.add(name, number, place)
        for key, value in summary_values(record.value).items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            has_tag = value is not None and not is_number(value)
            self._summary_tags[names.tag_key("summary", key)] = text if has_tag else None

    def config_changed(self) -> None:
        self._params_are_due = self._config_file_is_due = True

    def upload(self, logs: Iterable[Path]) -> None:
        """Send the event files and logs that have grown, and all else that waits."""
        sizes = self._artifacts.sizes("")
        self._files.add_logs(logs, lambda name: sizes.get(names.artifact(name)))
        self.flush()

    def send_numbers(self) -> None:
        if tags := self._summary_tags:  # before the cursor that covers them
            self._writer.set_tags({key: text for key, text in tags.items() if text is not None})
            self._writer.delete_tags(key for key, text in tags.items() if text is None)
            self._summary_tags = {}
        self._metrics.send({} if self._files.is_pending else self._files_tag())
        if self._params_are_due:
            params.send(self._writer, self.configs)
            self._params_are_due = False

    def send_files(self) -> None:
        if self._config_file_is_due:
            text = json.dumps(self.configs, indent=2, ensure_ascii=False)
            self._artifacts.put(layout.CONFIG, text.encode())
            self._config_file_is_due = False
        if self._files.is_pending:
            self._files.send()
            self._writer.set_tags(self._files_tag())

    def download(self, name: str, target: Path) -> bool:
        path = names.artifact(name)
        if (size := self._artifacts.sizes(posixpath.dirname(path)).get(path)) is None:
            return False
        self._artifacts.get(path, target)
        if target.stat().st_size != size:
            raise ConnectionError(f"{name} was cut short or replaced on its way")
        return True

    def _files_tag(self) -> dict[str, str]:
        return {cursors.ARTIFACTS: self.files_cursor()}
