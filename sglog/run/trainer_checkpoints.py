"""Checkpoints that a trainer writes and rotates by itself, as files or folders of the run."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sglog.records import inside
from sglog.run import attachments, folders, layout
from sglog.values.payload import Encoded

Known = Mapping[str, Mapping[str, Any]]  # the index's trainer checkpoints


def name_for(folder: Path, source: Path, known: Known) -> str:
    """Its own path if it is in the run folder, and else a place under checkpoints/."""
    if (name := attachments.name_within(folder, source)) is not None:
        return name
    name = f"{layout.CHECKPOINTS}/{source.name}"
    earlier = known.get(name, {}).get("source")
    is_superseded = earlier and (earlier == str(source) or not os.path.exists(earlier))
    if is_superseded or not (folder / name).exists():
        return name
    return f"{layout.CHECKPOINTS}/{layout.slug(str(source.parent))}/{source.name}"


def adopt(folder: Path, name: str, source: Path, rotates: bool) -> Encoded:
    """Hard links bring it in, so that the training thread copies nothing."""
    is_outside = attachments.name_within(folder, source) is None
    if is_outside:
        attachments.bring_in(source, folder / name, link=True)
    state = folders.state(folder / name)
    meta: dict[str, Any] = {"checkpoint": {"state": state, "rotates": rotates}}
    if is_outside:
        meta["source"] = str(source)
    if source.is_dir():
        meta["state"] = state
    return Encoded("file", path=name, meta=meta)


def release(folder: Path, name: str) -> Encoded:
    """The trainer has deleted it, so the run folder's links to it go too."""
    path = inside(folder, name)
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
    (folder / folders.listing_name(name)).unlink(missing_ok=True)
    return Encoded("removal")
