"""Sending a run that no logger has open, as `sglog sync` does. It adds no launch to the run."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from sglog._util import ErrorReporter, LoggerError, NoAnswerError, sync_command
from sglog.backends import Backend
from sglog.checkpoints import Retention
from sglog.format import FolderBusyError, FolderLock, HeartbeatWatch, Manifest, layout
from sglog.storage import Store, open_store
from sglog.sync.deferred_files import DeferredFiles
from sglog.sync.lease import Lease
from sglog.sync.manager import SyncManager
from sglog.sync.mirror_state import MirrorState, mirror_state_path, read_mirror_state
from sglog.sync.restore import restore
from sglog.sync.status import is_all_sent
from sglog.writer import OpenRunFolder

_POLL_SECONDS = 0.1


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
            message = f"{folder} is not a run folder: it has no {layout.MANIFEST}"
            if any(folder.glob(f"*/{layout.MANIFEST}")):
                message += f". For the runs in it, name each, as in {folder / '*'}"
            raise LoggerError(message)
        with contextlib.ExitStack() as stack:
            lock = _lock_unless_live(folder)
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
        return is_all_sent(self.folder, self._local.manifest, self._local.index.end, state)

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
        names = [*backends, *([store.url] if store else [])]
        leases = {name: Lease(self.folder, name) for name in names}
        with contextlib.ExitStack() as stack:
            for lease in leases.values():
                stack.callback(lease.release)
            lacks = self._wait_for_turns(list(leases.values()), timeout)
            due = {
                name: backend
                for name, backend in backends.items()
                if leases[name].is_taken and not self._has_arrived(name)
            }
            store = store if store and leases[store.url].is_taken else None
            sync = SyncManager(self._local, due, store, leases, self._deferred)
            sync.finish(self._local.manifest.status, timeout, insist=True)
            lacks += [line for line, _ in sync.unsynced()]
            for name in sync.uploader.damaged_checkpoints() if sync.uploader and not lacks else ():
                sync.download(name)
            return lacks

    def _wait_for_turns(self, leases: list[Lease], timeout: float) -> list[str]:
        """Let a follower end its work first. Returns a line for each place that it has kept."""
        launches = {launch.started for launch in self._local.manifest.launches}
        deadline = time.monotonic() + timeout
        while leases := [lease for lease in leases if not lease.acquire(launches)]:
            if time.monotonic() >= deadline:
                break
            time.sleep(_POLL_SECONDS)
        return [f"{lease.holder_name} is sending to {lease.destination}" for lease in leases]

    def _has_arrived(self, name: str) -> bool:
        state = read_mirror_state(mirror_state_path(self.folder, name))
        return state is not None and self.is_all_sent(state)


def _lock_unless_live(folder: Path) -> FolderLock:
    """The lock may not reach to the job's machine, so its heartbeat is asked too."""
    job = HeartbeatWatch(folder / layout.HEARTBEAT)
    beat = job.look()
    if beat and not beat.is_from_this_machine and job.wait_for_beat():
        raise _still_running(folder, beat.process)
    try:
        lock = FolderLock(folder)
    except FolderBusyError as error:
        raise _still_running(folder, error.holder) from None
    job.path.unlink(missing_ok=True)
    return lock


def _still_running(folder: Path, holder: str) -> LoggerError:
    return LoggerError(
        f"{folder} is in use by {holder}. To send a run while its job goes on: "
        f"{sync_command(folder, '--follow')}"
    )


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
