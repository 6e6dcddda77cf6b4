"""Checkpoints that a trainer writes and rotates by itself, and the catalogue that lists them.

The catalogue is uploaded with them, so a new machine finds them even without the records.
"""

from __future__ import annotations

import contextlib
import dataclasses
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec

from sglog._util import load_json, safe_join, write_json
from sglog.checkpoints import attachments, folders
from sglog.format import layout


@dataclasses.dataclass
class Entry:
    """One checkpoint in the catalogue."""

    time: float
    """When the trainer announced it."""
    saver: str
    """Who saved it. Only a later one of the same saver can take its place."""
    rotates: bool
    """Whether its saver deletes older ones. If not, one that vanishes stays in storage."""
    resumable: bool = True
    best: bool = False
    removed: bool = False
    source: str | None = None
    """Where the trainer keeps it, if that is outside the run folder."""
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    """Of a folder's files, or under "." of the one file."""

    @classmethod
    def from_json(cls, fields: object) -> Entry:
        """Read an entry. Raises ValueError if it is damaged."""
        try:
            return msgspec.convert(fields, cls)
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from None

    @property
    def is_folder(self) -> bool:
        """Whether the trainer saved a folder, rather than one file."""
        return "." not in self.sizes

    def is_whole_at(self, path: Path) -> bool:
        """Whether all its files are at `path`, with their sizes. Further files do no harm.

        Times do not count, since copying a run folder changes them.
        """
        try:
            return all(_size(path, name) == size for name, size in self.sizes.items())
        except (OSError, ValueError):
            return False


Catalogue = dict[str, Entry]  # by name in the run folder
BringIn = Callable[[Path, Path], None]  # from where the trainer keeps it to the run folder


def _size(path: Path, name: str) -> int:
    return (path if name == "." else safe_join(path, name)).stat().st_size


def read(folder: Path) -> Catalogue:
    """Return the run folder's catalogue, the newest first. A damaged entry is left out."""
    entries = {}
    for name, fields in (load_json(folder / layout.CATALOGUE, dict[str, object]) or {}).items():
        with contextlib.suppress(ValueError):
            safe_join(folder, name)
            entries[name] = Entry.from_json(fields)
    return dict(sorted(entries.items(), key=lambda item: -item[1].time))


def write(folder: Path, catalogue: Catalogue) -> None:
    """Replace the run folder's catalogue."""
    write_json(folder / layout.CATALOGUE, {n: vars(item) for n, item in catalogue.items()})


def name_for(folder: Path, source: Path, catalogue: Catalogue) -> str:
    """Name a checkpoint: by its path if it is in the run folder, and else under checkpoints/."""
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
    """Make `target` hold `source` by hard links, so that the training thread copies nothing."""
    attachments.bring_in(source.resolve(), target, link=True)  # os.link may not follow a symlink


def adopt(folder: Path, name: str, source: Path, entry: Entry, bring_in: BringIn) -> Entry:
    """Bring a checkpoint into the run folder as `name`, and return its entry with its sizes."""
    path, is_outside = folder / name, attachments.name_within(folder, source) is None
    if is_outside:
        bring_in(source, path)
    sizes = {file: _size(path, file) for file in layout.file_names(path, path)}
    return dataclasses.replace(entry, source=str(source) if is_outside else None, sizes=sizes)


def release(folder: Path, name: str) -> None:
    """Delete the run folder's links to a checkpoint that the trainer has deleted."""
    path = safe_join(folder, name)
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
    (folder / folders.listing_name(name)).unlink(missing_ok=True)
