"""A folder to read from, on a disk or in remote storage."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from sglog._util import (
    LoggerError,
    MissingFileError,
    describe_error,
    describe_value,
    is_safe_path,
    read_option,
    safe_join,
)
from sglog.format import IndexSummary, layout
from sglog.reading.caching import cached_property
from sglog.storage import (
    FolderStore,
    Store,
    checked_url,
    in_parallel,
    is_url,
    open_url,
    to_storage_options,
)
from sglog.sync import RunStore, read_manifest


class Source:
    """Read-only access to a local folder or a remote one, whose top level is listed only once.

    A name is a path relative to the folder, with forward slashes.
    """

    def __init__(self, store: Store, folder: Path | None) -> None:
        self._store = store
        self.url = store.url
        self.folder = folder
        """The local folder, or None if the source is remote."""

    @classmethod
    def at(cls, location: object, storage_options: object = None) -> Source:
        """Return the source at a path or a URL. Raises as `read_run` does for a bad one."""
        text = os.fspath(location) if isinstance(location, os.PathLike) else location
        if not isinstance(text, str):
            raise TypeError(f"expected a path or a URL, got {describe_value(location)}")
        options = read_option("storage_options", to_storage_options, storage_options)
        if is_url(text := text.removeprefix("file://")):
            return cls(open_url(checked_url(text), options), None)
        if not text:
            raise ValueError("expected a path or a URL, got ''")
        path = Path(os.path.expanduser(text))  # Path's own raises for an unknown user
        if not path.is_dir():
            raise MissingFileError(
                f"{text} {'is not a folder' if path.exists() else 'does not exist'}"
            )
        # Not resolved as a rule, so that a link keeps its name. Only ".." needs it.
        folder = path.resolve() if ".." in path.parts else path.absolute()
        return cls(FolderStore(folder), folder)

    def child(self, name: str) -> Source:
        """Return the source of a subfolder."""
        return Source(self._store.child(name), self.folder and safe_join(self.folder, name))

    def url_of(self, name: str) -> str:
        """Return the path or URL of a file, for messages."""
        return str(self.folder / name) if self.folder else f"{self.url}/{name}"

    @property
    def parts(self) -> tuple[str, ...]:
        """The parts of its path or URL. The last is the folder's name."""
        return self.folder.parts if self.folder else tuple(self.url.split("/"))

    @property
    def is_link(self) -> bool:
        """Whether the folder is a symbolic link."""
        return self.folder is not None and self.folder.is_symlink()

    @property
    def files(self) -> dict[str, int]:
        """The size of each top-level file as first seen. Reading stops there, however it grows."""
        return self._listing[0]

    @property
    def folders(self) -> list[str]:
        """The names of the subfolders that are not hidden, sorted."""
        return sorted(name for name in self._listing[1] if name and not name.startswith("."))

    @cached_property
    def _listing(self) -> tuple[dict[str, int], list[str]]:
        with self._explaining_failure():
            files, folders = self._store.listing()
            if layout.LEFTOVERS in files and (manifest := read_manifest(self._store)):
                self._store = RunStore(self._store, manifest.id)  # hides an earlier run's files
                return self._store.listing()
            return files, folders

    def index(self) -> IndexSummary | None:
        """Return the index that the writer saved, or None if it has more than `files` has."""
        index = IndexSummary.read(self.folder) if self.folder else None
        if index and index.end[1] <= self.files.get(layout.segment_name(index.end[0]), -1):
            return index
        return None

    def sizes(self, name: str) -> dict[str, int]:
        """Return the size of the file `name`, or of each file in that folder, by full name."""
        parent, _, last = self._checked(name).rpartition("/")
        with self._explaining_failure(), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            files = (self.child(parent) if parent else self).files
            if last in files:
                return {name: files[last]}
            below = self._store.child(name).files()
            return {f"{name}/{file}": stored.size for file, stored in below.items()}
        return {}

    def saved_ns(self, name: str) -> int | None:
        """Return when a file was saved, which its upload does not change, or None if it is gone."""
        with self._explaining_failure():
            return self._store.saved_ns(name)

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        """Open a file whose name sglog or TensorBoard chose. A remote one is downloaded first."""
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
        """Return a file's contents. The name may come from the run, so it is checked first."""
        with self._explaining_failure():
            data = self._store.read(self._checked(name))
        if data is None:
            raise MissingFileError(f"{self.url} has no {name}")
        return data

    def download(self, name: str, target: Path) -> Path:
        """Copy the file or folder `name` into the folder `target`, and return its new path."""
        if not (names := self.sizes(name)):
            raise MissingFileError(f"{self.url} has no file or folder named {name!r}")
        if self.folder and target.resolve() == self.folder.resolve():
            return target / name
        if missing := self.download_files(names, target):
            raise MissingFileError(f"{self.url_of(min(missing))} was removed during the download")
        return target / name

    def download_files(self, names: Iterable[str], target: Path) -> set[str]:
        """Copy files into the folder `target`, side by side. Returns the names that are missing."""
        # Every name is checked before the first is written.
        paths = {self._checked(name): _confined(target, name) for name in names}
        missing = set()

        def download(name: str) -> None:
            try:
                self._store.download(name, paths[name], durable=False)
            except FileNotFoundError:
                missing.add(name)

        with self._explaining_failure():
            in_parallel(download, paths)
        return missing

    def _checked(self, name: str) -> str:
        if self.folder:
            _confined(self.folder, name)
        elif not is_safe_path(name):
            raise ValueError(f"{name!r} is not a path inside {self.url}")
        return name

    @contextlib.contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        """Turn remote failures into LoggerError. The clients' exceptions have no base in common."""
        try:
            yield
        except (FileNotFoundError, LoggerError):
            raise
        except Exception as error:
            if self.folder:
                raise
            raise LoggerError(f"cannot read {self.url}: {describe_error(error)}") from error


def _confined(folder: Path, name: str) -> Path:
    """Return `folder/name`. Raises ValueError if it leads out of `folder` or is a special file."""
    path = safe_join(folder, name)
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        raise ValueError(f"{name!r} leads out of {folder} through a link")
    if path.exists() and not (path.is_file() or path.is_dir()):  # reading a pipe would hang
        raise ValueError(f"{path} is neither a file nor a folder")
    return path
