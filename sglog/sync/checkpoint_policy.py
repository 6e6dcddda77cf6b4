"""When a stored checkpoint is replaced, such that storage always holds a good one.

1. A stored save is not replaced by an older one, nor by a damaged file.
2. It is kept under previous/ before it is replaced by a file that the records do not vouch for,
   and if another machine may have saved it.
"""

from __future__ import annotations

import filecmp

from sglog.checkpoints import BaseCheckpoint, integrity
from sglog.storage import OnBytes, Version
from sglog.sync.damaged_files import DamagedFiles
from sglog.sync.local_run import LocalRun
from sglog.sync.stored_run import StoredRun


class CheckpointPolicy:
    """Decides whether a checkpoint, or one file of it, is uploaded."""

    def __init__(
        self, local: LocalRun, stored: StoredRun, damaged: DamagedFiles, on_bytes: OnBytes
    ) -> None:
        """`on_bytes` is told of the bytes that are downloaded to compare them."""
        self._local, self._stored, self._damaged, self._on_bytes = local, stored, damaged, on_bytes
        self._sent_unvouched: set[str] = set()

    def follows_stored_save(self, checkpoint: BaseCheckpoint, saved_ns: int) -> bool:
        """Whether a save is newer than the stored one. A save of this launch always counts so."""
        stored, name = self._stored, checkpoint.last_file
        if not saved_ns:  # an earlier run has left it here
            return name not in stored.sizes and not self._is_recorded(checkpoint)
        if name not in stored.sizes or saved_ns >= self._local.opened_ns:
            return True
        if saved_ns > (stored.store.saved_ns(name) or 0):
            return True
        if checkpoint.is_folder or stored.sizes[name] >= checkpoint.path.stat().st_size:
            return False
        with stored.downloaded(
            name, self._on_bytes
        ) as copy:  # it is smaller, and so perhaps cut short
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
        if stored.is_anothers(name):
            stored.keep_aside(name, "another machine has also continued this run")
        elif checkpoint.vouches_for(name):
            self._sent_unvouched.discard(name)
        elif not self._is_stored_copy_unrecorded(checkpoint, name):
            self._damaged.let_settle(name, version)
            if version[0] == stored.sizes[name]:
                with stored.downloaded(name, self._on_bytes) as copy:  # as in a copied folder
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
