"""Telling a whole added folder, such as a distributed checkpoint, from a part or a mixture."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sglog.run import atomic, layout

Added = Mapping[str, Any]  # the `state` of a folder when it was added, and the `time`
OnProgress = Callable[[], None]


def _ignore() -> None:
    pass


def state(path: Path) -> str | None:
    """Changes whenever a file in the folder does."""
    try:
        stats = [(name, (path / name).stat()) for name in layout.file_names(path, path)]
    except FileNotFoundError:
        return None
    versions = [(name, status.st_size, status.st_mtime_ns) for name, status in stats]
    return hashlib.sha256(ascii(versions).encode()).hexdigest()[:16]


def is_being_rewritten(path: Path, added: Added) -> bool:
    """Whether a distributed checkpoint is no longer as it was added, and so may be half-written."""
    return any(path.glob("*.distcp")) and state(path) != added["state"]


def listing_name(name: str) -> str:
    return f"{layout.LISTINGS}/{layout.slug(name)}.json"


def write_listing(folder: Path, name: str, added: Added, on_progress: OnProgress = _ignore) -> bool:
    """Note the digest of each file, for a download to check. False if the folder has changed."""
    path, listing = folder / name, folder / listing_name(name)
    if atomic.read_note(listing).get("time") == added["time"]:
        return True
    if state(path) != added["state"]:
        return False
    files = digests(path, on_progress)
    if state(path) != added["state"]:
        return False
    atomic.write_json(listing, {"time": added["time"], "files": files})
    return True


def digests(path: Path, on_progress: OnProgress = _ignore) -> dict[str, str]:
    return {name: _digest(path / name, on_progress) for name in layout.file_names(path, path)}


def _digest(path: Path, on_progress: OnProgress) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
            on_progress()
    return digest.hexdigest()
