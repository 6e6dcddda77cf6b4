"""Sending one file to the store, with all the bookkeeping that the upload lanes share."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

from sglog.checkpoints import CheckpointInventory
from sglog.format import layout
from sglog.storage import FrozenFile, Store, Version
from sglog.sync import status
from sglog.sync.damaged_files import DamagedFiles
from sglog.sync.ledger import checksum
from sglog.sync.local_run import LocalRun
from sglog.sync.pacing import LogPacing
from sglog.sync.replacement import ReplacementPolicy
from sglog.sync.selection import FileSelection
from sglog.sync.stored_run import StoredRun
from sglog.sync.upload_progress import UploadProgress
from sglog.sync.upload_requests import UploadRequests

_SMALL_BYTES = 2**16
_BEING_WRITTEN_SECONDS = 2.0


class FileSender:
    """The state of one run's upload to one store. Several threads use it at once."""

    def __init__(self, store: Store, local: LocalRun, require_turn: Callable[[], None]) -> None:
        self.local = local
        self.stored = StoredRun(store, local, require_turn)
        self.requests = UploadRequests()
        self.selection = FileSelection(local.folder, local.manifest, local.index)
        self.pacing = LogPacing(local.open_logs)
        self.progress = UploadProgress()
        self.damaged = DamagedFiles(self.stored, local, lambda: self.requests.is_closing)
        self.replacement = ReplacementPolicy(
            local.folder, self.stored, self.damaged, self.progress.count_step
        )
        self.is_stopped = False
        self.records_first_until = 0.0
        """Until then, by `time.monotonic`, all other files leave the link to the records."""

    def inventory(self) -> CheckpointInventory:
        """Return the run's checkpoints as they are now."""
        return CheckpointInventory(self.local.folder, self.local.index)

    def unsent(self, files: dict[str, Version]) -> dict[str, Version]:
        """Return those of the selected `files` that the store is yet to get, damaged ones too."""
        changed = status.unsent_files(files, self.stored.ledger.versions)
        return {name: version for name, version in changed.items() if self.stored.may_replace(name)}

    def waits_to_be_asked_for(self, name: str, version: Version) -> bool:
        """Whether an automatic upload leaves out one of the user's larger files.

        It does while the file is being written, or has only been appended to by less than half.
        """
        if not _is_users_larger_file(name, version[0]):
            return False
        if 0 <= time.time() - version[1] / 1e9 < _BEING_WRITTEN_SECONDS:
            return True
        sent = self.stored.sizes.get(name, 0)
        with contextlib.suppress(FileNotFoundError):
            return sent < version[0] < 1.5 * sent and self.stored.ledger.extends_stored(name, sent)
        return True

    def send(self, name: str, request: int = 0, is_automatic: bool = False) -> None:
        """Upload a file that is no part of a checkpoint, unless the stored copy is as good."""
        can_grow = self.pacing.can_grow(name)  # asked first: a log may end during its upload
        path = self.local.folder / name
        is_users = _is_users_larger_file(name, path.stat().st_size)
        with FrozenFile(path, may_grow=not (is_users and is_automatic)) as file:
            self.stored.require_turn()  # once it is open: a later run has files of the same names
            size, changed_ns = file.version
            as_sent = (
                checksum(path, size) if layout.grows(name) or not layout.is_reserved(name) else None
            )
            if not self.replacement.make_way(name, file.version):
                return self.skip(name, file.version)
            self.put(name, file, changed_ns)
        if as_sent:
            self.stored.ledger.checksums[name] = as_sent
        self.pacing.count_sent(name, size, can_grow, request)

    def put(
        self, name: str, file: FrozenFile, saved_ns: int, check: Callable[[], None] = lambda: None
    ) -> None:
        """Upload a file that `make_way` has approved. `check` may raise to cancel the upload."""
        must_yield = not layout.is_sent_with_records(name)

        def on_bytes(count: int) -> None:
            while must_yield and time.monotonic() < self.records_first_until:
                time.sleep(0.01)
            if self.is_stopped:
                raise InterruptedError("the logger has closed")
            check()
            self.progress.count_bytes(name, file.version, count)

        self.progress.begin_file(name)
        on_bytes(0)
        self.stored.put(name, file, saved_ns, on_bytes)
        self.progress.end_file(name, file.version[0])

    def skip(self, name: str, version: Version) -> None:
        """Record that this version of a file is not to be uploaded."""
        if not self.damaged.is_held_back(name, version):
            self.stored.ledger.versions[name] = version
        self.progress.end_file(name, 0)


def _is_users_larger_file(name: str, size: int) -> bool:
    return size > _SMALL_BYTES and not layout.is_history(name)
