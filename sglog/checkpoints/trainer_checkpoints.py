"""Checkpoints that a trainer writes and rotates by itself, and the catalogue that lists them.

The catalogue is uploaded with them, so a new machine finds them even without the records.
"""

from __future__ import annotations

import contextlib
import dataclasses
import shutil
from collections.abc import Callable
from pathlib import Path

from sglog._util import NULL, fits, read_json, safe_join, write_json
from sglog.checkpoints import attachments, folders
from sglog.format import layout


@dataclasses.dataclass
class Entry:
    time: float
    """When the trainer announced it."""
    saver: str
    """Who saved it. Only a later one of the same saver can take its place."""
    rotates: bool
    resumable: bool = True
    best: bool = False
    removed: bool = False
    source: str | None = None
    """Where the trainer keeps it, if that is outside the run folder."""
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    """Of a folder's files, or under "." of the one file."""

    @property
    def is_folder(self) -> bool:
        return "." not in self.sizes

    def is_whole_at(self, path: Path) -> bool:
        """By sizes, not times, which a copy of the run folder changes. Further files do no harm."""
        try:
            return all(_size(path, name) == size for name, size in self.sizes.items())
        except (OSError, ValueError):
            return False


_SHAPE = {"time": float, "saver": str, "source": (str, NULL), "sizes": {str: int}}
Catalogue = dict[str, Entry]  # by name in the run folder
BringIn = Callable[[Path, Path], None]  # from where the trainer keeps it to the run folder


def _size(path: Path, name: str) -> int:
    return (path if name == "." else safe_join(path, name)).stat().st_size


def read(folder: Path) -> Catalogue:
    """The newest first."""
    entries = {}
    for name, fields in read_json(folder / layout.CATALOGUE).items():
        with contextlib.suppress(TypeError, ValueError):
            safe_join(folder, name)
            if fits(fields, _SHAPE):
                entries[name] = Entry(**fields)
    return dict(sorted(entries.items(), key=lambda item: -item[1].time))


def write(folder: Path, catalogue: Catalogue) -> None:
    write_json(folder / layout.CATALOGUE, {n: vars(item) for n, item in catalogue.items()})


def name_for(folder: Path, source: Path, catalogue: Catalogue) -> str:
    """Its own path if it is in the run folder, and else a place under checkpoints/."""
    if (name := attachments.name_within(folder, source)) is not None:
        return name
    name = f"{layout.CHECKPOINTS}/{source.name}"
    if entry := catalogue.get(name):
        is_free = entry.removed or entry.source == str(source)
    else:
        is_free = not (folder / name).exists()
    return (
        name if is_free else f"{layout.CHECKPOINTS}/{layout.slug(str(source.parent))}/{source.name}"
    )


def link(source: Path, target: Path) -> None:
    """Hard links, so that the training thread copies nothing."""
    attachments.bring_in(source.resolve(), target, link=True)  # os.link may not follow a symlink


def adopt(folder: Path, name: str, source: Path, entry: Entry, bring_in: BringIn) -> Entry:
    """Give it the place `name`, and return its entry as it then stands."""
    path, is_outside = folder / name, attachments.name_within(folder, source) is None
    if is_outside:
        bring_in(source, path)
    sizes = {file: _size(path, file) for file in layout.file_names(path, path)}
    return dataclasses.replace(entry, source=str(source) if is_outside else None, sizes=sizes)


def release(folder: Path, name: str) -> None:
    """The trainer has deleted it, so the run folder's links to it go too."""
    path = safe_join(folder, name)
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
    (folder / folders.listing_name(name)).unlink(missing_ok=True)


def write_listing(
    folder: Path, name: str, entry: Entry, on_progress: folders.OnProgress = lambda: None
) -> bool:
    """False for a file, and for a folder that is being changed."""
    with contextlib.suppress(OSError):  # also a full disk, which the writer reports
        if entry.is_folder and entry.is_whole_at(folder / name):
            as_added = {"time": entry.time, "state": folders.state(folder / name)}
            return folders.write_listing(folder, name, as_added, on_progress)
    return False
