"""A logger's options, checked, and read the way people type them in config files."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sglog.errors import about, describe, unknown
from sglog.run.retention import Retention
from sglog.values.text import clean

REMOTE_FLAGS = ("save_checkpoints_remote", "save_tensorboard_remote", "save_logs_remote")
_NAMES = ("project_name", "experiment_name")
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/*(.*)", re.DOTALL)
_BUCKET = re.compile(r"[A-Za-z0-9._-]{3,255}")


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
        values = {name: read(name, _READERS.get(name, flag), given[name]) for name in given}
        folder = read("checkpoints_dir_path", optional(_path), checkpoints_dir_path)
        values["default_names"] = tuple(name for name in _NAMES if _is_default(given[name]))
        options = cls(folder=folder or _path(Path("runs", values["experiment_name"])), **values)
        if options.keep_best and not options.best_metric:
            raise ValueError("keep_best needs best_metric, the tag of the scalar to judge by")
        return options

    @property
    def retention(self) -> Retention:
        return Retention(self.keep_last, self.keep_best, self.best_metric, self.best_mode)

    def settings(self) -> dict[str, Any]:
        """What `sglog sync` needs to know, as it is kept in run.json."""
        return {name: getattr(self, name) for name in ("storage_location", *REMOTE_FLAGS)}


def read(name: str, reader: Callable[[Any], Any], value: Any) -> Any:
    try:
        return reader(value)
    except (TypeError, ValueError) as error:
        raise about(name, error) from None


def optional(reader: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def read_unless_empty(value: Any) -> Any:
        is_empty = isinstance(value, str) and value.strip().lower() in ("", "none", "null")
        return None if value is None or is_empty else reader(value)

    return read_unless_empty


def flag(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in _YES + _NO:
        kind = ValueError if isinstance(value, str) else TypeError
        raise kind(f"expected true or false, got {describe(value)}")
    return word in _YES


def text(value: Any) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise TypeError(f"expected text, got {describe(value)}")
    if "\0" in str(value):
        raise ValueError(f"expected text without a NUL character, got {value!r}")
    return clean(value if isinstance(value, str) else str(value)).strip()


def _number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise TypeError(f"expected a number, got {describe(value)}")
    try:
        return float(value)
    except (OverflowError, ValueError):
        raise ValueError(f"expected a number, got {describe(value)}") from None


def _whole(low: int, high: float = math.inf) -> Callable[[Any], int]:
    def read_whole(value: Any) -> int:
        number = _number(value)
        if not (number.is_integer() and low <= number <= high):
            span = f"from {low} " + ("up" if high == math.inf else f"to {high}")
            raise ValueError(f"expected a whole number {span}, got {value!r}")
        return int(number)

    return read_whole


def seconds(value: Any) -> float:
    if not (number := _number(value)) >= 0:
        raise ValueError(f"expected seconds from 0 up, got {value!r}")
    return number


def _path(value: Any) -> Path:
    if _URL.fullmatch(name := text(value)) and "://" in name:
        raise ValueError(f"expected a local folder, got {name!r}; a URL is a storage_location")
    return Path(os.path.abspath(os.path.expanduser(name)))


def _is_default(name: Any) -> bool:
    return name is None or isinstance(name, _DefaultName) or not text(name)


def _project_name(value: Any) -> str:
    return text(DEFAULT_PROJECT if _is_default(value) else value)  # SuperGradients passes ""


def _experiment_name(value: Any) -> str:
    name = text(value)
    parts = re.split(r"[/\\]", name.rstrip("/"))
    if Path(name).anchor or any(part in ("", ".", "..") for part in parts):
        raise ValueError(
            f"expected a name such as 'resnet18' or 'sweep/3', got {name!r}; "
            "to choose the folder, pass checkpoints_dir_path"
        )
    if any(len(part.encode()) > 255 for part in parts):
        raise ValueError(f"expected at most 255 bytes, the limit of a folder's name: {name[:40]!r}")
    return name.rstrip("/")


def storage_location(value: Any) -> str:
    """`local`, `s3://bucket[/prefix]` or an absolute path."""
    location = optional(text)(value) or "local"
    if location.lower() == "local":
        return "local"
    url = _URL.fullmatch(location)
    if location.lower() == "s3" or (url and url[1].lower() == "s3"):
        bucket, *prefix = (url[2] if url else "").split("/")
        if not _BUCKET.fullmatch(bucket):
            raise ValueError(f"expected s3://bucket or s3://bucket/prefix, got {location!r}")
        return "/".join([f"s3://{bucket}", *filter(None, prefix)])
    if url and ":/" in location:
        raise ValueError(f"expected 'local', s3://bucket/prefix or a folder, got {location!r}")
    return str(_path(location))


def choice(what: str, valid: tuple[str, ...]) -> Callable[[Any], str]:
    def read_choice(value: Any) -> str:
        if (word := text(value).lower()) not in valid:
            raise ValueError(unknown(what, value, valid))
        return word

    return read_choice


def one_or_many(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


_READERS: dict[str, Callable[[Any], Any]] = {
    "project_name": _project_name,
    "experiment_name": _experiment_name,
    "storage_location": storage_location,
    "tensorboard_port": optional(_whole(0, 65535)),
    "keep_last": optional(_whole(1)),
    "keep_best": optional(_whole(1)),
    "best_metric": optional(text),
    "best_mode": choice("mode", ("min", "max")),
    "main_rank": _whole(0),
    "close_timeout": seconds,
}
