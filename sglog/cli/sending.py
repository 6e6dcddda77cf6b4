"""Choosing where `sglog sync` sends a run: its own destinations, or the one after `--to`."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sglog._util import LoggerError, log, read_option, to_bool, unknown_name_message
from sglog.backends import Backend
from sglog.format import REMOTE_FLAGS, Position
from sglog.loggers import registry
from sglog.storage import storage_location
from sglog.sync import (
    ClosedRun,
    ReadOnlyRunFolder,
    damaged_mirror_states,
    describe_set_aside,
    mirror_state_path,
    read_mirror_state,
    read_mirror_states,
)


def send_unsynced(folder: Path, timeout: float) -> list[str]:
    """Send what a run's own backends and storage lack. Returns a line for each that still does."""
    with ClosedRun.locked(folder, repair=True) as run:
        unsynced = [
            f"{path} is damaged, so name its backend with --to"
            for path in damaged_mirror_states(folder)
        ]
        backends, store = _unfinished_backends(run, unsynced), None
        try:
            store = run.open_store(run.settings.storage_location)
        except LoggerError as error:
            unsynced.append(str(error))
        return unsynced + run.send(backends, store, timeout)


@dataclass(frozen=True)
class Destination:
    """A backend's key or a storage location, with the options that it is to be used with."""

    name: str
    is_store: bool
    options: Mapping[str, str]
    flags: Mapping[str, bool]

    @classmethod
    def checked(cls, name: str, given: Mapping[str, str]) -> Destination:
        """Read `--to` and `--set`. Raises ValueError or TypeError before anything is sent."""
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

    @functools.cached_property
    def backend_name(self) -> str:
        """The name under which a run folder keeps this backend's position."""
        backend = registry.to_backend(self.name, self.options)
        assert backend is not None
        return backend.name


def send_to(folder: Path, destination: Destination, timeout: float) -> list[str]:
    """Send the whole run, and nothing to any other place. Returns what is still left."""
    with ClosedRun.locked(folder) as run:
        settings = run.settings
        for key, value in destination.flags.items():
            setattr(settings, key, value)  # for this once: run.json is not written again
        off = [key for key in REMOTE_FLAGS if not getattr(settings, key)]
        if kept := [key for key in off if key not in destination.flags]:
            log.warning("sglog: %s has %s off, so that is left out", folder, ", ".join(kept))
        if not destination.is_store:
            return run.send(chosen_backend(run, destination), None, timeout)
        if (store := run.open_store(destination.name)) is None:
            raise ValueError(f"{folder} is in {destination.name} already")
        return run.send({}, store, timeout)


def set_aside(folder: Path) -> list[str]:
    """Return a line for each record that one of the run's backends has refused."""
    return [
        line for state in read_mirror_states(folder) for line in describe_set_aside(folder, state)
    ]


def _unfinished_backends(run: ClosedRun, unsynced: list[str]) -> dict[str, Backend]:
    backends = {}
    for state in read_mirror_states(run.folder):
        try:
            if not run.is_all_sent(state) and (backend := registry.from_mirror_state(state)):
                backends[state.name] = ready(backend)
        except (LoggerError, TypeError, ValueError) as error:
            unsynced.append(f"cannot send to {state.name}: {error}")
    return backends


def chosen_backend(
    run: ClosedRun | ReadOnlyRunFolder, destination: Destination
) -> dict[str, Backend]:
    """Build the backend for `--to`. A run has one copy in each, so an earlier one is continued."""
    backend = registry.to_backend(destination.name, destination.options)
    assert backend is not None
    path = mirror_state_path(run.folder, backend.name)
    state = read_mirror_state(path)
    earlier = state.options if state else {}
    if earlier.get("mode") == "disabled":  # W&B was named, but nothing was ever sent
        state, earlier = None, {**earlier, "mode": None}
    changed = {
        key: value
        for key, value in backend.options().items()
        if key in destination.options and earlier.get(key) != value
    }
    was_sent = state is not None and state.position != Position()
    if changed and was_sent:
        raise LoggerError(
            f"{run.folder} has been sent to {backend.name} with another {', '.join(changed)}"
        )
    if any(destination.flags.values()) and was_sent:
        log.warning("sglog: the flags do not apply to what was sent to %s before", backend.name)
    if state and run.is_all_sent(state):
        return {}
    backend = registry.to_backend(destination.name, {**earlier, **destination.options})
    assert backend is not None
    ready(backend)
    if not state:
        path.unlink(missing_ok=True)
    return {backend.name: backend}


def ready(backend: Backend) -> Backend:
    """Have a backend send even where its settings say offline, and check those."""
    backend.insist()
    backend.check()
    return backend
