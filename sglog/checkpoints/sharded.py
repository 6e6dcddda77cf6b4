"""The folder of a sharded checkpoint, and how one save replaces another without a gap.

    last.dcp/<save id>__0_0.distcp    a shard of `torch.distributed.checkpoint` for each rank
    last.dcp/<save id>.metadata       that save's metadata
    last.dcp/.metadata                a copy of it, which `dcp.load` reads
    .sglog/listings/last-dcp-<digest>.json

Only `.metadata` and the listing have the same name in every save. A new save's other files arrive
beside the old ones, then `.metadata` is replaced, then the listing, and only then do the old files
go. So whenever the work stops, in the run folder or in storage, each of the two names a whole save.
"""

from __future__ import annotations

import contextlib
import dataclasses
import filecmp
import functools
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable
from pathlib import Path

import msgspec

from sglog._util import atomic, write_json
from sglog.checkpoints import folders
from sglog.format import layout

METADATA = ".metadata"
_FILE_OF_A_SAVE = re.compile(r"(\d{13}-[0-9a-f]{6})(\w+\.distcp|\.metadata)")
_EARLIER_SAVES_LISTED = 8


@dataclasses.dataclass(frozen=True)
class ShardedSave:
    """The listing of one save. It extends `folders.Listing`, so any release can download it."""

    name: str
    id: str
    """Begins the names of its files. A later save of the name has a greater one."""
    axis: str
    step: int
    files: dict[str, str]
    """The SHA-256 of each file."""
    sizes: dict[str, int]
    time: float
    state: str | None = None
    earlier: list[ShardedSave] = dataclasses.field(default_factory=list)
    """The last few saves of the name, newest first, for a backend that got only part of this."""

    def __post_init__(self) -> None:
        own = {file for file in self.files if save_id_of(file) == self.id}
        if not (self.metadata_copy in own and self.files.keys() == self.sizes.keys()):
            raise ValueError("the listing is damaged")
        if self.files.keys() - own != {METADATA}:
            raise ValueError("the listing names files of another save")

    @property
    def saved_ns(self) -> int:
        """When it was saved. Its files are given this time, which shows that they are untouched."""
        return folders.to_ns(self.time)

    @property
    def metadata_copy(self) -> str:
        """The name of the metadata that no other save replaces."""
        return f"{self.id}{METADATA}"


def save_id_of(file: str) -> str | None:
    """Return the id of the save that a file in a checkpoint's folder belongs to, if any."""
    return match[1] if (match := _FILE_OF_A_SAVE.fullmatch(file)) else None


def new_save_id(after_ns: int) -> str:
    """Return an id from the present time, or from just after `after_ns` if a clock was ahead."""
    return f"{max(time.time_ns(), after_ns + 2 * 10**6) // 10**6:013d}-{uuid.uuid4().hex[:6]}"


def parse_listing(data: bytes) -> ShardedSave | None:
    """Return the save that a listing describes, or None if it is damaged or of another folder."""
    try:
        return msgspec.json.decode(data, type=ShardedSave)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None


def read_listing(path: Path) -> ShardedSave | None:
    """As `parse_listing`, for the file at `path`. Returns None if there is none."""
    try:
        status = path.stat()
        return _read_version(path.absolute(), status.st_ino, status.st_mtime_ns, status.st_size)
    except OSError:
        return None


@functools.lru_cache(maxsize=256)  # each round of the uploader reads all of them
def _read_version(path: Path, *version: int) -> ShardedSave | None:
    return parse_listing(path.read_bytes())


def current_save(folder: Path, name: str) -> ShardedSave | None:
    """Return the save that the run folder lists under `name`."""
    save = read_listing(folder / folders.listing_name(name))
    return save if save and save.name == name else None


def folder_of(file: str) -> str | None:
    """Return the checkpoint that a name in the run folder is a shard or the metadata of, if any."""
    name, _, base = file.partition("/")
    is_own = name.endswith(layout.SHARDED_SUFFIX) and (base == METADATA or save_id_of(base))
    return name if is_own else None


def name_of_checkpoint(folder: Path, file: str) -> str | None:
    """As `folder_of`, but also for a listing, which is read to find out."""
    if file.startswith(f"{layout.LISTINGS}/") and (save := read_listing(folder / file)):
        return save.name
    name = folder_of(file)
    # `.metadata` alone could be of the user's own `dcp.save`.
    is_users = name and file.endswith(f"/{METADATA}") and not modified_ns(folder / name)
    return None if is_users else name


def local_names(folder: Path) -> list[str]:
    """Return the names in a run folder that a sharded checkpoint could have."""
    return [path.name for path in folder.glob(f"*{layout.SHARDED_SUFFIX}")]


def modified_ns(path: Path) -> int:
    """Return the time of the folder's `.metadata`, or 0 if sglog has saved nothing there."""
    is_ours = any(save_id_of(file.name) for file in path.glob(f"*{METADATA}"))
    return (path / METADATA).stat().st_mtime_ns if is_ours and (path / METADATA).exists() else 0


def describe_files(paths: Iterable[Path]) -> dict[str, tuple[str, int]]:
    """Return the SHA-256 and the size of each file, by its base name."""
    return {path.name: (_hash(path), path.stat().st_size) for path in paths}


def seal(
    folder: Path,
    staging: Path,
    name: str,
    save_id: str,
    place: tuple[str, int],
    shards: dict[str, tuple[str, int]],
) -> ShardedSave:
    """Finish a save that the ranks have written to `staging`, and return its listing.

    `place` is its axis and step, and `shards` is what `describe_files` said of the ranks' files.
    """
    with atomic.replacing(copy := staging / f"{save_id}{METADATA}") as file:
        file.write((staging / METADATA).read_bytes())
    described = {**shards, **describe_files([copy, staging / METADATA])}
    files = {file: digest for file, (digest, _) in described.items()}
    sizes = {file: size for file, (_, size) in described.items()}
    save = ShardedSave(name, save_id, *place, files, sizes, time=int(save_id[:13]) / 1000)
    _set_times(staging, save)
    last = current_save(folder, name)
    earlier = [dataclasses.replace(last, earlier=[]), *last.earlier] if last else []
    return dataclasses.replace(
        save, state=folders.state(staging), earlier=earlier[:_EARLIER_SAVES_LISTED]
    )


def commit(folder: Path, staging: Path, save: ShardedSave) -> None:
    """Move a whole save from `staging` into the run folder. On failure the old one stays."""
    path, listing = folder / save.name, folder / folders.listing_name(save.name)
    _set_times(staging, save)
    try:
        if path.is_dir():
            for file in sorted(save.files, key=lambda file: file == METADATA):
                if file == METADATA:
                    atomic.sync_folder(path)
                os.replace(staging / file, path / file)
            atomic.sync_folder(path)
        else:
            listing.unlink(missing_ok=True)
            atomic.sync_folder(staging)
            staging.rename(path)
            atomic.sync_folder(folder)
        write_json(listing, dataclasses.asdict(save), indent=None)
    finally:
        tidy(folder, save.name)


def tidy(folder: Path, name: str) -> None:
    """Leave only the listed save in a checkpoint's folder, undoing a commit that was cut short."""
    path = folder / name
    if (save := current_save(folder, name)) is None:
        return
    with contextlib.suppress(OSError):  # the other files do no harm, and the next save tries again
        others = [file for file in path.iterdir() if save_id_of(file.name) not in (None, save.id)]
        if not others or not all((path / file).is_file() for file in save.files):
            return
        copies = (file for file in others if file.suffix == METADATA)
        if any(filecmp.cmp(copy, path / METADATA, shallow=False) for copy in copies):
            atomic.copy(path / save.metadata_copy, path / METADATA)
        for file in others:
            file.unlink()


def delete(folder: Path, name: str) -> None:
    """Delete a checkpoint. Its folder vanishes at once, and is never seen half empty."""
    (folder / folders.listing_name(name)).unlink(missing_ok=True)
    trash = folder / layout.PRIVATE / f"{atomic.TEMPORARY_PREFIX}{uuid.uuid4().hex}"
    with contextlib.suppress(FileNotFoundError):
        (folder / name).rename(trash)
    shutil.rmtree(trash, ignore_errors=True)


def find_damage(path: Path, save: ShardedSave, read_all: bool) -> str | None:
    """Say how the folder `path` differs from a save, or return None if it holds that save.

    Unless `read_all`, a file that still has its size and its time is not read.
    """
    for file, digest in save.files.items():
        try:
            status = (path / file).stat()
            if status.st_size != save.sizes[file]:
                return f"{file} has {status.st_size} of {save.sizes[file]} bytes"
            if read_all:
                found = _hash(path / file)
            elif status.st_mtime_ns != save.saved_ns:
                found = _hash_of_version((path / file).absolute(), status.st_mtime_ns, digest)
            else:
                continue
        except (FileNotFoundError, NotADirectoryError):
            return f"{file} is missing"
        if found != digest:
            return f"{file} fails its checksum"
    return None


def _set_times(staging: Path, save: ShardedSave) -> None:
    for file in save.files:
        atomic.set_mtime(staging / file, save.saved_ns)


def _hash(path: Path) -> str:
    return folders.file_hash(path, "sha256").hex()


@functools.lru_cache(maxsize=2**14)  # a copied run folder is read once, not at every upload
def _hash_of_version(path: Path, *version: object) -> str:
    return _hash(path)
