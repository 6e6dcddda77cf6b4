"""A logger's options, checked, and read the way people type them in config files."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sglog._util import (
    choice,
    optional,
    read_option,
    to_bool,
    to_local_path,
    to_seconds,
    to_text,
    whole_number,
)
from sglog.checkpoints import Retention
from sglog.format import REMOTE_FLAGS, SyncSettings
from sglog.storage import storage_location

_NAMES = ("project_name", "experiment_name")


class _DefaultName(str):
    """A name that nobody chose, so a service's own variable may name the remote run instead."""


DEFAULT_PROJECT, DEFAULT_EXPERIMENT = _DefaultName("sglog"), _DefaultName("experiment")


@dataclass(frozen=True)
class Options:
    project_name: str
    experiment_name: str
    storage_location: str
    resumed: bool
    folder: Path
    tb_files_user_prompt: bool
    launch_tensorboard: bool
    tensorboard_port: int | None
    save_checkpoints_remote: bool
    save_tensorboard_remote: bool
    save_logs_remote: bool
    monitor_system: bool
    capture_console: bool
    keep_last: int | None
    keep_best: int | None
    best_metric: str | None
    best_mode: str
    main_rank: int
    strict: bool
    close_timeout: float
    # Loggers in older pickles lack the fields from here on, and get these defaults.
    handle_signals: bool = True
    default_names: tuple[str, ...] = ()
    """Which of `project_name` and `experiment_name` were not passed."""

    @classmethod
    def checked(cls, checkpoints_dir_path: Any, **given: Any) -> Options:
        values = {
            name: read_option(name, _READERS.get(name, to_bool), given[name]) for name in given
        }
        folder = read_option("checkpoints_dir_path", optional(to_local_path), checkpoints_dir_path)
        values["default_names"] = tuple(name for name in _NAMES if _is_default(given[name]))
        options = cls(
            folder=folder or to_local_path(Path("runs", values["experiment_name"])), **values
        )
        if options.keep_best and not options.best_metric:
            raise ValueError("keep_best needs best_metric, the tag of the scalar to judge by")
        return options

    @property
    def retention(self) -> Retention:
        return Retention(self.keep_last, self.keep_best, self.best_metric, self.best_mode)

    def settings(self) -> SyncSettings:
        """What `sglog sync` needs to know, as it is kept in run.json."""
        names = ("storage_location", *REMOTE_FLAGS)
        return SyncSettings(**{name: getattr(self, name) for name in names})


def _is_default(name: Any) -> bool:
    return name is None or isinstance(name, _DefaultName) or not to_text(name)


def _project_name(value: Any) -> str:
    return to_text(DEFAULT_PROJECT if _is_default(value) else value)  # SuperGradients passes ""


def _experiment_name(value: Any) -> str:
    name = to_text(value)
    parts = re.split(r"[/\\]", name.rstrip("/"))
    if Path(name).anchor or any(part in ("", ".", "..") for part in parts):
        raise ValueError(
            f"expected a name such as 'resnet18' or 'sweep/3', got {name!r}; "
            "to choose the folder, pass checkpoints_dir_path"
        )
    if any(len(part.encode()) > 255 for part in parts):
        raise ValueError(f"expected at most 255 bytes, the limit of a folder's name: {name[:40]!r}")
    return name.rstrip("/")


_READERS: dict[str, Callable[[Any], Any]] = {
    "project_name": _project_name,
    "experiment_name": _experiment_name,
    "storage_location": storage_location,
    "tensorboard_port": optional(whole_number(0, 65535)),
    "keep_last": optional(whole_number(1)),
    "keep_best": optional(whole_number(1)),
    "best_metric": optional(to_text),
    "best_mode": choice("mode", ("min", "max")),
    "main_rank": whole_number(0),
    "close_timeout": to_seconds,
}
