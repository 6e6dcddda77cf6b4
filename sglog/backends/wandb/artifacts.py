"""Sends checkpoints, and files too large for a run file, as versions of a W&B artifact.

They go one at a time, straight from the run folder. Given several, the client would keep a copy of
each in its data folder until the network caught up.
"""

from __future__ import annotations

import re
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import wandb

from sglog._util import atomic, describe_error, safe_join
from sglog.backends.wandb.client import WandbClient, allows_chmod
from sglog.backends.wandb.server import RunAddress, WandbServerApi
from sglog.checkpoints import fingerprint
from sglog.format import Record, layout

_LONGEST_PAUSE_SECONDS = 600.0
_FAILURES_AT_CLOSE = 3


def reference(address: RunAddress, name: str) -> str:
    """Return the `collection:alias` under which the file `name` of that run is found."""
    collection = f"{re.sub(r'[^A-Za-z0-9._-]', '-', address.id)[:100]}-checkpoint"
    is_alias = layout.is_checkpoint(name) and not re.search("[/:]", name)
    return f"{collection}:{name if is_alias else layout.slug(name)}"


def download(server: WandbServerApi, address: RunAddress, name: str, target: Path) -> None:
    """Fetch the latest artifact version of the file `name` to `target`."""
    api = wandb.Api(overrides={"base_url": server.url}, timeout=30, api_key=server.api_key)
    artifact = api.artifact(f"{address.entity}/{address.project}/{reference(address, name)}")
    # Beside the target if the client can work there: the system's folder may be small.
    beside = target.parent if allows_chmod(target.parent) else None
    with tempfile.TemporaryDirectory(prefix=atomic.TEMPORARY_PREFIX, dir=beside) as folder:
        atomic.link_or_copy(Path(artifact.download(folder, skip_cache=True), name), target)


@dataclass(frozen=True)
class ArtifactUpload:
    """One file that waits to be sent as a version of the artifact."""

    name: str
    metadata: Mapping[str, Any]
    """Its `time` tells whether W&B has this version or a later one."""
    save: Mapping[str, Any] | None = None
    """A checkpoint's meta. Without it, the file goes as it is by then."""

    @classmethod
    def of_checkpoint(cls, record: Record) -> ArtifactUpload:
        """Return the upload of the save that a "checkpoint" record tells of."""
        metadata = {"axis": record.axis, "step": record.step, "time": record.time}
        return cls(record.tag, metadata, record.meta)

    @property
    def version(self) -> str | None:
        """The link that keeps this save on the disk after a later one has replaced it."""
        return self.save.get("version") if self.save else None


class ArtifactUploader:
    """Sends uploads in order on a thread of its own, so that no row waits behind one."""

    def __init__(self, client: WandbClient, folder: Path) -> None:
        self.sent = 0
        self.failure: str | None = None
        self._client, self._folder = client, folder
        self._waiting: dict[str, ArtifactUpload] = {}
        self._failures: dict[str, tuple[int, float]] = {}  # by name: how many, and the next try
        self._changed = threading.Condition()
        self._is_stopped = False
        if client.is_online:  # started now: Python starts no thread once the process is exiting
            threading.Thread(target=self._loop, name="sglog-wandb-artifacts", daemon=True).start()

    @property
    def is_pending(self) -> bool:
        return bool(self._waiting) and self._client.is_online

    def add(self, upload: ArtifactUpload) -> None:
        """Queue an upload. A waiting save of that name is dropped, unless it has its own link."""
        with self._changed:
            self._waiting.pop(upload.name, None)
            self._waiting[upload.version or upload.name] = upload
            self._changed.notify_all()

    def release(self, upload: ArtifactUpload) -> None:
        """Delete the link that has kept this save on the disk, if there is one."""
        if upload.version:
            safe_join(self._folder, upload.version).unlink(missing_ok=True)

    def wait(self, timeout: float | None = None) -> None:
        """Wait until all uploads are sent, or those that are left keep failing."""

        def is_settled() -> bool:
            names = {upload.name for upload in self._waiting.values()}
            counts = (self._failures.get(name, (0, 0))[0] for name in names)
            return self._is_stopped or all(count >= _FAILURES_AT_CLOSE for count in counts)

        if self._client.is_online:
            with self._changed:
                self._failures.clear()
                self._changed.notify_all()
                self._changed.wait_for(is_settled, timeout)

    def leave_offline(self) -> None:
        """Put the last save of each name into an offline run, for those who use `wandb sync`."""
        for upload in {upload.name: upload for upload in self._waiting.values()}.values():
            if self._is_save(path := safe_join(self._folder, upload.name), upload):
                self._log(upload, path, "mutable")
        self._waiting.clear()

    def stop(self) -> None:
        """End the thread after the upload that is under way."""
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def _loop(self) -> None:
        while (upload := self._next()) is not None:
            try:
                self._send(upload)
            except Exception as error:  # the client has no common class for them
                with self._changed:
                    count = self._failures.get(upload.name, (0, 0))[0]
                    pause = min(2.0**count, _LONGEST_PAUSE_SECONDS)
                    self._failures[upload.name] = count + 1, time.monotonic() + pause
                    self.failure = f"{upload.name}: {describe_error(error)}"
                    self._changed.notify_all()
            else:
                self.release(upload)
                with self._changed:
                    if self._waiting.get(key := upload.version or upload.name) == upload:
                        del self._waiting[key]
                    self._failures.pop(upload.name, None)
                    self.sent += 1
                    self._changed.notify_all()

    def _next(self) -> ArtifactUpload | None:
        """Wait for the oldest upload whose name has not just failed, so versions stay in order."""
        with self._changed:
            while not self._is_stopped:
                for upload in self._waiting.values() if self._client.run is not None else ():
                    if self._failures.get(upload.name, (0, 0))[1] <= time.monotonic():
                        return upload
                self._changed.wait(0.25 if self._waiting else None)
        return None

    def _send(self, upload: ArtifactUpload) -> None:
        source = safe_join(self._folder, upload.version or upload.name)
        if not self._is_save(source, upload):
            source = safe_join(self._folder, upload.name)
        if not self._is_save(source, upload) or self._is_held(upload):
            return
        private = self._folder / layout.PRIVATE
        with tempfile.TemporaryDirectory(prefix=atomic.TEMPORARY_PREFIX, dir=private) as staging:
            atomic.link_or_copy(source, frozen := Path(staging, "upload"))
            if self._is_save(frozen, upload):  # else a later save has just replaced it
                self._log(upload, frozen, "immutable").wait()

    @staticmethod
    def _is_save(path: Path, upload: ArtifactUpload) -> bool:
        return path.is_file() if upload.save is None else fingerprint.is_save(path, upload.save)

    def _is_held(self, upload: ArtifactUpload) -> bool:
        server, address = self._client.server, self._client.address
        held = server and server.artifact_metadata(address, reference(address, upload.name))
        return bool(held and held.get("time", 0) >= upload.metadata["time"])

    def _log(self, upload: ArtifactUpload, path: Path, policy: Any) -> Any:
        collection, alias = reference(self._client.address, upload.name).split(":", 1)
        artifact = wandb.Artifact(collection, type="model", metadata=dict(upload.metadata))
        artifact.add_file(str(path), name=upload.name, skip_cache=True, policy=policy)
        return self._client.run.log_artifact(artifact, aliases=[alias])
