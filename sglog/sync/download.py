"""Finding a checkpoint's latest copy, in the run folder, in storage or in a backend.

`download_remote_ckpt` comes here for every form of checkpoint and from every process, so that the
rules against resuming from the wrong weights exist once.
"""

from __future__ import annotations

import contextlib
import math
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from sglog._util import (
    ErrorReporter,
    LoggerError,
    MissingFileError,
    atomic,
    describe_error,
    safe_join,
)
from sglog.backends import Backend
from sglog.checkpoints import BaseCheckpoint, CheckpointInventory, LocalCopy, folders
from sglog.format import Index, Manifest, layout, move_into, new_previous_folder
from sglog.sync.uploader import Uploader


class RemoteCopy(Protocol):
    """A place that may have a copy of the run's files."""

    name: str
    knows_save_times: bool
    """If not, it cannot tell whether its copy of a single file is newer than the local one."""

    def fetch(self, name: str, target: Path, after_ns: int | None = None) -> bool:
        """Write a file to `target`. Returns False if there is none, or none saved after then."""

    def on_fetched(self, names: list[str]) -> None:
        """Learn that these files of the run folder have just come from here."""


class StoreCopy:
    """The run's copy in remote storage."""

    knows_save_times = True

    def __init__(self, uploader: Uploader) -> None:
        self.name, self._uploader = uploader.name, uploader

    def fetch(self, name: str, target: Path, after_ns: int | None = None) -> bool:
        if not self._uploader.holds_this_run():
            return False
        store, saved_ns = self._uploader.store, None
        if after_ns is not None and (saved_ns := store.saved_ns(name) or 0) <= after_ns:
            return False
        try:
            store.download(name, target)
        except FileNotFoundError:
            return False
        if saved_ns:
            atomic.set_mtime(target, saved_ns)
        return True

    def on_fetched(self, names: list[str]) -> None:
        self._uploader.mark_stored(names)


class BackendCopy:
    """The files that a backend such as W&B was sent."""

    knows_save_times = False

    def __init__(self, name: str, backend: Backend) -> None:
        self.name, self._backend = name, backend

    def fetch(self, name: str, target: Path, after_ns: int | None = None) -> bool:
        return self._backend.download(name, target)

    def on_fetched(self, names: list[str]) -> None:
        """A mirror sends by records, not by which files have changed, so it need not know."""


class Downloader:
    """Returns the local path of a checkpoint, once no remote copy is known to be newer."""

    def __init__(
        self,
        folder: Path,
        manifest: Manifest | None,
        index: Index,
        reporter: ErrorReporter,
        remotes: Sequence[RemoteCopy] = (),
        opened_ns: float = math.inf,
    ) -> None:
        """`remotes` are asked in order. What was saved since `opened_ns` is this launch's own."""
        self._folder, self._reporter = folder, reporter
        self._inventory = CheckpointInventory(folder, index)
        self._remotes, self._opened_ns = remotes, opened_ns
        self._earlier_run_ns = manifest.earlier_run_ns if manifest else 0
        self._is_resumed = manifest is not None and manifest.launches[-1].resumed

    def download(self, name: str) -> Path:
        """Find a checkpoint by its tag, or a file or folder by its name in the run folder.

        Raises:
            MissingFileError: The run has no such thing.
            LoggerError: There is no good local copy, and a remote one could not be asked for.
        """
        path = Path(name)
        is_inside = path.is_relative_to(self._folder)
        name = path.relative_to(self._folder).as_posix() if is_inside else name.rstrip("/")
        candidates = list(self._inventory.candidates(name))
        for checkpoint in candidates:
            if self._bring_up_to_date(checkpoint):
                return checkpoint.path
        if (first := candidates[0]).path.is_file():
            raise MissingFileError(f"{first.path} is from an earlier run that was set aside")
        if candidates[-1].is_folder:
            problem = f"no checkpoint, file or whole folder named {name!r}"
        else:
            places = [str(self._folder), *(remote.name for remote in self._remotes)]
            problem = f"no {first.name} in {' or '.join(places)}"
        raise MissingFileError(f"this run has {problem}")

    def _bring_up_to_date(self, checkpoint: BaseCheckpoint) -> bool:
        """Returns whether the run folder then holds a copy to go on with."""
        local = checkpoint.local_copy(self._earlier_run_ns)
        if local.is_final or local.saved_ns >= self._opened_ns:
            return True
        if self._fetch_from_first(checkpoint, local) or local.saved_ns:
            return True
        # A new run may start from the weights of one that was set aside. A resumed one must not.
        return not (checkpoint.is_folder or self._is_resumed) and checkpoint.path.is_file()

    def _fetch_from_first(self, checkpoint: BaseCheckpoint, local: LocalCopy) -> bool:
        fetch = self._fetch_folder if checkpoint.is_folder else self._fetch_file
        failures = []
        for remote in self._remotes:
            try:
                if fetch(checkpoint, local, remote):
                    remote.on_fetched(layout.file_names(self._folder, checkpoint.path))
                    return True
            except Exception as error:  # each store and backend has exceptions of its own
                failures.append(f"{remote.name}: {describe_error(error)}")
        name = checkpoint.name
        if failures and not local.is_latest:  # not "missing": the caller would start training anew
            raise LoggerError(f"could not download {name} ({'; '.join(failures)})")
        if failures:
            message = f"using the local {name}, without knowing if there is a newer one"
            self._reporter.warn(f"download {name}", f"{message} ({failures[0]})")
        return False

    def _fetch_file(self, checkpoint: BaseCheckpoint, local: LocalCopy, remote: RemoteCopy) -> bool:
        if local.is_latest and not remote.knows_save_times:
            return False
        with contextlib.suppress(MissingFileError), atomic.staged(checkpoint.path) as temporary:
            if not remote.fetch(checkpoint.name, temporary, local.saved_ns):
                raise MissingFileError  # leaves the local file as it is
            return True
        return False

    def _fetch_folder(
        self, checkpoint: BaseCheckpoint, local: LocalCopy, remote: RemoteCopy
    ) -> bool:
        """Fetch all files of one save, or none. A folder that is replaced goes under previous/."""
        staging = self._folder / layout.PRIVATE / f"{atomic.TEMPORARY_PREFIX}{uuid.uuid4().hex}"
        name, path, copy = checkpoint.name, checkpoint.path, staging / "copy"
        try:
            copy.mkdir(parents=True)
            if not remote.fetch(checkpoint.last_file, staging / "listing"):
                return False
            if (listing := folders.read_listing(staging / "listing")) is None:
                raise LoggerError("the listing of its files is damaged")
            if folders.to_ns(listing.time) <= local.saved_ns:
                return False
            if path.is_dir() and folders.digests(path) == listing.files:
                return True
            for file in listing.files:
                safe_join(copy, file).parent.mkdir(parents=True, exist_ok=True)
                remote.fetch(f"{name}/{file}", copy / file)
            if folders.digests(copy) != listing.files:
                raise LoggerError(
                    "its upload was never completed, so its files are not of one save"
                )
            move_into(self._folder, name, new_previous_folder(self._folder))
            path.parent.mkdir(parents=True, exist_ok=True)
            copy.rename(path)
            return True
        finally:
            shutil.rmtree(staging, ignore_errors=True)
