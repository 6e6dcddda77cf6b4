"""What each mirror leaves in the run folder, so that a later launch or sync can take over."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sglog.records import Position
from sglog.run import atomic, layout

_SHAPE = {"name": str, "backend": str, "options": dict, "position": [int, int]}


@dataclass(frozen=True)
class Note:
    name: str
    """Of the mirror: two backends of one name have a note each."""
    backend: str
    options: dict[str, Any]
    position: Position
    """How far the backend is known to have the records."""
    closed: bool

    def write(self, folder: Path) -> None:
        atomic.write_json(note_path(folder, self.name), vars(self), durable=False)


def note_path(folder: Path, name: str) -> Path:
    return folder / layout.MIRRORS / f"{layout.slug(name)}.json"


def read_note(path: Path) -> Note | None:
    if not (fields := atomic.read_note(path, _SHAPE)):
        return None
    position, closed = Position(*fields["position"]), fields.get("closed") is True
    return Note(fields["name"], fields["backend"], fields["options"], position, closed)


def read_notes(folder: Path) -> list[Note]:
    notes = map(read_note, (folder / layout.MIRRORS).glob("*.json"))
    return sorted(filter(None, notes), key=lambda note: note.name)


def damaged_notes(folder: Path) -> list[Path]:
    return [path for path in (folder / layout.MIRRORS).glob("*.json") if not read_note(path)]
