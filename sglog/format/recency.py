"""Telling the run of a job that is under way from one that an earlier job left in its folder."""

from __future__ import annotations

import contextlib
from pathlib import Path

from sglog.format import layout


def is_written_since(folder: Path, since_ns: int) -> bool:
    """Whether the folder holds a run that some process wrote to after `since_ns`."""
    if not (folder / layout.MANIFEST).is_file():
        return False
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # its writer may be at work
            if layout.is_history(path.name) and path.stat().st_mtime_ns > since_ns:
                return True
    return False
