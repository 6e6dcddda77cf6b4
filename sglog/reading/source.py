"""A folder to read from, on a disk or in S3."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sglog._util import (
    LoggerError,
    MissingFileError,
    atomic,
    describe_error,
    describe_value,
    is_safe_path,
    safe_join,
)
from sglog.storage import FolderStore, Store, open_s3


class Source:
    def __init__(self, store: Store, folder: Path | None) -> None:
        self._store = store
        self.url = store.url
        self.folder = folder
        """None in S3."""

    @classmethod
    def at(cls, location: object) -> Source:
        text = os.fspath(location) if isinstance(location, os.PathLike) else location
        if not isinstance(text, str):
            raise TypeError(f"expected a path or an s3:// URL, got {describe_value(location)}")
        scheme, is_url, rest = text.partition("://")
        if is_url and scheme == "s3" and rest[:1] not in ("", "/"):
            return cls(open_s3(text.rstrip("/")), None)
        if is_url or not text:
            raise ValueError(f"expected a path or s3://bucket/prefix, got {text!r}")
        path = Path(os.path.expanduser(text))  # Path's own raises for an unknown user
        if not path.is_dir():
            raise MissingFileError(
                f"{text} {'is not a folder' if path.exists() else 'does not exist'}"
            )
        # Not resolved as a rule, so that a link keeps its name. Only ".." needs it.
        folder = path.resolve() if ".." in path.parts else path.absolute()
        return cls(FolderStore(folder), folder)

    def child(self, name: str) -> Source:
        return Source(self._store.child(name), self.folder and safe_join(self.folder, name))

    def url_of(self, name: str) -> str:
        return str(self.folder / name) if self.folder else f"{self.url}/{name}"

    @property
    def parts(self) -> tuple[str, ...]:
        return self.folder.parts if self.folder else tuple(self.url.split("/"))

    @property
    def is_link(self) -> bool:
        return self.folder is not None and self.folder.is_symlink()

    @property
    def files(self) -> dict[str, int]:
        """The sizes at the top level, as first seen. Reading stops there, however a log grows."""
        return self._listing[0]

    @property
    def folders(self) -> list[str]:
        return sorted(name for name in self._listing[1] if name and not name.startswith("."))

    @functools.cached_property
    def _listing(self) -> tuple[dict[str, int], list[str]]:
        with self._explaining_failure():
            return self._store.listing()

    def sizes(self, name: str) -> dict[str, int]:
        """Of the file `name`, or of all the files in the folder `name`, by their full names."""
        parent, _, last = self._checked(name).rpartition("/")
        with self._explaining_failure(), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            files = (self.child(parent) if parent else self).files
            if last in files:
                return {name: files[last]}
            below = self._store.child(name).sizes()
            return {f"{name}/{file}": size for file, size in below.items()}
        return {}

    def saved_ns(self, name: str) -> int | None:
        with self._explaining_failure():
            return self._store.saved_ns(name)

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        """One of sglog's or TensorBoard's own files, to be parsed."""
        if self.folder:
            with (self.folder / name).open("rb") as file:
                yield file
            return
        with tempfile.TemporaryFile() as copy:  # an event file can be larger than memory
            with self._explaining_failure():
                self._store.get(name, copy)
            copy.seek(0)
            yield copy

    def read(self, name: str) -> bytes:
        """A file that the run names, which is no reason to trust the name."""
        with self._explaining_failure():
            data = self._store.read(self._checked(name))
        if data is None:
            raise MissingFileError(f"{self.url} has no {name}")
        return data

    def download(self, name: str, target: Path) -> Path:
        if not (names := self.sizes(name)):
            raise MissingFileError(f"{self.url} has no file or folder named {name!r}")
        if self.folder and target.resolve() == self.folder.resolve():
            return target / name
        # Every name is checked before the first is written.
        paths = {self._checked(file): _confined(target, file) for file in names}
        for file, path in paths.items():
            with self._explaining_failure(), atomic.replacing(path, durable=False) as copy:
                self._store.get(file, copy)
        return target / name

    def _checked(self, name: str) -> str:
        if self.folder:
            _confined(self.folder, name)
        elif not is_safe_path(name):
            raise ValueError(f"{name!r} is not a path inside {self.url}")
        return name

    @contextlib.contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        """boto3 has many exceptions, with no base in common."""
        try:
            yield
        except (FileNotFoundError, LoggerError):
            raise
        except Exception as error:
            if self.folder:
                raise
            raise LoggerError(f"cannot read {self.url}: {describe_error(error)}") from error


def _confined(folder: Path, name: str) -> Path:
    path = safe_join(folder, name)
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        raise ValueError(f"{name!r} leads out of {folder} through a link")
    if path.exists() and not (path.is_file() or path.is_dir()):  # reading a pipe would hang
        raise ValueError(f"{path} is neither a file nor a folder")
    return path
