"""An append-only file that survives a full disk and a deleted folder."""

from __future__ import annotations

import contextlib
import io
import shutil
from pathlib import Path

from sglog._util import atomic


class AppendFile:
    """A file that is appended to through a buffer, and created by the first bytes flushed.

    Bytes stay in memory until `flush` has written them, so a failed write tears nothing.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.written = 0
        """How many bytes have been flushed."""
        self._waiting = bytearray()
        self._file: io.FileIO | None = None
        self._synced = 0

    @property
    def backlog(self) -> int:
        """How many bytes wait in memory."""
        return len(self._waiting)

    def add(self, data: bytes) -> None:
        """Queue bytes for the next `flush`."""
        self._waiting += data

    def flush(self) -> None:
        """Hand the queued bytes to the operating system. Call it again after an OSError."""
        if self._waiting and self._file is None:
            # Unbuffered: a forked child must not inherit bytes that it would write again.
            self._file = io.FileIO(self.path, "a+")
        if self._file is None:
            return
        while self._waiting:
            count = self._file.write(self._waiting)
            del self._waiting[:count]
            self.written += count

    def sync(self) -> None:
        """Wait until the disk has what was flushed. Any thread may call it, also after `close`."""
        if self._synced < (written := self.written):
            # A deleted file is synced by `restore`.
            with contextlib.suppress(FileNotFoundError), io.FileIO(self.path, "r+") as file:
                atomic.sync_file(file.fileno())
            self._synced = written

    def restore(self) -> None:
        """If the file was deleted, write it again from the handle that is still open."""
        if self._file is not None and not self.path.exists():
            self._file.seek(0)
            with atomic.replacing(self.path) as copy:
                shutil.copyfileobj(self._file, copy)
            self._file.close()
            self._file = io.FileIO(self.path, "a+")

    def close(self) -> None:
        """Close the file, without flushing it."""
        if self._file is not None:
            self._file.close()
            self._file = None
