"""The thread that keeps a store in step with the run folder.

It holds no queue. Each round compares the folder with the ledger, so the newest version of a
file is the one that goes, and an outage costs no memory.
"""

from __future__ import annotations

import math

from sglog.checkpoints import CheckpointInventory
from sglog.format import Manifest, layout
from sglog.storage import FileChangedError, FrozenFile, Store, Version, version_of
from sglog.sync import remote_run, status
from sglog.sync.checkpoint_policy import CheckpointPolicy, opened_together, upload_groups
from sglog.sync.ledger import Ledger
from sglog.sync.pacing import LogPacing
from sglog.sync.selection import FileSelection
from sglog.sync.upload_progress import UploadProgress
from sglog.sync.worker import Worker
from sglog.writer import OpenRunFolder


class Uploader(Worker):
    """Uploads checkpoints whenever it is woken, and all changed files after a call of `upload`."""

    def __init__(self, store: Store, local: OpenRunFolder) -> None:
        super().__init__(store.url, local.folder, local.reporter)
        self.store = store
        self._manifest, self._index, self._opened_ns = local.manifest, local.index, local.opened_ns
        self._selection = FileSelection(local.folder, local.manifest, local.index)
        self._ledger = Ledger(local.folder, store.url)
        self._pacing = LogPacing([local.recorder.journal, local.events])
        self._progress = UploadProgress()
        # These four are set when the store is claimed.
        self._policy: CheckpointPolicy | None = None
        self._stored: set[str] = set()
        self._has_later_launch = False  # then this is a late `sglog sync`, which must undo nothing
        self._files_of_later_launch: set[str] = set()
        self._requested = self._begun = self._served = 0  # counts of the calls of `upload`
        self._is_closing = self._is_finishing = False
        self._failure_order: dict[str, int] = {}

    @property
    def is_claimed(self) -> bool:
        """Whether the store is known to hold this run, and no other."""
        return self._policy is not None

    def holds_this_run(self) -> bool:
        """Whether the store's files are this run's. Until it is claimed, this asks the store."""
        return self.is_claimed or remote_run.is_own(
            remote_run.read_manifest(self.store), self._manifest
        )

    def may_hold(self, name: str) -> bool:
        """Whether a checkpoint is in the store, or might be."""
        return self._selection.takes_checkpoints and (not self.is_claimed or name in self._stored)

    def add_media(self, name: str) -> None:
        """Learn that the writer has put a media file on the disk."""
        self._selection.add_media(name)

    def mark_stored(self, names: list[str]) -> None:
        """Record that these files have just come from the store, so they need not go back."""
        for name in names:
            self._ledger.versions[name] = version_of((self._folder / name).stat())

    def upload(self, closing: bool = False) -> None:
        """Ask for all changed files to be sent. When `closing`, no log waits for its pacing."""
        self._is_closing |= closing
        self._requested += 1
        if closing:
            self._progress.restart()
            self.begin_shutdown()
        self.wake()

    def finish(self) -> None:
        """Ask for a last upload, after which the thread ends."""
        self._is_finishing = True
        self.upload(closing=True)

    def work(self) -> bool:
        is_finishing, requested = self._is_finishing, self._requested
        self.again_in = None
        if requested > self._begun:
            self._begun = requested
            self._pacing.begin_upload()
        try:
            self._policy = self._policy or self._claim()
            is_complete = self._send_round(self._policy, is_finishing or requested > self._served)
        finally:
            if self._is_closing and not self.stopped:
                self._ledger.save()
            elif not self.stopped:
                self._ledger.save_now_and_then()
        if is_complete:
            self._served = requested
        return is_finishing and is_complete

    def _claim(self) -> CheckpointPolicy:
        """Make the store this run's: an earlier run is set aside, and a later one left alone."""
        manifest, remote = self._manifest, remote_run.read_manifest(self.store)
        if remote and remote.id != manifest.id and self._is_older_than(remote):
            self.store = self.store.child(f"{layout.PREVIOUS}/{manifest.label}")
            self._ledger = Ledger(self._folder, self.store.url)
            remote = remote_run.read_manifest(self.store)
        if not remote_run.is_own(remote, manifest):
            remote_run.set_aside(self.store, remote, self._progress.count_step)
            remote = None
        if remote is None:
            self._ledger.versions.clear()
            self._put(layout.MANIFEST)
        is_contested = remote is not None and bool(remote.launches_unknown_to(manifest))
        self._has_later_launch = remote is not None and is_contested and self._is_older_than(remote)
        self._stored = set(self.store.files())
        if self._has_later_launch:
            self._files_of_later_launch = set(filter(layout.is_shared_by_launches, self._stored))
        return CheckpointPolicy(self.store, self._stored, self._opened_ns, is_contested)

    def _is_older_than(self, other: Manifest) -> bool:
        return other.last_started > self._manifest.last_started

    def _send_round(self, policy: CheckpointPolicy, everything: bool) -> bool:
        """Send what is due. Returns whether nothing is left to wait for."""
        inventory = CheckpointInventory(self._folder, self._index)
        if everything:
            self._selection.write_listings(inventory, self._progress.count_step)
        changed = self._changed(inventory, everything)
        due = {name: version for name, version in changed.items() if self._is_due(name, version)}
        self._progress.expect(sum(size for size, _ in due.values()))
        groups, is_sent = upload_groups(inventory, due), True
        # What has failed goes last, so that one file that always fails does not hold up the rest.
        for key in sorted(groups, key=lambda key: self._failure_order.get(key, 0)):
            if self.stopped:
                return False
            try:
                self._send_group({name: due[name] for name in groups[key]}, policy, inventory)
            except (FileChangedError, FileNotFoundError):
                is_sent, self.again_in = False, 0.1
            except Exception:
                self._failure_order[key] = max(self._failure_order.values(), default=0) + 1
                raise
            else:
                self._failure_order.pop(key, None)
        self._delete_superseded(policy, inventory, catalogue_is_stored=everything and is_sent)
        return is_sent and self.again_in is None

    def _changed(self, inventory: CheckpointInventory, everything: bool) -> dict[str, Version]:
        files = self._selection.files(inventory, everything=everything, rescan=self._is_closing)
        unsent = status.unsent_files(files, self._ledger.versions)
        changed = {n: item for n, item in unsent.items() if n not in self._files_of_later_launch}
        self._selection.forget_media(files.keys() - changed.keys())
        return changed

    def _is_due(self, name: str, version: Version) -> bool:
        wait = 0 if self._is_closing else self._pacing.seconds_to_wait(name, version[0])
        if 0 < wait < math.inf:
            self.again_in = min(wait, self.again_in or wait)
        return not wait

    def _send_group(
        self, files: dict[str, Version], policy: CheckpointPolicy, inventory: CheckpointInventory
    ) -> None:
        name = next(iter(files))
        checkpoint = inventory.owner_of(name)
        if checkpoint is not None and checkpoint.can_vanish:
            with opened_together(checkpoint, list(files)) as opened:
                for name, frozen in opened.items():
                    self._put_frozen(name, frozen)
        elif checkpoint is not None and (saved_ns := checkpoint.recorded_save_ns()) is not None:
            if policy.make_way(name, saved_ns):
                self._put(name, saved_ns)
            else:
                self._ledger.versions[name] = files[name]
            self._ledger.save()
            self._delete_superseded(policy, inventory, catalogue_is_stored=False)
        else:
            self._put(name)

    def _delete_superseded(
        self, policy: CheckpointPolicy, inventory: CheckpointInventory, catalogue_is_stored: bool
    ) -> None:
        if self._selection.takes_checkpoints and not self._has_later_launch:
            for name in policy.delete_superseded(inventory, catalogue_is_stored):
                self._ledger.versions.pop(name, None)

    def _put(self, name: str, saved_ns: int | None = None) -> None:
        can_grow = self._pacing.can_grow(name)  # asked first: a log may end during its upload
        frozen = FrozenFile(self._folder / name, may_grow=not layout.is_checkpoint(name))
        self._put_frozen(name, frozen, saved_ns, can_grow)

    def _put_frozen(
        self, name: str, frozen: FrozenFile, saved_ns: int | None = None, can_grow: bool = False
    ) -> None:
        size, changed_ns = frozen.version
        self._progress.begin_file()
        with frozen as source:
            self.store.put(name, source, saved_ns or changed_ns, self._count_bytes)
        self._ledger.versions[name] = frozen.version
        self._pacing.count_sent(name, size, can_grow)
        self._stored.add(name)
        self._progress.end_file(name, size)

    def _count_bytes(self, count: int) -> None:
        if self.stopped:
            raise InterruptedError("the logger has closed")
        self._progress.count_bytes(count)

    def error_message(self) -> str:
        return f"cannot upload to {self.name}"

    def progress(self) -> object:
        return self._progress.furthest_point()

    def transfer(self) -> tuple[int, int]:
        return self._progress.transfer()

    def pending(self) -> str | None:
        inventory = CheckpointInventory(self._folder, self._index)
        if self.is_done:
            stored = self._stored | self._ledger.versions.keys()
            return status.unsendable_checkpoints(self._selection, inventory, stored)
        return status.describe_files(self._changed(inventory, True)) or status.END_OF_RUN
