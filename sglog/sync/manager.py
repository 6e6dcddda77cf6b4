"""Everything that carries a run elsewhere: its mirrors and its uploader."""

from __future__ import annotations

import contextlib
import copy
import math
import os
import time
from collections.abc import Sequence
from pathlib import Path

from sglog._util import log, sync_command
from sglog.backends import Backend, RunInfo
from sglog.format import layout
from sglog.storage import Store
from sglog.sync.deferred_files import BackgroundRestore, DeferredFiles
from sglog.sync.download import Downloader
from sglog.sync.mirror import Mirror
from sglog.sync.remote_copies import BackendCopy, RemoteCopy, StoreCopy
from sglog.sync.stall_watchdog import StallWatchdog
from sglog.sync.upload_requests import Urgency
from sglog.sync.uploader import Uploader
from sglog.sync.worker import Worker
from sglog.writer import OpenRunFolder

_OPEN_SECONDS = 15.0
_CLAIM_SECONDS = 2.0
_HAND_OVER_SECONDS = 0.5


def unique_names(backends: Sequence[Backend]) -> dict[str, Backend]:
    """Name the backends, numbering any second one of a kind so that each keeps its position."""
    named: dict[str, Backend] = {}
    for backend in backends:
        count = sum(other.name == backend.name for other in named.values())
        named[f"{backend.name} {count + 1}" if count else backend.name] = backend
    return named


class SyncManager:
    """Starts, wakes and ends the threads that send one open run folder elsewhere."""

    def __init__(
        self,
        local: OpenRunFolder,
        backends: dict[str, Backend],
        store: Store | None,
        deferred: DeferredFiles | None = None,
        upload_interval: float | None = None,
    ) -> None:
        """`deferred` are the files that a restore has left in storage."""
        self._local, self._deferred = local, deferred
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
            Mirror(name, backend, run, local.drain, self._log_files, self._fetch, local.reporter)
            for name, backend in backends.items()
        ]
        self.uploader = None
        if store is not None:
            self.uploader = uploader = Uploader(store, local)
            local.recorder.on_media = self.uploader.add_media
            local.recorder.is_stored = self.uploader.may_hold
            if deferred is not None:
                deferred.report_to(lambda name: uploader.mark_stored([name]))
        self._senders: list[Mirror | Uploader] = [*self.mirrors, *filter(None, [self.uploader])]
        self._restore: BackgroundRestore | None = None
        self._upload_interval = math.inf if upload_interval is None else upload_interval
        self._uploaded_at = time.monotonic()
        self._upload_is_due = False
        self._checkpoints_seen = index.checkpoints_saved

    def start(self) -> None:
        """Start sending, and fetching the deferred files."""
        for worker in self._senders:
            worker.start()
        if self._deferred:
            self._restore = BackgroundRestore(self._deferred, self._local.reporter)
            self._restore.start()

    def wait_until_open(self, wait_for_storage: bool) -> None:
        """Wait briefly until each healthy backend has its run, and storage knows of the launch."""
        deadline = time.monotonic() + _OPEN_SECONDS
        for mirror in self.mirrors:
            mirror.wait_until_open(deadline)
        if self.uploader and wait_for_storage:
            self.uploader.wait_until_started(time.monotonic() + _CLAIM_SECONDS)

    def wait_for_event_files(self) -> None:
        """Wait until the run's earlier event files have come from storage, unless that fails."""
        if self._restore and (deferred := self._deferred):
            self._restore.wait_until(lambda: not deferred.event_files(), math.inf)

    def advance(self) -> None:
        """Pass on what is new. The writer calls this each time that it has flushed."""
        index = self._local.index
        for mirror in self.mirrors:
            mirror.advance(index.end)
        if self._upload_is_due:
            self._upload_is_due = False
            self.upload()
        if self.uploader:
            self._advance_uploader(self.uploader, index.checkpoints_saved)

    def _advance_uploader(self, uploader: Uploader, checkpoints_saved: int) -> None:
        now, has_saved = time.monotonic(), self._checkpoints_seen != checkpoints_saved
        self._checkpoints_seen = checkpoints_saved
        # The records go with each checkpoint, so that a resume from it has no gap in its curves.
        is_automatic = self._upload_interval < math.inf
        if now - self._uploaded_at >= self._upload_interval or (has_saved and is_automatic):
            self._uploaded_at = now
            uploader.upload(Urgency.AUTOMATIC)
        elif has_saved:
            uploader.on_checkpoint()

    def upload_after_next_flush(self) -> None:
        """Have `upload` called once the writer has flushed."""
        self._upload_is_due = True

    def upload_records_first(self) -> None:
        """Send storage what is on the disk, the records ahead of all else: time may be short."""
        if self.uploader:
            self.uploader.upload(Urgency.AT_ONCE)

    def upload(self) -> None:
        """Ask for the files that have changed to be sent everywhere, without waiting."""
        for mirror in self.mirrors:
            mirror.upload()
        if self.uploader:
            self.uploader.upload()

    def wait_for_hand_over(self) -> None:
        """Wait briefly until the backends that need no network for it have the records."""
        deadline = time.monotonic() + _HAND_OVER_SECONDS
        for mirror in self.mirrors:
            mirror.wait_for_hand_over(deadline)

    def finish(self, status: str, timeout: float, insist: bool = False) -> None:
        """Send the rest and end the run, giving up on each place after `timeout` idle seconds.

        With `insist`, a backend that has never opened is tried again too.
        """
        for mirror in self.mirrors:
            mirror.finish(status, insist)
        if self.uploader:
            self.uploader.begin_shutdown()
        workers: list[Worker] = [*self._senders, *filter(None, [self._restore])]
        try:
            for sender in self._senders:
                sender.start()
            with StallWatchdog(workers, timeout) as watchdog:
                if self._restore and status == "finished":  # else the next resume does the rest
                    watchdog.wait_for([self._restore])
                elif self._restore:
                    self._restore.stop()
                watchdog.wait_for(self.mirrors)
                if self.uploader:  # last, so that the mirrors' final positions go with it
                    self.uploader.finish()
                    watchdog.wait_for([self.uploader])
        finally:
            for worker in workers:
                worker.stop()

    def unsynced(self) -> list[tuple[str, bool]]:
        """Say what did not arrive and why, each with whether that was the user's own choice."""
        unsynced = []
        for worker in self._senders:
            if pending := worker.pending():
                chosen = isinstance(worker, Mirror) and worker.backend.deferred
                unsynced.append((f"{worker.name} lacks {pending} ({worker.cause()})", chosen))
        return unsynced

    def report(self) -> None:
        """Tell the user what did not arrive, and how to send it."""
        if unsynced := self.unsynced():
            text = "; ".join(item for item, _ in unsynced)
            message = f"{text}. To send it: {sync_command(self._local.folder)}"
            if all(chosen for _, chosen in unsynced):
                log.info("sglog: %s", message)
            else:
                self._local.reporter.fail("unsynced", message)

    def download(self, name: str) -> Path:
        """Return the local path of a checkpoint's latest copy. Storage is asked before backends."""
        local = self._local
        remotes: list[RemoteCopy] = [StoreCopy(self.uploader)] if self.uploader else []
        remotes += [BackendCopy(mirror.name, mirror.backend) for mirror in self.mirrors]
        downloader = Downloader(
            local.folder, local.manifest, local.index, local.reporter, remotes, local.opened_ns
        )
        with self._restore.paused() if self._restore else contextlib.nullcontext():
            return downloader.download(name)

    def _fetch(self, path: Path) -> None:
        if self._deferred:
            self._deferred.fetch(path)

    def _log_files(self) -> list[Path]:
        folder, settings = self._local.folder, self._local.manifest.settings
        return [
            folder / name
            for name in sorted(os.listdir(folder))
            if (settings.save_tensorboard_remote and layout.is_event_file(name))
            or (settings.save_logs_remote and layout.is_log(name))
        ]
