"""What a run has not yet sent to its backends and its storage.

`close()`, `sglog sync` and `sglog ls` all get their answer here. It comes from the mirrors' saved
positions and the uploader's ledger, so it needs no network.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from sglog._util import DAMAGE_ERRORS, LoggerError, describe_error, log
from sglog.checkpoints import CheckpointInventory
from sglog.format import Index, Manifest, Position, journal, layout
from sglog.storage import Version, store_url
from sglog.sync.ledger import Ledger
from sglog.sync.mirror_state import MirrorState, damaged_mirror_states, read_mirror_states
from sglog.sync.selection import FileSelection

END_OF_RUN = "the end of the run"


def unsent_records(folder: Path, delivered: Position, end: Position, is_closed: bool) -> str | None:
    """Say what a backend lacks, such as "12 records". Returns None if it has the whole run.

    It holds the records up to `delivered`, of those up to `end`. `is_closed` says that it has also
    been told how the run ended.
    """
    if delivered < end and (count := journal.count(folder, delivered)):
        return _counted(count, "record")
    return None if is_closed and delivered >= end else END_OF_RUN


def is_all_sent(folder: Path, manifest: Manifest, end: Position, state: MirrorState) -> bool:
    """Whether a mirror's backend has the whole run, with no record left to try again."""
    lacks = unsent_records(folder, state.position, end, state.has_end_of(manifest))
    return lacks is None and not state.retry_queue


def unsent_files(files: Mapping[str, Version], sent: Mapping[str, Version]) -> dict[str, Version]:
    """Return those of the selected `files` that a store lacks, or has in another version."""
    return {name: version for name, version in files.items() if sent.get(name) != version}


def describe_files(names: Collection[str]) -> str | None:
    """Say how many files there are, and name the first few. Returns None for no files."""
    listed = ", ".join(list(names)[:4]) + (", ..." if len(names) > 4 else "")
    return f"{_counted(len(names), 'file')} ({listed})" if names else None


def unsendable_checkpoints(
    selection: FileSelection, inventory: CheckpointInventory, stored: Collection[str]
) -> str | None:
    """Name the checkpoints that a store lacks and cannot get, since they are no longer whole."""
    names = [
        item.name
        for item in filter(selection.wants, inventory.listed())
        if item.last_file not in stored and not item.was_whole and item.path.exists()
    ]
    return f"{', '.join(names)}, changed since it was added" if names else None


def unsynced(folder: Path) -> dict[str, str | None] | None:
    """Say what each destination of a run lacks, with None for one that has everything.

    Returns None where that cannot be told, as for a run's copy in storage.
    """
    # The positions and the ledger stay on the machine that logs, as the index and the lock do.
    if not ((folder / layout.LOCK).exists() or (folder / layout.INDEX).exists()):
        return None
    try:
        index = functools.cache(lambda: Index.load(folder))  # most runs have no destination
        return _backends_lack(folder, index) | _storage_lacks(folder, index)
    except (LoggerError, OSError, *DAMAGE_ERRORS) as error:
        message = "sglog: %s: cannot tell what is synced from its %s and %s/ (%s)"
        log.warning(message, folder, layout.MANIFEST, layout.PRIVATE, describe_error(error))
        return None


def _backends_lack(folder: Path, index: Callable[[], Index]) -> dict[str, str | None]:
    if damaged_mirror_states(folder):  # else that backend would seem to lack nothing
        raise ValueError(f"a note in {layout.MIRRORS} is damaged")
    manifest = Manifest.read(folder)
    return {
        state.name: unsent_records(
            folder,
            state.position,
            index().end,
            state.has_end_of(manifest) if manifest else state.closed,
        )
        for state in read_mirror_states(folder)
    }


def _storage_lacks(folder: Path, index: Callable[[], Index]) -> dict[str, str | None]:
    manifest = Manifest.read(folder)
    if manifest is None or (url := _storage_url(folder, manifest)) is None:
        return {}
    return {url: store_lacks(folder, manifest, index(), ledger_of(folder, manifest, url))}


def ledger_of(folder: Path, manifest: Manifest, url: str) -> Ledger:
    """Return a store's ledger. A late sync goes under previous/ if a later run has the name."""
    late = Ledger(folder, f"{url}/{layout.PREVIOUS}/{manifest.label}")
    return late if late.versions else Ledger(folder, url)


def store_lacks(folder: Path, manifest: Manifest, index: Index, ledger: Ledger) -> str | None:
    """Name the files that the ledger's store lacks, or return None."""
    files = FileSelection(folder, manifest, index).files(CheckpointInventory(folder, index))
    return describe_files(unsent_files(files, ledger.versions))


def _storage_url(folder: Path, manifest: Manifest) -> str | None:
    location, name = manifest.settings.storage_location, manifest.experiment_name
    return store_url(location, name, folder)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
