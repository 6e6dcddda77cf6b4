"""One live writer for each run folder. The system drops the lock when its process dies."""

from __future__ import annotations

import contextlib
import errno
import os
import platform
import sys
import threading
from pathlib import Path

from sglog.errors import LoggerError
from sglog.run import layout

# A POSIX lock does not exclude its own process, and closing any handle on the file drops it.
_held: dict[Path, int] = {}
_held_guard = threading.Lock()


class FolderBusyError(LoggerError):
    """Another live logger writes to the folder."""


class FolderLock:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._key = folder.resolve()
        with _held_guard:
            if _held.get(self._key) == os.getpid():
                raise self._busy("another logger in this process")
            self._descriptor = self._acquire()
            _held[self._key] = os.getpid()

    def _acquire(self) -> int:
        path = self._folder / layout.LOCK
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _lock_first_byte(descriptor)
        except OSError as error:
            # Any other error means a file system without locks. Training matters more.
            if error.errno in (errno.EACCES, errno.EAGAIN):
                os.lseek(descriptor, 1, os.SEEK_SET)
                holder = os.read(descriptor, 200).decode(errors="replace").strip()
                os.close(descriptor)
                raise self._busy(holder or "another process") from None
        with contextlib.suppress(OSError):  # a full disk: the name only improves a message
            os.write(descriptor, f" process {os.getpid()} on {platform.node()}".ljust(200).encode())
        return descriptor

    def _busy(self, holder: str) -> FolderBusyError:
        return FolderBusyError(
            f"{self._folder} is in use by {holder}. Close that logger, or choose another "
            "experiment_name. If both are ranks of one job, create the logger after "
            "init_process_group, or set SGLOG_RANK."
        )

    def restore(self) -> None:
        """Lock the folder again after it was deleted."""
        if not (self._folder / layout.LOCK).exists():
            descriptor, self._descriptor = self._descriptor, self._acquire()
            os.close(descriptor)

    def release(self) -> None:
        with _held_guard:
            os.close(self._descriptor)
            del _held[self._key]


def _lock_first_byte(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        # Not flock: a forked DataLoader worker would keep that held after a kill.
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1)
