"""The thread that keeps a store in step with the run folder.

It holds no queue. Each round compares the folder with the ledger, so the newest version of a
file is the one that goes, and an outage costs no memory.
"""

from __future__ import annotations

import io
import time
from pathlib import Path

from sglog.run import layout
from sglog.run.index import Index
from sglog.run.manifest import Manifest
from sglog.storage import remote_run
from sglog.storage.frozen_file import FileChangedError, FrozenFile
from sglog.storage.ledger import DELETED, Ledger, Version, version_of
from sglog.storage.selection import Selection
from sglog.storage.store import Store
from sglog.trouble import Trouble, reason, sync_command
from sglog.worker import Worker

# An object cannot be appended to, so a log that grew is sent whole. One that grew by little
# waits its turn, which keeps the bytes sent in proportion however often upload() is called.
_GROWTH_WORTH_SENDING = 1.25
_RESEND_SECONDS = 5.0
_RESEND_BYTES_A_SECOND = 2**18


class Uploader(Worker):
    def __init__(
        self, store: Store, folder: Path, manifest: Manifest, index: Index, trouble: Trouble
    ) -> None:
        super().__init__(store.url, trouble)
        self.store = store
        self.is_claimed = False
        """Whether the store holds this run, and no other."""
        self._folder, self._manifest, self._index = folder, manifest, index
        self._selection = Selection(folder, manifest, index)
        self._ledger = Ledger(folder, store.url)
        self._requested = self._served = 0
        self._closing = self._finishing = False
        self._sent_at: dict[str, float] = {}
        self._failed: dict[str, int] = {}
        self._steps = self._sent = self._to_send = self._in_flight = self._peak = 0

    def upload(self, closing: bool = False) -> None:
        """Send everything that changed. A bare `wake` sends only checkpoints."""
        self._closing |= closing
        self._requested += 1
        if closing:
            self._peak = 0
            self.hurry()
        self.wake()

    def finish(self) -> None:
        self._finishing = True
        self.upload(closing=True)

    def work(self) -> bool:
        finishing, requested = self._finishing, self._requested
        self.again_in = None
        try:
            if not self.is_claimed:
                self._claim()
            is_complete = self._send_round(everything=finishing or requested > self._served)
        finally:
            if not self.stopped:
                self._ledger.save()
        if is_complete:
            self._served = requested
        return finishing and is_complete

    def _claim(self) -> None:
        holder = remote_run.holder(self.store)
        if holder and self._is_superseded_by(holder):
            self.store = self.store.child(f"{layout.PREVIOUS}/{self._manifest.label}")
            self._ledger = Ledger(self._folder, self.store.url)
            holder = remote_run.holder(self.store)
        if holder is None or holder.id != self._manifest.id:
            if holder or not self._manifest.launches[0]["resumed"]:
                remote_run.set_aside(self.store, holder, self._count_step)
            self._ledger.versions.clear()
            self._send(layout.MANIFEST)
        self.is_claimed = True

    def _is_superseded_by(self, other: Manifest) -> bool:
        """A late `sglog sync`, or the end of an outage, must not push a newer run aside."""
        return other.id != self._manifest.id and other.last_started > self._manifest.last_started

    def _send_round(self, everything: bool) -> bool:
        removed = list(self._index.removed)
        changed = self._changed(everything)
        is_complete = removed == self._index.removed
        due = [name for name, version in changed.items() if self._is_due(name, version)]
        self._to_send = self._sent + sum(changed[name][0] for name in due)
        # One file that always fails must not hold up the rest.
        for name in sorted(due, key=lambda name: self._failed.get(name, 0)):
            if self.stopped:
                return False
            try:
                self._send(name)
            except (FileChangedError, FileNotFoundError):
                is_complete = False
            except Exception:
                self._failed[name] = max(self._failed.values(), default=0) + 1
                raise
        if not is_complete:
            self.again_in = 0.1
        elif self._selection.takes_checkpoints:  # only now: their successors have arrived
            self._delete(removed)
        return is_complete and len(due) == len(changed)

    def _changed(self, everything: bool) -> dict[str, Version]:
        files, sent = self._selection.files(everything), self._ledger.versions
        return {name: version for name, version in files.items() if sent.get(name) != version}

    def _is_due(self, name: str, version: Version) -> bool:
        sent = self._ledger.versions.get(name)
        if self._closing or not sent or name not in self._sent_at or not layout.grows(name):
            return True
        pause = max(_RESEND_SECONDS, sent[0] / _RESEND_BYTES_A_SECOND)
        wait = self._sent_at[name] + pause - time.monotonic()
        if wait <= 0 or version[0] >= _GROWTH_WORTH_SENDING * sent[0]:
            return True
        self.again_in = min(wait, self.again_in or wait)
        return False

    def _send(self, name: str) -> None:
        self._in_flight = 0
        frozen = FrozenFile(self._folder / name, may_grow=not layout.is_checkpoint(name))
        with io.BufferedReader(frozen) as source:
            self.store.put(name, source, self._count_bytes)
        self._ledger.versions[name] = frozen.version
        self._sent_at[name] = time.monotonic()
        self._failed.pop(name, None)
        self._sent += frozen.version[0]
        self._count_step()
        if layout.is_checkpoint(name):  # too large to risk sending again after a kill
            self._ledger.save()

    def _delete(self, names: list[str]) -> None:
        for name in names:
            if self._ledger.versions.get(name) != DELETED and not (self._folder / name).exists():
                self.store.delete(name)
                self._ledger.versions[name] = DELETED
                self._count_step()

    def _count_bytes(self, count: int) -> None:
        if self.stopped:
            raise InterruptedError("the logger has closed")
        self._in_flight += count
        self._peak = max(self._peak, self._in_flight)  # sending the same bytes again is no progress

    def _count_step(self) -> None:
        self._steps += 1
        self._in_flight = self._peak = 0

    def holds_latest(self, name: str) -> bool:
        """Whether the store's copy of a local file is at least as new."""
        return self._ledger.versions.get(name) == version_of((self._folder / name).stat())

    def note_fetched(self, name: str, version: Version) -> None:
        self._ledger.versions[name] = version

    def failure_message(self, error: Exception) -> str:
        return (
            f"cannot upload to {self.name} ({reason(error)}). Training goes on, all is kept in "
            "the run folder, and sglog keeps trying. To send it later: "
            f"{sync_command(self._folder)}"
        )

    def progress(self) -> object:
        return self._steps, self._peak

    def transfer(self) -> tuple[int, int]:
        return self._sent + self._in_flight, self._to_send

    def owed(self) -> str | None:
        if self.is_done:
            return None
        names = list(self._changed(everything=True))
        listed = ", ".join(names[:4]) + (", ..." if len(names) > 4 else "")
        return f"{len(names)} files ({listed})" if names else "the end of the run"
