"""Downloading a file as ranges of bytes, several at a time, over connections that can drop."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

from sglog.storage.pool import THREADS, in_parallel
from sglog.storage.store import OnBytes

_RETRY_SECONDS = 15.0


class DroppedError(ConnectionError):
    """Raised when a range could not be read for a reason that may soon pass."""


def split(size: int, length: int) -> list[range]:
    """Cut `size` bytes into ranges of `length`. An empty file is one empty range."""
    return [range(start, min(start + length, size)) for start in range(0, size or 1, length)]


def download_ranges(
    ranges: Sequence[range],
    read: Callable[[range], Iterator[bytes]],
    target: BinaryIO,
    on_bytes: OnBytes,
    limit: int = THREADS,
) -> None:
    """Replace the contents of `target` by what `read` yields for each of the ranges.

    When `read` raises `DroppedError`, it is asked for the rest of its range, until nothing has
    come for 15 s. Any other error stops all ranges.
    """
    writing = threading.Lock()
    has_failed = False

    def download(wanted: range) -> None:
        nonlocal has_failed
        pause, give_up_at = 0.0, time.monotonic() + _RETRY_SECONDS
        try:
            while not has_failed:
                try:
                    for chunk in read(wanted):
                        if has_failed:
                            return
                        with writing:
                            target.seek(wanted.start)
                            target.write(chunk)
                        wanted = wanted[len(chunk) :]
                        pause, give_up_at = 0.0, time.monotonic() + _RETRY_SECONDS
                        on_bytes(len(chunk))
                    if wanted:
                        raise DroppedError(f"the answer ended {len(wanted)} bytes early")
                    return
                except DroppedError:
                    if pause and time.monotonic() > give_up_at:
                        raise
                    on_bytes(0)  # a chance to cancel
                    time.sleep(pause)
                    pause = min(2 * pause + 0.1, 2.0)
        except BaseException:
            has_failed = True
            raise

    target.truncate(0)
    in_parallel(download, ranges, limit)
