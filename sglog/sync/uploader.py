"""The thread that keeps a store in step with the run folder.

It holds no queue. Each round compares the folder with the ledger, so the newest version of a
file is the one that goes, and an outage costs no memory.
"""

from __future__ import annotations

import io
import math
from pathlib import Path

from sglog._util import ErrorReporter
from sglog.checkpoints import listing_name
from sglog.format import Index, Manifest, RollingLog, layout
from sglog.storage import FileChangedError, FrozenFile, Store, Version, version_of
from sglog.sync import remote_run
from sglog.sync.ledger import Ledger
from sglog.sync.pacing import Pacing
from sglog.sync.rotation import Rotation
from sglog.sync.selection import Selection
from sglog.sync.stored_checkpoints import StoredCheckpoints
from sglog.sync.worker import Worker

_PROGRESS_BYTES = 2**16


class Uploader(Worker):
    def __init__(
        self,
        store: Store,
        folder: Path,
        manifest: Manifest,
        index: Index,
        logs: list[RollingLog],
        opened_ns: int,
        reporter: ErrorReporter,
    ) -> None:
        super().__init__(store.url, folder, reporter)
        self.store = store
        self._stored: StoredCheckpoints | None = None
        self._is_behind = False
        self._in_store: set[str] = set()
        self._later_launches: set[str] = set()  # the files that are theirs to change
        self._opened_ns = opened_ns
        self._counted: set[str] = set()
        self._manifest, self._index = manifest, index
        self._selection = Selection(folder, manifest, index)
        self._ledger = Ledger(folder, store.url)
        self._requested = self._begun = self._served = 0
        self._closing = self._finishing = False
        self._pacing = Pacing(logs)
        self._failed: dict[str, int] = {}
        self._steps = self._sent = self._to_send = self._in_flight = self._peak = 0

    @property
    def is_claimed(self) -> bool:
        """Whether the store holds this run, and no other."""
        return self._stored is not None

    def holds_this_run(self) -> bool:
        """Asks the store, until it is claimed."""
        return self.is_claimed or remote_run.is_own(remote_run.holder(self.store), self._manifest)

    def upload(self, closing: bool = False) -> None:
        """Send everything that changed. A bare `wake` sends only checkpoints."""
        self._closing |= closing
        self._requested += 1
        if closing:
            self._peak, self._counted = 0, set()
            self.begin_shutdown()
        self.wake()

    def finish(self) -> None:
        self._finishing = True
        self.upload(closing=True)

    def work(self) -> bool:
        finishing, requested = self._finishing, self._requested
        self.again_in = None
        if requested > self._begun:
            self._begun = requested
            self._pacing.begin_upload()
        try:
            self._stored = self._stored or self._claim()
            is_complete = self._send_round(self._stored, finishing or requested > self._served)
        finally:
            if self._closing and not self.stopped:
                self._ledger.save()
            elif not self.stopped:
                self._ledger.save_now_and_then()
        if is_complete:
            self._served = requested
        return finishing and is_complete

    def _claim(self) -> StoredCheckpoints:
        manifest, holder = self._manifest, remote_run.holder(self.store)
        if holder and holder.id != manifest.id and self._is_older_than(holder):
            self.store = self.store.child(f"{layout.PREVIOUS}/{manifest.label}")
            self._ledger = Ledger(self._folder, self.store.url)
            holder = remote_run.holder(self.store)
        if not remote_run.is_own(holder, manifest):
            remote_run.set_aside(self.store, holder, self._count_step)
            holder = None
        if holder is None:
            self._ledger.versions.clear()
            self._put(layout.MANIFEST)
        contested = holder is not None and bool(holder.launches_unknown_to(manifest))
        self._is_behind = holder is not None and contested and self._is_older_than(holder)
        names = self.store.sizes()
        self._in_store = set(names)
        if self._is_behind:
            self._later_launches = set(filter(layout.is_shared_by_launches, names))
        return StoredCheckpoints(self.store, self._folder, self._index, names, contested)

    def _is_older_than(self, other: Manifest) -> bool:
        """A late `sglog sync` must not undo what a later launch has stored."""
        return other.last_started > self._manifest.last_started

    def _send_round(self, stored: StoredCheckpoints, everything: bool) -> bool:
        rotation = Rotation(self._folder)
        if everything:
            self._selection.write_listings(self._count_step)
            if self._selection.takes_checkpoints:
                rotation.write_listings(self._count_step)
        changed = self._changed(everything, rotation)
        due = [name for name, version in changed.items() if self._is_due(name, version)]
        self._to_send = self._sent + sum(changed[name][0] for name in due)
        groups = rotation.groups(due)
        singles = [name for name in due if rotation.checkpoint_of(name) is None]
        is_sent = True
        # One file that always fails must not hold up the rest.
        for name in sorted([*groups, *singles], key=lambda name: self._failed.get(name, 0)):
            if self.stopped:
                return False
            try:
                if name in groups:
                    with rotation.opened(name, groups[name]) as files:
                        for part, frozen in files.items():
                            self._put_frozen(part, frozen)
                elif layout.is_checkpoint(name):
                    self._send_checkpoint(stored, name, changed[name])
                else:
                    self._put(name)
            except (FileChangedError, FileNotFoundError):
                is_sent, self.again_in = False, 0.1
            except Exception:
                self._failed[name] = max(self._failed.values(), default=0) + 1
                raise
            else:
                self._failed.pop(name, None)
        self._follow_retention(stored)
        if everything and is_sent:
            self._follow_rotation(rotation)
        return is_sent and self.again_in is None

    def _changed(self, everything: bool, rotation: Rotation) -> dict[str, Version]:
        files = self._selection.files(everything, rotation, self._closing)
        changed = {
            name: version
            for name, version in files.items()
            if self._ledger.versions.get(name) != version and name not in self._later_launches
        }
        self._selection.settle(files.keys() - changed.keys())
        return changed

    def note_media(self, name: str) -> None:
        self._selection.note_media(name)

    def _is_due(self, name: str, version: Version) -> bool:
        wait = 0 if self._closing else self._pacing.wait(name, version[0])
        if 0 < wait < math.inf:
            self.again_in = min(wait, self.again_in or wait)
        return not wait

    def _send_checkpoint(self, stored: StoredCheckpoints, name: str, version: Version) -> None:
        saved_ns = stored.saved_ns(name)
        if stored.make_way(name, saved_ns, is_from_this_launch=saved_ns >= self._opened_ns):
            self._put(name, saved_ns)
            stored.names.add(name)
        else:
            self._ledger.versions[name] = version
        self._ledger.save()
        self._follow_retention(stored)

    def _follow_retention(self, stored: StoredCheckpoints) -> None:
        if self._selection.takes_checkpoints and not self._is_behind:
            stored.delete_removed()

    def _follow_rotation(self, rotation: Rotation) -> None:
        for name in () if self._is_behind else rotation.superseded(self._in_store):
            self.store.delete(name)
            self._in_store.remove(name)
            self._ledger.versions.pop(name, None)

    def _put(self, name: str, saved_ns: int | None = None) -> None:
        can_grow = self._pacing.can_grow(name)  # asked first: it may end during the upload
        frozen = FrozenFile(self._folder / name, may_grow=not layout.is_checkpoint(name))
        self._put_frozen(name, frozen, saved_ns, can_grow)

    def _put_frozen(
        self, name: str, frozen: FrozenFile, saved_ns: int | None = None, can_grow: bool = False
    ) -> None:
        self._in_flight = 0
        with io.BufferedReader(frozen) as source:
            self.store.put(name, source, saved_ns or frozen.version[1], self._count_bytes)
        self._ledger.versions[name] = frozen.version
        self._pacing.note_sent(name, frozen.version[0], can_grow)
        self._in_store.add(name)
        self._sent += frozen.version[0]
        self._in_flight = 0
        if name not in self._counted:  # a log that keeps growing must not keep close() waiting
            self._counted.add(name)
            self._count_step()

    def _count_bytes(self, count: int) -> None:
        if self.stopped:
            raise InterruptedError("the logger has closed")
        self._in_flight += count
        # Sending the same bytes again is no progress, so only the furthest point counts.
        self._peak = max(self._peak, self._in_flight // _PROGRESS_BYTES)

    def _count_step(self) -> None:
        self._steps += 1
        self._peak = 0

    def note_fetched(self, names: list[str]) -> None:
        """These files have just come from the store, so they need not go back."""
        for name in names:
            self._ledger.versions[name] = version_of((self._folder / name).stat())

    def may_hold(self, name: str) -> bool:
        """Whether a checkpoint is in the store, or might be."""
        stored = self._stored
        return self._selection.takes_checkpoints and (stored is None or name in stored.names)

    def error_message(self) -> str:
        return f"cannot upload to {self.name}"

    def progress(self) -> object:
        return self._steps, self._peak

    def transfer(self) -> tuple[int, int]:
        return self._sent + self._in_flight, self._to_send

    def pending(self) -> str | None:
        if self.is_done:
            stored = self._in_store | self._ledger.versions.keys()
            lost = [n for n in self._selection.withheld_folders() if listing_name(n) not in stored]
            if self._selection.takes_checkpoints:
                lost += Rotation(self._folder).unsendable(stored)
            return f"{', '.join(lost)}, changed since it was added" if lost else None
        names = list(self._changed(True, Rotation(self._folder)))
        listed = ", ".join(names[:4]) + (", ..." if len(names) > 4 else "")
        return f"{len(names)} files ({listed})" if names else "the end of the run"
