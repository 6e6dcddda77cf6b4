"""Which files of a run folder belong in remote storage."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from sglog._util import atomic
from sglog.checkpoints import folders
from sglog.format import Index, Manifest, layout
from sglog.storage import Version, version_of
from sglog.sync.rotation import Rotation


class Selection:
    def __init__(self, folder: Path, manifest: Manifest, index: Index) -> None:
        self._folder = folder
        self._index = index
        self._settings = manifest.settings
        self._earlier_run_ns = manifest.earlier_run_ns
        # A run has any number of media files, and they never change: look for them only once.
        self._unsettled_media: set[str] = set()
        self._has_found_media = False

    @property
    def takes_checkpoints(self) -> bool:
        return self._settings.save_checkpoints_remote

    def note_media(self, name: str) -> None:
        if self._settings.save_logs_remote:
            self._unsettled_media.add(name)

    def settle(self, stored: Iterable[str]) -> None:
        self._unsettled_media.difference_update(stored)

    def files(self, everything: bool, rotation: Rotation, afresh: bool) -> dict[str, Version]:
        """The files in the order to send them. Unless `everything`, only what cannot wait."""
        if everything:
            names = {*self._walk(afresh or not self._has_found_media), layout.CATALOGUE}
            self._has_found_media = True
            names.update(self._unsettled_media.copy())
            for added in list(self._index.files):
                names.update(layout.file_names(self._folder, self._folder / added))
            names.update(layout.file_names(self._folder, self._folder / layout.LISTINGS))
            for name in self.withheld_folders():
                names.difference_update(layout.file_names(self._folder, self._folder / name))
                names.discard(folders.listing_name(name))
        else:
            names = {name for name in os.listdir(self._folder) if _is_urgent(name)}
        names.update(layout.file_names(self._folder, self._folder / layout.MIRRORS))
        versions = {}
        for name in sorted(names, key=_order):
            with contextlib.suppress(FileNotFoundError):
                status = (self._folder / name).stat()
                if stat.S_ISREG(status.st_mode) and self._is_selected(
                    name, status.st_mtime_ns, rotation
                ):
                    versions[name] = version_of(status)
        return versions

    def _is_selected(self, name: str, changed_ns: int, rotation: Rotation) -> bool:
        if atomic.TEMPORARY_PREFIX in name:
            return False
        if checkpoint := rotation.checkpoint_of(name):
            return self.takes_checkpoints and not rotation.is_withheld(checkpoint)
        return self._is_wanted(name, changed_ns)

    def withheld_folders(self) -> list[str]:
        added = dict(self._index.folders).items()
        return [n for n, item in added if folders.is_being_rewritten(self._folder / n, item)]

    def write_listings(self, on_progress: Callable[[], None]) -> None:
        for name, as_added in dict(self._index.folders).items():
            with contextlib.suppress(OSError):  # it is being changed, or the disk is full
                folders.write_listing(self._folder, name, as_added, on_progress)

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
                    self.note_media(name)
            yield from names

    def _is_wanted(self, name: str, changed_ns: int) -> bool:
        if layout.is_identity(name) or name.startswith(layout.LISTINGS) or self._was_added(name):
            return True
        is_own = layout.is_history(name) or name in self._index.checkpoints
        if not is_own and changed_ns <= self._earlier_run_ns:
            return False
        if layout.is_checkpoint(name):
            return self.takes_checkpoints
        if layout.is_named_like_a_trainers(name) and not self.takes_checkpoints:
            return False
        if layout.is_event_file(name):
            return self._settings.save_tensorboard_remote
        return self._settings.save_logs_remote

    def _was_added(self, name: str) -> bool:
        return layout.containing(name, self._index.files) is not None


def _is_media_folder(path: Path) -> bool:
    return bool(layout.MEDIA_FOLDER.fullmatch(path.as_posix()))


def _is_urgent(name: str) -> bool:
    return name[0] != "." and (layout.is_checkpoint(name) or layout.is_identity(name))


def _order(name: str) -> tuple[bool, bool, bool, bool, str]:
    """Checkpoints first, files before the records and listings that name them, run.json last."""
    is_log = layout.is_log(name) or layout.is_event_file(name) or name.startswith(layout.LISTINGS)
    return name == layout.MANIFEST, layout.is_identity(name), is_log, not _is_urgent(name), name
