"""Deciding which run a folder is to hold, and making room for it."""

from __future__ import annotations

from sglog._util import atomic
from sglog.format import Manifest, layout
from sglog.session import earlier_run
from sglog.session.options import Options
from sglog.storage import Store
from sglog.sync import remote_run


def begin_launch(options: Options, store: Store | None, new_id: str) -> tuple[Manifest, list[str]]:
    """The run, and the checkpoints that it saved elsewhere. The caller holds the folder's lock."""
    folder = options.folder
    atomic.remove_leftovers(folder)
    atomic.remove_leftovers(folder / layout.PRIVATE)
    manifest = earlier_run_ns = None
    stored = remote_run.restore(store, folder) if store and options.resumed else []
    if options.resumed:
        manifest = Manifest.read(folder)
    else:
        if options.tb_files_user_prompt:
            earlier_run.offer_to_delete_event_files(folder)
        earlier_run_ns = earlier_run.set_aside(folder)
    names, settings = (options.project_name, options.experiment_name), options.settings()
    manifest = manifest or Manifest.new(new_id, *names, settings)
    if earlier_run_ns is not None:
        manifest.earlier_run_ns = earlier_run_ns
    manifest.project_name, manifest.experiment_name = names
    manifest.default_names = list(options.default_names)
    manifest.begin_launch(options.resumed, settings)
    return manifest, stored
