"""Everything that carries a run elsewhere: its mirrors and its uploader."""

from __future__ import annotations

import copy
import os
import time
from collections.abc import Sequence
from pathlib import Path

from sglog._util import log, sync_command
from sglog.backends import Backend, RunInfo
from sglog.format import layout
from sglog.storage import Store
from sglog.sync.download import BackendCopy, Downloader, RemoteCopy, StoreCopy
from sglog.sync.mirror import Mirror
from sglog.sync.stall_watchdog import StallWatchdog
from sglog.sync.uploader import Uploader
from sglog.sync.worker import Worker
from sglog.writer import OpenRunFolder

_OPEN_SECONDS = 15.0
_CLAIM_SECONDS = 2.0
_HAND_OVER_SECONDS = 0.5


def unique_names(backends: Sequence[Backend]) -> dict[str, Backend]:
    """Two backends of one name keep a position each."""
    named: dict[str, Backend] = {}
    for backend in backends:
        count = sum(other.name == backend.name for other in named.values())
        named[f"{backend.name} {count + 1}" if count else backend.name] = backend
    return named


class SyncManager:
    def __init__(
        self, local: OpenRunFolder, backends: dict[str, Backend], store: Store | None
    ) -> None:
        self._local = local
        folder, manifest, index = local.folder, local.manifest, local.index
        run = RunInfo(
            id=manifest.id,
            project_name=manifest.project_name,
            experiment_name=manifest.experiment_name,
            folder=folder,
            configs=copy.deepcopy(index.configs),
            checkpoints=copy.deepcopy(index.checkpoints),
            launch_start=index.end,
            save_checkpoints=manifest.settings.save_checkpoints_remote,
            default_names=tuple(manifest.default_names),
            axes=index.axes(),
        )
        self.mirrors = [
            Mirror(name, backend, run, local.drain, self._log_files, local.reporter)
            for name, backend in backends.items()
        ]
        self.uploader = None
        if store is not None:
            self.uploader = Uploader(store, local)
            local.recorder.on_media = self.uploader.add_media
            local.recorder.is_stored = self.uploader.may_hold
        self._workers: list[Worker] = [*self.mirrors, *filter(None, [self.uploader])]
        self._upload_is_due = False
        self._checkpoints_seen = index.checkpoints_saved

    def start(self) -> None:
        for worker in self._workers:
            worker.start()

    def wait_until_open(self) -> None:
        """So that a healthy backend has its run, and storage its id, when training starts."""
        deadline = time.monotonic() + _OPEN_SECONDS
        for mirror in self.mirrors:
            mirror.wait_until_open(deadline)
        if uploader := self.uploader:
            uploader.wake()
            uploader.wait_until(lambda: uploader.is_claimed, time.monotonic() + _CLAIM_SECONDS)

    def advance(self) -> None:
        """Called by the writer each time that it has flushed."""
        index = self._local.index
        for mirror in self.mirrors:
            mirror.advance(index.end)
        if self._upload_is_due:
            self._upload_is_due = False
            self.upload()
        if self.uploader and self._checkpoints_seen != index.checkpoints_saved:
            self._checkpoints_seen = index.checkpoints_saved
            self.uploader.wake()

    def upload_after_next_flush(self) -> None:
        self._upload_is_due = True

    def upload(self) -> None:
        for mirror in self.mirrors:
            mirror.upload()
        if self.uploader:
            self.uploader.upload()

    def wait_for_hand_over(self) -> None:
        deadline = time.monotonic() + _HAND_OVER_SECONDS
        for mirror in self.mirrors:
            mirror.wait_for_hand_over(deadline)

    def finish(self, status: str, timeout: float, insist: bool = False) -> None:
        for mirror in self.mirrors:
            mirror.finish(status, insist)
        if self.uploader:
            self.uploader.upload(closing=True)
        try:
            self.start()
            with StallWatchdog(self._workers, timeout) as watchdog:
                watchdog.wait_for(self.mirrors)
                if self.uploader:  # last, so that the mirrors' final positions go with it
                    self.uploader.finish()
                    watchdog.wait_for([self.uploader])
        finally:
            for worker in self._workers:
                worker.stop()

    def unsynced(self) -> list[tuple[str, bool]]:
        """What did not arrive and why, and whether that was the user's own choice."""
        unsynced = []
        for worker in self._workers:
            if pending := worker.pending():
                chosen = isinstance(worker, Mirror) and worker.backend.deferred
                unsynced.append((f"{worker.name} lacks {pending} ({worker.cause()})", chosen))
        return unsynced

    def report(self) -> None:
        if unsynced := self.unsynced():
            text = "; ".join(item for item, _ in unsynced)
            message = f"{text}. To send it: {sync_command(self._local.folder)}"
            if all(chosen for _, chosen in unsynced):
                log.info("sglog: %s", message)
            else:
                self._local.reporter.fail("owed", message)

    def download(self, name: str) -> Path:
        """Return the local path of a checkpoint's latest copy. Storage is asked before backends."""
        local = self._local
        remotes: list[RemoteCopy] = [StoreCopy(self.uploader)] if self.uploader else []
        remotes += [BackendCopy(mirror.name, mirror.backend) for mirror in self.mirrors]
        downloader = Downloader(
            local.folder, local.manifest, local.index, local.reporter, remotes, local.opened_ns
        )
        return downloader.download(name)

    def _log_files(self) -> list[Path]:
        folder, settings = self._local.folder, self._local.manifest.settings
        return [
            folder / name
            for name in sorted(os.listdir(folder))
            if (settings.save_tensorboard_remote and layout.is_event_file(name))
            or (settings.save_logs_remote and layout.is_log(name))
        ]
