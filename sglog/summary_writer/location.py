"""From a writer's `log_dir` and options to its logger."""

from __future__ import annotations

import os
import socket
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from sglog._util import describe_value
from sglog.loggers import BaseLogger, create_logger
from sglog.session import default_name, for_summary_writer

LoggerSpec = str | Sequence[str] | Mapping[str, Any]
"""What `create_logger` takes: a key, several keys or a config."""

_RUNS = "runs"
_FOLDER_OPTIONS = {"checkpoints_dir_path", "experiment_name"}


class LoggerFactory:
    """Makes the logger of one writer: at first, and again when the writer logs after `close`."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None,
        comment: str,
        filename_suffix: str,
        spec: LoggerSpec,
        options: Mapping[str, Any],
    ) -> None:
        if not isinstance(filename_suffix, str) or {"/", "\\", "\0"} & set(filename_suffix):
            raise ValueError(f"expected filename_suffix to end a file name: {filename_suffix!r}")
        if log_dir and not isinstance(log_dir, str | os.PathLike):
            raise TypeError(f"expected log_dir to be a path, got {describe_value(log_dir)}")
        self.settings = spec, dict(options)
        """What the user chose beside the folder."""
        self._suffix = filename_suffix
        self._config = dict(spec) if isinstance(spec, Mapping) else {"logger": spec}
        given = {str(key).strip().lower() for key in [*self._config, *options]}
        if not log_dir and not given & _FOLDER_OPTIONS:
            started = datetime.now().strftime("%b%d_%H-%M-%S")
            log_dir = os.path.join(_RUNS, f"{started}_{socket.gethostname()}{comment}")
        self.log_dir = log_dir
        """As it was given, or torch's default. None if the options name the folder."""
        fixed, defaults = _options_for(os.fspath(log_dir)) if log_dir else ({}, {})
        if repeated := sorted(fixed.keys() & options.keys()):
            raise ValueError(f"log_dir={os.fspath(log_dir or '')!r} sets {repeated[0]} already")
        defaults["resumed"] = True
        self._options = (
            {key: defaults[key] for key in defaults.keys() - given} | fixed | {**options}
        )

    def create(self) -> BaseLogger:
        """Return a logger whose run is yet to be opened. All later ones continue that run."""
        with for_summary_writer(self._suffix):
            logger = create_logger(self._config, **self._options)
        self._options |= {"resumed": True, "checkpoints_dir_path": logger.local_dir()}
        self._options.pop("training_params", None)
        return logger


def _options_for(log_dir: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the options that a folder or a URL decides, and those that it gives a default."""
    scheme, is_url, rest = log_dir.removeprefix("file://").partition("://")
    if not is_url:
        folder = Path(os.path.abspath(scheme))
        return {"checkpoints_dir_path": folder}, {"experiment_name": default_name(_name(folder))}
    bucket, *path = [part for part in rest.split("/") if part] or [""]
    if not path:
        raise ValueError(f"expected log_dir to name a folder, as in {scheme}://bucket/run")
    fixed = {"storage_location": f"{scheme}://{bucket}", "experiment_name": "/".join(path)}
    return fixed, {"checkpoints_dir_path": Path(_RUNS, bucket, *path)}


def _name(folder: Path) -> str:
    """Return the experiment's name for a folder: its path, so that no two in storage collide."""
    here = Path.cwd()
    for base in (here / _RUNS, here, here.parent if folder == here else Path(folder.anchor)):
        if base in folder.parents:
            return folder.relative_to(base).as_posix()
    raise ValueError(f"expected log_dir to be a folder of its own, got {folder}")
