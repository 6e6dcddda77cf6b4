"""When and from what a run was made, read from its run.json, which may be long finished."""

from __future__ import annotations

import getpass
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from sglog._util import read_json
from sglog.format import layout


def started_ms(folder: Path) -> int:
    return _milliseconds(_manifest(folder).get("created"))


def ended_ms(folder: Path) -> int:
    return _milliseconds(_last_launch(folder).get("ended"))


def source_tags(folder: Path) -> dict[str, str]:
    """The tags that `mlflow.start_run` would set."""
    launch = _last_launch(folder)
    tags = {
        "mlflow.source.type": "LOCAL",
        "mlflow.source.name": next(iter(launch.get("command", ())), None),
        "mlflow.source.git.commit": (launch.get("git") or {}).get("commit"),
    }
    return {key: value for key, value in tags.items() if value}


def user() -> str:
    try:
        return getpass.getuser()
    except (ImportError, KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _manifest(folder: Path) -> dict[str, Any]:
    return read_json(folder / layout.MANIFEST)  # empty on a full disk


def _last_launch(folder: Path) -> dict[str, Any]:
    return dict(_manifest(folder).get("launches", [{}])[-1])


def _milliseconds(moment: str | None) -> int:
    return round(1000 * (datetime.fromisoformat(moment).timestamp() if moment else time.time()))
