"""Tells a service when, by whom and from what a run was made.

The facts come from run.json, because `sglog sync` can send a run long after it has finished.
"""

from __future__ import annotations

import getpass
import time
from datetime import datetime
from pathlib import Path

from sglog._util import LoggerError
from sglog.format import Launch, Manifest


def started_ms(folder: Path) -> int:
    """Return when the run was created, in milliseconds. It is now if run.json cannot tell."""
    manifest = _manifest(folder)
    return _milliseconds(manifest.created if manifest else None)


def ended_ms(folder: Path) -> int:
    """Return when the last launch ended, in milliseconds. It is now if run.json cannot tell."""
    launch = last_launch(folder)
    return _milliseconds(launch.ended if launch else None)


def last_launch(folder: Path) -> Launch | None:
    """Return the latest launch, with its command and commit, or None if run.json cannot tell."""
    manifest = _manifest(folder)
    return manifest.launches[-1] if manifest and manifest.launches else None


def user() -> str:
    """Return the login name of this process's user."""
    try:
        return getpass.getuser()
    except (ImportError, KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _manifest(folder: Path) -> Manifest | None:
    try:
        return Manifest.read(folder)  # there is none on a full disk
    except (LoggerError, OSError):
        return None


def _milliseconds(moment: str | None) -> int:
    return round(1000 * (datetime.fromisoformat(moment).timestamp() if moment else time.time()))
