"""All the checkpoints of a run: finding one by name, and which of them have been superseded."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterator
from pathlib import Path

from sglog.checkpoints import trainer_checkpoints
from sglog.checkpoints.model import (
    BaseCheckpoint,
    FileCheckpoint,
    FolderCheckpoint,
    TrainerCheckpoint,
)
from sglog.checkpoints.retention import Retention
from sglog.format import Index, layout


class CheckpointInventory:
    """The checkpoints that the records and the catalogue list. Make a new one for each task.

    The writer may add to `index` meanwhile. Saves of `add_checkpoint` are looked up there at each
    question, and the other forms are as they were when the inventory was made.
    """

    def __init__(self, folder: Path, index: Index) -> None:
        self._folder, self._index = folder, index
        self._trainers = {
            name: TrainerCheckpoint(folder, name, entry)
            for name, entry in trainer_checkpoints.read(folder).items()
        }
        self._folders = {
            name: FolderCheckpoint(folder, name, added)
            for name, added in dict(index.folders).items()
        }
        self._by_last_file = {item.last_file: item for item in reversed(self.listed())}

    def listed(self) -> list[BaseCheckpoint]:
        """Return those that may be caught halfway: the trainers', newest first, then folders."""
        return [*self._trainers.values(), *self._folders.values()]

    def owner_of(self, file: str) -> BaseCheckpoint | None:
        """Return the checkpoint that a file of the run folder is, is part of, or is listing of."""
        if checkpoint := self._by_last_file.get(file):
            return checkpoint
        for known in (self._trainers, self._folders):
            if known and (name := layout.containing(file, known)):
                return known[name]
        return self._file(file) if layout.is_checkpoint(file) else None

    def candidates(self, name: str) -> Iterator[BaseCheckpoint]:
        """Yield what a user can mean by a tag, or by a name in the run folder, the likeliest first.

        The records need not know it: it was never added, or they were not uploaded.
        """
        if checkpoint := self._trainers.get(name) or self._folders.get(name):
            yield checkpoint
        elif name in self._index.files or name == layout.CATALOGUE:
            yield self._file(name)
        else:
            yield self._file(layout.checkpoint_name(name))
            if not (layout.is_checkpoint(name) or ".." in name or Path(name).anchor):
                if not layout.is_reserved(name):
                    yield self._file(name)
                yield FolderCheckpoint(self._folder, name)

    def _file(self, name: str) -> FileCheckpoint:
        index = self._index
        return FileCheckpoint(self._folder, name, index.checkpoints.get(name), name in index.files)

    def superseded(
        self,
        stored: Collection[str],
        catalogue_is_stored: bool,
        unsent: Container[str] | None = None,
    ) -> list[str]:
        """Return the `stored` files that can be deleted, in the order to delete them.

        Args:
            stored: The names of the files in the store.
            catalogue_is_stored: A trainer's checkpoint must wait for this, or a new machine would
                look for it.
            unsent: The files whose present version the store lacks, if that is known. A stored
                file of such a name is an earlier save, and does not count as a successor.
        """
        rotated_out = self._rotated_out(stored) if catalogue_is_stored else []
        return [*self._removed_by_retention(stored, unsent or ()), *rotated_out]

    def _removed_by_retention(self, stored: Collection[str], unsent: Container[str]) -> list[str]:
        """Apply retention to what the store holds, so that it is bounded while uploads lag."""
        index = self._index
        removed = [n for n in list(index.removed) if n in stored and not self._is_local(n)]
        if not removed:
            return []
        # Read after `removed`, so that these have the save that caused each removal.
        saves, checkpoints = dict(index.numbered), dict(index.checkpoints)
        numbered = (name for name, meta in checkpoints.items() if meta["numbered"])
        kept = {name for name in numbered if name in stored or self._is_local(name)}
        arrived = {name for name in kept if name in stored and name not in unsent}
        if kept and arrived == kept:
            return removed
        good = {*arrived, *removed}
        in_store = {n: {**meta, "numbered": True} for n, meta in saves.items() if n in good}
        return Retention.recorded(index.retention).surplus_in_store(in_store, kept)

    def _is_local(self, name: str) -> bool:
        return (self._folder / name).exists()

    def _rotated_out(self, stored: Collection[str]) -> list[str]:
        """A successor is any later checkpoint of the same saver."""
        stored_until: dict[str, float] = {}
        for item in reversed(self._trainers.values()):
            if item.last_file in stored and item.was_whole:
                stored_until[item.entry.saver] = item.entry.time
        gone = {
            name
            for name, item in self._trainers.items()
            if item.entry.removed and item.entry.time < stored_until.get(item.entry.saver, 0)
        }
        owners = ((file, self.owner_of(file)) for file in (stored if gone else ()))
        files = [file for file, owner in owners if owner and owner.name in gone]
        # A listing goes first: without it, what is left is not taken for a checkpoint.
        return sorted(files, key=lambda file: file not in self._by_last_file)
