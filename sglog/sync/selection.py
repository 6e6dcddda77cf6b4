"""Which files of a run folder belong in remote storage, and in which order they go."""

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
        """Learn of a new media file, which `files` does not search for after its first time."""
        if self._settings.save_logs_remote:
            self._unsent_media.add(name)

    def forget_media(self, stored: Iterable[str]) -> None:
        """Stop listing the media files among `stored`."""
        self._unsent_media.difference_update(stored)

    def write_listings(
        self, inventory: CheckpointInventory, on_progress: folders.OnProgress
    ) -> None:
        """Bring the listings of the wanted folders up to date, so that `files` finds them."""
        for checkpoint in filter(self.wants, inventory.listed()):
            with contextlib.suppress(OSError):  # it is being changed, or the disk is full
                checkpoint.write_listing(on_progress)

    def files(
        self, inventory: CheckpointInventory, *, everything: bool = True, rescan: bool = True
    ) -> dict[str, Version]:
        """Return the files with their versions, in the order to send them.

        Unless `everything`, these are only the `.pth` files and what identifies the run. With
        `rescan`, the media folders are searched again.
        """
        if everything:
            names = {*self._walk(rescan or not self._has_found_media), layout.CATALOGUE}
            self._has_found_media = True
            names.update(self._unsent_media.copy())
            for added in (*list(self._index.files), layout.LISTINGS):
                names.update(layout.file_names(self._folder, self._folder / added))
        else:
            names = {name for name in os.listdir(self._folder) if _is_urgent(name)}
        names.update(layout.file_names(self._folder, self._folder / layout.MIRRORS))
        versions = {}
        for name in sorted(names, key=_order):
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
        self, name: str, status: os.stat_result, inventory: CheckpointInventory
    ) -> bool:
        if atomic.TEMPORARY_PREFIX in name:
            return False
        if checkpoint := inventory.owner_of(name):
            return self.wants(checkpoint) and checkpoint.was_whole
        was_added = layout.containing(name, self._index.files) is not None
        if was_added or layout.is_identity(name) or name.startswith(layout.LISTINGS):
            return True
        if not layout.is_history(name) and status.st_mtime_ns <= self._earlier_run_ns:
            return False
        if layout.is_named_like_a_trainers(name) and not self.takes_checkpoints:
            return False
        if layout.is_event_file(name):
            return self._settings.save_tensorboard_remote
        return self._settings.save_logs_remote


def _is_media_folder(path: Path) -> bool:
    return bool(layout.MEDIA_FOLDER.fullmatch(path.as_posix()))


def _is_urgent(name: str) -> bool:
    return name[0] != "." and (layout.is_checkpoint(name) or layout.is_identity(name))


def _order(name: str) -> tuple[bool, bool, bool, bool, str]:
    """Checkpoints first, files before the records and listings that name them, run.json last."""
    is_log = layout.is_log(name) or layout.is_event_file(name) or name.startswith(layout.LISTINGS)
    return name == layout.MANIFEST, layout.is_identity(name), is_log, not _is_urgent(name), name
