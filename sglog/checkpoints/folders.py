"""Telling a whole added folder, such as a distributed checkpoint, from a part or a mixture."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sglog._util import read_json, write_json
from sglog.format import layout

Added = Mapping[str, Any]  # the `state` of a folder when it was added, and the `time`
OnProgress = Callable[[], None]


def _ignore() -> None:
    pass


def state(path: Path) -> str | None:
    """Changes whenever a file does. In a distributed checkpoint, only its own files count."""
    names = layout.file_names(path, path)
    own = [name for name in names if name.endswith((".distcp", ".metadata"))]
    return _state_of(path, own if any(name.endswith(".distcp") for name in own) else names)


def _state_of(path: Path, names: list[str]) -> str | None:
    try:
        stats = [(name, (path / name).stat()) for name in names]
    except FileNotFoundError:
        return None
    versions = [(name, status.st_size, status.st_mtime_ns) for name, status in stats]
    return hashlib.sha256(ascii(versions).encode()).hexdigest()[:16]


def is_unfinished(path: Path) -> bool:
    """torch.distributed.checkpoint writes its metadata last."""
    return any(not shard.with_name(".metadata").exists() for shard in path.rglob("*.distcp"))


def is_being_rewritten(path: Path, added: Added) -> bool:
    """Whether a distributed checkpoint is no longer as it was added, and so may be half-written."""
    return any(path.rglob("*.distcp")) and state(path) != added["state"]


def listing_name(name: str) -> str:
    return f"{layout.LISTINGS}/{layout.slug(name)}.json"


def write_listing(folder: Path, name: str, added: Added, on_progress: OnProgress = _ignore) -> bool:
    """Note the digest of each file, for a download to check. False if the folder has changed."""
    path, listing = folder / name, folder / listing_name(name)
    noted, before = read_json(listing), _state_of(path, layout.file_names(path, path))
    if (noted.get("time"), noted.get("state")) == (added["time"], before):
        return True
    if state(path) != added["state"]:
        return False
    files = digests(path, on_progress)
    if _state_of(path, layout.file_names(path, path)) != before:
        return False
    write_json(listing, {"time": added["time"], "state": before, "files": files})
    return True


def digests(path: Path, on_progress: OnProgress = _ignore) -> dict[str, str]:
    return {
        name: file_hash(path / name, "sha256", on_progress).hex()
        for name in layout.file_names(path, path)
    }


def file_hash(path: Path, algorithm: str, on_progress: OnProgress = _ignore) -> bytes:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
            on_progress()
    return digest.digest()
