"""Telling which save a checkpoint file is, after it has been copied or has changed machines."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sglog.format import layout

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
        return _is_same(describe(path), meta)
    except FileNotFoundError:
        return False


def saved_ns(path: Path, meta: Meta | None, earlier_saves: Mapping[str, int]) -> int:
    """Return when a file's contents were saved, which a copy's own time does not tell.

    `meta` is of the name's last recorded save, and `earlier_saves` has the times of the others by
    digest. A file that a run which was set aside has left behind gives 0.
    """
    found = describe(path)
    if meta and _is_same(found, meta):
        return int(meta["mtime_ns"])
    if found["digest"] in earlier_saves:
        return earlier_saves[found["digest"]]
    earlier_runs = (path.parent / layout.PREVIOUS).glob(f"*/{layout.MANIFEST}")
    if any(is_save(manifest.with_name(path.name), found) for manifest in earlier_runs):
        return 0
    return int(found["mtime_ns"])


def _is_same(found: Meta, meta: Meta) -> bool:
    return all(found[key] == meta[key] for key in ("bytes", "digest"))
