"""Everything that carries a run elsewhere: its mirrors and its uploader."""

from __future__ import annotations

import contextlib
import copy
import math
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from sglog._util import log, sync_command
from sglog.backends import Backend, RunInfo
from sglog.format import Index, layout
from sglog.storage import Store
from sglog.sync.deferred_files import BackgroundRestore, DeferredFiles
from sglog.sync.download import Downloader
from sglog.sync.lease import Lease
from sglog.sync.local_run import LocalRun
from sglog.sync.mirror import Mirror
from sglog.sync.remote_copies import BackendCopy, RemoteCopy, StoreCopy
from sglog.sync.stall_watchdog import StallWatchdog
from sglog.sync.upload_requests import Urgency
from sglog.sync.uploader import Uploader
from sglog.sync.worker import Worker

_OPEN_SECONDS = 15.0
_CLAIM_SECONDS = 2.0
_HAND_OVER_SECONDS = 0.5

Sender = Mirror | Uploader


def unique_names(backends: Sequence[Backend]) -> dict[str, Backend]:
    """Name the backends, numbering any second one of a kind so that each keeps its position."""
    named: dict[str, Backend] = {}
    for backend in backends:
        count = sum(other.name == backend.name for other in named.values())
        named[f"{backend.name} {count + 1}" if count else backend.name] = backend
    return named


class SyncManager:
    """Starts, wakes and ends the threads that send one run folder elsewhere."""

    def __init__(
        self,
        local: LocalRun,
        backends: dict[str, Backend],
        store: Store | None,
        leases: Mapping[str, Lease],
        deferred: DeferredFiles | None = None,
        upload_interval: float | None = None,
    ) -> None:
        """`leases` has one for each backend's name and for the store's URL.

        A destination whose lease is not taken is left alone. `deferred` are the files that a
        restore has left in storage.
        """
        self._local, self._store, self._leases, self._deferred = local, store, leases, deferred
        self._senders: dict[str, Sender] = {
            name: self._mirror(name, backend, local.index) for name, backend in backends.items()
        }
        if store is not None:
            self._senders[store.url] = Uploader(store, local, leases[store.url])
            if deferred is not None:
                deferred.report_to(self._mark_stored)
        self._restore: BackgroundRestore | None = None
        self._upload_interval = math.inf if upload_interval is None else upload_interval
        self._uploaded_at = time.monotonic()
        self._upload_is_due = False
        self._checkpoints_seen = local.index.checkpoints_saved

    def _mirror(self, name: str, backend: Backend, index: Index) -> Mirror:
        folder, manifest = self._local.folder, self._local.manifest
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
        lease = self._leases[name]
        return Mirror(name, backend, run, self._local, lease, self._log_files, self._fetch)

    @property
    def senders(self) -> list[Sender]:
        """The mirrors, and then the uploader."""
        return list(self._senders.values())

    @property
    def mirrors(self) -> list[Mirror]:
        return [sender for sender in self.senders if isinstance(sender, Mirror)]

    @property
    def uploader(self) -> Uploader | None:
        return next((sender for sender in self.senders if isinstance(sender, Uploader)), None)

    def _may_start(self, sender: Sender) -> bool:
        is_offline = isinstance(sender, Mirror) and sender.is_offline
        return is_offline or self._leases[sender.name].is_taken

    def add_media(self, name: str) -> None:
        """Learn of a new media file."""
        if uploader := self.uploader:
            uploader.add_media(name)

    def _mark_stored(self, name: str) -> None:
        if uploader := self.uploader:
            uploader.mark_stored([name])

    def start(self) -> None:
        """Start sending, and fetching the deferred files."""
        for sender in filter(self._may_start, self.senders):
            sender.start()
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

    def begin_finish(self, status: str, insist: bool = False) -> None:
        """Ask for the rest to be sent and the run to be ended as `status`, without waiting.

        With `insist`, a backend that has never opened is tried again too.
        """
        for mirror in self.mirrors:
            mirror.finish(status, insist)
        if self.uploader:
            self.uploader.begin_shutdown()

    def finish(self, status: str, timeout: float, insist: bool = False) -> None:
        """Do `begin_finish`, and wait. Gives up on each place after `timeout` idle seconds."""
        self.begin_finish(status, insist)
        workers: list[Worker] = [*self.senders, *filter(None, [self._restore])]
        try:
            for sender in filter(self._may_start, self.senders):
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
        for worker in self.senders:
            if not self._is_left_to_another(worker) and (pending := worker.pending()):
                chosen = isinstance(worker, Mirror) and worker.backend.deferred
                holder = None if chosen else self._leases[worker.name].holder
                cause = f"it was left to {holder.process}" if holder else worker.cause()
                unsynced.append((f"{worker.name} lacks {pending} ({cause})", chosen))
        return unsynced

    def _is_left_to_another(self, sender: Sender) -> bool:
        return False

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
        remotes += [BackendCopy(m.name, m.backend, m.is_followed) for m in self.mirrors]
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
