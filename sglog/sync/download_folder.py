"""Fetching an added folder: all of it and of one save, or nothing."""

from __future__ import annotations

import functools
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

from sglog._util import LoggerError, atomic, read_json, safe_join
from sglog.checkpoints import folders
from sglog.format import layout, move_into, new_previous_folder
from sglog.sync import remote_run
from sglog.sync.manager import SyncManager
from sglog.sync.sources import fetch_from_first
from sglog.sync.uploader import Uploader
from sglog.writer import OpenRunFolder

Fetch = Callable[[str, Path], bool]


def download_folder(name: str, local: OpenRunFolder, sync: SyncManager) -> Path | None:
    """None if the run has no whole folder of this name."""
    path, added = safe_join(local.folder, name), local.index.folders.get(name)
    local_time = added["time"] if added and folders.state(path) == added["state"] else 0
    if local_time * 1e9 >= local.opened_ns:
        return path
    fetchers: dict[str, Fetch] = {}
    if uploader := sync.uploader:
        fetchers[uploader.name] = functools.partial(_from_store, uploader)
    fetchers.update({mirror.name: mirror.backend.download for mirror in sync.mirrors})

    def fetch_newer(fetch: Fetch) -> bool:
        staging = local.folder / layout.PRIVATE / f"{atomic.TEMPORARY_PREFIX}{uuid.uuid4().hex}"
        try:
            staging.mkdir(parents=True)
            is_fetched = _fetch_newer(name, local.folder, local_time, fetch, staging)
            if is_fetched and uploader and fetch is fetchers[uploader.name]:
                uploader.note_fetched(layout.file_names(local.folder, path))
            return is_fetched
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    sources = {source: functools.partial(fetch_newer, fetch) for source, fetch in fetchers.items()}
    is_fetched = fetch_from_first(name, sources, bool(local_time), local.reporter)
    return path if is_fetched or local_time else None


def _fetch_newer(name: str, folder: Path, after: float, fetch: Fetch, staging: Path) -> bool:
    if not fetch(folders.listing_name(name), staging / "listing"):
        return False
    listing, path, copy = read_json(staging / "listing"), folder / name, staging / "copy"
    if listing["time"] <= after:
        return False
    if path.is_dir() and folders.digests(path) == listing["files"]:
        return True
    copy.mkdir()
    for file in listing["files"]:
        safe_join(copy, file).parent.mkdir(parents=True, exist_ok=True)
        fetch(f"{name}/{file}", copy / file)
    if folders.digests(copy) != listing["files"]:
        raise LoggerError("its upload was never completed, so its files are not of one save")
    move_into(folder, name, new_previous_folder(folder))
    path.parent.mkdir(parents=True, exist_ok=True)
    copy.rename(path)
    return True


def _from_store(uploader: Uploader, name: str, target: Path) -> bool:
    try:
        if is_own := uploader.holds_this_run():
            remote_run.fetch(uploader.store, name, target)
    except FileNotFoundError:
        return False
    return is_own
