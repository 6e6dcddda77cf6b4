"""The event files of sub-runs: folders in the run folder that TensorBoard lists as runs.

TensorBoard draws curves in one chart only if they have one tag in several runs, and its HParams
table has a row a run. So torch's `add_scalars` and `add_hparams` write to such folders.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from sglog._util import safe_join
from sglog.format import AppendFile


class SubRuns:
    """A launch's event file in each sub-run. None is kept open, since there can be thousands."""

    def __init__(self, folder: Path, begin: Callable[[Path], AppendFile]) -> None:
        """`begin` starts a new event file in a folder."""
        self._folder, self._begin = folder, begin
        self._files: dict[str, AppendFile] = {}
        self._waiting: set[AppendFile] = set()

    @property
    def backlog(self) -> int:
        """How many bytes wait in memory."""
        return sum(file.backlog for file in self._waiting)

    def add(self, run: str, events: bytes) -> None:
        """Queue framed events for the sub-run at this path. Raises OSError if it has no folder."""
        if (file := self._files.get(run)) is None:
            (folder := safe_join(self._folder, run)).mkdir(parents=True, exist_ok=True)
            file = self._files[run] = self._begin(folder)
        file.add(events)
        self._waiting.add(file)

    def flush(self) -> None:
        """Hand the queued bytes to the operating system. Call it again after an OSError."""
        for file in list(self._waiting):
            file.path.parent.mkdir(parents=True, exist_ok=True)  # it may have been deleted
            try:
                file.flush()
            finally:
                file.close()
            self._waiting.remove(file)

    def sync(self) -> None:
        """Wait until the disk has what was flushed. Any thread may call it."""
        for file in list(self._files.values()):
            file.sync()
