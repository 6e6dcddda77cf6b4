"""Which run a folder holds, and whether it is still going."""

from __future__ import annotations

import os
from typing import Literal

from sglog._util import LoggerError
from sglog.format import DamagedManifestError, Manifest, is_locked, layout, segments
from sglog.reading.source import Source

RunStatus = Literal["running", "finished", "failed", "interrupted", "unknown"]
ENDED: tuple[RunStatus, ...] = ("finished", "failed", "interrupted")


def read_manifest(source: Source) -> Manifest | None:
    """Return a folder's manifest, or None if run.json is missing, damaged or another tool's."""
    if source.folder and not (source.folder / layout.MANIFEST).is_file():
        return None
    try:
        with source.open(layout.MANIFEST) as file:
            return Manifest.parse(file.read(), source.url)
    except (FileNotFoundError, DamagedManifestError):
        return None


def is_sglog_run(source: Source) -> bool:
    """Whether a folder holds an sglog run. Other tools, such as Sacred, write a run.json too."""
    if segments(source):
        return True
    try:
        return layout.MANIFEST in source.files and read_manifest(source) is not None
    except LoggerError:  # opening it will say what is wrong
        return True


def status(source: Source, manifest: Manifest | None) -> RunStatus:
    """Return a run's status, asking the folder's lock if the manifest says "running".

    The manifest says that after a kill too, and only the lock can tell the two apart.
    """
    if manifest is None or manifest.status != "running":
        return _ended(manifest)
    folder = source.folder
    is_held = is_locked(folder) if folder and os.access(folder / layout.LOCK, os.R_OK) else None
    if is_held is None:  # a copy in storage may be of a live run, but none is set aside alive
        return "interrupted" if source.parts[-2:-1] == (layout.PREVIOUS,) else "unknown"
    if is_held:
        return "running"
    latest = read_manifest(source)  # it may have closed since it was read
    return "interrupted" if latest == manifest else _ended(latest)


def was_killed(status: str, manifest: Manifest | None) -> bool:
    """Whether a run of this status ended without being closed."""
    launches = manifest.launches if manifest else []
    return status == "interrupted" and bool(launches) and launches[-1].ended is None


def _ended(manifest: Manifest | None) -> RunStatus:
    return next((end for end in ENDED if manifest and manifest.status == end), "unknown")
