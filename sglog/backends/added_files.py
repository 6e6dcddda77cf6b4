"""Chooses the files that a backend sends for a "file" or "checkpoint" record."""

from __future__ import annotations

from pathlib import Path

from sglog._util import safe_join
from sglog.backends.base import RunInfo
from sglog.checkpoints import fingerprint, folders, trainer_checkpoints
from sglog.format import Record, as_added, layout


def added_files(record: Record, folder: Path) -> list[str]:
    """Return the files to send for a "file" record, as paths within the run folder.

    The listings that a download checks them against come last. The list is empty while the files
    are half-written, since a later record tells of them again.
    """
    name, path = record.tag, safe_join(folder, record.tag)
    names = layout.file_names(folder, path)
    if "checkpoint" in record.meta:
        entry = trainer_checkpoints.read(folder).get(name)
        if entry is None or entry.removed or not entry.is_whole_at(path):
            return []
        if trainer_checkpoints.write_listing(folder, name, entry):
            names.append(folders.listing_name(name))
        names.append(layout.CATALOGUE)
    elif added := as_added(record):
        if folders.is_being_rewritten(path, added):
            return []
        if folders.write_listing(folder, name, added):
            names.append(folders.listing_name(name))
    return names


def is_last_save(record: Record, run: RunInfo) -> bool:
    """Return whether the file is still the save that an earlier launch's record tells of."""
    is_last = run.checkpoints.get(record.tag) == record.meta
    return is_last and fingerprint.is_save(run.folder / record.tag, record.meta)
