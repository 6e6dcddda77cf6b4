"""What a run still owes to its backends and its storage, by its own notes and with no network."""

from __future__ import annotations

from pathlib import Path

from sglog._util import DAMAGE_ERRORS, LoggerError, describe_error, log
from sglog.format import Index, Manifest, journal, layout
from sglog.storage import open_store
from sglog.sync.ledger import Ledger
from sglog.sync.mirror_state import damaged_mirror_states, read_mirror_states
from sglog.sync.rotation import Rotation
from sglog.sync.selection import Selection


def unsynced(folder: Path) -> dict[str, str | None] | None:
    """In words, by destination, with None for one that has it all. None if nothing can tell."""
    # The notes stay on the machine that logs: a copy in storage has no index and no lock.
    if not ((folder / layout.LOCK).exists() or (folder / layout.INDEX).exists()):
        return None
    try:
        return _backend_debts(folder) | _storage_debt(folder)
    except (LoggerError, OSError, *DAMAGE_ERRORS) as error:
        message = "sglog: %s: cannot tell what is synced from its %s and %s/ (%s)"
        log.warning(message, folder, layout.MANIFEST, layout.PRIVATE, describe_error(error))
        return None


def _backend_debts(folder: Path) -> dict[str, str | None]:
    if damaged_mirror_states(folder):  # else the run would seem to owe that backend nothing
        raise ValueError(f"a note in {layout.MIRRORS} is damaged")
    debts = {}
    for note in read_mirror_states(folder):
        count = journal.count(folder, note.position)
        ending = None if note.closed else "the end of the run"
        debts[note.name] = _counted(count, "record") if count else ending
    return debts


def _storage_debt(folder: Path) -> dict[str, str | None]:
    manifest = Manifest.read(folder)
    if manifest is None or (url := _storage_url(folder, manifest)) is None:
        return {}
    sent = Ledger(folder, url).versions
    if not sent:  # a late sync goes under previous/ if a later run has taken the name
        sent = Ledger(folder, f"{url}/{layout.PREVIOUS}/{manifest.label}").versions
    selection = Selection(folder, manifest, Index.load(folder))
    files = selection.files(everything=True, rotation=Rotation(folder), afresh=True)
    names = [name for name, version in files.items() if sent.get(name) != version]
    listed = ", ".join(names[:4]) + (", ..." if len(names) > 4 else "")
    return {url: f"{_counted(len(names), 'file')} ({listed})" if names else None}


def _storage_url(folder: Path, manifest: Manifest) -> str | None:
    location, name = manifest.settings.storage_location, manifest.experiment_name
    if location.startswith("s3://"):  # making a client would look for credentials
        return f"{location}/{name}"
    store = open_store(location, name, folder)
    return store.url if store else None


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
