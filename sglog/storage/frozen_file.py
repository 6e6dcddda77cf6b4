"""A file as it was when it was opened, for as long as its upload takes."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

Version = list[int]
"""A local file's size, and the time of its last change in nanoseconds."""


def version_of(stat: os.stat_result) -> Version:
    """Return the version of the file that `stat` describes."""
    return [stat.st_size, stat.st_mtime_ns]


class FileChangedError(OSError):
    """Raised when a file changed during its transfer, so that its parts would not fit together."""


class FrozenFile(io.RawIOBase):
    """A read-only file that keeps the contents that it had when it was opened.

    The open handle outlives a replace or a delete, and the length ignores later appends. After a
    change in place, reading raises `FileChangedError`.
    """

    def __init__(
        self, path: Path, may_grow: bool, on_read: Callable[[int], None] = lambda offset: None
    ) -> None:
        """With `may_grow`, as for a log, a change counts as an append unless the file shrinks.

        `on_read` is told how far a client that takes this as a stream has read it.
        """
        self._file = io.FileIO(path)
        self._may_grow, self._on_read = may_grow, on_read
        self._position = 0
        self._seeking = threading.Lock()
        self.path = path
        self.version = version_of(os.fstat(self._file.fileno()))
        self.size = self.version[0]

    def read_at(self, offset: int, count: int) -> bytes:
        """Return up to `count` bytes from `offset` on. Several threads may call it at once."""
        count = max(0, min(count, self.size - offset))
        if hasattr(os, "pread"):
            data = os.pread(self._file.fileno(), count, offset)
        else:
            with self._seeking:
                self._file.seek(offset)
                data = self._file.read(count)
        now = version_of(os.fstat(self._file.fileno()))
        if now[0] < self.size or (now != self.version and not self._may_grow):
            raise FileChangedError(f"{self.path} changed while it was being sent")
        return data

    def can_be_read_again(self) -> bool:
        """Return whether this version is still to be had, from this handle or from its path."""
        try:
            return not self.closed or version_of(self.path.stat()) == self.version
        except FileNotFoundError:
            return False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = (0, self._position, self.size)[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._on_read(self._position)
        data = self.read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        if hasattr(self, "_file"):  # not if opening failed
            self._file.close()
        super().close()
