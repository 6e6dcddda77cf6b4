"""Counting an uploader's work, to tell a slow upload from a stuck one and to draw its bar."""

from __future__ import annotations

_PROGRESS_BYTES = 2**16


class UploadProgress:
    """Sending the same bytes again is no progress, or a failing upload would never time out."""

    def __init__(self) -> None:
        self._counted_files: set[str] = set()
        self._steps = 0
        self._furthest_chunk = 0  # since the last step
        self._bytes_sent = self._bytes_expected = self._bytes_of_file = 0

    def restart(self) -> None:
        """Let each file count once more, as the run closes."""
        self._furthest_chunk, self._counted_files = 0, set()

    def expect(self, size: int) -> None:
        """Begin a round that is to send so many bytes."""
        self._bytes_expected = self._bytes_sent + size

    def begin_file(self) -> None:
        """Begin an attempt to send one file."""
        self._bytes_of_file = 0

    def count_bytes(self, count: int) -> None:
        """Count bytes of the file that is being sent."""
        self._bytes_of_file += count
        self._furthest_chunk = max(self._furthest_chunk, self._bytes_of_file // _PROGRESS_BYTES)

    def end_file(self, name: str, size: int) -> None:
        """Count a file that has arrived."""
        self._bytes_sent, self._bytes_of_file = self._bytes_sent + size, 0
        if name not in self._counted_files:  # a log that keeps growing must not hold up close()
            self._counted_files.add(name)
            self.count_step()

    def count_step(self) -> None:
        """Count work that is not done twice, such as hashing or moving a file."""
        self._steps += 1
        self._furthest_chunk = 0

    def furthest_point(self) -> tuple[int, int]:
        """Return a value that changes only when the upload gets further than it has been."""
        return self._steps, self._furthest_chunk

    def transfer(self) -> tuple[int, int]:
        """Return the bytes sent, and the bytes to send."""
        return self._bytes_sent + self._bytes_of_file, self._bytes_expected
