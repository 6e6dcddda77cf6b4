"""Which files of a run folder belong in remote storage, and which lane sends each."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from sglog._util import atomic
from sglog.checkpoints import BaseCheckpoint, CheckpointInventory, folders
from sglog.format import Index, Manifest, layout
from sglog.storage import Version, version_of

_LARGE_BYTES = 8 * 2**20


class FileSelection:
    """Lists the files to upload, by the `save_*_remote` options and the checkpoints' states."""

    def __init__(self, folder: Path, manifest: Manifest, index: Index) -> None:
        self._folder = folder
        self._index = index
        self._settings = manifest.settings
        self._earlier_run_ns = manifest.earlier_run_ns
        # A run has any number of media files, and they never change: look for them only once.
        self._unsent_media: set[str] = set()
        self._has_found_media = False

    @property
    def takes_checkpoints(self) -> bool:
        """The option `save_checkpoints_remote`."""
        return self._settings.save_checkpoints_remote

    def wants(self, checkpoint: BaseCheckpoint) -> bool:
        """Whether a checkpoint belongs in storage, once it is whole."""
        return checkpoint.is_wanted(self.takes_checkpoints, self._earlier_run_ns)

    def add_media(self, name: str) -> None:
        """Learn of a new media file, which `small_files` searches for only the first time."""
        if self._settings.save_logs_remote:
            self._unsent_media.add(name)

    def forget_media(self, stored: Iterable[str]) -> None:
        """Stop listing the media files among `stored`."""
        self._unsent_media.difference_update(stored)

    def write_listings(
        self, inventory: CheckpointInventory, on_progress: folders.OnProgress
    ) -> None:
        """Bring the listings of the wanted folders up to date, so that `large_files` finds them."""
        for checkpoint in filter(self.wants, inventory.listed()):
            with contextlib.suppress(OSError):  # it is being changed, or the disk is full
                checkpoint.write_listing(on_progress)

    def files(self, inventory: CheckpointInventory) -> dict[str, Version]:
        """Return all the files with their versions."""
        small = self.small_files(inventory, rescan=True)
        return self.large_files(inventory, True) | small | self.record_files(True)

    def record_files(self, everything: bool) -> dict[str, Version]:
        """Return the files that identify the run, and if `everything` the records before them."""
        mirrors = layout.file_names(self._folder, self._folder / layout.MIRRORS)
        names = filter(layout.is_sent_with_records, [*os.listdir(self._folder), *mirrors])
        return self._versions(name for name in names if everything or layout.is_identity(name))

    def small_files(self, inventory: CheckpointInventory, rescan: bool) -> dict[str, Version]:
        """Return the event files, text logs, media and the user's small files.

        With `rescan`, the media folders are searched again.
        """
        names = self._names(into_media=rescan or not self._has_found_media)
        self._has_found_media = True
        names.update(self._unsent_media.copy())
        files = self._versions((n for n in names if not _is_checkpoints(n, inventory)), inventory)
        return {name: version for name, version in files.items() if not _is_large(name, version)}

    def large_files(self, inventory: CheckpointInventory, everything: bool) -> dict[str, Version]:
        """Return the checkpoints' files and the user's large ones, or only `add_checkpoint`'s."""
        shards = inventory.sharded_files()
        if not everything:
            names = filter(layout.is_checkpoint, os.listdir(self._folder))
            return self._versions([*(name for name in names if name[0] != "."), *shards], inventory)
        found = self._versions({*self._names(into_media=False), *shards}, inventory)
        return {
            name: version
            for name, version in found.items()
            if _is_checkpoints(name, inventory) or _is_large(name, version)
        }

    def _names(self, into_media: bool) -> set[str]:
        names = {*self._walk(into_media), layout.CATALOGUE}
        for added in (*list(self._index.files), layout.LISTINGS):
            names.update(layout.file_names(self._folder, self._folder / added))
        return {name for name in names if not layout.is_sent_with_records(name)}

    def _versions(
        self, names: Iterable[str], inventory: CheckpointInventory | None = None
    ) -> dict[str, Version]:
        versions = {}
        for name in sorted(names, key=lambda name: (_rank(name), name)):
            with contextlib.suppress(FileNotFoundError):
                status = (self._folder / name).stat()
                if stat.S_ISREG(status.st_mode) and self._is_selected(name, status, inventory):
                    versions[name] = version_of(status)
        return versions

    def _walk(self, into_media: bool) -> Iterator[str]:
        for root, children, files in os.walk(self._folder):
            here = Path(root).relative_to(self._folder)
            if here.parts and layout.MANIFEST in files:  # a run of its own
                children.clear()
                continue
            private = () if here.parts else (layout.PREVIOUS, layout.WANDB_CLIENT)
            children[:] = [name for name in children if name[0] != "." and name not in private]
            if here.parts == (layout.MEDIA,) and not into_media:
                children[:] = [n for n in children if not _is_media_folder(here / n)]
            names = [(here / name).as_posix() for name in files if name[0] != "."]
            if _is_media_folder(here):
                for name in names:
                    self.add_media(name)
            yield from names

    def _is_selected(
        self, name: str, status: os.stat_result, inventory: CheckpointInventory | None
    ) -> bool:
        if atomic.TEMPORARY_PREFIX in name:
            return False
        if inventory and (checkpoint := inventory.owner_of(name)):
            return self.wants(checkpoint) and checkpoint.was_whole
        added = inventory.added if inventory else self._index.files
        was_added = layout.containing(name, added) is not None
        if was_added or layout.is_identity(name) or name.startswith(layout.LISTINGS):
            return True
        if not layout.is_history(name) and status.st_mtime_ns <= self._earlier_run_ns:
            return False
        if layout.is_named_like_a_trainers(name) and not self.takes_checkpoints:
            return False
        if layout.holds_events(name):
            return self._settings.save_tensorboard_remote
        return self._settings.save_logs_remote


def _is_media_folder(path: Path) -> bool:
    return bool(layout.MEDIA_FOLDER.fullmatch(path.as_posix()))


def _is_checkpoints(name: str, inventory: CheckpointInventory) -> bool:
    """Whether a file is a checkpoint, a part of one, or a list that one is found by."""
    is_list = name == layout.CATALOGUE or name.startswith(layout.LISTINGS)
    return is_list or inventory.owner_of(name) is not None


def _is_large(name: str, version: Version) -> bool:
    return version[0] > _LARGE_BYTES and not layout.is_history(name)


def _rank(name: str) -> int:
    """Logs go first, and the files that say how far the run has got go last."""
    return 2 if layout.is_identity(name) else 0 if layout.grows(name) else 1
