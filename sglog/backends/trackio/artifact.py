"""Keeps a run's checkpoints and added files in Trackio, as one artifact with one version."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from sglog.backends.access import RefusedError
from sglog.backends.base import RunInfo
from sglog.backends.trackio import internals
from sglog.backends.upload_queue import UploadQueue
from sglog.checkpoints import last_file_of
from sglog.format import Record, layout
from sglog.storage import FrozenFile

_Manifest = dict[str, dict[str, Any]]  # each file's "path", "digest" and "size", by its path


class RunArtifact:
    """The artifact, and the changes to it that wait for the next flush."""

    def __init__(self, store: internals.TrackioStore, run: RunInfo, project: str) -> None:
        self.added: dict[str, tuple[Record, list[str]]] = {}
        """By its tag, the latest record of each checkpoint, file or folder, and its files."""
        self.progress: object = None
        self._store, self._run, self._project, self._name = store, run, project, f"files-{run.id}"
        self._queue = UploadQueue(run, self._put)
        self._arrived: _Manifest = {}
        self._removed: set[str] = set()
        self._has_last_save = False

    def add(self, name: str, record: Record) -> None:
        """Queue one of the files that a record tells of."""
        earlier, names = self.added.pop(record.tag, (record, []))
        self.added[record.tag] = record, names if earlier is record else []
        self.added[record.tag][1].append(name)
        self._removed.discard(record.tag)
        self._arrived.pop(name, None)
        self._queue.add_file(name)

    def remove(self, tag: str) -> None:
        """Drop a checkpoint that retention has deleted, once a later one has arrived."""
        self.added.pop(tag, None)
        self._removed.add(tag)

    def send(self, run_id: str, run_name: str) -> None:
        """Upload what waits, and replace the version. Trackio then frees the replaced files."""
        if not (self.added or (self._removed and self._has_last_save)):
            return
        self._queue.send()
        files = self._manifest()
        for tag, (record, names) in self.added.items():
            arrived = {name: self._arrived[name] for name in names if name in self._arrived}
            if record.kind == "checkpoint" or record.meta.keys() & {"checkpoint", "sharded"}:
                self._has_last_save = len(arrived) == len(names)
                if not self._has_last_save:  # part of a save must not replace a whole one
                    continue
                files = _without(files, {tag})
            files = files | arrived
        removed = self._removed if self._has_last_save else set()
        if files := _without(files, removed):
            owner = {"project": self._project, "run_id": run_id, "run_name": run_name}
            version = {"name": self._name, "type": "checkpoints", "manifest": [*files.values()]}
            unused = dict.fromkeys(("description", "metadata", "aliases"))
            try:
                self._store.commit_artifact(**owner, **version, **unused, overwrite=True)
            except RefusedError as error:
                self._run.report_refusal(f"the artifact with {', '.join(self.added)}", error)
                self._has_last_save = False
        self.added, self._arrived, self._removed = {}, {}, self._removed - removed

    def download(self, name: str, target: Path) -> bool:
        """Fetch one of the files, as `Backend.download` does."""
        if entry := self._manifest().get(name):
            self._store.get_blob(self._project, entry["digest"], target)
            with target.open("rb") as file:
                if _digest(file) != entry["digest"]:
                    raise OSError(f"Trackio's copy of {name} is damaged")
        return bool(entry)

    def _put(self, name: str, path: Path) -> None:
        try:
            internals.check_artifact_path(name).encode()
        except ValueError as error:
            raise RefusedError(error) from None
        with FrozenFile(path, False, lambda at: setattr(self, "progress", (name, at))) as file:
            digest = _digest(file)
            file.seek(0)
            self._store.put_blob(self._project, digest, file)
        self._arrived[name] = {"path": name, "digest": digest, "size": file.size}

    def _manifest(self) -> _Manifest:
        version = self._store.artifact(self._project, self._name)
        return {entry["path"]: entry for entry in version["manifest"]} if version else {}


def _without(files: _Manifest, checkpoints: set[str]) -> _Manifest:
    gone = {*checkpoints, *map(last_file_of, checkpoints)}
    return {name: entry for name, entry in files.items() if not layout.containing(name, gone)}


def _digest(file: Any) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(2**20):
        digest.update(chunk)
    return digest.hexdigest()
