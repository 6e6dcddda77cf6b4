"""An append-only file that survives a full disk and a deleted folder."""

from __future__ import annotations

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

    def flush(self, durable: bool = False) -> None:
        """Write the queued bytes, and if `durable` wait for the disk. Retry it after an OSError."""
        if self._waiting and self._file is None:
            # Unbuffered: a forked child must not inherit bytes that it would write again.
            self._file = io.FileIO(self.path, "a+")
        if self._file is None:
            return
        while self._waiting:
            count = self._file.write(self._waiting)
            del self._waiting[:count]
            self.written += count
        if durable and self._synced < self.written:
            atomic.sync_file(self._file.fileno())
            self._synced = self.written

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
