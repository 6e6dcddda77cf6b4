"""The lock that gives each run folder one live writer. The system drops it when its process dies.

On a file system without locks, the lock file names its holder instead. That keeps out the other
processes of the same machine, such as a spawned worker with a copy of the logger.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import platform
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal

from sglog._util import LoggerError, atomic
from sglog.format import layout

_PROBE_SECONDS = 0.2  # `is_locked` holds the lock for a moment
_NAME_BYTES = 200  # the holder in words, and after that its identity
_RELEASED = "released"
_held: dict[Path, FolderLock] = {}


class FolderBusyError(LoggerError):
    """Another live logger writes to the folder."""

    holder = "another process"
    """That logger's process, in words."""


class FolderLock:
    """The lock on a run folder, held from creation until `release`.

    Creating one raises `FolderBusyError` if another logger, in any process, holds the folder.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._key = folder.resolve()
        if self._key in _held:
            raise self._busy("another logger in this process")
        self._descriptor = self._acquire()
        _held[self._key] = self
        _close_in_forked_children()

    def _acquire(self) -> int:
        path = self._folder / layout.LOCK
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        deadline = time.monotonic() + _PROBE_SECONDS
        while (is_taken := _try_lock(descriptor)) is False and time.monotonic() < deadline:
            time.sleep(0.01)
        if is_taken is False and _refuses_every_lock(path.parent):
            is_taken = None
        if is_taken is False or (is_taken is None and _has_holder(descriptor, self._folder)):
            holder = _read(descriptor, 1, _NAME_BYTES - 1)
            os.close(descriptor)
            raise self._busy(holder or "another process")
        name = f" process {os.getpid()} on {platform.node()}".encode().ljust(_NAME_BYTES)
        identity = None if is_taken else _identity(os.getpid(), self._folder)
        with contextlib.suppress(OSError):  # on a full disk, training matters more
            os.lseek(descriptor, 0, os.SEEK_SET)
            os.write(descriptor, name[:_NAME_BYTES] + (identity or "").encode().ljust(_NAME_BYTES))
        return descriptor

    def _busy(self, holder: str) -> FolderBusyError:
        error = FolderBusyError(
            f"{self._folder} is in use by {holder}. Close that logger, or choose another "
            "experiment_name. If both are ranks of one job, create the logger after "
            "init_process_group, or set SGLOG_RANK."
        )
        error.holder = holder
        return error

    def restore(self) -> None:
        """Lock the folder again after it was deleted."""
        if not (self._folder / layout.LOCK).exists():
            descriptor, self._descriptor = self._descriptor, self._acquire()
            os.close(descriptor)

    def release(self) -> None:
        """Give up the lock. Does nothing the second time, or in a forked child."""
        if _held.get(self._key) is self:
            del _held[self._key]
            with contextlib.suppress(OSError):
                os.lseek(self._descriptor, _NAME_BYTES, os.SEEK_SET)
                os.write(self._descriptor, _RELEASED.encode().ljust(_NAME_BYTES))
            with contextlib.suppress(OSError):
                _set_lock(self._descriptor, "free")
            os.close(self._descriptor)


@functools.cache
def _close_in_forked_children() -> None:
    """Make forked children close the lock files that they inherit.

    Otherwise a DataLoader worker would keep the folder locked after its parent was killed.
    """

    def close_all() -> None:
        while _held:
            os.close(_held.popitem()[1]._descriptor)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=close_all)


def is_locked(folder: Path) -> bool | None:
    """Return whether a live process holds the folder, or None if the file system cannot tell."""
    try:
        descriptor = os.open(folder / layout.LOCK, os.O_RDONLY)
    except OSError:
        return False
    try:
        is_taken = _try_lock(descriptor, "shared")
        return _has_holder(descriptor, folder) if is_taken is None else not is_taken
    finally:
        os.close(descriptor)


def _has_holder(descriptor: int, folder: Path) -> bool | None:
    """Return whether the lock file names a live holder, for a file system without locks.

    The answer is None if the file was not released and names no live process of this machine.
    """
    identity = _read(descriptor, _NAME_BYTES, _NAME_BYTES)
    pid = identity.partition(" ")[0]
    if pid.isdecimal() and identity == _identity(int(pid), folder):
        return True
    return False if identity == _RELEASED else None


def _identity(pid: int, folder: Path) -> str | None:
    """Return a text that identifies a live process as the folder's holder, or None if it ended.

    The text differs for a reused pid, and for a copy of the folder.
    """
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        place = layout.slug(ascii((platform.node(), str(folder.resolve()))))
        return f"{pid} {process.create_time()} {place}"
    except psutil.Error:
        return None


def _read(descriptor: int, start: int, length: int) -> str:
    try:
        os.lseek(descriptor, start, os.SEEK_SET)
        return os.read(descriptor, length).decode(errors="replace").strip()
    except OSError:  # on CIFS, a lock also keeps readers out
        return ""


def _refuses_every_lock(folder: Path) -> bool:
    """Whether even a new file cannot be locked. EACCES can mean that, or that a lock is held."""
    try:
        with tempfile.TemporaryFile(dir=folder, prefix=atomic.TEMPORARY_PREFIX) as probe:
            return _try_lock(probe.fileno()) is False
    except OSError:
        return False


def _try_lock(descriptor: int, mode: Literal["exclusive", "shared"] = "exclusive") -> bool | None:
    """Try to lock without waiting. Returns whether it worked, or None if there are no locks."""
    try:
        _set_lock(descriptor, mode)
    except OSError as error:
        return False if error.errno in (errno.EACCES, errno.EAGAIN) else None
    return True


def _set_lock(descriptor: int, mode: Literal["exclusive", "shared", "free"]) -> None:
    if sys.platform == "win32":
        import msvcrt

        os.lseek(descriptor, 0, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK if mode == "free" else msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        # Not lockf: that is dropped when the process closes any handle on the file, as in a copy.
        flag = {"exclusive": fcntl.LOCK_EX, "shared": fcntl.LOCK_SH, "free": fcntl.LOCK_UN}[mode]
        fcntl.flock(descriptor, flag | fcntl.LOCK_NB)
