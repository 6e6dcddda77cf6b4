"""The folder `previous/`, which keeps the earlier runs that a run folder held."""

from __future__ import annotations

import itertools
import os
import time
from pathlib import Path

from sglog._util import LoggerError
from sglog.format import layout
from sglog.format.manifest import Manifest


def move_into(folder: Path, name: str, target: Path) -> None:
    """Move `folder/name` to `target/name`, if it exists."""
    if (folder / name).exists():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(folder / name, target / name)


def new_previous_folder(folder: Path) -> Path:
    """Return an unused path under previous/ for the run now in `folder`, without creating it."""
    try:
        manifest = Manifest.read(folder)
    except LoggerError:
        manifest = None
    label = manifest.label if manifest else unnamed_label()
    names = itertools.chain([label], (f"{label}-{number}" for number in itertools.count(2)))
    return next(path for name in names if not (path := folder / layout.PREVIOUS / name).exists())


def unnamed_label() -> str:
    """Return the time now as a folder name, for earlier files that have no readable run.json."""
    return time.strftime("%Y%m%d-%H%M%S", time.gmtime())
