"""`sglog sync --follow`: where each run goes, what is printed, and the signals that end it."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sglog._util import LoggerError
from sglog.backends import Backend
from sglog.backends.webhook import url_from_variable
from sglog.cli import output, sending
from sglog.cli.death_alerts import DeathAlerts
from sglog.format import SHORTEST_SILENCE_SECONDS, Manifest, layout
from sglog.loggers import registry
from sglog.storage import Store, open_store, store_url
from sglog.sync import (
    Event,
    Follower,
    Plan,
    ReadOnlyRunFolder,
    Target,
    damaged_mirror_states,
    mirror_state_path,
    read_mirror_state,
    read_mirror_states,
)

_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_printing = threading.Lock()


def follow(
    roots: Sequence[Path], destination: sending.Destination | None, timeout: float, is_json: bool
) -> int:
    """Follow the runs under `roots` until a signal comes. Returns the exit status for that."""
    if timeout < SHORTEST_SILENCE_SECONDS:
        raise ValueError(
            f"with --follow, --timeout is how long a live job may be silent: "
            f"give at least {SHORTEST_SILENCE_SECONDS:g} seconds"
        )
    folders = [root.expanduser().absolute() for root in roots]
    for folder in folders:
        if not folder.is_dir():
            raise LoggerError(f"{folder} is not a folder. If no job has made it yet, make it first")
    targets = functools.partial(_chosen_target, destination) if destination else _own_targets
    flags = destination.flags if destination else {}
    report: Callable[[Event], None] = _print_json if is_json else _print_line
    os.environ.setdefault("WANDB_SILENT", "true")  # its client prints a screenful for each run
    with contextlib.ExitStack() as stack:
        if url := url_from_variable():
            report = stack.enter_context(DeathAlerts(url, report)).report
        follower = Follower(folders, Plan(targets, report, timeout, flags))
        with _stopping_on_signals(follower.stop) as received:
            follower.run()
    return 128 + received[0]


@contextlib.contextmanager
def _stopping_on_signals(stop: Callable[[], None]) -> Iterator[list[int]]:
    """Yield the signals so far. The first asks for a clean stop. A second Ctrl-C cuts it short."""
    received: list[int] = []

    def handle(number: int, frame: object) -> None:
        received.append(number)
        stop()
        if len(received) > 1 and number == signal.SIGINT:
            raise KeyboardInterrupt

    with contextlib.ExitStack() as stack:
        for number in (known for known in signal.Signals if known.name in _ENDING_SIGNALS):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield received


def _own_targets(folder: Path, manifest: Manifest) -> list[Target]:
    targets = [
        Target(state.name, False, functools.partial(_own_backend, state.name))
        for state in read_mirror_states(folder)
    ]
    targets += [
        Target(path.name, False, functools.partial(_refuse_damaged, path))
        for path in damaged_mirror_states(folder)
    ]
    return targets + _store_target(folder, manifest, manifest.settings.storage_location)


def _own_backend(name: str, run: ReadOnlyRunFolder) -> Backend | None:
    state = read_mirror_state(mirror_state_path(run.folder, name))  # as the job has left it
    backend = state and registry.from_mirror_state(state)
    return sending.ready(backend) if backend else None


def _refuse_damaged(path: Path, run: ReadOnlyRunFolder) -> None:
    raise LoggerError(f"{path} is damaged, so name its backend with --to")


def _chosen_target(
    destination: sending.Destination, folder: Path, manifest: Manifest
) -> list[Target]:
    if destination.is_store:
        return _store_target(folder, manifest, destination.name, is_new=True)

    def connect(run: ReadOnlyRunFolder) -> Backend | None:
        return next(iter(sending.chosen_backend(run, destination).values()), None)

    return [Target(destination.backend_name, False, connect, is_new=True)]


def _store_target(
    folder: Path, manifest: Manifest, location: str, is_new: bool = False
) -> list[Target]:
    def connect(run: ReadOnlyRunFolder) -> Store | None:
        if store := open_store(location, manifest.experiment_name, folder):
            store.check()
        return store

    # A run that was set aside has no store if its first folder was the one at `location`.
    home = folder.parents[1] if folder.parent.name == layout.PREVIOUS else folder
    url = store_url(location, manifest.experiment_name, home)
    return [Target(url, True, connect, is_new)] if url else []


def _print_line(event: Event) -> None:
    with _printing, contextlib.suppress(OSError):  # the terminal or the pipe may have gone
        if event.kind in ("died", "problem"):
            output.print_error(f"{event.folder}: {event.message}")
        else:
            print(output.printable(f"{event.folder}: {event.message}"), flush=True)


def _print_json(event: Event) -> None:
    line = {
        "run": str(event.folder),
        "event": event.kind,
        "destination": event.destination,
        "message": event.message,
    }
    with _printing, contextlib.suppress(OSError):
        print(json.dumps(line), flush=True)
