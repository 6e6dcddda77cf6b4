"""The folder `previous/`, which keeps what a run folder held before."""

from __future__ import annotations

import itertools
import os
import time
from pathlib import Path

from sglog._util import LoggerError
from sglog.format import layout
from sglog.format.manifest import Manifest


def move_into(folder: Path, name: str, target: Path) -> None:
    if (folder / name).exists():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(folder / name, target / name)


def new_previous_folder(folder: Path) -> Path:
    try:
        manifest = Manifest.read(folder)
    except LoggerError:
        manifest = None
    label = manifest.label if manifest else unnamed_label()
    names = itertools.chain([label], (f"{label}-{number}" for number in itertools.count(2)))
    return next(path for name in names if not (path := folder / layout.PREVIOUS / name).exists())


def unnamed_label() -> str:
    """The folder name for earlier files that came with no readable run.json."""
    return time.strftime("%Y%m%d-%H%M%S", time.gmtime())
