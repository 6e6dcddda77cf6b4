"""What each mirror leaves in the run folder, so that a later launch or sync can take over."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import msgspec

from sglog._util import load_json, write_json
from sglog.format import Manifest, Position, layout


class MirrorState(msgspec.Struct, frozen=True):
    """How far one mirror has got, and how to make its backend again. Each has a JSON file."""

    name: str
    """The mirror's name: the backend's, with a number if an earlier backend has the same."""
    backend: str
    """The backend's `name`."""
    options: dict[str, Any]
    """What `Backend.options` returned."""
    position: Position
    """How far the backend is known to have the records."""
    closed: bool = False
    """Whether the backend has also ended the run."""
    state: dict[str, Any] = msgspec.field(default_factory=dict)
    """What `Backend.state_for_next_launch` returned."""
    refused: tuple[str, ...] = ()
    """What the backend will never take, in words."""
    retry_queue: tuple[tuple[Position, Position], ...] = msgspec.field(default=(), name="postponed")
    """Records that kept failing, to try again later: a position before each, and its own."""
    closed_as: str = ""
    """The `Manifest.outcome` with which the run was ended. Earlier releases left it empty."""
    is_followed: bool = False
    """Whether a follower, and not the job, was the last to reach the backend."""

    def has_end_of(self, manifest: Manifest) -> bool:
        """Whether the backend has been told how the run's latest launch ended."""
        return self.closed and self.closed_as in ("", manifest.outcome)

    def write(self, folder: Path) -> None:
        """Write the state to its file in the run folder."""
        stored = {f.encode_name: getattr(self, f.name) for f in msgspec.structs.fields(self)}
        write_json(mirror_state_path(folder, self.name), stored, durable=False)


def mirror_state_path(folder: Path, name: str) -> Path:
    """Return the path of the state file of the mirror with this name."""
    return folder / layout.MIRRORS / f"{layout.slug(name)}.json"


def read_mirror_state(path: Path) -> MirrorState | None:
    """Read a state file. Returns None if it is missing or damaged."""
    return load_json(path, MirrorState)


def read_mirror_states(folder: Path) -> list[MirrorState]:
    """Return the states of the run's mirrors, sorted by name, without the damaged ones."""
    states = map(read_mirror_state, (folder / layout.MIRRORS).glob("*.json"))
    return sorted(filter(None, states), key=lambda state: state.name)


def damaged_mirror_states(folder: Path) -> list[Path]:
    """Return the paths of the run's state files that cannot be read."""
    return [
        path for path in (folder / layout.MIRRORS).glob("*.json") if not read_mirror_state(path)
    ]
