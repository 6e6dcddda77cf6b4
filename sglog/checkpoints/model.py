"""One model of a checkpoint, over the four forms that a run folder keeps them in.

| Form                | Made by                           | Whole when                      |
|---------------------|-----------------------------------|---------------------------------|
| `FileCheckpoint`    | `add_checkpoint`                  | always: it is saved atomically  |
| `ShardedCheckpoint` | `add_checkpoint(collective=True)` | its files match its listing     |
| `FolderCheckpoint`  | `add_file(folder)`                | its shards are as when added    |
| `TrainerCheckpoint` | a trainer, by itself              | its files match the catalogue   |

Uploads, mirrors and downloads ask a checkpoint the questions of `BaseCheckpoint`, and only the
`Downloader` also asks if it is sharded. A folder travels with a listing of its files' digests,
which is sent last.
"""

from __future__ import annotations

import abc
import contextlib
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sglog._util import safe_join
from sglog.checkpoints import fingerprint, folders, integrity, sharded, trainer_checkpoints
from sglog.checkpoints.trainer_checkpoints import Entry
from sglog.format import Record, as_added, layout

_TENSOR_SUFFIXES = (".bin", ".ckpt", ".pt", ".pth", ".safetensors")


@dataclass(frozen=True)
class LocalCopy:
    """What the run folder holds of a checkpoint. The default stands for nothing of this run's."""

    saved_ns: int = 0
    """When it was saved."""
    is_latest: bool = False
    """Whether the records know of no later save. Storage still can, after a machine was lost."""
    is_final: bool = False
    """Whether there can be no later save anywhere, so that nothing needs to be asked."""


@dataclass
class BaseCheckpoint(abc.ABC):
    """A checkpoint by its name in the run folder. It may be only in remote storage."""

    folder: Path
    name: str

    @property
    def path(self) -> Path:
        """Where it is, or would be, on this machine."""
        return safe_join(self.folder, self.name)

    @property
    @abc.abstractmethod
    def is_folder(self) -> bool:
        """Whether it consists of several files and a listing."""

    @property
    def last_file(self) -> str:
        """The file that is uploaded last: a destination that has it has the whole checkpoint."""
        return folders.listing_name(self.name) if self.is_folder else self.name

    @property
    def can_vanish(self) -> bool:
        """Whether its files can be deleted one by one during an upload."""
        return False

    @abc.abstractmethod
    def is_whole(self) -> bool:
        """Whether the local files are safe to send, rather than halfway through a save."""

    @functools.cached_property
    def was_whole(self) -> bool:
        """The first answer of `is_whole`, so that all files of one upload are judged alike."""
        return self.is_whole()

    @abc.abstractmethod
    def is_wanted(self, save_checkpoints_remote: bool, earlier_run_ns: int) -> bool:
        """Whether it belongs in remote storage, given the option and the manifest's time."""

    @abc.abstractmethod
    def local_copy(self, earlier_run_ns: int) -> LocalCopy:
        """Describe the local files. Those from before `earlier_run_ns` are another run's."""

    def recorded_save_ns(self) -> int | None:
        """Return when it was saved, in a form whose stored copy carries that time to compare."""
        return None

    def recorded_size(self) -> int | None:
        """Return the bytes of its last known save, if they are known without the files."""
        return None

    def vouches_for(self, file: str) -> bool:
        """Whether one of its files is as the recorded save left it, and so may replace a copy."""
        return self.was_whole

    def is_damaged(self) -> str | None:
        """Say what is wrong with the local copy, if anything. It reads all of it."""
        return None

    def replaces(self, stored: Iterable[str]) -> list[str]:
        """Return the `stored` files that can be deleted once all of this save is stored."""
        return []

    def write_listing(self, on_progress: folders.OnProgress = lambda: None) -> bool:
        """Write the digests of a folder's files. Returns False for a file, or a changed folder."""
        return False

    def files_to_send(self) -> list[str]:
        """Return its files, then those that a download finds and checks it by, if it is whole."""
        if not self.is_whole():
            return []
        names = layout.file_names(self.folder, self.path)
        return [*names, self.last_file] if self.write_listing() else names


@dataclass
class FileCheckpoint(BaseCheckpoint):
    """A `.pth` file of `add_checkpoint`, or any other single file that a user asks for."""

    meta: fingerprint.Meta | None = None
    """Of the record of its last save, if the records have one."""
    was_added: bool = False
    """Whether it was given to `add_file`."""
    was_removed: bool = False
    """Whether retention has removed it. A folder that was left behind can still have it."""
    earlier_saves: Mapping[str, int] = field(default_factory=dict)
    """The time of each recorded save of this name before the last, by its digest."""

    @property
    def is_folder(self) -> bool:
        return False

    def is_whole(self) -> bool:
        return True

    def is_wanted(self, save_checkpoints_remote: bool, earlier_run_ns: int) -> bool:
        if self.was_added:
            return True
        is_this_runs = self.meta is not None or self.recorded_save_ns() > earlier_run_ns
        return save_checkpoints_remote and is_this_runs and not self.was_removed

    def recorded_save_ns(self) -> int:
        return fingerprint.saved_ns(self.path, self.meta, self.earlier_saves)

    def recorded_size(self) -> int | None:
        return self.meta["bytes"] if self.meta else None

    def vouches_for(self, file: str) -> bool:
        if self.meta is None or not fingerprint.is_save(self.path, self.meta):
            return False
        return self.path.stat().st_mtime_ns == self.meta["mtime_ns"] or not self.is_damaged()

    def is_damaged(self) -> str | None:
        if self.name.endswith((".pth", ".ckpt")) and self.path.is_file():
            return integrity.find_damage(self.path, is_torch_file=self.meta is not None)
        return None

    def local_copy(self, earlier_run_ns: int) -> LocalCopy:
        saved_ns = self.recorded_save_ns() if self.path.is_file() else 0
        if saved_ns <= earlier_run_ns or self.is_damaged():
            return LocalCopy()
        return LocalCopy(saved_ns, self.meta is None or saved_ns >= self.meta["mtime_ns"])


@dataclass
class ShardedCheckpoint(BaseCheckpoint):
    """The folder of `add_checkpoint(collective=True)`. See `sharded` for what it holds."""

    save: sharded.ShardedSave | None = None
    """What the run folder listed when this object was made. Once that changes, it is not whole."""
    meta: fingerprint.Meta | None = None
    """Of the record of its last save, if the records have one."""
    was_added: bool = False
    """Whether it was also given to `add_file`."""

    @property
    def is_folder(self) -> bool:
        return True

    @property
    def can_vanish(self) -> bool:
        return True

    def is_whole(self) -> bool:
        if self.save is None or sharded.find_damage(self.path, self.save, read_all=False):
            return False
        return sharded.current_save(self.folder, self.name) == self.save

    def is_wanted(self, save_checkpoints_remote: bool, earlier_run_ns: int) -> bool:
        return self.save is not None and (save_checkpoints_remote or self.was_added)

    def recorded_save_ns(self) -> int | None:
        return self.save.saved_ns if self.save else None

    def is_damaged(self) -> str | None:
        if self.save is None or not self.path.exists():
            return None
        return sharded.find_damage(self.path, self.save, read_all=True)

    def local_copy(self, earlier_run_ns: int) -> LocalCopy:
        if self.save is None:
            # Copied here without its listing. It cannot be checked, so any stored save comes first.
            is_this_runs = sharded.modified_ns(self.path) > earlier_run_ns
            return LocalCopy(earlier_run_ns + 1) if is_this_runs else LocalCopy()
        if not self.path.exists() or self.is_damaged():
            return LocalCopy()
        saved_ns = self.save.saved_ns
        return LocalCopy(saved_ns, self.meta is None or saved_ns >= self.meta["mtime_ns"])

    def replaces(self, stored: Iterable[str]) -> list[str]:
        own = (file for file in stored if sharded.folder_of(file) == self.name)
        ids = {file: sharded.save_id_of(file.partition("/")[2]) for file in own}
        return [file for file, other in ids.items() if other and self.save and other < self.save.id]

    def files_to_send(self) -> list[str]:
        if self.save is None or not self.is_whole():
            return []
        files = sorted(self.save.files, key=lambda file: file == sharded.METADATA)
        return [*(f"{self.name}/{file}" for file in files), self.last_file]


@dataclass
class FolderCheckpoint(BaseCheckpoint):
    """A folder that was given to `add_file`, such as one of `torch.distributed.checkpoint`."""

    added: folders.Added | None = None
    """Its state and the time when it was added, if the records say."""

    @property
    def is_folder(self) -> bool:
        return True

    def is_whole(self) -> bool:
        return self.added is None or not folders.is_being_rewritten(self.path, self.added)

    def is_wanted(self, save_checkpoints_remote: bool, earlier_run_ns: int) -> bool:
        return True

    def local_copy(self, earlier_run_ns: int) -> LocalCopy:
        if self.added is None or folders.state(self.path) != self.added["state"]:
            return LocalCopy()
        return LocalCopy(folders.to_ns(self.added["time"]), is_latest=True)

    def write_listing(self, on_progress: folders.OnProgress = lambda: None) -> bool:
        added = self.added
        return added is not None and folders.write_listing(
            self.folder, self.name, added, on_progress
        )


@dataclass
class TrainerCheckpoint(BaseCheckpoint):
    """A file or folder that a trainer saves in place, and deletes when it rotates them."""

    entry: Entry

    @property
    def is_folder(self) -> bool:
        return self.entry.is_folder

    @property
    def can_vanish(self) -> bool:
        return True

    def is_whole(self) -> bool:
        return not self.entry.removed and self.entry.is_whole_at(self.path)

    def is_wanted(self, save_checkpoints_remote: bool, earlier_run_ns: int) -> bool:
        return save_checkpoints_remote and not self.entry.removed

    def recorded_size(self) -> int:
        return sum(self.entry.sizes.values())

    def vouches_for(self, file: str) -> bool:
        return (self.folder / file).stat().st_mtime_ns <= folders.to_ns(self.entry.time)

    def is_damaged(self) -> str | None:
        if not self.is_folder:
            return FileCheckpoint(self.folder, self.name).is_damaged()
        for file in self.entry.sizes if self.is_whole() else ():
            has_tensors = file.endswith(_TENSOR_SUFFIXES) and self.entry.sizes[file]
            if has_tensors and (damage := integrity.find_damage(self.path / file)):
                return f"{file}: {damage}"
        return None

    def local_copy(self, earlier_run_ns: int) -> LocalCopy:
        if not self.is_folder:
            return FileCheckpoint(self.folder, self.name).local_copy(earlier_run_ns)
        if not self.is_whole() or self.is_damaged():
            return LocalCopy()
        return LocalCopy(folders.to_ns(self.entry.time), is_latest=True, is_final=True)

    def write_listing(self, on_progress: folders.OnProgress = lambda: None) -> bool:
        with contextlib.suppress(OSError):  # it is being deleted, or the writer reports a full disk
            if self.is_folder and self.is_whole():
                as_saved = {"time": self.entry.time, "state": folders.state(self.path)}
                return folders.write_listing(self.folder, self.name, as_saved, on_progress)
        return False

    def files_to_send(self) -> list[str]:
        names = super().files_to_send()
        return [*names, layout.CATALOGUE] if names else []


def files_of_record(record: Record, folder: Path) -> list[str]:
    """Return the files that a mirror sends for a "file" or "checkpoint" record.

    The list is empty while they are half-written, since a later record tells of them again.
    """
    name = record.tag
    if save := sharded.current_save(folder, name):
        return ShardedCheckpoint(folder, name, save).files_to_send()
    if "checkpoint" in record.meta:
        entry = trainer_checkpoints.read(folder).get(name)
        return TrainerCheckpoint(folder, name, entry).files_to_send() if entry else []
    if added := as_added(record):
        return FolderCheckpoint(folder, name, added).files_to_send()
    return FileCheckpoint(folder, name).files_to_send()


def last_file_of(name: str) -> str:
    """Return the file that shows a store to hold a whole save of `add_checkpoint`."""
    return folders.listing_name(name) if name.endswith(layout.SHARDED_SUFFIX) else name


def is_part_of_a_save(file: str) -> bool:
    """Whether a file is named like a `.pth` of `add_checkpoint`, or like one of its shards."""
    return layout.is_checkpoint(file) or sharded.folder_of(file) is not None


def saved_with(file: str, among: Iterable[str]) -> list[str]:
    """Return `file`, or for a part of a sharded checkpoint all of its parts and its listing."""
    if (name := sharded.folder_of(file)) is None:
        return [file]
    listing = last_file_of(name)
    return [other for other in among if other == listing or sharded.folder_of(other) == name]


def delete_save(folder: Path, name: str) -> None:
    """Delete the file or folder that `add_checkpoint` has saved under `name`."""
    path = safe_join(folder, name)
    if name.endswith(layout.SHARDED_SUFFIX):
        sharded.delete(folder, name)
    else:
        path.unlink(missing_ok=True)
