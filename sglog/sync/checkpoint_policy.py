"""When a stored checkpoint is replaced, such that storage always holds a good one.

1. A stored save is not replaced by an older one, nor by a damaged file.
2. It is kept under previous/ before it is replaced by a file that the records do not vouch for,
   and if another machine may have saved it.
"""

from __future__ import annotations

import contextlib
import filecmp
import uuid
from collections.abc import Iterator
from pathlib import Path

from sglog._util import atomic
from sglog.checkpoints import BaseCheckpoint, integrity
from sglog.format import layout
from sglog.storage import OnBytes, Version
from sglog.sync.damaged_files import DamagedFiles
from sglog.sync.stored_run import StoredRun
from sglog.writer import OpenRunFolder


class CheckpointPolicy:
    """Decides whether a checkpoint, or one file of it, is uploaded."""

    def __init__(
        self, local: OpenRunFolder, stored: StoredRun, damaged: DamagedFiles, on_bytes: OnBytes
    ) -> None:
        """`on_bytes` is told of the bytes that are downloaded to compare them."""
        self._local, self._stored, self._damaged, self._on_bytes = local, stored, damaged, on_bytes
        self._sent_unvouched: set[str] = set()

    def follows_stored_save(self, checkpoint: BaseCheckpoint, saved_ns: int) -> bool:
        """Whether a save is newer than the stored one. A save of this launch always counts so."""
        stored, name = self._stored, checkpoint.last_file
        if name not in stored.sizes or saved_ns >= self._local.opened_ns:
            return True
        if saved_ns > (stored.store.saved_ns(name) or 0):
            return True
        if checkpoint.is_folder or stored.sizes[name] >= checkpoint.path.stat().st_size:
            return False
        with self._stored_copy(name) as copy:  # it is smaller, and so perhaps cut short
            if damage := integrity.find_damage(copy, is_torch_file=True):
                stored.keep_aside(name, f"a checkpoint in remote storage is damaged ({damage})")
        return damage is not None

    def is_sound(self, checkpoint: BaseCheckpoint, files: dict[str, Version]) -> bool:
        """Whether these files of a checkpoint are undamaged. Those that are not are held back."""
        return False not in [self._is_sound(checkpoint, *file) for file in files.items()]

    def _is_sound(self, checkpoint: BaseCheckpoint, name: str, version: Version) -> bool:
        is_known = name in self._stored.sizes or self._is_recorded(checkpoint)
        if not is_known or checkpoint.vouches_for(name):
            return True
        path = self._local.folder / name
        damage = integrity.find_damage(path) if checkpoint.is_folder else checkpoint.is_damaged()
        if damage:
            self._damaged.hold_back(name, version, damage)
        return not damage

    def make_way(self, checkpoint: BaseCheckpoint, name: str, version: Version) -> bool:
        """Return whether to upload a sound file, having kept aside what it must not overwrite.

        Raises FileChangedError if it is too early to tell.
        """
        stored, path = self._stored, self._local.folder / name
        if name not in stored.sizes:
            return True
        if name in stored.of_other_machines and version[1] >= self._local.opened_ns:
            stored.keep_aside(name, "another machine has also continued this run")
        elif checkpoint.vouches_for(name):
            self._sent_unvouched.discard(name)
        elif not self._is_stored_copy_unrecorded(checkpoint, name):
            self._damaged.let_settle(name, version)
            if version[0] == stored.sizes[name]:
                with self._stored_copy(name) as copy:  # a copied folder has only lost its times
                    if filecmp.cmp(path, copy, shallow=False):
                        return False
            stored.keep_aside(name, f"{path} is not a save that was recorded")
            self._sent_unvouched.add(name)
        return True

    def _is_recorded(self, checkpoint: BaseCheckpoint) -> bool:
        return checkpoint.can_vanish or checkpoint.name in self._local.index.checkpoints

    def _is_stored_copy_unrecorded(self, checkpoint: BaseCheckpoint, name: str) -> bool:
        """Whether the stored copy is no recorded save either, but the user's own, from here."""
        was_sent = name in self._stored.ledger.versions
        return name in self._sent_unvouched or (was_sent and not self._is_recorded(checkpoint))

    @contextlib.contextmanager
    def _stored_copy(self, name: str) -> Iterator[Path]:
        path = self._local.folder / layout.PRIVATE / (atomic.TEMPORARY_PREFIX + uuid.uuid4().hex)
        try:
            self._stored.store.download(name, path, durable=False, on_bytes=self._on_bytes)
            yield path
        finally:
            path.unlink(missing_ok=True)
