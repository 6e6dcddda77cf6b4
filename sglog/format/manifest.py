"""run.json: which run a folder holds, and how each launch of it went."""

from __future__ import annotations

import json
import os
import platform
import re
import sys
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal

from sglog._util import Absent, LoggerError, fits, read_json, write_json
from sglog._util.secrets import mask_command
from sglog.format import layout
from sglog.format.provenance import git_state, package_versions
from sglog.version import __version__

FORMAT_VERSION = 1
REMOTE_FLAGS = ("save_checkpoints_remote", "save_tensorboard_remote", "save_logs_remote")

Status = Literal["running", "finished", "failed", "interrupted"]

_SHAPE = {
    "format_version": int,
    **dict.fromkeys(["id", "project_name", "experiment_name", "status"], str),
    "launches": [{"started": str, "pid": int, "resumed": bool}],
    "settings": {"storage_location": str, **dict.fromkeys(REMOTE_FLAGS, bool)},
    "earlier_run_ns": (int, Absent),
    "default_names": ([str], Absent),
}


class DamagedManifestError(LoggerError):
    pass


@dataclass
class Manifest:
    fields: dict[str, Any]

    @classmethod
    def new(cls, run_id: str, project_name: str, experiment_name: str) -> Manifest:
        return cls(
            {
                "format_version": FORMAT_VERSION,
                "id": run_id,
                "project_name": project_name,
                "experiment_name": experiment_name,
                "created": _now(),
                "status": "running",
                "launches": [],
            }
        )

    @classmethod
    def parse(cls, data: bytes, origin: object) -> Manifest:
        try:
            fields = json.loads(data)
        except (RecursionError, ValueError):
            fields = None
        if fits(fields, {"format_version": int}) and fields["format_version"] > FORMAT_VERSION:
            raise LoggerError(
                f"{origin} has format version {fields['format_version']}, and sglog "
                f"{__version__} reads up to {FORMAT_VERSION}. Upgrade sglog."
            )
        if not fits(fields, _SHAPE):
            raise DamagedManifestError(
                f"{origin} is damaged, or was not written by sglog. With resumed=False it is "
                f"set aside under {layout.PREVIOUS}/ and a new run starts."
            )
        return cls(fields)

    @classmethod
    def read(cls, folder: Path) -> Manifest | None:
        path = folder / layout.MANIFEST
        return cls.parse(path.read_bytes(), path) if path.is_file() else None

    def write(self, folder: Path) -> None:
        if read_json(folder / layout.MANIFEST) != self.fields:  # else it would upload again
            write_json(folder / layout.MANIFEST, self.fields)

    @property
    def id(self) -> str:
        return str(self.fields["id"])

    @property
    def experiment_name(self) -> str:
        return str(self.fields["experiment_name"])

    @property
    def status(self) -> Status:
        return self.fields["status"]  # type: ignore[no-any-return]

    @property
    def launches(self) -> list[dict[str, Any]]:
        return self.fields["launches"]  # type: ignore[no-any-return]

    @property
    def settings(self) -> dict[str, Any]:
        return self.fields["settings"]  # type: ignore[no-any-return]

    @property
    def earlier_run_ns(self) -> int:
        """Files last changed by this time belong to a run that was set aside."""
        return int(self.fields.get("earlier_run_ns", 0))

    @property
    def last_started(self) -> str:
        return str(self.launches[-1]["started"] if self.launches else "")

    @property
    def follows_a_kill(self) -> bool:
        return len(self.launches) > 1 and "ended" not in self.launches[-2]

    def launches_unknown_to(self, other: Manifest) -> list[dict[str, Any]]:
        """The launches of the same run that happened where `other` was not."""
        known = {(launch["started"], launch["pid"]) for launch in other.launches}
        same_run = self.launches if self.id == other.id else []
        return [launch for launch in same_run if (launch["started"], launch["pid"]) not in known]

    @property
    def label(self) -> str:
        """The run's folder name under previous/."""
        created = re.sub(r"\D", "", str(self.fields.get("created")))
        return f"{created[:8]}-{created[8:14]}-{re.sub(r'[^0-9A-Za-z]', '', self.id)[:32]}"

    def begin_launch(self, resumed: bool, settings: dict[str, Any]) -> None:
        if self.launches and self.status == "running":  # it was killed
            self.launches[-1]["status"] = "interrupted"
        self.fields.update(status="running", settings=settings)
        self.launches.append(
            {
                "started": _now(),
                "status": "running",
                "resumed": resumed,
                "host": platform.node(),
                "pid": os.getpid(),
                "command": mask_command(sys.argv),
                "git": git_state(),
                "versions": package_versions(),
            }
        )

    def end_launch(self, status: Status) -> None:
        self.fields["status"] = status
        self.launches[-1].update(status=status, ended=_now())


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")
