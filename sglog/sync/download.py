"""Finding a checkpoint's latest copy, in the run folder, in storage or in a backend.

`download_remote_ckpt` comes here for every form of checkpoint and from every process, so that the
rules against resuming from the wrong weights exist once.
"""

from __future__ import annotations

import contextlib
import math
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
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
from sglog.checkpoints import (
    BaseCheckpoint,
    CheckpointInventory,
    LocalCopy,
    ShardedCheckpoint,
    folders,
    integrity,
    sharded,
)
from sglog.format import Index, Manifest, layout, move_into, new_previous_folder
from sglog.storage import OnBytes, ignore_bytes, in_parallel
from sglog.sync.progress_bar import ProgressBar
from sglog.sync.uploader import Uploader


class RemoteCopy(Protocol):
    """A place that may have a copy of the run's files."""

    name: str
    knows_save_times: bool
    """If not, it cannot tell whether its copy of a single file is newer than the local one."""
    is_thread_safe: bool
    """Whether several files may be fetched at once."""

    def fetch(
        self, name: str, target: Path, after_ns: int | None = None, on_bytes: OnBytes = ignore_bytes
    ) -> bool:
        """Write a file to `target`. Returns False if there is none, or none saved after then."""

    def on_fetched(self, names: list[str]) -> None:
        """Learn that these files of the run folder have just come from here."""


class StoreCopy:
    """The run's copy in remote storage."""

    knows_save_times = is_thread_safe = True

    def __init__(self, uploader: Uploader) -> None:
        self.name, self._uploader = uploader.name, uploader

    def fetch(
        self, name: str, target: Path, after_ns: int | None = None, on_bytes: OnBytes = ignore_bytes
    ) -> bool:
        if not self._uploader.holds_this_run():
            return False
        store, saved_ns = self._uploader.store, None
        if after_ns is not None and (saved_ns := store.saved_ns(name) or 0) <= after_ns:
            return False
        try:
            store.download(name, target, on_bytes=on_bytes)
        except FileNotFoundError:
            return False
        if saved_ns:
            atomic.set_mtime(target, saved_ns)
        return True

    def on_fetched(self, names: list[str]) -> None:
        self._uploader.mark_stored(names)


class BackendCopy:
    """The files that a backend such as W&B was sent."""

    knows_save_times = is_thread_safe = False

    def __init__(self, name: str, backend: Backend) -> None:
        self.name, self._backend = name, backend

    def fetch(
        self, name: str, target: Path, after_ns: int | None = None, on_bytes: OnBytes = ignore_bytes
    ) -> bool:
        if is_found := self._backend.download(name, target):
            on_bytes(target.stat().st_size)
        return is_found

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
            LoggerError: There is no good local copy, and a remote one could not be asked for. Or
                the only copy is damaged.
        """
        path = Path(name)
        is_inside = path.is_relative_to(self._folder)
        name = path.relative_to(self._folder).as_posix() if is_inside else name.rstrip("/")
        candidates = list(self._inventory.candidates(name))
        for checkpoint in candidates:
            if self._bring_up_to_date(checkpoint):
                return checkpoint.path
        if stale := next(filter(_is_present, candidates), None):
            raise MissingFileError(f"{stale.path} is from an earlier run that was set aside")
        if candidates[-1].is_folder and not layout.is_checkpoint(name):
            problem = f"no checkpoint, file or whole folder named {name!r}"
        else:
            places = [str(self._folder), *(remote.name for remote in self._remotes)]
            problem = f"no {candidates[0].name} in {' or '.join(places)}"
        raise MissingFileError(f"this run has {problem}")

    def _bring_up_to_date(self, checkpoint: BaseCheckpoint) -> bool:
        """Return whether the run folder then holds a copy to go on with."""
        local = checkpoint.local_copy(self._earlier_run_ns)
        if local.is_final or local.saved_ns >= self._opened_ns:
            return True
        damage = None if local.saved_ns else checkpoint.is_damaged()
        if self._fetch_from_first(checkpoint, local, damage) or local.saved_ns:
            return True
        # A new run may start from the weights of one that was set aside. A resumed one must not.
        if self._is_resumed and not (damage and self._is_this_runs(checkpoint)):
            return False
        if damage:  # not "missing": the caller would start training anew
            raise LoggerError(f"{checkpoint.path} is damaged ({damage}), and has no other copy")
        return _is_present(checkpoint)

    def _is_this_runs(self, checkpoint: BaseCheckpoint) -> bool:
        return checkpoint.is_folder or checkpoint.path.stat().st_mtime_ns > self._earlier_run_ns

    def _fetch_from_first(
        self, checkpoint: BaseCheckpoint, local: LocalCopy, damage: str | None
    ) -> bool:
        """Replace the local copy by the first remote one that is later, if there is one."""
        name, failures = checkpoint.name, []
        for remote in self._remotes:
            try:
                if _Fetch(checkpoint, local, damage, remote, self._reporter).run():
                    names = layout.file_names(self._folder, checkpoint.path)
                    if isinstance(checkpoint, ShardedCheckpoint):
                        names.append(checkpoint.last_file)
                    remote.on_fetched(names)
                    return True
            except Exception as error:  # each store and backend has exceptions of its own
                failures.append(f"{remote.name}: {describe_error(error)}")
        if failures and not local.is_latest:  # not "missing": the caller would start training anew
            problem = f"could not download {name} ({'; '.join(failures)})"
            raise LoggerError(
                problem + (f", and the local one is damaged ({damage})" if damage else "")
            )
        if failures:
            message = f"using the local {name}, without knowing if there is a newer one"
            self._reporter.warn(f"download {name}", f"{message} ({failures[0]})")
        return False


def _is_present(checkpoint: BaseCheckpoint) -> bool:
    """Whether a checkpoint that is written atomically is in the run folder, whichever run's."""
    if isinstance(checkpoint, ShardedCheckpoint):
        return sharded.modified_ns(checkpoint.path) > 0
    return not checkpoint.is_folder and checkpoint.path.is_file()


class _IncompleteError(LoggerError):
    """A remote copy lacks a file that its listing names, or has another version of it."""


@dataclass
class _Fetch:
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
