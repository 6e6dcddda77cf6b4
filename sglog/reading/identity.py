"""Which run a folder holds, and whether it is still going."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Literal

from sglog._util import LoggerError
from sglog.format import (
    SHORTEST_SILENCE_SECONDS,
    DamagedManifestError,
    HeartbeatWatch,
    Manifest,
    is_locked,
    layout,
    segments,
)
from sglog.reading.source import Source

RunStatus = Literal["running", "finished", "failed", "interrupted", "unknown"]
ENDED: tuple[RunStatus, ...] = ("finished", "failed", "interrupted")
_DEAD_SECONDS = 60.0  # of silence, after which a job that was known only by its heartbeat is dead
_OLD_SECONDS = 600.0  # far more than the clocks of a reader and its file server differ
_POLL_SECONDS = 0.1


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


def watch_heartbeat(source: Source) -> HeartbeatWatch | None:
    """Begin to watch a local run's heartbeat. Its silence counts from now."""
    if source.folder is None:
        return None
    heartbeat = HeartbeatWatch(source.folder / layout.HEARTBEAT)
    with contextlib.suppress(OSError):  # such as another user's
        heartbeat.look()
    return heartbeat


def by_heartbeat(by_lock: RunStatus, heartbeat: HeartbeatWatch, launch: str) -> RunStatus | None:
    """Correct the status of an unclosed run, since some mounts keep locks to each machine.

    Returns None while it is too early to tell.
    """
    try:
        beat = heartbeat.look()
    except OSError:
        return by_lock
    if beat is None or beat.launch != launch:
        return by_lock
    if heartbeat.is_known_dead or heartbeat.silence >= _DEAD_SECONDS:
        return "interrupted"
    if heartbeat.has_beaten:
        return "running"
    return None if heartbeat.silence < SHORTEST_SILENCE_SECONDS else by_lock


def manifest_and_status(
    source: Source, heartbeat: HeartbeatWatch | None = None
) -> tuple[Manifest | None, RunStatus]:
    """For a reader that looks only once. It waits for a beat if the lock leaves a doubt.

    `heartbeat` is a watch that began earlier, so that many runs can share one wait.
    """
    manifest = read_manifest(source)
    by_lock = status(source, manifest)
    if manifest is None or manifest.status != "running" or by_lock == "running":
        return manifest, by_lock
    if (heartbeat := heartbeat or watch_heartbeat(source)) is None:
        return manifest, by_lock
    while not (found := by_heartbeat(by_lock, heartbeat, manifest.last_started)):
        if _is_old(heartbeat):
            break
        time.sleep(_POLL_SECONDS)
    if read_manifest(source) != manifest:  # it has closed, or begun again
        return manifest_and_status(source)
    return manifest, found or by_lock


def _is_old(heartbeat: HeartbeatWatch) -> bool:
    """Whether it stopped so long ago that no beat is worth waiting for."""
    try:
        return time.time() - heartbeat.path.stat().st_mtime > _OLD_SECONDS
    except OSError:
        return True


def was_killed(status: str, manifest: Manifest | None) -> bool:
    """Whether a run of this status ended without being closed."""
    launches = manifest.launches if manifest else []
    return status == "interrupted" and bool(launches) and launches[-1].ended is None


def _ended(manifest: Manifest | None) -> RunStatus:
    return next((end for end in ENDED if manifest and manifest.status == end), "unknown")
