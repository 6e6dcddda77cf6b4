"""What a store holds of the run that is being uploaded, and the few ways to change that."""

from __future__ import annotations

import contextlib
import json
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from sglog._util import atomic, log
from sglog.checkpoints import saved_with
from sglog.format import Manifest, layout, unnamed_label
from sglog.storage import FrozenFile, OnBytes, Store, ignore_bytes
from sglog.sync import staleness
from sglog.sync.ledger import Ledger
from sglog.sync.local_run import LocalRun
from sglog.sync.run_store import RunStore, read_manifest


class StoredRun:
    """The run's copy in one store. The upload lanes share it, once `survey` has claimed it."""

    def __init__(self, store: Store, local: LocalRun, require_turn: Callable[[], None]) -> None:
        """`require_turn` raises if this process may no longer change the store."""
        self.require_turn = require_turn
        self._folder, self._manifest = local.folder, local.manifest
        self._move_to(store)
        self.is_claimed = False
        """Whether the store is known to hold this run, and no other."""
        self.has_answered = False
        """Whether the first survey has heard from the store."""
        self.surveys = 0
        """How many surveys have found that something must be sent again."""
        self.is_ahead = False
        """Whether the run has since gone on elsewhere. Nothing may then be rolled back."""
        self._off_limits: set[str] = set()
        self._identity: tuple[str, str] | None = None
        self._lock = threading.Lock()

    def _move_to(self, store: Store) -> None:
        self._plain_store, self.store = store, RunStore(store, self._manifest.id)
        self.ledger = Ledger(self._folder, store.url)
        self.sizes = {name: version[0] for name, version in self.ledger.versions.items()}
        """Of the stored files, as far as this process knows."""

    def holds_this_run(self) -> bool:
        """Whether the store's files are this run's. Until it is claimed, this asks the store."""
        if self.is_claimed:
            return True
        remote = read_manifest(self._plain_store)
        return remote.id == self._manifest.id if remote else self._manifest.launches[0].resumed

    def may_replace(self, name: str) -> bool:
        """Whether a file is still this folder's to send, and not a later launch's."""
        return name not in self._off_limits

    def is_anothers(self, name: str) -> bool:
        """Whether a launch that this folder missed has written the stored file."""
        if name not in self.ledger.contested:
            return False
        sent = self.ledger.versions.get(name)
        return sent is None or self.store.saved_ns(name) != sent[1]

    @contextlib.contextmanager
    def downloaded(self, name: str, on_bytes: OnBytes) -> Iterator[Path]:
        """Yield a temporary local copy of a stored file, to compare it."""
        path = self._folder / layout.PRIVATE / (atomic.TEMPORARY_PREFIX + uuid.uuid4().hex)
        try:
            self.store.download(name, path, durable=False, on_bytes=on_bytes)
            yield path
        finally:
            path.unlink(missing_ok=True)

    def survey(self) -> bool:
        """Ask the store what it holds, and claim it for this run. Return whether that is news.

        An earlier run of the name is set aside, and a later one is left alone. Files that have
        vanished or changed leave the ledger, so that they are looked at again.
        """
        with self._lock:
            remote = self._take_name()
            sizes = {name: file.size for name, file in self.store.files(self.sizes).items()}
            if remote is not None:
                self._look_for_other_launches(remote, sizes)
            changed = [name for name, size in self.sizes.copy().items() if sizes.get(name) != size]
            for name in changed:
                self.ledger.versions.pop(name, None)
            self.sizes = sizes
            self._identity = _identity(remote or self._manifest)
            self.surveys += bool(changed)
            self.is_claimed = True
            return bool(changed)

    def confirm(self) -> bool:
        """Survey again if run.json is gone or is another's, and return whether that was news."""
        remote = read_manifest(self._plain_store)
        expected = self._identity, _identity(self._manifest)
        return (remote is None or _identity(remote) not in expected) and self.survey()

    def _take_name(self) -> Manifest | None:
        """Make the stored run.json this run's. Return it, unless it had to be written."""
        manifest, remote = self._manifest, read_manifest(self._plain_store)
        self.has_answered = True
        self.require_turn()
        if remote and staleness.is_later_run(remote, manifest):
            url = self.store.url
            self._move_to(self._plain_store.child(f"{layout.PREVIOUS}/{manifest.label}"))
            log.warning("sglog: %s holds a later run, so this one goes to %s", url, self.store.url)
            self.surveys += 1
            remote = read_manifest(self._plain_store)
        if remote and remote.id == manifest.id:
            return remote
        # Once claimed, the files are ours, even if an earlier job has written run.json again.
        if not self.is_claimed and (remote or not self._owns_nameless_files()):
            earlier = RunStore(self._plain_store, remote.id if remote else "")
            earlier.hand_over(remote, manifest.id)
        with FrozenFile(self._folder / layout.MANIFEST, may_grow=False) as source:
            self._plain_store.put(layout.MANIFEST, source, source.version[1], ignore_bytes)
        self._record(layout.MANIFEST, source)
        return None

    def _owns_nameless_files(self) -> bool:
        """A run adopts files without a run.json if it began by resuming, or has been sent here."""
        return self._manifest.launches[0].resumed or bool(self.ledger.versions)

    def _look_for_other_launches(self, remote: Manifest, sizes: dict[str, int]) -> None:
        local = self._manifest
        if self.is_claimed:
            is_stale = _identity(remote) not in (self._identity, _identity(local))
        else:
            is_stale = staleness.is_stale(self._folder, local, remote, sizes, self.ledger)
        if is_stale:
            staleness.contest(self.ledger, sizes, has_diverged=True)
            self.ledger.save()  # the next launch could no longer tell
            self.is_ahead = remote.last_started >= local.last_started
        if is_stale and self.is_ahead:
            self._off_limits = set(filter(layout.is_shared_by_launches, sizes))

    def put(self, name: str, source: FrozenFile, saved_ns: int, on_bytes: OnBytes) -> None:
        """Upload a file, and enter it in the ledger."""
        self.require_turn()
        self.store.put(name, source, saved_ns, on_bytes)
        self._record(name, source)

    def _record(self, name: str, source: FrozenFile) -> None:
        self.sizes[name], self.ledger.versions[name] = source.version[0], source.version
        self.ledger.contested.discard(name)
        if name == layout.MANIFEST:
            self.ledger.killed_as = ""

    def mark_killed(self) -> None:
        """Store the manifest as it is in memory, since the folder's still says running."""
        if not self.is_ahead and self.ledger.killed_as != self._manifest.outcome:
            self.require_turn()
            self.store.write(layout.MANIFEST, json.dumps(self._manifest.to_json()).encode())
        self.ledger.killed_as = self._manifest.outcome

    def keep_aside(self, name: str, reason: str) -> None:
        """Copy a stored file under previous/, before something of doubtful worth replaces it."""
        target = f"{layout.PREVIOUS}/{unnamed_label()}-{uuid.uuid4().hex[:6]}"
        for file in saved_with(name, self.sizes.copy()):
            self.store.copy(file, f"{target}/{file}")
            self.ledger.contested.discard(file)
        message = "sglog: %s. The stored %s is kept in %s/%s"
        log.warning(message, reason, name, self.store.url, target)

    def delete(self, names: Iterable[str]) -> None:
        """Delete superseded files in order, unless another launch may count on them."""
        for name in () if self.is_ahead else names:
            self.require_turn()
            if not self.is_anothers(name) and self.store.delete_if_allowed(name):
                self.sizes.pop(name, None)
                self.ledger.versions.pop(name, None)


def _identity(manifest: Manifest) -> tuple[str, str]:
    return manifest.id, manifest.last_started
