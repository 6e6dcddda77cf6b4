"""Copying a parent's checkpoints and added files, each with the record that tells of it."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from sglog._util import LoggerError, MissingFileError, atomic, log, write_json
from sglog.checkpoints import (
    Entry,
    TrainerCheckpoint,
    fingerprint,
    folders,
    integrity,
    sharded,
    trainer_checkpoints,
)
from sglog.forking.lineage import ForkPoint
from sglog.format import Record, is_save, layout
from sglog.reading import Checkpoint
from sglog.reading.source import Source


class DamagedCheckpointError(LoggerError):
    """A checkpoint was damaged, or a live run replaced or removed it during the copy."""


class InheritedFiles:
    """The checkpoints and added files that have been copied from `source` to `folder`."""

    def __init__(self, source: Source, folder: Path) -> None:
        self._source, self._folder = source, folder
        self._catalogue: trainer_checkpoints.Catalogue = {}
        self.times: dict[str, float | None] = {}
        """Each one's name, and when it was saved if that is known without its record."""

    def copy_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Copy a checkpoint in any of its forms, and read all of the copy to check it.

        Raises `DamagedCheckpointError`, and leaves nothing behind, if the copy is not whole.
        """
        name, saved = checkpoint.name, checkpoint.time
        try:
            if entry := self._trainers_entry(name):
                damage = self._copy_trainers(name, entry)
            elif layout.is_checkpoint(name):
                damage = integrity.find_damage(self._source.download(name, self._folder))
            else:
                damage = self._copy_sharded(name)
        except FileNotFoundError:
            damage = "it was replaced or removed during the copy"
        if damage:
            trainer_checkpoints.release(self._folder, name)
            raise DamagedCheckpointError(f"{self._source.url_of(name)} cannot be used: {damage}")
        self.times[name] = saved

    def copy_added(self, name: str) -> None:
        """Copy a file or folder of `add_file`. Raises FileNotFoundError if the source lacks it."""
        self._source.download(name, self._folder)
        self.times[name] = None

    def _trainers_entry(self, name: str) -> Entry | None:
        try:
            fields = json.loads(self._source.read(layout.CATALOGUE)).get(name)
        except MissingFileError:
            return None
        return Entry.from_json(fields) if fields else None

    def _copy_trainers(self, name: str, entry: Entry) -> str | None:
        path = self._source.download(name, self._folder)
        for file in layout.file_names(self._folder, path):
            atomic.set_mtime(self._folder / file, folders.to_ns(entry.time))
        copy = TrainerCheckpoint(self._folder, name, entry)
        if damage := copy.is_damaged() if copy.is_whole() else "it changed during the copy":
            return damage
        # With the parent's path as its source, a trainer would follow the parent's checkpoint.
        self._catalogue[name] = dataclasses.replace(entry, source=None)
        trainer_checkpoints.write(self._folder, self._catalogue)
        return None

    def _copy_sharded(self, name: str) -> str | None:
        listing, path = folders.listing_name(name), self._folder / name
        if (save := sharded.parse_listing(self._source.read(listing))) is None:
            return "its listing is damaged"
        # The next save may have replaced `.metadata` already.
        own = [f"{name}/{file}" for file in save.files if file != sharded.METADATA]
        if missing := self._source.download_files(own, self._folder):
            raise FileNotFoundError(*missing)
        atomic.copy(path / save.metadata_copy, path / sharded.METADATA)
        for file in save.files:
            atomic.set_mtime(path / file, save.saved_ns)
        write_json(self._folder / listing, vars(save) | {"earlier": []}, indent=None)
        return sharded.find_damage(path, save, read_all=True)

    def record_of(self, name: str, records: Sequence[Record]) -> Record | None:
        """Return the last of a name's records that tells of the copied contents, made to fit here.

        There is none if the checkpoint reached storage ahead of its record, or the user saved it.
        """
        path = self._folder / name
        save = sharded.current_save(self._folder, name)
        found = fingerprint.describe(path) if path.is_file() else {}
        for record in reversed(records):
            meta = {key: value for key, value in record.meta.items() if key != "version"}
            if record.kind == "removal":
                continue
            if is_save(record.kind, meta):
                if meta["digest"] != (save.id if save else found.get("digest")):
                    continue
                if not save:
                    atomic.set_mtime(path, meta["mtime_ns"])
            if "state" in meta:
                meta["state"] = folders.state(path)
            if name in self._catalogue:
                meta.pop("source", None)
            return dataclasses.replace(record, path=path, meta=meta)
        return None

    def fork_point(self, name: str, record: Record | None) -> ForkPoint:
        """Return when and where in training a copied checkpoint was saved, given its record."""
        if save := sharded.current_save(self._folder, name):
            return ForkPoint(save.time + 0.001, save.axis, save.step)  # it was cut to milliseconds
        if record and is_save(record.kind, record.meta):
            return ForkPoint(record.time, record.axis, record.step)
        if name in self._catalogue:
            return ForkPoint(self._catalogue[name].time)
        if record:
            return ForkPoint(record.time)
        if (saved := self.times[name]) is None:
            raise ValueError(f"{name!r} is neither a checkpoint nor an added file of that run")
        url = self._source.url_of(name)
        log.warning("sglog: no record tells of %s, so the history ends at the file's time", url)
        return ForkPoint(saved)
