"""A run's mirrors and uploader, without a launch in front of them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sglog._util import ErrorReporter, LoggerError, log, read_option, to_bool, unknown_name_message
from sglog.backends import Backend
from sglog.checkpoints import Retention
from sglog.format import REMOTE_FLAGS, FolderLock, Manifest, Position, layout
from sglog.loggers import registry
from sglog.storage import Store, open_store, storage_location
from sglog.sync import (
    MirrorState,
    SyncManager,
    damaged_mirror_states,
    describe_set_aside,
    mirror_state_path,
    read_mirror_state,
    read_mirror_states,
)
from sglog.writer import OpenRunFolder


def send_unsynced(folder: Path, timeout: float) -> list[str]:
    """Returns what is still left, in words."""
    with _opened(folder) as local:
        unsynced = [
            f"{path} is damaged, so name its backend with --to"
            for path in damaged_mirror_states(folder)
        ]
        backends, store = _owed_backends(local, unsynced), None
        try:
            store = _store(local, local.manifest.settings.storage_location)
        except LoggerError as error:
            unsynced.append(str(error))
        return unsynced + _deliver(local, backends, store, timeout)


@dataclass(frozen=True)
class Destination:
    """A backend's key or a storage location, with the options that it is to be used with."""

    name: str
    is_store: bool
    options: Mapping[str, str]
    flags: Mapping[str, bool]

    @classmethod
    def checked(cls, name: str, given: Mapping[str, str]) -> Destination:
        flags = {key: read_option(key, to_bool, given[key]) for key in REMOTE_FLAGS if key in given}
        options = {key: value for key, value in given.items() if key not in flags}
        if any(separator in name for separator in "/\\:"):
            if options:
                raise ValueError(
                    unknown_name_message("option for storage", min(options), REMOTE_FLAGS)
                )
            return cls(storage_location(name), True, options, flags)
        if name.strip().lower() not in registry.keys():  # noqa: SIM118
            message = unknown_name_message("backend", name, registry.keys())
            raise ValueError(f"{message} For a folder, write ./{name}")
        if registry.to_backend(name, options) is None:
            raise ValueError("every run folder holds its TensorBoard files already")
        return cls(name, False, options, flags)


def send_to(folder: Path, destination: Destination, timeout: float) -> list[str]:
    """Send the whole run, and nothing to any other place. Returns what is still left."""
    with _opened(folder) as local:
        settings = local.manifest.settings
        for key, value in destination.flags.items():
            setattr(settings, key, value)  # for this once: run.json is not written again
        off = [key for key in REMOTE_FLAGS if not getattr(settings, key)]
        if kept := [key for key in off if key not in destination.flags]:
            log.warning("sglog: %s has %s off, so that is left out", folder, ", ".join(kept))
        if not destination.is_store:
            return _deliver(local, _chosen_backend(local, destination), None, timeout)
        if (store := _store(local, destination.name)) is None:
            raise ValueError(f"{folder} is in {destination.name} already")
        return _deliver(local, {}, store, timeout)


def set_aside(folder: Path) -> list[str]:
    """What the run's backends have turned down, in words."""
    return [
        line for note in read_mirror_states(folder) for line in describe_set_aside(folder, note)
    ]


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[OpenRunFolder]:
    if not (folder / layout.MANIFEST).is_file():
        raise LoggerError(f"{folder} is not a run folder: it has no {layout.MANIFEST}")
    with contextlib.ExitStack() as stack:
        lock = FolderLock(folder)
        stack.callback(lock.release)
        manifest = Manifest.read(folder)
        assert manifest is not None
        if was_killed := manifest.status == "running":  # since nobody holds the lock
            manifest.end_launch("interrupted")
        local = OpenRunFolder(
            folder, lock, manifest, ErrorReporter(), Retention(), follows_a_kill=was_killed
        )
        local.start(on_flush=lambda: None, on_upload=lambda: None).close()  # takes in the inbox
        yield local


def _deliver(
    local: OpenRunFolder, backends: dict[str, Backend], store: Store | None, timeout: float
) -> list[str]:
    sync = SyncManager(local, backends, store)
    sync.finish(local.manifest.status, timeout, insist=True)
    if store and sync.uploader and (url := sync.uploader.store.url) != store.url:
        log.warning("sglog: %s holds a later run, so this one goes to %s", store.url, url)
    return [item for item, _ in sync.unsynced()]


def _owed_backends(local: OpenRunFolder, unsynced: list[str]) -> dict[str, Backend]:
    backends = {}
    for note in read_mirror_states(local.folder):
        try:
            if not _has_everything(note, local) and (backend := registry.from_mirror_state(note)):
                backends[note.name] = _ready(backend)
        except (LoggerError, TypeError, ValueError) as error:
            unsynced.append(f"cannot send to {note.name}: {error}")
    return backends


def _chosen_backend(local: OpenRunFolder, destination: Destination) -> dict[str, Backend]:
    """A run has one copy in each backend, so one that it has been sent to is continued."""
    backend = registry.to_backend(destination.name, destination.options)
    assert backend is not None
    path = mirror_state_path(local.folder, backend.name)
    note = read_mirror_state(path)
    earlier = note.options if note else {}
    if earlier.get("mode") == "disabled":  # W&B was named, but nothing was ever sent
        note, earlier = None, {**earlier, "mode": None}
    changed = {
        key: value
        for key, value in backend.options().items()
        if key in destination.options and earlier.get(key) != value
    }
    was_sent = note is not None and note.position != Position()
    if changed and was_sent:
        raise LoggerError(
            f"{local.folder} has been sent to {backend.name} with another {', '.join(changed)}"
        )
    if any(destination.flags.values()) and was_sent:
        log.warning("sglog: the flags do not apply to what was sent to %s before", backend.name)
    if note and _has_everything(note, local):
        return {}
    backend = registry.to_backend(destination.name, {**earlier, **destination.options})
    assert backend is not None
    _ready(backend)
    if not note:
        path.unlink(missing_ok=True)
    return {backend.name: backend}


def _has_everything(note: MirrorState, local: OpenRunFolder) -> bool:
    return note.closed and note.position >= local.index.end and not note.postponed


def _ready(backend: Backend) -> Backend:
    backend.insist()
    backend.check()
    return backend


def _store(local: OpenRunFolder, location: str) -> Store | None:
    if store := open_store(location, local.manifest.experiment_name, local.folder):
        store.check()
    return store
