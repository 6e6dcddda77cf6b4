"""What each mirror leaves in the run folder, so that a later launch or sync can take over."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sglog._util import load_json, write_json
from sglog.format import Position, layout


@dataclass(frozen=True)
class MirrorState:
    name: str
    """Of the mirror: two backends of one name have a note each."""
    backend: str
    options: dict[str, Any]
    position: Position
    """How far the backend is known to have the records."""
    closed: bool = False
    """Whether the backend has also ended the run."""
    state: dict[str, Any] = field(default_factory=dict)
    """The backend's own."""
    refused: tuple[str, ...] = ()
    """What the backend will never take, in words."""
    postponed: tuple[tuple[Position, Position], ...] = ()
    """Records to try again: a position before each, and its own."""

    def write(self, folder: Path) -> None:
        write_json(mirror_state_path(folder, self.name), vars(self), durable=False)


def mirror_state_path(folder: Path, name: str) -> Path:
    return folder / layout.MIRRORS / f"{layout.slug(name)}.json"


def read_mirror_state(path: Path) -> MirrorState | None:
    return load_json(path, MirrorState)


def read_mirror_states(folder: Path) -> list[MirrorState]:
    states = map(read_mirror_state, (folder / layout.MIRRORS).glob("*.json"))
    return sorted(filter(None, states), key=lambda state: state.name)


def damaged_mirror_states(folder: Path) -> list[Path]:
    return [
        path for path in (folder / layout.MIRRORS).glob("*.json") if not read_mirror_state(path)
    ]
