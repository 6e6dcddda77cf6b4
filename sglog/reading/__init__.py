"""Reading a run back. Nothing here writes to a run, imports torch or unpickles.

The names in `__all__` are public. The modules below this one are not.
"""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING

__all__ = ["Best", "Checkpoint", "Media", "Run", "Scalars", "read_run"]

if TYPE_CHECKING:
    from sglog.reading.results import Best, Checkpoint, Media, Scalars
    from sglog.reading.run import Run
else:

    def __getattr__(name: str) -> type:
        """The types need numpy, which `import sglog` must not load."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("sglog.reading.run"), name)


def read_run(path_or_url: str | os.PathLike[str]) -> Run:
    """Open a run folder, its copy at `s3://bucket/prefix/name`, or a plain TensorBoard folder.

    The run can be live: the result holds what was on disk at this call. Raises
    FileNotFoundError if there is no run, and LoggerError if storage cannot be read or the run's
    format is newer than this sglog.
    """
    from sglog.reading.run import Run  # imports numpy
    from sglog.reading.source import Source

    return Run(Source.at(path_or_url))
