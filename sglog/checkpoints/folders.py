"""Telling a whole added folder, such as a distributed checkpoint, from a part or a mixture."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sglog._util import load_json, write_json
from sglog.format import layout

Added = Mapping[str, Any]  # the `state` of a folder when it was added, and the `time`
OnProgress = Callable[[], None]


@dataclass
class Listing:
    """The file that a download checks a folder by, so that it never mixes two saves."""

    time: float
    """When the folder was added."""
    state: str | None
    files: dict[str, str]
    """The SHA-256 of each file."""


def to_ns(seconds: float) -> int:
    """Convert the time of a record or a listing, to compare it with the times of files."""
    return int(seconds * 1e9)


def _ignore() -> None:
    pass


def state(path: Path) -> str | None:
    """Return a digest of the sizes and times of the files at `path`, or None if one vanishes.

    In a distributed checkpoint, only its own files count.
    """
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
    """Whether `torch.distributed.checkpoint` has yet to write the metadata, which comes last."""
    return any(not shard.with_name(".metadata").exists() for shard in path.rglob("*.distcp"))


def is_being_rewritten(path: Path, added: Added) -> bool:
    """Whether a distributed checkpoint is no longer as it was added, and so may be half-written."""
    return any(path.rglob("*.distcp")) and state(path) != added["state"]


def listing_name(name: str) -> str:
    """Return the name in the run folder of the listing of the folder `name`."""
    return f"{layout.LISTINGS}/{layout.slug(name)}.json"


def read_listing(path: Path) -> Listing | None:
    """Return the listing at `path`, or None if it is missing or damaged."""
    return load_json(path, Listing)


def write_listing(folder: Path, name: str, added: Added, on_progress: OnProgress = _ignore) -> bool:
    """Write a folder's listing. Returns False if the folder is no longer as it was added."""
    path, listing = folder / name, folder / listing_name(name)
    written, before = read_listing(listing), _state_of(path, layout.file_names(path, path))
    if written is not None and (written.time, written.state) == (added["time"], before):
        return True
    if state(path) != added["state"]:
        return False
    files = digests(path, on_progress)
    if _state_of(path, layout.file_names(path, path)) != before:
        return False
    write_json(listing, vars(Listing(added["time"], before, files)))
    return True


def digests(path: Path, on_progress: OnProgress = _ignore) -> dict[str, str]:
    """Return the SHA-256 of each file in a folder, by name."""
    return {
        name: file_hash(path / name, "sha256", on_progress).hex()
        for name in layout.file_names(path, path)
    }


def file_hash(path: Path, algorithm: str, on_progress: OnProgress = _ignore) -> bytes:
    """Hash a file, calling `on_progress` after each MiB."""
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
            on_progress()
    return digest.digest()
