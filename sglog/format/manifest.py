"""The manifest, run.json: which run a folder holds, and how each launch of it went.

A launch is one process's time with the run, from creating its logger to closing it.
"""

from __future__ import annotations

import contextlib
import json
import os
import platform
import re
import sys
import uuid
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal

from sglog._util import LoggerError, load_json, write_json
from sglog._util.secrets import mask_command
from sglog.format import layout
from sglog.format.json_object import JsonObject
from sglog.format.provenance import GitState, git_state, package_versions
from sglog.version import __version__

FORMAT_VERSION = 1
REMOTE_FLAGS = ("save_checkpoints_remote", "save_tensorboard_remote", "save_logs_remote")

Status = Literal["running", "finished", "failed", "interrupted"]


class DamagedManifestError(LoggerError):
    """A run.json is damaged, or another tool wrote it."""


@dataclass(kw_only=True)
class SyncSettings(JsonObject):
    """The options of the latest launch that `sglog sync` needs: where files go, and which."""

    storage_location: str
    save_checkpoints_remote: bool
    save_tensorboard_remote: bool
    save_logs_remote: bool


@dataclass(kw_only=True)
class Launch(JsonObject):
    """One launch of a run. Its times are in ISO 8601 and UTC, so they sort as text."""

    started: str
    pid: int
    resumed: bool
    """Whether the logger was created with `resumed=True`."""
    status: Status | None = None
    ended: str | None = None
    """None while the launch is running, and after it was killed."""
    host: str | None = None
    command: list[str] = field(default_factory=list)
    """`sys.argv`, with secrets masked."""
    git: GitState | None = None
    versions: dict[str, str] = field(default_factory=dict)
    """The versions of Python and of the main packages."""


@dataclass(kw_only=True)
class Parent(JsonObject):
    """The run that `sglog fork` made this one from."""

    id: str
    location: str
    """Its folder or URL at the time."""
    checkpoint: str | None = None
    """The save up to which its history was taken, or None for all of it."""

    def __str__(self) -> str:
        return self.location + (f", at {self.checkpoint}" if self.checkpoint else "")


@dataclass(kw_only=True)
class _Versioned(JsonObject):
    """All that the manifests of every format version have in common."""

    format_version: int


@dataclass(kw_only=True)
class Manifest(_Versioned):
    """The contents of run.json. Change its attributes, then `write` it."""

    id: str
    project_name: str
    experiment_name: str
    status: Status = field(metadata={"read_as": str})  # a later release may add one
    """The status of the latest launch. It stays "running" if that was killed."""
    launches: list[Launch]
    settings: SyncSettings
    created: str | None = None
    earlier_run_ns: int = field(default=0, metadata={"strict": True})
    """Files last changed by this time belong to a run that was set aside."""
    default_names: list[str] = field(default_factory=list, metadata={"strict": True})
    """Which of "project_name" and "experiment_name" the user did not pass."""
    parent: Parent | None = field(default=None, metadata={"read_as": Parent})

    @classmethod
    def new(
        cls, run_id: str, project_name: str, experiment_name: str, settings: SyncSettings
    ) -> Manifest:
        """Return the manifest of a new run, which has no launch yet."""
        return cls.from_json(
            {
                "format_version": FORMAT_VERSION,
                "id": run_id,
                "project_name": project_name,
                "experiment_name": experiment_name,
                "created": _now(),
                "status": "running",
                "launches": [],
                "default_names": [],
                "settings": settings.to_json(),
            }
        )

    @classmethod
    def parse(cls, data: bytes, origin: object) -> Manifest:
        """Read the bytes of a run.json. `origin` is the path or URL that errors name.

        Raises:
            DamagedManifestError: It is not a manifest of sglog's.
            LoggerError: Its format is newer than this release.
        """
        with contextlib.suppress(RecursionError, ValueError):
            parsed = json.loads(data)
            if (version := _Versioned.from_json(parsed).format_version) <= FORMAT_VERSION:
                return cls.from_json(parsed)
            raise LoggerError(
                f"{origin} has format version {version}, and sglog "
                f"{__version__} reads up to {FORMAT_VERSION}. Upgrade sglog."
            )
        raise DamagedManifestError(
            f"{origin} is damaged, or was not written by sglog. With resumed=False it is "
            f"set aside under {layout.PREVIOUS}/ and a new run starts."
        )

    @classmethod
    def read(cls, folder: Path) -> Manifest | None:
        """Return the folder's manifest, or None if it has no run.json. Raises as `parse` does."""
        path = folder / layout.MANIFEST
        return cls.parse(path.read_bytes(), path) if path.is_file() else None

    def write(self, folder: Path) -> None:
        """Write run.json, unless it is up to date: a rewritten file would be uploaded again."""
        path, contents = folder / layout.MANIFEST, self.to_json()
        if load_json(path, dict[str, Any]) != contents:
            write_json(path, contents)

    @property
    def last_started(self) -> str:
        """When the latest launch started, or "" if there is none."""
        return self.launches[-1].started if self.launches else ""

    @property
    def outcome(self) -> str:
        """The latest launch and its status, as text. A launch that is not over counts as killed."""
        return f"{self.last_started} {'interrupted' if self.status == 'running' else self.status}"

    @property
    def follows_a_kill(self) -> bool:
        """Whether the launch before the latest one was killed."""
        return len(self.launches) > 1 and self.launches[-2].ended is None

    def launches_unknown_to(self, other: Manifest) -> list[Launch]:
        """Return the launches that another copy of this run lacks. Another run lacks none."""
        known = {(launch.started, launch.pid) for launch in other.launches}
        same_run = self.launches if self.id == other.id else []
        return [launch for launch in same_run if (launch.started, launch.pid) not in known]

    @property
    def label(self) -> str:
        """The run's folder name under previous/: its date, its time and its id."""
        created = re.sub(r"\D", "", self.created or "")
        return f"{created[:8]}-{created[8:14]}-{re.sub(r'[^0-9A-Za-z]', '', self.id)[:32]}"

    def begin_launch(self, resumed: bool, settings: SyncSettings) -> None:
        """Add a running launch for this process, whose settings replace the earlier ones."""
        if self.launches and self.status == "running":  # it was killed
            self.launches[-1].status = "interrupted"
        self.status, self.settings = "running", settings
        launch = {
            "started": _now(),
            "status": "running",
            "resumed": resumed,
            "host": platform.node(),
            "pid": os.getpid(),
            "command": mask_command(sys.argv),
            "git": git_state(),
            "versions": package_versions(),
        }
        self.launches.append(Launch.from_json(launch))

    def end_launch(self, status: Status) -> None:
        """End the latest launch now, and give it and the run this status."""
        launch = self.launches[-1]
        self.status = launch.status = status
        launch.ended = _now()


def new_run_id() -> str:
    """Return an id that no other run has."""
    return uuid.uuid4().hex[:12]


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")
