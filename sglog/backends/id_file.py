"""The empty file whose name says which of a service's runs the folder goes to."""

from __future__ import annotations

import contextlib
from pathlib import Path


def read_ids(folder: Path, prefix: str) -> list[str]:
    """Several only if someone has put one there."""
    return sorted(path.name.removeprefix(prefix) for path in folder.glob(f"{prefix}?*"))


def write_id(folder: Path, prefix: str, run_id: str) -> None:
    with contextlib.suppress(OSError):  # the writer reports a full disk
        if not (path := folder / f"{prefix}{run_id}").exists():
            path.touch()
        for other in set(read_ids(folder, prefix)) - {run_id}:
            (folder / f"{prefix}{other}").unlink()
