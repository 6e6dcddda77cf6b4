"""Deciding which run a folder is to hold, and making room for it."""

from __future__ import annotations

from pathlib import Path

from sglog._util import atomic
from sglog.format import REMOTE_FLAGS, Manifest, SyncSettings, layout
from sglog.session import earlier_run
from sglog.session.options import Options
from sglog.storage import Store
from sglog.sync import remote_run

_SYNC_SETTINGS = ("storage_location", *REMOTE_FLAGS)


def begin_launch(options: Options, store: Store | None, new_id: str) -> tuple[Manifest, list[str]]:
    """Continue the folder's or the store's run, or else set it aside and start a new one.

    Returns the manifest, and the names of the checkpoints that other machines have stored. The
    caller holds the folder's lock.
    """
    folder = Path(options["folder"])
    atomic.remove_leftovers(folder)
    atomic.remove_leftovers(folder / layout.PRIVATE)
    manifest = earlier_run_ns = None
    stored = remote_run.restore(store, folder) if store and options["resumed"] else []
    if options["resumed"]:
        manifest = Manifest.read(folder)
    else:
        if options["tb_files_user_prompt"]:
            earlier_run.offer_to_delete_event_files(folder)
        earlier_run_ns = earlier_run.set_aside(folder)
    names = options["project_name"], options["experiment_name"]
    settings = SyncSettings.from_json({key: dict(options)[key] for key in _SYNC_SETTINGS})
    manifest = manifest or Manifest.new(new_id, *names, settings)
    if earlier_run_ns is not None:
        manifest.earlier_run_ns = earlier_run_ns
    manifest.project_name, manifest.experiment_name = names
    manifest.default_names = list(options["default_names"])
    manifest.begin_launch(options["resumed"], settings)
    return manifest, stored
