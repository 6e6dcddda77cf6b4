"""Uploading a trainer's checkpoints while it deletes the older ones."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from sglog.run import folders, layout
from sglog.run.index import Index
from sglog.storage.frozen_file import FileChangedError, FrozenFile


class Rotation:
    """The trainer's checkpoints as they stand at the start of a round of uploads."""

    def __init__(self, folder: Path, index: Index) -> None:
        self._folder = folder
        self._known = known = dict(index.trainer_checkpoints)
        self._listings = {folders.listing_name(name): name for name in known}
        self._kept = [name for name in reversed(known) if not known[name]["removed"]]
        self._intact = list(filter(self._is_intact, self._kept))

    def _is_intact(self, checkpoint: str) -> bool:
        return bool(folders.state(self._folder / checkpoint) == self._known[checkpoint]["state"])

    def checkpoint_of(self, name: str) -> str | None:
        if not self._known:
            return None
        return self._listings.get(name) or layout.containing(name, self._known)

    def is_withheld(self, checkpoint: str) -> bool:
        """Whether it is being rewritten or deleted."""
        return checkpoint not in self._intact

    def groups(self, names: Iterable[str]) -> dict[str, list[str]]:
        """The files among `names` of each checkpoint: the newest first, and its listing last."""
        groups: dict[str, list[str]] = {checkpoint: [] for checkpoint in self._intact}
        for name in sorted(names, key=self._listings.__contains__):
            if (checkpoint := self.checkpoint_of(name)) in groups:
                groups[checkpoint].append(name)
        return {checkpoint: files for checkpoint, files in groups.items() if files}

    @contextlib.contextmanager
    def opened(self, checkpoint: str, names: list[str]) -> Iterator[dict[str, FrozenFile]]:
        """All at once, so that an upload that has begun ends whole even if the trainer deletes."""
        with contextlib.ExitStack() as stack:
            files = {n: stack.enter_context(FrozenFile(self._folder / n, False)) for n in names}
            if not self._is_intact(checkpoint):
                raise FileChangedError(f"{checkpoint} has changed")
            yield files

    def superseded(self, stored: Collection[str]) -> list[str]:
        """What to delete, once every group and the records that name them have been sent."""
        if not self._kept or self.is_withheld(newest := self._kept[0]):
            return []
        if (
            folders.listing_name(newest) if self._known[newest]["folder"] else newest
        ) not in stored:
            return []
        names = (n for n in stored if (c := self.checkpoint_of(n)) and self._known[c]["removed"])
        # A listing first: without it, what is left is not taken for a checkpoint.
        return sorted(names, key=self._listings.__contains__, reverse=True)
