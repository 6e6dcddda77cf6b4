"""A store in a folder, such as a network mount."""

from __future__ import annotations

import contextlib
import errno
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from sglog._util import LoggerError, atomic, describe_error, load_json, safe_join, write_json
from sglog.checkpoints import fingerprint
from sglog.format import layout
from sglog.storage.bookkeeping import is_bookkeeping, leftovers, temporaries_in_use, time_note
from sglog.storage.frozen_file import FrozenFile
from sglog.storage.store import OnBytes, Store, StoredFile, ignore_bytes

_NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)
_UNUSABLE = (*_NOT_ALLOWED, errno.EEXIST, errno.ENOENT, errno.ENOTDIR)
_CHUNK = 2**20
_ATTEMPTS = 8


class FolderStore(Store):
    """The files in a folder. Each is written under a temporary name, and then renamed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.url = str(root)

    def child(self, name: str) -> Store:
        return FolderStore(safe_join(self._root, name))

    def check(self) -> None:
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._root, prefix=atomic.TEMPORARY_PREFIX).close()
        except OSError as error:
            if error.errno in _UNUSABLE:
                raise LoggerError(f"cannot write to {self.url}: {describe_error(error)}") from error

    def is_refusal(self, error: BaseException) -> bool:
        return isinstance(error, OSError) and error.errno in _NOT_ALLOWED

    def files(self) -> dict[str, StoredFile]:
        files = {}
        for name in layout.file_names(self._root, self._root):
            if not is_bookkeeping(name):
                with contextlib.suppress(FileNotFoundError):  # deleted meanwhile
                    stat = (self._root / name).stat()
                    files[name] = StoredFile(stat.st_size, str(stat.st_mtime_ns))
        return files

    def listing(self) -> tuple[dict[str, int], list[str]]:
        files: dict[str, int] = {}
        folders: list[str] = []
        with os.scandir(self._root) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):  # deleted meanwhile, or a link to itself
                    if entry.is_dir():
                        folders.append(entry.name)
                    elif entry.is_file():
                        files[entry.name] = entry.stat().st_size
        return files, folders

    def put(self, name: str, source: FrozenFile, saved_ns: int, on_bytes: OnBytes) -> None:
        def fill(temporary: Path) -> None:
            with temporary.open("wb") as target:
                while chunk := source.read_at(target.tell(), _CHUNK):
                    on_bytes(target.write(chunk))
                _sync(target)

        self._replace(name, fill, saved_ns)

    def write(self, name: str, data: bytes) -> None:
        def fill(temporary: Path) -> None:
            with temporary.open("wb") as target:
                target.write(data)
                _sync(target)

        self._replace(name, fill, time.time_ns())

    def _replace(self, name: str, fill: Callable[[Path], None], saved_ns: int) -> None:
        """Replace a file by the one that `fill` creates at the path that it is given."""
        for _ in range(_ATTEMPTS - 1):
            # A `delete` on another thread can remove the new file's folder while it is empty.
            with contextlib.suppress(FileExistsError, FileNotFoundError):
                return self._replace_once(name, fill, saved_ns)
        self._replace_once(name, fill, saved_ns)

    def _replace_once(self, name: str, fill: Callable[[Path], None], saved_ns: int) -> None:
        path = safe_join(self._root, name)
        with contextlib.ExitStack() as afterwards, atomic.staged(path) as temporary:
            temporaries_in_use.add(temporary.name)
            afterwards.callback(temporaries_in_use.discard, temporary.name)
            fill(temporary)
            has_time = atomic.set_mtime(temporary, saved_ns)  # closing can change it on a mount
            needs_note = not has_time and not layout.is_history(name)
            if needs_note:
                self._note_save_time(name, temporary, saved_ns)
        if not needs_note:
            self._time_note(name).unlink(missing_ok=True)
        atomic.sync_folder(path.parent)

    def _time_note(self, name: str) -> Path:
        return self._root / time_note(name)

    def _note_save_time(self, name: str, new: Path, saved_ns: int) -> None:
        """Note a file's time by its contents, on a mount that cannot set times."""
        times = {}
        if (current_ns := self.saved_ns(name)) is not None:  # a kill can leave that file in place
            times[_fingerprint(self._root / name)] = current_ns
        write_json(self._time_note(name), {**times, _fingerprint(new): saved_ns})

    def saved_ns(self, name: str) -> int | None:
        path = safe_join(self._root, name)
        if not path.is_file():
            return None
        times = load_json(self._time_note(name), dict[str, int])
        mtime_ns = path.stat().st_mtime_ns
        return times.get(_fingerprint(path), mtime_ns) if times else mtime_ns

    def get(self, name: str, target: BinaryIO, on_bytes: OnBytes = ignore_bytes) -> None:
        try:
            source = (path := safe_join(self._root, name)).open("rb")
        except (IsADirectoryError, NotADirectoryError):
            raise FileNotFoundError(errno.ENOENT, "no such file", str(path)) from None
        with source:
            while chunk := source.read(_CHUNK):
                on_bytes(target.write(chunk))

    def copy(self, name: str, new_name: str) -> None:
        path = safe_join(self._root, name)
        if (saved_ns := self.saved_ns(name)) is None:
            raise FileNotFoundError(path)
        try:
            # A link is safe, since no file is ever changed in place.
            self._replace(new_name, lambda temporary: os.link(path, temporary), saved_ns)
        except OSError:  # many mounts have no links
            with FrozenFile(path, may_grow=False) as source:
                self.put(new_name, source, saved_ns, ignore_bytes)

    def abort_unfinished_uploads(self) -> None:
        walk = os.walk(self._root)
        folders = ((Path(folder).relative_to(self._root), names) for folder, _, names in walk)
        for name in leftovers([(f / name).as_posix() for f, names in folders for name in names]):
            (self._root / name).unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        path = safe_join(self._root, name)
        path.unlink(missing_ok=True)
        self._time_note(name).unlink(missing_ok=True)
        for folder in path.parents[: name.count("/")]:
            with contextlib.suppress(OSError):  # it is not empty
                folder.rmdir()


def _sync(file: BinaryIO) -> None:
    file.flush()
    atomic.sync_file(file.fileno())


def _fingerprint(path: Path) -> str:
    return "{bytes}-{digest}".format(**fingerprint.describe(path))
