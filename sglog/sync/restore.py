"""Bringing a run folder that is empty, stale or damaged up to its copy in storage.

Only what a launch needs in order to start is fetched here: the run's identity, records and text
logs. Old media and event files follow in the background, and checkpoints on request.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sglog._util import (
    LoggerError,
    NoAnswerError,
    atomic,
    call_within,
    describe_error,
    log,
    safe_join,
)
from sglog.checkpoints import is_part_of_a_save
from sglog.format import (
    DamagedManifestError,
    Manifest,
    layout,
    merge_logs,
    move_into,
    new_previous_folder,
)
from sglog.storage import Store, in_parallel
from sglog.sync import staleness
from sglog.sync.deferred_files import DeferredFiles
from sglog.sync.ledger import Ledger
from sglog.sync.progress_bar import ProgressBar
from sglog.sync.replacement import is_broken_json, is_sound_media
from sglog.sync.run_store import RunStore

ANSWER_SECONDS = 3.0
"""How long a launch that can do without storage waits for it to answer at all."""
_ANSWER_SECONDS_WITHOUT_A_RUN = 60.0


@dataclass
class Restored:
    """What a restore has left in storage."""

    checkpoints: list[str]
    deferred: DeferredFiles


def restore(
    store: Store, folder: Path, set_aside: Callable[[], None] | None = None
) -> Restored | None:
    """Fetch and repair what `folder` needs to go on with the stored run, if that is its own.

    A resume passes `set_aside`, which empties the folder if a later run has taken its name. Without
    it, a folder whose run went on elsewhere is only repaired. The caller holds the folder's lock.

    Raises:
        LoggerError: The folder holds no run, and storage cannot be read to tell if there is one.
        NoAnswerError: The folder holds a run, and storage is silent.
    """
    local, damage = None, None
    try:
        local = Manifest.read(folder)
    except DamagedManifestError as error:
        damage = error
    if local is None and damage is None and _holds_another_loggers_run(folder):
        return None  # the run in the folder comes first, and the stored one is not that run
    try:
        seconds = ANSWER_SECONDS if local else _ANSWER_SECONDS_WITHOUT_A_RUN
        data = call_within(seconds, lambda: store.read(layout.MANIFEST))
        remote = None if data is None else Manifest.parse(data, f"{store.url}/{layout.MANIFEST}")
        if set_aside and local and remote and staleness.is_later_run(remote, local):
            log.warning(
                "sglog: %s holds a later run than %s, and that is resumed", store.url, folder
            )
            set_aside()
            local = None
        if remote is None or (local and local.id != remote.id):
            return None
        restorer = _Restorer(RunStore(store, remote.id), folder)
        if damage and not restorer.shares_records():
            return None
        if local and remote.launches_unknown_to(local) and not set_aside:
            restorer.limit_to_own_files()
            return restorer.restore(is_stale=False)
        is_stale = local is None or restorer.is_stale(local, remote)
        if local and is_stale:
            restorer.contest(has_diverged=bool(local.launches_unknown_to(remote)))
        restored = restorer.restore(is_stale)
        if damage:
            restorer.keep_damaged(layout.MANIFEST)
        if is_stale:  # last: until it is there, the next launch starts the restore again
            staleness.merge_launches(local, remote).write(folder)
        return restored
    except Exception as error:
        if local and not isinstance(error, NoAnswerError):
            return None  # the run in the folder comes first, and the uploader reports an outage
        if local or isinstance(error, LoggerError):
            raise
        raise damage or LoggerError(
            f"resumed=True, but {folder} holds no run and {store.url} cannot be read to tell "
            f"whether there is one ({describe_error(error)})"
        ) from error


def _holds_another_loggers_run(folder: Path) -> bool:
    names = os.listdir(folder)
    return any(map(layout.is_checkpoint, names)) and any(map(layout.is_foreign_event_file, names))


class _Restorer:
    """Compares one folder with its run's stored files, and fetches what is better there."""

    def __init__(self, store: RunStore, folder: Path) -> None:
        self._store, self._folder = store, folder
        self._sizes = {name: file.size for name, file in store.files().items()}
        self._ledger = Ledger(folder, store.url)
        self._aside = new_previous_folder(folder)

    def shares_records(self) -> bool:
        """Whether the folder's records, if it has any, are of the stored run."""
        segments = set(filter(layout.SEGMENT.fullmatch, os.listdir(self._folder)))
        return not segments or not segments.isdisjoint(self._sizes)

    def is_stale(self, local: Manifest, remote: Manifest) -> bool:
        return staleness.is_stale(self._folder, local, remote, self._sizes, self._ledger)

    def contest(self, has_diverged: bool) -> None:
        """Keep this stale folder's files from passing for later than the stored ones."""
        staleness.contest(self._ledger, self._sizes, has_diverged)
        if self._has_lost_its_times():
            sent = self._ledger.versions.keys() & self._sizes.keys()
            in_parallel(
                self._put_back_time, [name for name in sent if not layout.is_reserved(name)]
            )

    def _has_lost_its_times(self) -> bool:
        """Whether the folder was copied as by `cp -r`: a log has a new time, but has not grown."""
        return any(
            name in self._ledger.unsent and (self._folder / name).stat().st_size == size
            for name, (size, _) in self._ledger.versions.items()
            if layout.grows(name)
        )

    def _put_back_time(self, name: str) -> None:
        """Give a file the time that it was sent with, if storage has had a later one since."""
        path, (size, sent_ns) = self._folder / name, self._ledger.versions[name]
        is_as_sent = path.is_file() and path.stat().st_size == size
        if is_as_sent and (self._store.saved_ns(name) or 0) > sent_ns:
            atomic.set_mtime(path, sent_ns)

    def limit_to_own_files(self) -> None:
        """Leave out whatever another launch has written, or may have rewritten."""
        self._sizes = {
            name: size
            for name, size in self._sizes.items()
            if (layout.is_media(name) or not layout.is_shared_by_launches(name))
            and (self._folder / name).exists()
        }

    def restore(self, is_stale: bool) -> Restored:
        """With `is_stale`, the files that a launch rewrites are also taken from storage."""
        history = {name for name in self._sizes if layout.is_history(name)} - {layout.MANIFEST}
        absent = {name for name in history if not safe_join(self._folder, name).exists()}
        deferred = {name for name in absent if layout.is_media(name) or layout.is_event_file(name)}
        logs = [name for name in history - absent if layout.grows(name) and self._may_lack(name)]
        rewritten = (name for name in history - absent if layout.is_rewritten(name))
        whole = [*(absent - deferred), *(n for n in rewritten if is_stale or self._is_damaged(n))]
        # Now, and not in the background: a backend that is behind must not be sent these.
        damaged = [n for n in history - absent if layout.is_media(n) and self._is_damaged(n)]
        whole += damaged
        total = sum(self._sizes[name] for name in (*whole, *logs))
        with ProgressBar(f"restoring from {self._store.url}", total) as self._bar:
            if any(map(layout.SEGMENT.fullmatch, whole)):
                self._forget_index()
            for name in damaged:
                self.keep_damaged(name)
            in_parallel(self._fetch, whole)
            for name in logs:
                self._merge(name)
        self._ledger.save()
        checkpoints = [name for name in self._sizes if is_part_of_a_save(name)]
        return Restored(checkpoints, DeferredFiles(self._store, self._folder, deferred))

    def _may_lack(self, name: str) -> bool:
        """Whether a stored log may hold something that the local one does not."""
        size = self._sizes[name]
        is_as_sent = self._ledger.size_of(name) == size and name not in self._ledger.unsent
        return not (is_as_sent or self._ledger.extends_stored(name, size))

    def _is_damaged(self, name: str) -> bool:
        if layout.is_media(name):
            is_changed = name in self._ledger.unsent
            return is_changed and not is_sound_media(self._folder, name, self._sizes[name])
        return is_broken_json(self._folder, name)

    def _fetch(self, name: str) -> None:
        self._store.download(name, self._folder / name, on_bytes=self._bar.add)
        self._ledger.mark_fetched(name)

    def _merge(self, name: str) -> None:
        local, stored = (self._folder / name).read_bytes(), self._store.read(name) or b""
        self._bar.add(len(stored))
        if (merged := merge_logs(name, stored, local)) != local:
            self._forget_index()
            if not merged.startswith(local):
                self.keep_damaged(name)
            with atomic.replacing(self._folder / name) as file:
                file.write(merged)
        if merged == stored:
            self._ledger.mark_fetched(name)

    def _forget_index(self) -> None:
        (self._folder / layout.INDEX).unlink(missing_ok=True)

    def keep_damaged(self, name: str) -> None:
        """Move a file that is about to be repaired under previous/."""
        move_into(self._folder, name, self._aside)
        message = "sglog: %s is repaired from %s. What it held is in %s"
        log.warning(message, self._folder / name, self._store.url, self._aside)
