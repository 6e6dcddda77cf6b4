"""Uploading a trainer's checkpoints while it deletes the older ones."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from sglog.checkpoints import folders, trainer_checkpoints
from sglog.format import layout
from sglog.storage import FileChangedError, FrozenFile


class Rotation:
    """The trainer's checkpoints as they stand at the start of a round of uploads."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._catalogue = catalogue = trainer_checkpoints.read(folder)
        self._listings = {folders.listing_name(name): name for name in catalogue}
        self._kept = [name for name, entry in catalogue.items() if not entry.removed]
        self._whole = list(filter(self._is_whole, self._kept))

    def _is_whole(self, checkpoint: str) -> bool:
        return self._catalogue[checkpoint].is_whole_at(self._folder / checkpoint)

    def write_listings(self, on_progress: folders.OnProgress) -> None:
        for name in self._whole:
            entry = self._catalogue[name]
            trainer_checkpoints.write_listing(self._folder, name, entry, on_progress)

    def checkpoint_of(self, name: str) -> str | None:
        if not self._catalogue:
            return None
        return self._listings.get(name) or layout.containing(name, self._catalogue)

    def is_withheld(self, checkpoint: str) -> bool:
        """Whether it is being rewritten or deleted."""
        return checkpoint not in self._whole

    def groups(self, names: Iterable[str]) -> dict[str, list[str]]:
        """The files among `names` of each checkpoint: the newest first, and its listing last."""
        groups: dict[str, list[str]] = {checkpoint: [] for checkpoint in self._whole}
        for name in sorted(names, key=self._listings.__contains__):
            if (checkpoint := self.checkpoint_of(name)) in groups:
                groups[checkpoint].append(name)
        return {checkpoint: files for checkpoint, files in groups.items() if files}

    @contextlib.contextmanager
    def opened(self, checkpoint: str, names: list[str]) -> Iterator[dict[str, FrozenFile]]:
        """All at once, so that an upload that has begun ends whole even if the trainer deletes."""
        with contextlib.ExitStack() as stack:
            files = {n: stack.enter_context(FrozenFile(self._folder / n, False)) for n in names}
            if not self._is_whole(checkpoint):
                raise FileChangedError(f"{checkpoint} has changed")
            yield files

    def _is_stored(self, checkpoint: str, stored: Collection[str]) -> bool:
        is_folder = self._catalogue[checkpoint].is_folder
        return (folders.listing_name(checkpoint) if is_folder else checkpoint) in stored

    def unsendable(self, stored: Collection[str]) -> list[str]:
        """Those that are on the disk, but not as the trainer saved them."""
        withheld = (name for name in self._kept if self.is_withheld(name))
        return [
            n for n in withheld if (self._folder / n).exists() and not self._is_stored(n, stored)
        ]

    def superseded(self, stored: Collection[str]) -> list[str]:
        """What to delete, once every group and the catalogue have been sent."""
        stored_until: dict[str, float] = {}
        for name in reversed(self._whole):
            if self._is_stored(name, stored):
                stored_until[self._catalogue[name].saver] = self._catalogue[name].time
        gone = {
            name
            for name, entry in self._catalogue.items()
            if entry.removed and entry.time < stored_until.get(entry.saver, 0)
        }
        names = [name for name in stored if self.checkpoint_of(name) in gone] if gone else []
        # A listing first: without it, what is left is not taken for a checkpoint.
        return sorted(names, key=self._listings.__contains__, reverse=True)
