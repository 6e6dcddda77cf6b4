"""Fetching a checkpoint from wherever the run has its latest copy."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

from sglog._util import MissingFileError, atomic, safe_join
from sglog.backends import Backend
from sglog.checkpoints import fingerprint, trainer_checkpoints
from sglog.format import layout
from sglog.sync import remote_run
from sglog.sync.download_folder import download_folder
from sglog.sync.manager import SyncManager
from sglog.sync.sources import fetch_from_first
from sglog.sync.uploader import Uploader
from sglog.writer import OpenRunFolder


def download(name: str, local: OpenRunFolder, sync: SyncManager) -> Path:
    """`name` is a checkpoint's tag, or the name of a file or folder in the run folder."""
    name, index = _relative(name, local.folder), local.index
    trainers = trainer_checkpoints.read(local.folder).get(name)
    if trainers and trainers.is_folder:
        if not trainers.removed and trainers.is_whole_at(local.folder / name):
            return local.folder / name
    elif name not in index.folders:
        if trainers or name in index.files or name == layout.CATALOGUE:
            return _download_file(name, local, sync)
        try:
            return _download_file(layout.checkpoint_name(name), local, sync)
        except MissingFileError:
            if layout.is_checkpoint(name) or ".." in name or Path(name).anchor:
                raise
        # It was never added, or the records that would say so were not uploaded.
        if not layout.is_reserved(name):
            with contextlib.suppress(MissingFileError):
                return _download_file(name, local, sync)
    if path := download_folder(name, local, sync):
        return path
    raise MissingFileError(f"this run has no checkpoint, file or whole folder named {name!r}")


def _relative(name: str, folder: Path) -> str:
    path = Path(name)
    return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else name.rstrip("/")


def _download_file(name: str, local: OpenRunFolder, sync: SyncManager) -> Path:
    path, latest = safe_join(local.folder, name), local.index.checkpoints.get(name)
    local_ns = fingerprint.saved_ns(path, latest) if path.is_file() else 0
    is_own = local_ns > local.manifest.earlier_run_ns
    if is_own and local_ns >= local.opened_ns:
        return path
    # Good as far as the records go. Only storage can know of a save that they do not.
    is_good = is_own and (latest is None or local_ns >= latest["mtime_ns"])

    sources: dict[str, Callable[[], bool]] = {}
    if uploader := sync.uploader:
        after_ns = local_ns if is_own else 0
        sources[uploader.name] = functools.partial(_from_store, uploader, after_ns, name, path)
    for mirror in () if is_good else sync.mirrors:
        sources[mirror.name] = functools.partial(_from_backend, mirror.backend, name, path)
    if fetch_from_first(name, sources, is_good, local.reporter):
        return path
    # A launch that resumes must not go on from the weights of a run that was set aside.
    if is_own or (path.is_file() and not local.manifest.launches[-1].resumed):
        return path
    raise MissingFileError(
        f"this run has no {name} in {' or '.join([str(local.folder), *sources])}"
    )


def _from_store(uploader: Uploader, after_ns: int, name: str, path: Path) -> bool:
    saved_ns = uploader.store.saved_ns(name) if uploader.holds_this_run() else None
    if saved_ns is None or saved_ns <= after_ns:
        return False
    with atomic.staged(path) as temporary:
        remote_run.fetch(uploader.store, name, temporary)
        atomic.set_mtime(temporary, saved_ns)
    uploader.note_fetched([name])
    return True


def _from_backend(backend: Backend, name: str, path: Path) -> bool:
    try:
        with atomic.staged(path) as temporary:
            if not backend.download(name, temporary):
                raise MissingFileError
    except MissingFileError:
        return False
    return True
