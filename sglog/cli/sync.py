"""`sglog sync`: a run's mirrors and uploader, without a launch in front of them."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path
from typing import Any

from sglog.backends.base import Backend
from sglog.backends.mirror import read_notes
from sglog.cli import output
from sglog.errors import LoggerError
from sglog.loggers import registry
from sglog.options import seconds
from sglog.records import Position
from sglog.run import layout
from sglog.run.lock import FolderLock
from sglog.run.manifest import Manifest
from sglog.run.retention import Retention
from sglog.session.delivery import Delivery
from sglog.session.local import LocalRun
from sglog.storage import open_store
from sglog.storage.store import Store
from sglog.trouble import Trouble

SUMMARY = "send what a run still owes to its backends and its storage"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run folder")
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=60.0,
        metavar="SECONDS",
        help="give up on a service after this long without progress (default: 60)",
    )


def run(given: argparse.Namespace) -> int:
    results = [_sync_and_report(folder, given) for folder in given.runs]
    if given.json:
        output.print_json(results)
    return max(2 if result["error"] else 1 if result["unsynced"] else 0 for result in results)


def _sync_and_report(folder: Path, given: argparse.Namespace) -> dict[str, Any]:
    try:
        debts = sync(folder.expanduser().absolute(), given.timeout)
    except output.EXPECTED_ERRORS as error:
        output.complain(error)
        return {"run": str(folder), "unsynced": [], "error": str(error) or type(error).__name__}
    for debt in debts:
        output.complain(f"{folder}: {debt}")
    if not debts and not given.json:
        print(output.printable(f"{folder}: everything has arrived"))
    return {"run": str(folder), "unsynced": debts, "error": None}


def sync(folder: Path, timeout: float) -> list[str]:
    """Returns what is still left, in words."""
    if not (folder / layout.MANIFEST).is_file():
        raise LoggerError(f"{folder} is not a run folder: it has no {layout.MANIFEST}")
    with contextlib.ExitStack() as stack:
        lock = FolderLock(folder)
        stack.callback(lock.release)
        manifest = Manifest.read(folder)
        assert manifest is not None
        if manifest.status == "running":  # nobody holds the lock, so it was killed
            manifest.end_launch("interrupted")
        local = LocalRun(folder, lock, manifest, Trouble(), Retention())
        local.start(on_flush=lambda: None, on_upload=lambda: None).close()  # takes in the inbox

        debts: list[str] = []
        delivery = Delivery(local, _owed_backends(local, debts), _store(local, debts))
        delivery.finish(manifest.status, timeout, insist=True)
        return debts + [debt for debt, _ in delivery.debts()]


def _owed_backends(local: LocalRun, debts: list[str]) -> dict[str, Backend]:
    backends = {}
    for note in read_notes(local.folder):
        if note.get("closed") and Position(*note["position"]) >= local.index.end:
            continue
        try:
            if backend := registry.from_note(note):
                backend.insist()
                backend.check()
                backends[note["name"]] = backend
        except (LoggerError, TypeError, ValueError) as error:
            debts.append(f"cannot send to {note['name']}: {error}")
    return backends


def _store(local: LocalRun, debts: list[str]) -> Store | None:
    location, name = local.manifest.settings["storage_location"], local.manifest.experiment_name
    try:
        if store := open_store(location, name, local.folder):
            store.check()
    except LoggerError as error:
        debts.append(str(error))
        return None
    return store
