"""Deciding which run a folder is to hold, and making room for it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from sglog._util import ErrorReporter, NoAnswerError, atomic, call_within
from sglog.format import REMOTE_FLAGS, Manifest, SyncSettings, layout
from sglog.session import earlier_run
from sglog.session.options import Options
from sglog.storage import Store
from sglog.sync import ANSWER_SECONDS, Restored, restore

_SYNC_SETTINGS = ("storage_location", *REMOTE_FLAGS)


class StorageProbe:
    """Asks storage what a launch needs to know, but does not let a silent one hold it up."""

    def __init__(self, store: Store | None, reporter: ErrorReporter) -> None:
        """Raises LoggerError if the store can never be used as it is set up."""
        self._store, self._reporter = store, reporter
        self.is_silent = False
        if store is not None:
            with self._tolerating_silence(store):
                call_within(ANSWER_SECONDS, store.check)

    def restore(self, folder: Path) -> Restored | None:
        """Bring the folder up to the stored run. Only one without a run waits for the answer."""
        if self._store and not (self.is_silent and (folder / layout.MANIFEST).is_file()):
            with self._tolerating_silence(self._store):
                return restore(self._store, folder, lambda: earlier_run.move_aside_whole(folder))
        return None

    @contextlib.contextmanager
    def _tolerating_silence(self, store: Store) -> Iterator[None]:
        try:
            yield
        except NoAnswerError as error:
            self.is_silent = True
            message = f"{store.url} gave {error}. Training goes on, and sglog keeps trying."
            self._reporter.fail(store.url, message, error)


def begin_launch(
    options: Options, storage: StorageProbe, new_id: str
) -> tuple[Manifest, Restored | None]:
    """Continue the folder's or the store's run, or else set it aside and start a new one.

    Returns the manifest, and what is still only in storage. The caller holds the folder's lock.
    """
    folder = Path(options["folder"])
    atomic.remove_leftovers(folder)
    atomic.remove_leftovers(folder / layout.PRIVATE)
    manifest = earlier_run_ns = restored = None
    if options["resumed"]:
        restored = storage.restore(folder)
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
    return manifest, restored
