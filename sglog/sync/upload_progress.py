"""Counting an uploader's work, to tell a slow upload from a stuck one and to draw its bar."""

from __future__ import annotations

import threading

from sglog.storage import Version

_PROGRESS_BYTES = 2**16


class UploadProgress:
    """Sending the same bytes again is no progress, or a failing upload would never time out.

    Any thread may call its methods.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counted_files: set[str] = set()
        self._steps = self._bytes_arrived = 0
        self._expected: dict[str, int] = {}  # the size of each file that is yet to arrive
        self._attempts: dict[str, int] = {}  # the bytes of the latest attempt at each
        self._furthest: dict[str, tuple[Version, int]] = {}  # and of the one that got furthest

    def restart(self) -> None:
        """Let each file count once more, as the run closes. A signal handler may call it."""
        self._counted_files, self._furthest = set(), {}

    def expect(self, files: dict[str, Version]) -> None:
        """Count these files among those to send."""
        self._expected.update((name, size) for name, (size, _) in files.items())

    def begin_file(self, name: str) -> None:
        """Begin an attempt to send one file."""
        self._attempts[name] = 0

    def count_bytes(self, name: str, version: Version, count: int) -> None:
        """Count bytes of a file that is being sent."""
        with self._lock:
            self._attempts[name] = reached = self._attempts.get(name, 0) + count
            if reached >= self.furthest_byte(name, version) + _PROGRESS_BYTES:
                self._furthest[name] = version, reached
                self._steps += name not in self._counted_files

    def furthest_byte(self, name: str, version: Version) -> int:
        """Return how far the best attempt to send this version of a file has got."""
        attempted, reached = self._furthest.get(name, (version, 0))
        return reached if attempted == version else 0

    def end_file(self, name: str, size: int) -> None:
        """Count a file that has arrived, or with a size of 0 one that need not be sent."""
        with self._lock:
            self._bytes_arrived += size
            for counts in (self._expected, self._attempts, self._furthest):
                counts.pop(name, None)
            # Only once: a log that keeps growing must not hold up close().
            self._steps += name not in self._counted_files
            self._counted_files.add(name)

    def count_step(self, *_: object) -> None:
        """Count work that is not done twice, such as hashing or moving a file."""
        self._steps += 1

    @property
    def steps(self) -> int:
        """A count that grows only when the upload gets further than it has been."""
        return self._steps

    def transfer(self) -> tuple[int, int]:
        """Return the bytes sent, and the bytes to send."""
        arrived = self._bytes_arrived
        sent, expected = self._attempts.copy().values(), self._expected.copy().values()
        return arrived + sum(sent), arrived + sum(expected)
