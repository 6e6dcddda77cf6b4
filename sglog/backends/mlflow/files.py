"""Queues media, checkpoints and other files, and uploads them as an MLflow run's artifacts."""

from __future__ import annotations

from sglog.backends.access import RefusedError
from sglog.backends.base import RunInfo
from sglog.backends.mlflow import names
from sglog.backends.mlflow.artifacts import Artifacts
from sglog.backends.mlflow.kinds import AsArtifacts
from sglog.backends.mlflow.run import MLflowRunWriter
from sglog.backends.upload_queue import UploadQueue
from sglog.format import Record


class ArtifactQueue(UploadQueue):
    """The artifacts that wait for the next flush, and the tags that go with them."""

    def __init__(self, run: MLflowRunWriter, artifacts: Artifacts, info: RunInfo) -> None:
        super().__init__(info, lambda name, path: artifacts.put(names.artifact(name), path))
        self._writer, self._artifacts = run, artifacts
        self._tags: dict[str, str] | None = None
        self._due_tags: dict[str, str] = {}

    @property
    def is_pending(self) -> bool:
        return super().is_pending or bool(self._due_tags)

    def add_artifacts(self, record: Record, kind: AsArtifacts) -> None:
        """Queue a media record, with its kind's row of `KIND_TABLE`."""
        self.add_media(record, lambda: self._send_media(record, kind))

    def send(self) -> None:
        """Upload all that waits, and then set the tags that go with the media."""
        super().send()
        self._writer.set_tags(self._due_tags)
        self._due_tags = {}

    def _send_media(self, record: Record, kind: AsArtifacts) -> None:
        try:
            artifacts = kind.files(record)
        except ValueError as error:
            raise RefusedError(error) from None
        for name, source in artifacts.items():
            try:
                self._artifacts.put(name, source)
            except RefusedError as error:  # the record's other files may still be taken
                self._run.report_refusal(f"{record.kind} {record.tag!r}", error)
        if self._tags is None:
            self._tags = dict(self._writer.data().tags)
        changed = dict(kind.tags(record, self._tags).items() - self._tags.items())
        self._tags.update(changed)
        self._due_tags.update(changed)
