"""Replacing the local copy of a checkpoint by a remote one, checked and all at once."""

from __future__ import annotations

import contextlib
import shutil
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sglog._util import (
    ErrorReporter,
    LoggerError,
    MissingFileError,
    atomic,
    safe_join,
)
from sglog.checkpoints import (
    BaseCheckpoint,
    LocalCopy,
    ShardedCheckpoint,
    folders,
    integrity,
    sharded,
)
from sglog.format import layout, move_into, new_previous_folder
from sglog.storage import in_parallel
from sglog.sync.progress_bar import ProgressBar
from sglog.sync.remote_copies import RemoteCopy


class _IncompleteError(LoggerError):
    """A remote copy lacks a file that its listing names, or has another version of it."""


@dataclass
class CheckpointFetch:
    """One attempt to replace a local copy by a remote one. It takes all of one save, or nothing."""

    checkpoint: BaseCheckpoint
    local: LocalCopy
    damage: str | None
    """What is wrong with the local copy, if anything."""
    remote: RemoteCopy
    reporter: ErrorReporter

    def run(self) -> bool:
        """Return False if the remote has no copy that is later than the local one."""
        if not self.checkpoint.is_folder:
            return self._file()
        with self._staging() as staging:
            if not self.remote.fetch(self.checkpoint.last_file, staging / "listing"):
                return False
            if (listing := folders.read_listing(staging / "listing")) is None:
                raise LoggerError("the listing of its files is damaged")
            if folders.to_ns(listing.time) <= self.local.saved_ns:
                return False
            if not isinstance(self.checkpoint, ShardedCheckpoint):
                return self._folder(listing)
            save = sharded.read_listing(staging / "listing")  # None for a folder of `add_file`
            return save is not None and self._sharded(save)

    def _file(self) -> bool:
        name, path = self.checkpoint.name, self.checkpoint.path
        if self.local.is_latest and not self.remote.knows_save_times:
            return False
        with contextlib.suppress(MissingFileError), atomic.staged(path) as temporary:
            with ProgressBar(f"downloading {name}", self.checkpoint.recorded_size()) as bar:
                if not self.remote.fetch(name, temporary, self.local.saved_ns, bar.add):
                    raise MissingFileError  # leaves the local file as it is
            if name.endswith((".pth", ".ckpt")) and (damage := integrity.find_damage(temporary)):
                raise LoggerError(f"the copy there is damaged: {damage}")
            if self.damage:
                self._keep_local_aside()
            return True
        return False

    def _folder(self, listing: folders.Listing) -> bool:
        path = self.checkpoint.path
        if path.is_dir() and folders.digests(path) == listing.files:
            return not self.damage
        with self._staging() as copy:
            self._fetch_files(listing.files, copy, self.checkpoint.recorded_size())
            self._keep_local_aside()
            path.parent.mkdir(parents=True, exist_ok=True)
            copy.rename(path)
        return True

    def _sharded(self, latest: sharded.ShardedSave) -> bool:
        """Take the latest save that is whole. A backend may get a listing before its shards."""
        name = self.checkpoint.name
        if latest.name != name:
            raise LoggerError(f"its listing is that of {latest.name}")
        saves = [save for save in (latest, *latest.earlier) if save.saved_ns > self.local.saved_ns]
        for save in saves:
            with contextlib.suppress(_IncompleteError), self._staging() as copy:
                # Not `.metadata`, which the next save replaces before it replaces the listing.
                own = {file: sha for file, sha in save.files.items() if file != sharded.METADATA}
                self._fetch_files(own, copy, sum(save.sizes[file] for file in own))
                with atomic.replacing(copy / sharded.METADATA) as file:
                    file.write((copy / save.metadata_copy).read_bytes())
                if self.damage:
                    self._keep_local_aside()
                sharded.commit(self.checkpoint.folder, copy, save)
                if save is not latest:
                    self.reporter.warn(
                        f"earlier {name}",
                        f"the last save of {name} in {self.remote.name} is incomplete, so that of "
                        f"{save.axis} {save.step} is used.",
                    )
                return True
        raise LoggerError("some of its files are missing or damaged")

    def _fetch_files(self, digests: Mapping[str, str], target: Path, size: int | None) -> None:
        """Fetch files of the checkpoint's folder into `target`, and check each by its SHA-256."""

        def fetch(file: str) -> None:
            (path := safe_join(target, file)).parent.mkdir(parents=True, exist_ok=True)
            is_found = self.remote.fetch(f"{self.checkpoint.name}/{file}", path, None, bar.add)
            if not is_found or folders.file_hash(path, "sha256").hex() != digests[file]:
                raise _IncompleteError(
                    "its upload was never completed, so its files are not of one save"
                )

        with ProgressBar(f"downloading {self.checkpoint.name}", size) as bar:
            if self.remote.is_thread_safe:
                in_parallel(fetch, digests)
            else:
                for file in digests:
                    fetch(file)

    def _keep_local_aside(self) -> None:
        folder, name = self.checkpoint.folder, self.checkpoint.name
        move_into(folder, name, target := new_previous_folder(folder))
        if self.damage:
            self.reporter.warn(
                f"damaged {name}",
                f"{folder / name} was damaged ({self.damage}), and is replaced by the copy in "
                f"{self.remote.name}. The damaged one is now in {target}.",
            )

    @contextlib.contextmanager
    def _staging(self) -> Iterator[Path]:
        """Yield an empty folder, which may be renamed into the run folder and is else removed."""
        name = f"{atomic.TEMPORARY_PREFIX}{uuid.uuid4().hex}"
        (staging := self.checkpoint.folder / layout.PRIVATE / name).mkdir(parents=True)
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)
