"""Tells MLflow when, by whom and from what a run was made.

The facts come from run.json, because `sglog sync` can send a run long after it has finished.
"""

from __future__ import annotations

import getpass
import time
from datetime import datetime
from pathlib import Path

from sglog._util import LoggerError
from sglog.format import Manifest


def started_ms(folder: Path) -> int:
    """Return when the run was created, in milliseconds. It is now if run.json cannot tell."""
    manifest = _manifest(folder)
    return _milliseconds(manifest.created if manifest else None)


def ended_ms(folder: Path) -> int:
    """Return when the last launch ended, in milliseconds. It is now if run.json cannot tell."""
    manifest = _manifest(folder)
    return _milliseconds(manifest.launches[-1].ended if manifest and manifest.launches else None)


def source_tags(folder: Path) -> dict[str, str]:
    """Return the tags about the script and its commit that `mlflow.start_run` would set."""
    tags = {"mlflow.source.type": "LOCAL"}
    if (manifest := _manifest(folder)) and manifest.launches:
        launch = manifest.launches[-1]
        tags["mlflow.source.name"] = launch.command[0] if launch.command else ""
        tags["mlflow.source.git.commit"] = launch.git["commit"] if launch.git else ""
    return {key: value for key, value in tags.items() if value}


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
