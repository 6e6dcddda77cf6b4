"""Queues media, checkpoints and other files, and uploads them as an MLflow run's artifacts."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from pathlib import Path

from sglog._util import safe_join
from sglog.backends.access import RefusedError
from sglog.backends.base import RunInfo
from sglog.backends.mlflow import names
from sglog.backends.mlflow.artifacts import Artifacts
from sglog.backends.mlflow.kinds import AsArtifacts
from sglog.backends.mlflow.run import MLflowRunWriter
from sglog.format import Record, layout

_MAX_WAITING = 2000  # records, where a long text counts as one for each 32 KiB


class ArtifactQueue:
    """The files and media that wait for the next flush. Those that fail stay in it."""

    def __init__(self, run: MLflowRunWriter, artifacts: Artifacts, info: RunInfo) -> None:
        self._run, self._artifacts, self._folder = run, artifacts, info.folder
        self._media: collections.deque[tuple[Record, AsArtifacts]] = collections.deque()
        self._weight = 0
        self._names: dict[str, None] = {}
        self._tags: dict[str, str] | None = None
        self._due_tags: dict[str, str] = {}
        self._report = info.report_refusal

    @property
    def is_pending(self) -> bool:
        return bool(self._media or self._names or self._due_tags)

    @property
    def is_full(self) -> bool:
        """Whether so much waits that it should be sent before more is added."""
        return self._weight + len(self._names) >= _MAX_WAITING

    def add_media(self, record: Record, kind: AsArtifacts) -> None:
        """Queue a media record, with its kind's row of `KIND_TABLE`."""
        self._media.append((record, kind))
        self._weight += _weight(record)

    def add(self, name: str) -> None:
        """Queue a file of the run folder. One that already waits only moves to the end."""
        self._names.pop(name, None)
        self._names[name] = None

    def add_logs(self, paths: Iterable[Path]) -> None:
        """Queue the logs that MLflow lacks. They only grow, so their sizes are compared."""
        held = self._artifacts.sizes("")
        for path in paths:
            name = path.name
            if layout.grows(name) and held.get(names.artifact(name)) != path.stat().st_size:
                self.add(name)

    def send(self) -> None:
        """Upload all that waits, and then set the tags that go with the media."""
        for name in list(self._names):  # first, because a checkpoint is worth the most
            self._put(f"file {name!r}", names.artifact(name), safe_join(self._folder, name))
            del self._names[name]
        while self._media:
            self._send_media(*self._media[0])
            self._weight -= _weight(self._media.popleft()[0])
        self._run.set_tags(self._due_tags)
        self._due_tags = {}

    def _send_media(self, record: Record, kind: AsArtifacts) -> None:
        subject = f"{record.kind} {record.tag!r}"
        try:
            artifacts = kind.files(record)
        except (FileNotFoundError, ValueError) as error:
            self._report(subject, error)
            return
        for name, source in artifacts.items():
            self._put(subject, name, source)
        if self._tags is None:
            self._tags = dict(self._run.data().tags)
        changed = dict(kind.tags(record, self._tags).items() - self._tags.items())
        self._tags.update(changed)
        self._due_tags.update(changed)

    def _put(self, subject: str, name: str, source: Path | bytes) -> None:
        """Upload one file. One that can never arrive is left out, so that it holds up no other."""
        try:
            self._artifacts.put(name, source)
        except RefusedError as error:
            self._report(subject, error)
        except FileNotFoundError:
            if isinstance(source, bytes) or source.exists():  # else it was rotated out
                raise


def _weight(record: Record) -> int:
    return 1 + (len(record.value) // 2**15 if isinstance(record.value, str) else 0)
