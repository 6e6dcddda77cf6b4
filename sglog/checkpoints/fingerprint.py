"""Telling which save a checkpoint file is, after it has been copied or has changed machines."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Meta = Mapping[str, Any]


def describe(path: Path) -> dict[str, Any]:
    """Return a file's size, time and digest, by which its record identifies it."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        # torch.save writes a zip archive, which ends with the checksums of its contents.
        file.seek(max(0, status.st_size - 2**20))
        digest = hashlib.sha256(file.read()).hexdigest()[:16]
    return {"bytes": status.st_size, "mtime_ns": status.st_mtime_ns, "digest": digest}


def is_save(path: Path, meta: Meta) -> bool:
    """Whether the file holds what the save with this meta wrote."""
    try:
        found = describe(path)
    except FileNotFoundError:
        return False
    return all(found[key] == meta[key] for key in ("bytes", "digest"))


def saved_ns(path: Path, meta: Meta | None) -> int:
    """Return when the file's contents were saved, which a copy's own time does not tell."""
    return int(meta["mtime_ns"]) if meta and is_save(path, meta) else path.stat().st_mtime_ns
