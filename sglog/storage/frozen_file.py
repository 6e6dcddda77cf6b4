"""A file as it was when it was opened, for as long as its upload takes."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any


class FileChangedError(OSError):
    """The file was rewritten in place, so its parts would not fit together."""


class FrozenFile(io.RawIOBase):
    """The open handle outlives a replace or a delete, and the length ignores later appends."""

    def __init__(self, path: Path, may_grow: bool) -> None:
        self._file = io.FileIO(path)
        self._may_grow = may_grow
        self.version = version_of(os.fstat(self._file.fileno()))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            return self._file.seek(self.version[0] + offset)
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer)[: max(0, self.version[0] - self._file.tell())]
        count = self._file.readinto(wanted) or 0
        now = version_of(os.fstat(self._file.fileno()))
        if now[0] < self.version[0] or (now != self.version and not self._may_grow):
            raise FileChangedError(f"{self._file.name} changed while it was being sent")
        return count

    def close(self) -> None:
        if hasattr(self, "_file"):  # not if opening failed
            self._file.close()
        super().close()


Version = list[int]  # size, and time of the last change


def version_of(stat: os.stat_result) -> Version:
    return [stat.st_size, stat.st_mtime_ns]
