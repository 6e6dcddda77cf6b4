"""The interface that every store has."""

from __future__ import annotations

import abc
import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sglog._util import atomic
from sglog.storage.frozen_file import FrozenFile

OnBytes = Callable[[int], None]
"""Is told each count of bytes that has moved, from any thread. It may raise to cancel.

The counts of one call add up to the file's size, or to more if a download had to start over.
"""


def ignore_bytes(count: int) -> None:
    """The `OnBytes` of a transfer that nobody watches."""


@dataclass(frozen=True)
class StoredFile:
    """What a store's list of files says about one of them."""

    size: int
    stamp: str
    """Changes when another version is stored, and is the same from every machine."""


class Store(abc.ABC):
    """A folder of files, in a bucket or on a disk. Every method is thread-safe.

    A name is a path relative to the folder, with forward slashes.
    """

    url: str

    @abc.abstractmethod
    def child(self, name: str) -> Store:
        """Return the store of a folder in this one."""

    @abc.abstractmethod
    def check(self) -> None:
        """Raise LoggerError if the store can never be used as it is set up. An outage passes."""

    @abc.abstractmethod
    def is_refusal(self, error: BaseException) -> bool:
        """Return whether the store answered that it will not allow what raised `error`.

        An outage or expired credentials are not a refusal, since waiting can end them.
        """

    @abc.abstractmethod
    def files(self) -> dict[str, StoredFile]:
        """Return every file, at any depth, by name."""

    @abc.abstractmethod
    def listing(self) -> tuple[dict[str, int], list[str]]:
        """Return only the top level: the sizes of its files, and the names of its folders."""

    @abc.abstractmethod
    def put(self, name: str, source: FrozenFile, saved_ns: int, on_bytes: OnBytes) -> None:
        """Store all of `source`, or else leave what was there. `source` stays open.

        `saved_ns` is when the file was saved. After a failure, a call with the same arguments goes
        on from the parts that have arrived, if the store can keep them.
        """

    @abc.abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Store a small file from memory, or else leave what was there."""

    @abc.abstractmethod
    def saved_ns(self, name: str) -> int | None:
        """Return the time that `put` was given with the file, or None if there is no such file."""

    @abc.abstractmethod
    def get(self, name: str, target: BinaryIO, on_bytes: OnBytes = ignore_bytes) -> None:
        """Write one version of a file to the empty, seekable `target`.

        Raises:
            FileNotFoundError: There is no such file.
        """

    @abc.abstractmethod
    def copy(self, name: str, new_name: str) -> None:
        """Copy a file with its `saved_ns`. Raises FileNotFoundError if there is no such file."""

    @abc.abstractmethod
    def delete(self, name: str) -> None:
        """Delete a file, if there is one."""

    @abc.abstractmethod
    def abort_unfinished_uploads(self) -> None:
        """Free the space of uploads into this folder that sglog began and will not continue.

        This process may still continue one whose source is open, or unchanged on the disk.
        """

    def download(
        self, name: str, path: Path, durable: bool = True, on_bytes: OnBytes = ignore_bytes
    ) -> None:
        """Atomically replace the local file `path` by a stored one. Raises as `get` does.

        With `durable`, the new file is also synced to the disk.
        """
        with atomic.replacing(path, durable) as file:
            self.get(name, file, on_bytes)

    def read(self, name: str) -> bytes | None:
        """Return a file's contents, or None if there is no such file."""
        data = io.BytesIO()
        try:
            self.get(name, data)
        except FileNotFoundError:
            return None
        return data.getvalue()

    def _copy_through_disk(self, name: str, new_name: str) -> None:
        """Copy by a download and an upload, where the store will not copy by itself."""
        if (saved_ns := self.saved_ns(name)) is None:
            raise FileNotFoundError(f"{self.url}/{name}")
        with tempfile.TemporaryDirectory(prefix=atomic.TEMPORARY_PREFIX) as folder:
            self.download(name, Path(folder, "copy"), durable=False)
            with FrozenFile(Path(folder, "copy"), may_grow=False) as source:
                self.put(new_name, source, saved_ns, ignore_bytes)
