"""The one walk over a run's record files, on which every reader of the records builds.

The records are JSON lines in numbered files, called segments. The scanner gives whole lines only.
What follows a segment's last newline is being written, or was torn by a kill.
"""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from sglog.format import layout
from sglog.format.records import Position

_BLOCK_BYTES = 2**16  # what a reader makes of a block stays in the CPU's cache


class ListedFolder(Protocol):
    """A run folder anywhere, such as in remote storage, as it was when it was listed."""

    @property
    def files(self) -> Mapping[str, int]:
        """The size of each file at the top level, by name. No file is scanned past its size."""

    def open(self, name: str) -> AbstractContextManager[BinaryIO]:
        """Open one of `files` for reading and seeking."""


class Block(NamedTuple):
    """One or more whole lines that follow each other in a segment."""

    segment: int
    offset: int
    """Where the first line begins."""
    data: bytes

    def lines(self) -> list[bytes]:
        """Return the lines, each with its newline."""
        return io.BytesIO(self.data).readlines()  # splitlines would also split at "\r"


def segments(folder: Path | ListedFolder) -> dict[int, str]:
    """Return the file name of each segment by its number, the oldest first."""
    names = os.listdir(folder) if isinstance(folder, Path) else folder.files
    matches = map(layout.SEGMENT.fullmatch, names)
    return dict(sorted((int(match[1]), match[0]) for match in matches if match))


def scan(folder: Path | ListedFolder, after: Position) -> Iterator[Block]:
    """Yield all whole lines past a position, in order and in blocks."""
    for segment, name in segments(folder).items():
        offset = after.offset if segment == after.segment else 0
        # A size that was taken before the next segment began could hide this one's last lines.
        size = sys.maxsize if isinstance(folder, Path) else folder.files[name]
        if segment < after.segment or offset >= size:
            continue
        with (folder / name).open("rb") if isinstance(folder, Path) else folder.open(name) as file:
            file.seek(offset)
            yield from _blocks(file, segment, offset, size)


def _blocks(file: BinaryIO, segment: int, offset: int, size: int) -> Iterator[Block]:
    while data := (file.read(_BLOCK_BYTES) + file.readline())[: size - offset]:
        if whole := data[: data.rfind(b"\n") + 1]:
            yield Block(segment, offset, whole)
        if len(whole) < len(data):  # reading on could begin in the middle of that line
            return
        offset += len(data)
