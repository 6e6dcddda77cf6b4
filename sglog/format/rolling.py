"""A log that goes on in a new file once it is large, so that a finished part is uploaded once."""

from __future__ import annotations

import abc
from pathlib import Path

from sglog.format.append_file import AppendFile


class RollingLog(abc.ABC):
    def __init__(self, file_bytes: int) -> None:
        self._file_bytes = file_bytes
        self._start_file()

    @abc.abstractmethod
    def _next_path(self) -> Path: ...

    def _start_file(self) -> None:
        self._file, self._limit = AppendFile(self._next_path()), self._file_bytes

    @property
    def name(self) -> str:
        """Of the file that is growing."""
        return self._file.path.name

    @property
    def backlog(self) -> int:
        return self._file.backlog

    def roll_soon(self) -> None:
        """From any thread."""
        self._limit = 1

    def _roll_if_due(self) -> None:
        if self._file.written >= self._limit:
            self._file.flush(durable=True)
            self._file.close()
            self._start_file()

    def restore(self) -> None:
        self._file.restore()

    def close(self) -> None:
        self._file.close()
