"""What mirrors and uploaders need to know of the run folder that they send."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

from sglog._util import ErrorReporter
from sglog.format import Index, Manifest, RollingLog


class LocalRun(Protocol):
    """An `OpenRunFolder` in the process that writes the run, or else a `ReadOnlyRunFolder`."""

    folder: Path
    manifest: Manifest
    index: Index
    reporter: ErrorReporter
    opened_ns: int
    """What was saved since then is this launch's own."""

    @property
    def is_read_only(self) -> bool:
        """Whether another process may be writing the run, so that no file of it may be repaired."""

    @property
    def open_logs(self) -> list[RollingLog]:
        """The logs that this process appends to."""

    def drain(self) -> None:
        """Return when all of this process's logging calls are in the folder's files."""
