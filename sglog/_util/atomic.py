"""Files that are either whole or absent, whenever the process dies."""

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
    """Windows refuses while the target is open, as it is during an upload."""
    deadline = time.monotonic() + (_WINDOWS_RETRY_SECONDS if os.name == "nt" else 0)
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(0.1)
    os.replace(source, target)


@contextlib.contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path`. If `durable`, it is on the disk before it does."""
    with staged(path) as temporary, temporary.open("wb") as file:
        yield file
        if durable:
            file.flush()
            sync_file(file.fileno())
    if durable:
        sync_folder(path.parent)


def sync_file(descriptor: int) -> None:
    """Make a file's contents survive a power cut, on a mount that can."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def sync_folder(folder: Path) -> None:
    """Make new names survive a power cut. Windows and some network mounts cannot."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def set_mtime(path: Path, mtime_ns: int) -> bool:
    """Whether the file now has this time. Some mounts refuse it, ignore it or round it."""
    with contextlib.suppress(OSError):
        os.utime(path, ns=(mtime_ns, mtime_ns))
    return path.stat().st_mtime_ns == mtime_ns


def copy_in_place(source: Path, target: Path) -> None:
    """Copy the contents, not atomically, and the time and permissions where the mount allows."""
    shutil.copyfile(source, target)
    set_mtime(target, source.stat().st_mtime_ns)
    with contextlib.suppress(OSError):
        shutil.copymode(source, target)


def copy(source: Path, target: Path) -> None:
    with staged(target) as temporary:
        copy_in_place(source, temporary)


def link_or_copy(source: Path, target: Path) -> None:
    with staged(target) as temporary:
        try:
            os.link(source, temporary)
        except OSError:
            copy_in_place(source, temporary)


def remove_leftovers(folder: Path) -> None:
    """Delete what a killed process was in the middle of writing."""
    for path in folder.glob(f"{TEMPORARY_PREFIX}*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
