"""Reading a run back. Nothing here writes to a run, imports torch or unpickles."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sglog.reading.run import Run


def read_run(path_or_url: str | os.PathLike[str]) -> Run:
    """Open a run folder, its copy at `s3://bucket/prefix/name`, or a plain TensorBoard folder.

    The run can be live: the result holds what was on disk at this call. Raises
    FileNotFoundError if there is no run, and LoggerError if storage cannot be read or the run's
    format is newer than this sglog.
    """
    from sglog.reading.run import Run  # imports numpy
    from sglog.reading.source import Source

    return Run(Source.at(path_or_url))
