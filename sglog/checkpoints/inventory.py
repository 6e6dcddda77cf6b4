"""All the checkpoints of a run: finding one by name, and which of them have been superseded."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from pathlib import Path

from sglog.checkpoints import sharded, trainer_checkpoints
from sglog.checkpoints.model import (
    BaseCheckpoint,
    FileCheckpoint,
    FolderCheckpoint,
    ShardedCheckpoint,
    TrainerCheckpoint,
    last_file_of,
)
from sglog.checkpoints.retention import Retention
from sglog.format import Index, layout


class CheckpointInventory:
    """The checkpoints in the records, the listings and the catalogue. Make one for each task.

    The writer may add to `index` meanwhile. Single files are looked up there at each question, and
    the other forms are as they were when the inventory was made.
    """

    def __init__(self, folder: Path, index: Index) -> None:
        self._folder, self._index = folder, index
        # Before the catalogue, which lists a trainer's checkpoint before the index does.
        self.added = frozenset(dict(index.files))
        """The added files and folders. `owner_of` knows each trainer's checkpoint among them."""
        self._trainers = {
            name: TrainerCheckpoint(folder, name, entry)
            for name, entry in trainer_checkpoints.read(folder).items()
        }
        self._sharded = self._find_sharded()
        self._folders = {
            name: FolderCheckpoint(folder, name, added)
            for name, added in dict(index.folders).items()
            if name not in self._sharded
        }
        known = [*self._sharded.values(), *self._folders.values(), *self._trainers.values()]
        self._by_last_file = {item.last_file: item for item in known}

    def _find_sharded(self) -> dict[str, ShardedCheckpoint]:
        """A save is listed in the run folder before it is recorded, so both are searched."""
        found, recorded = {}, dict(self._index.checkpoints)
        names = [name for name, meta in recorded.items() if meta.get("sharded")]
        for name in dict.fromkeys([*names, *sharded.local_names(self._folder)]):
            save, meta = sharded.current_save(self._folder, name), recorded.get(name)
            was_added = name in self._index.folders
            if save or (meta and not was_added):
                found[name] = ShardedCheckpoint(self._folder, name, save, meta, was_added)
        return found

    def listed(self) -> list[BaseCheckpoint]:
        """Return those that may be caught halfway, with the newest of a form ahead of the rest.

        These are the sharded ones in the run folder, the trainers', and the added folders.
        """
        local = (item for item in self._sharded.values() if item.save)
        newest_first = sorted(local, key=lambda item: -(item.recorded_save_ns() or 0))
        return [*newest_first, *self._trainers.values(), *self._folders.values()]

    def sharded_files(self) -> list[str]:
        """Return the files and listings of the sharded checkpoints that are whole."""
        return [file for item in self._sharded.values() for file in item.files_to_send()]

    def owner_of(self, file: str) -> BaseCheckpoint | None:
        """Return the checkpoint that a file of the run folder is, is part of, or is listing of."""
        if checkpoint := self._by_last_file.get(file):
            return checkpoint
        for known in (self._sharded, self._trainers, self._folders):
            if known and (name := layout.containing(file, known)):
                return known[name]
        if name := sharded.name_of_checkpoint(self._folder, file):  # removed, or saved just now
            return ShardedCheckpoint(self._folder, name)
        return self._file(file) if layout.is_checkpoint(file) else None

    def candidates(self, name: str) -> Iterator[BaseCheckpoint]:
        """Yield what a user can mean by a tag, or by a name in the run folder, the likeliest first.

        The records need not know it: it was never added, or they were not uploaded.
        """
        if checkpoint := (
            self._sharded.get(name) or self._trainers.get(name) or self._folders.get(name)
        ):
            yield checkpoint
        elif name in self._index.files or name == layout.CATALOGUE:
            yield self._file(name)
        else:
            yield from self._saves_of(name)
            if not (layout.is_checkpoint(name) or ".." in name or Path(name).anchor):
                if not layout.is_reserved(name):
                    yield self._file(name)
                yield FolderCheckpoint(self._folder, name)

    def _saves_of(self, tag: str) -> list[BaseCheckpoint]:
        """Return a tag's file and its sharded folder. The one that was saved last comes first."""
        file, name = self._file(layout.checkpoint_name(tag)), layout.sharded_name(tag)
        if (folder := self._sharded.get(name)) is None:
            return [file, ShardedCheckpoint(self._folder, name)]
        if file.meta is not None:
            order = [*self._index.checkpoints, name]
            if tag == file.name or order.index(name) < order.index(file.name):
                return [file, folder]
        return [folder, file]

    def _file(self, name: str) -> FileCheckpoint:
        index = self._index
        meta = index.checkpoints.get(name)
        was_removed = meta is None and name in index.numbered
        earlier = index.earlier_saves.get(name, {})
        return FileCheckpoint(self._folder, name, meta, name in index.files, was_removed, earlier)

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
                file of such a name is an earlier save, and does not count as a successor. Without
                it, the shards of a save that was replaced under its name stay.
        """
        rotated_out = self._rotated_out(stored) if catalogue_is_stored else []
        shards = _shards_by_checkpoint(stored)
        files = []
        for name in self._removed_by_retention(stored, shards, unsent or ()):
            # A listing goes first: without it, what is left is not taken for a checkpoint.
            files += [
                file for file in (last_file_of(name), *shards.get(name, ())) if file in stored
            ]
        replaced = [] if unsent is None else self._replaced_shards(stored, shards, unsent)
        return [*files, *replaced, *rotated_out]

    def _removed_by_retention(
        self, stored: Collection[str], shards: Container[str], unsent: Container[str]
    ) -> list[str]:
        """Apply retention to what the store holds, so that it is bounded while uploads lag."""
        index = self._index
        removed = [name for name in list(index.removed) if name in stored or name in shards]
        if not (removed := [name for name in removed if not self._is_local(name)]):
            return []
        # Read after `removed`, so that these have the save that caused each removal.
        saves, checkpoints = dict(index.numbered), dict(index.checkpoints)
        last_files = {name: last_file_of(name) for name in (*removed, *checkpoints)}
        whole = {name for name, file in last_files.items() if file in stored}
        numbered = (name for name, meta in checkpoints.items() if meta["numbered"])
        kept = {name for name in numbered if name in whole or self._is_local(name)}
        arrived = {name for name in kept & whole if last_files[name] not in unsent}
        good = arrived | whole.intersection(removed)
        in_store = {n: {**meta, "numbered": True} for n, meta in saves.items() if n in good}
        retention = Retention.recorded(index.retention)
        if kept and arrived == kept:  # but the successor of a best one may have been lost
            return [name for name in removed if name not in retention.best(in_store)]
        # The shards of an upload that was cut short go once a later save is there.
        order, newest = list(saves), next(reversed(in_store), None)
        overtaken = order[: order.index(newest)] if newest else []
        partial = [name for name in removed if name not in whole and name in overtaken]
        return [*partial, *retention.surplus_in_store(in_store, kept)]

    def _replaced_shards(
        self, stored: Collection[str], shards: Mapping[str, list[str]], unsent: Container[str]
    ) -> Iterator[str]:
        """Yield the files of each name's earlier saves, once all of its present save is stored."""
        for name, item in self._sharded.items():
            earlier = item.replaces(shards.get(name, ()))
            present = item.files_to_send() if earlier else []
            if present and all(file in stored and file not in unsent for file in present):
                yield from earlier

    def _is_local(self, name: str) -> bool:
        return (self._folder / name).exists()

    def _rotated_out(self, stored: Collection[str]) -> list[str]:
        """Return the stored files of the checkpoints that the trainers have deleted."""
        savers: dict[str, list[TrainerCheckpoint]] = {}
        for item in self._trainers.values():
            savers.setdefault(item.entry.saver, []).append(item)
        gone = {item.name for items in savers.values() for item in _overtaken(items, stored)}
        owners = ((file, self.owner_of(file)) for file in (stored if gone else ()))
        files = [file for file, owner in owners if owner and owner.name in gone]
        # A listing goes first: without it, what is left is not taken for a checkpoint.
        return sorted(files, key=lambda file: file not in self._by_last_file)


def _overtaken(items: list[TrainerCheckpoint], stored: Container[str]) -> list[TrainerCheckpoint]:
    """Return those of one saver's checkpoints, given newest first, that storage can do without.

    They are removed, and a later one is stored. As many stay as the saver keeps.
    """
    if not any(item.entry.removed for item in items):
        return []
    arrived = [i for i in items if i.last_file in stored and (i.entry.removed or i.was_whole)]
    missing = sum(not i.entry.removed and i.last_file not in stored and i.was_whole for i in items)
    stand_ins = [item.name for item in arrived if item.entry.removed][:missing]
    stored_until = arrived[0].entry.time if arrived else 0
    removed = (item for item in items if item.entry.removed and item.name not in stand_ins)
    return [item for item in removed if item.entry.time < stored_until]


def _shards_by_checkpoint(files: Iterable[str]) -> dict[str, list[str]]:
    """Group the files that lie in a folder named like a sharded checkpoint, by that folder."""
    shards: dict[str, list[str]] = {}
    for file in files:
        if name := sharded.folder_of(file):
            shards.setdefault(name, []).append(file)
    return shards
