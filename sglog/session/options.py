"""The options that every logger takes, each declared once with its default, reader and help."""

from __future__ import annotations

import contextlib
import contextvars
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict, cast, get_type_hints

from sglog._util import (
    choice,
    log,
    metric_names,
    optional,
    read_option,
    to_bool,
    to_local_path,
    to_seconds,
    to_text,
    whole_number,
)
from sglog.backends import Backend
from sglog.backends.webhook import to_webhook
from sglog.checkpoints import Retention
from sglog.distributed import ranks
from sglog.storage import storage_location, to_storage_options


@dataclass(frozen=True)
class Option:
    """An option's default, and the function that checks and converts what the user gave."""

    default: object
    reader: Callable[[Any], object] = to_bool


def _to_timeout(value: object) -> float:
    if not (seconds := to_seconds(value)):
        raise ValueError("expected more than 0 seconds, or None for no alert")
    return seconds


class LoggerOptions(TypedDict, total=False):
    """The keyword options of `BaseLogger`. Editors complete them from here on every logger."""

    checkpoints_dir_path: Annotated[
        str | os.PathLike[str] | None, Option(None, optional(to_local_path))
    ]
    """The run folder. By default it is `runs/<experiment_name>`."""
    tb_files_user_prompt: Annotated[bool, Option(False)]
    """On a terminal, ask whether to delete an earlier run's event files."""
    launch_tensorboard: Annotated[bool, Option(False)]
    """Serve the run on 127.0.0.1 until `close()`, and print the URL."""
    tensorboard_port: Annotated[int | None, Option(None, optional(whole_number(0, 65535)))]
    """The port for `launch_tensorboard`. By default it is 6006, or else any free one."""
    save_checkpoints_remote: Annotated[bool, Option(True)]
    """Upload checkpoints to storage and to the backends."""
    save_tensorboard_remote: Annotated[bool, Option(True)]
    """Upload TensorBoard's event files."""
    save_logs_remote: Annotated[bool, Option(True)]
    """Upload the records, media, text logs and other files of the run folder."""
    upload_interval: Annotated[float | None, Option(60.0, optional(to_seconds))]
    """Seconds between automatic uploads to storage. None leaves it to `upload()` and `close()`."""
    storage_options: Annotated[Mapping[str, Any] | None, Option(None, to_storage_options)]
    """For the store: S3's headers, such as `ServerSideEncryption`, or fsspec's options. Secret."""
    monitor_system: Annotated[bool, Option(False)]
    """Log CPU, memory, disk and NVIDIA GPUs under `system/` every 10 s."""
    capture_console: Annotated[bool, Option(False)]
    """Copy what Python writes to stdout and stderr into `console.log`."""
    keep_last: Annotated[int | None, Option(None, optional(whole_number(1)))]
    """Keep only the last so many checkpoints of those saved with the tag None."""
    keep_best: Annotated[int | None, Option(None, optional(whole_number(1)))]
    """Also keep the best so many of those checkpoints, by `best_metric`."""
    best_metric: Annotated[str | None, Option(None, optional(to_text))]
    """The tag of the scalar that judges checkpoints, and chooses the summary's best/step."""
    best_mode: Annotated[str, Option("min", choice("mode", ("min", "max")))]
    """Whether the "min" or the "max" of `best_metric` is best."""
    stall_timeout: Annotated[float | None, Option(None, optional(_to_timeout))]
    """Seconds without a logging call before an alert with every thread's stack."""
    alert_webhook: Annotated[str | bool | None, Option(None, to_webhook)]
    """The URL to post alerts to, by default SGLOG_ALERT_WEBHOOK. False for none. It is a secret."""
    backends: Annotated[Iterable[str | Backend], Option((), lambda given: given)]
    """More backends to mirror the run to, as config keys or as `Backend` instances."""
    main_rank: Annotated[int, Option(0, whole_number(0))]
    """The global rank that writes. On every other rank the logging methods do nothing."""
    strict: Annotated[bool, Option(False)]
    """Raise `LoggerError` at the next call after a failure, instead of only warning."""
    close_timeout: Annotated[float, Option(60.0, to_seconds)]
    """Seconds without progress before `close()` gives up on a backend or on storage."""
    handle_signals: Annotated[bool, Option(True)]
    """Close the run when SIGTERM or a similar signal ends the process."""


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(LoggerOptions, include_extras=True).items()
}


class Options(LoggerOptions):
    """All of a logger's options after checking, with the defaults filled in. It is plain data."""

    project_name: str
    experiment_name: str
    storage_location: str
    resumed: bool
    folder: str
    """The absolute path of the run folder."""
    default_names: tuple[str, ...]
    """Which of "project_name" and "experiment_name" were not passed."""
    writer_suffix: str | None
    """The `filename_suffix` of the `SummaryWriter` that made the logger, or None if none did."""


class _DefaultName(str):
    """A name that nobody chose, so a service's own variable may name the remote run instead."""


DEFAULT_PROJECT, DEFAULT_EXPERIMENT = _DefaultName("sglog"), _DefaultName("experiment")
_writer_suffix = contextvars.ContextVar[str | None]("sglog_writer_suffix", default=None)


def default_name(name: str) -> str:
    """Mark a name for a run as one that the user did not choose."""
    return _DefaultName(name)


@contextlib.contextmanager
def for_summary_writer(filename_suffix: str) -> Iterator[None]:
    """Give the loggers that are made in this block, of any class, the habits of torch's writer.

    Such a logger opens its run at its first use, and by default on any rank. Its event files end
    in `filename_suffix`, and a step that is logged again does not replace the earlier points.
    """
    token = _writer_suffix.set(filename_suffix)
    try:
        yield
    finally:
        _writer_suffix.reset(token)


def check_options(
    project_name: object,
    experiment_name: object,
    location: object,
    resumed: object,
    keywords: Mapping[str, object],
) -> Options:
    """Read a constructor's arguments. Raises TypeError or ValueError, naming the bad option."""
    checked = {
        "project_name": read_option("project_name", _project_name, project_name),
        "experiment_name": read_option("experiment_name", _experiment_name, experiment_name),
        "storage_location": read_option("storage_location", storage_location, location),
        "resumed": read_option("resumed", to_bool, resumed),
    }
    for name, option in OPTIONS.items():
        checked[name] = read_option(name, option.reader, keywords.get(name, option.default))
    if checked["keep_best"] and not checked["best_metric"]:
        raise ValueError("keep_best needs best_metric, the tag of the scalar to judge by")
    default_folder = Path("runs", str(checked["experiment_name"]))
    checked["folder"] = str(checked.pop("checkpoints_dir_path") or to_local_path(default_folder))
    names = {"project_name": project_name, "experiment_name": experiment_name}
    checked["default_names"] = tuple(key for key, name in names.items() if _is_default(name))
    checked["writer_suffix"] = suffix = _writer_suffix.get()
    if suffix is not None and "main_rank" not in keywords:
        checked["main_rank"] = ranks.EVERY_RANK
    return cast(Options, checked)


def warn_of_unlikely_mode(checked: Options, keywords: Mapping[str, object]) -> None:
    """Warn if `best_mode` is left at "min" for a metric that is named like an accuracy.

    `keep_best` would then keep the worst checkpoints, and the summary would name the worst step.
    """
    metric = checked["best_metric"]
    if metric and "best_mode" not in keywords and metric_names.best_mode(metric) == "max":
        log.warning(
            "sglog: the lowest value of best_metric %r counts as the best. "
            "Pass best_mode='max' for the highest, or best_mode='min' if that is meant.",
            metric,
        )


def with_defaults(stored: Mapping[str, object]) -> Options:
    """Complete a pickled logger's options with those that were added to sglog after it."""
    defaults = {name: option.default for name, option in OPTIONS.items()}
    return cast(Options, {**defaults, "writer_suffix": None, **stored})


def retention_of(options: Options) -> Retention:
    """Gather the options that decide which checkpoints to keep."""
    return Retention(
        options["keep_last"], options["keep_best"], options["best_metric"], options["best_mode"]
    )


def _is_default(name: object) -> bool:
    return name is None or isinstance(name, _DefaultName) or not to_text(name)


def _project_name(value: object) -> str:
    return to_text(DEFAULT_PROJECT if _is_default(value) else value)  # SuperGradients passes ""


def _experiment_name(value: object) -> str:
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
