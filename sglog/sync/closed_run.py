"""Sending a run that no logger has open, as `sglog sync` does. It adds no launch to the run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from sglog._util import ErrorReporter, LoggerError, NoAnswerError
from sglog.backends import Backend
from sglog.checkpoints import Retention
from sglog.format import FolderLock, Manifest, layout
from sglog.storage import Store, open_store
from sglog.sync.deferred_files import DeferredFiles
from sglog.sync.manager import SyncManager
from sglog.sync.mirror_state import MirrorState
from sglog.sync.restore import restore
from sglog.sync.status import unsent_records
from sglog.writer import OpenRunFolder


class ClosedRun:
    """A finished or killed run whose folder this process has locked."""

    def __init__(self, local: OpenRunFolder, deferred: DeferredFiles | None) -> None:
        self._local, self._deferred = local, deferred
        self.folder, self.settings = local.folder, local.manifest.settings

    @classmethod
    @contextlib.contextmanager
    def locked(cls, folder: Path, repair: bool = False) -> Iterator[ClosedRun]:
        """Lock a run folder, and record what workers logged after its writer had ended.

        With `repair`, logs that are stale or damaged are first mended from the run's storage.
        Raises LoggerError if it is no run folder, or if a logger has it open.
        """
        if not (folder / layout.MANIFEST).is_file():
            raise LoggerError(f"{folder} is not a run folder: it has no {layout.MANIFEST}")
        with contextlib.ExitStack() as stack:
            lock = FolderLock(folder)
            stack.callback(lock.release)
            deferred = _repair(folder) if repair else None
            manifest = Manifest.read(folder)
            assert manifest is not None
            if was_killed := manifest.status == "running":  # since nobody holds the lock
                manifest.end_launch("interrupted")
            local = OpenRunFolder(
                folder,
                lock,
                manifest,
                ErrorReporter(),
                Retention(),
                follows_a_kill=was_killed,
                deferred=deferred,
            )
            local.start(on_flush=lambda: None, on_upload=lambda: None).close()
            yield cls(local, deferred)

    def is_all_sent(self, state: MirrorState) -> bool:
        """Whether a mirror's backend has the whole run, with no record left to try again."""
        lacks = unsent_records(self.folder, state.position, self._local.index.end, state.closed)
        return lacks is None and not state.postponed

    def open_store(self, location: str) -> Store | None:
        """Return the run's checked store at a `storage_location`, or None if that is the folder."""
        if store := open_store(location, self._local.manifest.experiment_name, self.folder):
            store.check()
        return store

    def send(self, backends: dict[str, Backend], store: Store | None, timeout: float) -> list[str]:
        """Send the run, giving up after `timeout` seconds without progress.

        Damaged checkpoints are then repaired from the store. Returns a line for each destination
        that still lacks something.
        """
        sync = SyncManager(self._local, backends, store, self._deferred)
        sync.finish(self._local.manifest.status, timeout, insist=True)
        lacks = [line for line, _ in sync.unsynced()]
        for name in sync.uploader.damaged_checkpoints() if sync.uploader and not lacks else ():
            sync.download(name)
        return lacks


def _repair(folder: Path) -> DeferredFiles | None:
    manifest = Manifest.read(folder)
    assert manifest is not None
    with contextlib.suppress(LoggerError, NoAnswerError):  # the upload will say what is wrong
        if store := open_store(
            manifest.settings.storage_location, manifest.experiment_name, folder
        ):
            restored = restore(store, folder)
            return restored.deferred if restored else None
    return None
