"""Atomic file writes: whenever the process dies, a file is either complete or unchanged.

The contents go to a temporary file beside the target, which is then renamed over it.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

TEMPORARY_PREFIX = ".sglog-tmp-"
_WINDOWS_RETRY_SECONDS = 60
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(TEMPORARY_PREFIX + uuid.uuid4().hex)
    try:
        yield temporary
        _replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    """Rename `source` over `target`, retrying on Windows.

    Windows refuses while the target is open, as it is during an upload.
    """
    deadline = time.monotonic() + (_WINDOWS_RETRY_SECONDS if os.name == "nt" else 0)
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(0.1)
    os.replace(source, target)


@contextlib.contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield an open file that atomically replaces `path` if the block succeeds.

    With `durable`, the contents and the new name are also synced to the disk.
    """
    with staged(path) as temporary, temporary.open("wb") as file:
        yield file
        if durable:
            file.flush()
            sync_file(file.fileno())
    if durable:
        sync_folder(path.parent)


def sync_file(descriptor: int) -> None:
    """Sync a file's contents to the disk. Does nothing on a mount that does not support it."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def sync_folder(folder: Path) -> None:
    """Sync a folder's entries to the disk, so that new names survive a power cut.

    Failures are ignored, because Windows and some network mounts cannot do it.
    """
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def set_mtime(path: Path, mtime_ns: int) -> bool:
    """Try to set a file's modification time, and return whether it now has exactly that time.

    Some mounts refuse the change, ignore it or round it.
    """
    with contextlib.suppress(OSError):
        os.utime(path, ns=(mtime_ns, mtime_ns))
    return path.stat().st_mtime_ns == mtime_ns


def copy_in_place(source: Path, target: Path) -> None:
    """Copy a file, not atomically, with its time and permissions where the mount allows."""
    shutil.copyfile(source, target)
    set_mtime(target, source.stat().st_mtime_ns)
    with contextlib.suppress(OSError):
        shutil.copymode(source, target)


def copy(source: Path, target: Path) -> None:
    """Copy a file atomically, with its time and permissions where the mount allows."""
    with staged(target) as temporary:
        copy_in_place(source, temporary)


def link_or_copy(source: Path, target: Path) -> None:
    """Atomically make `target` a hard link to `source`, or a copy if it cannot be linked."""
    with staged(target) as temporary:
        try:
            os.link(source, temporary)
        except OSError:
            copy_in_place(source, temporary)


def remove_leftovers(folder: Path) -> None:
    """Delete the temporary files and folders that a killed process left in `folder`."""
    for path in folder.glob(f"{TEMPORARY_PREFIX}*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
