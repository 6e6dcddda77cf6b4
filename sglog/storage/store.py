"""What a remote store does. Names are paths in the run folder, with forward slashes."""

from __future__ import annotations

import abc
import io
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from sglog._util import atomic

OnBytes = Callable[[int], None]


class Store(abc.ABC):
    url: str

    @abc.abstractmethod
    def child(self, name: str) -> Store:
        """The store of a folder in this one."""

    @abc.abstractmethod
    def check(self) -> None:
        """Raise LoggerError if the store refuses us. An outage is not a refusal."""

    @abc.abstractmethod
    def sizes(self) -> dict[str, int]:
        """The size of every file, by name."""

    @abc.abstractmethod
    def listing(self) -> tuple[dict[str, int], list[str]]:
        """Only the top level: the sizes of its files, and the names of its folders."""

    @abc.abstractmethod
    def put(self, name: str, source: BinaryIO, saved_ns: int, on_bytes: OnBytes) -> None:
        """Store all of `source`, or else leave what was there."""

    @abc.abstractmethod
    def saved_ns(self, name: str) -> int | None:
        """The time that `put` was given with the file; None if there is no such file."""

    @abc.abstractmethod
    def get(self, name: str, target: BinaryIO) -> None:
        """Raises FileNotFoundError if there is no such file."""

    @abc.abstractmethod
    def move(self, name: str, new_name: str) -> None: ...

    @abc.abstractmethod
    def delete(self, name: str) -> None:
        """Does nothing if there is no such file."""

    def download(self, name: str, path: Path, durable: bool = True) -> None:
        """Replace the local file `path` by a stored one. Raises FileNotFoundError as `get` does."""
        with atomic.replacing(path, durable) as file:
            self.get(name, file)

    def read(self, name: str) -> bytes | None:
        data = io.BytesIO()
        try:
            self.get(name, data)
        except FileNotFoundError:
            return None
        return data.getvalue()
