"""Reading a run back. Nothing here writes to a run, imports torch or unpickles.

The names in `__all__` are public. The modules below this one are not.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

__all__ = ["Best", "Checkpoint", "Media", "Run", "Runs", "Scalars", "read_run", "read_runs"]

if TYPE_CHECKING:
    from sglog.reading.results import Best, Checkpoint, Media, Scalars
    from sglog.reading.run import Run
    from sglog.reading.runs import Runs
else:

    def __getattr__(name: str) -> type:
        """The types need numpy, which `import sglog` must not load."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "runs" if name == "Runs" else "run"
        return getattr(importlib.import_module(f"sglog.reading.{module}"), name)


def read_run(
    path_or_url: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
) -> Run:
    """Open a run for reading: its configs, curves, media and checkpoints.

    The run can be live. The result holds what was on disk at this call, so call again for more.
    Nothing is written to the run, and nothing is unpickled. For an unclosed run on another machine,
    it may wait up to 6 s for the job's heartbeat.

    Args:
        path_or_url: A run folder, its copy at a URL such as `s3://bucket/prefix/name`, or a plain
            TensorBoard folder, of which only the scalars and hparams are read.
        storage_options: For a URL, as a logger takes them. By default they come from the JSON in
            the variable `SGLOG_STORAGE_OPTIONS`.

    Returns:
        The run. Its logs are parsed when they are first needed.

    Raises:
        FileNotFoundError: There is no run at that location.
        LoggerError: Storage cannot be read, or the run's format is newer than this sglog.
        ValueError: The location is empty, or a URL of no known store.
        TypeError: The location is neither a str nor a path.
    """
    from sglog.reading.run import Run  # imports numpy
    from sglog.reading.source import Source

    return Run(Source.at(path_or_url, storage_options))


def read_runs(
    root: str | os.PathLike[str],
    *,
    with_previous: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Runs:
    """Open all the runs at any depth under a folder, such as those of a sweep.

    They are the runs that `sglog ls` lists. One that cannot be opened is left out with a warning.

    Args:
        root: A folder, or a URL such as `s3://bucket/prefix`.
        with_previous: Include the earlier runs that were set aside under a run's previous/.
        storage_options: As for `read_run`.

    Returns:
        A sequence of runs as `read_run` gives them, each named by its path from `root`. Its
        `to_dataframe()` has a row for each, with its config, status, summary and last values.

    Raises:
        FileNotFoundError: There is no such folder.
        LoggerError: Storage cannot be read.
        ValueError: The root is empty, or a URL of no known store.
        TypeError: The root is neither a str nor a path.
    """
    from sglog.reading import runs  # imports numpy
    from sglog.reading.source import Source

    return runs.read(Source.at(root, storage_options), with_previous)
