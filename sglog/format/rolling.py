"""A log that goes on in a new file once it is large, so that a finished part is uploaded once."""

from __future__ import annotations

import abc
from pathlib import Path

from sglog.format.append_file import AppendFile


class RollingLog(abc.ABC):
    """The base of append-only logs that start a new file once theirs has `file_bytes` bytes.

    A subclass names the files, adds to `_file`, and calls `_roll_if_due` after each flush.
    """

    def __init__(self, file_bytes: int) -> None:
        self._file_bytes = file_bytes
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

    def _roll_if_due(self) -> None:
        if self._file.written >= self._limit:
            self._file.flush(durable=True)
            self._file.close()
            self._start_file()

    def restore(self) -> None:
        """Write the current file again if it was deleted."""
        self._file.restore()

    def close(self) -> None:
        """Close the current file, without flushing it."""
        self._file.close()
