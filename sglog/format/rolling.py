"""A log that goes on in a new file once it is large, so that a finished part is uploaded once."""

from __future__ import annotations

import abc
from pathlib import Path

from sglog.format.append_file import AppendFile


class RollingLog(abc.ABC):
    """The base of append-only logs that start a new file once theirs has `file_bytes` bytes.

    A subclass names the files, and adds to `_file`.
    """

    def __init__(self, file_bytes: int) -> None:
        self._file_bytes = file_bytes
        self._unsynced: set[AppendFile] = set()  # among the finished files
        self._start_file()

    @abc.abstractmethod
    def _next_path(self) -> Path:
        """Return the path for a new file."""

    def _start_file(self) -> None:
        self._file, self._limit = AppendFile(self._next_path()), self._file_bytes

    @property
    def name(self) -> str:
        """The name of the file that is being appended to."""
        return self._file.path.name

    @property
    def backlog(self) -> int:
        """How many bytes wait in memory."""
        return self._file.backlog

    def roll_soon(self) -> None:
        """Make the next flush finish the current file, if not empty. Any thread may call it."""
        self._limit = 1

    def flush(self) -> None:
        """Hand the queued bytes to the operating system, and start a new file if one is due."""
        self._file.flush()
        if self._file.written >= self._limit:
            self._unsynced.add(self._file)
            self._file.close()
            self._start_file()

    def sync(self) -> None:
        """Wait until the disk has what was flushed, to any of the files. Any thread may call it."""
        current = self._file  # first, since the writer may be finishing it
        for finished in self._unsynced.copy():
            finished.sync()
            self._unsynced.discard(finished)
        current.sync()

    def restore(self) -> None:
        """Write the current file again if it was deleted."""
        self._file.restore()

    def close(self) -> None:
        """Close the current file, without flushing it."""
        self._file.close()
