"""A store in a folder, such as a network mount."""

from __future__ import annotations

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sglog._util import LoggerError, atomic, describe_error, load_json, safe_join, write_json
from sglog.checkpoints import fingerprint
from sglog.format import layout
from sglog.storage.frozen_file import FrozenFile
from sglog.storage.store import OnBytes, Store, StoredFile, ignore_bytes

_NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)
_UNUSABLE = (*_NOT_ALLOWED, errno.EEXIST, errno.ENOENT, errno.ENOTDIR)


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self._root = root
        self.url = str(root)

    def child(self, name: str) -> Store:
        return FolderStore(safe_join(self._root, name))

    def check(self) -> None:
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            atomic.remove_leftovers(self._root)
            tempfile.TemporaryFile(dir=self._root, prefix=atomic.TEMPORARY_PREFIX).close()
        except OSError as error:
            if error.errno in _UNUSABLE:
                raise LoggerError(f"cannot write to {self.url}: {describe_error(error)}") from error

    def is_refusal(self, error: BaseException) -> bool:
        return isinstance(error, OSError) and error.errno in _NOT_ALLOWED

    def files(self) -> dict[str, StoredFile]:
        files = {}
        for name in layout.file_names(self._root, self._root):
            if atomic.TEMPORARY_PREFIX not in name:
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
        source.seek(0)
        with self._staged(name, saved_ns) as temporary, temporary.open("wb") as target:
            while chunk := source.read(2**20):
                on_bytes(target.write(chunk))
            target.flush()
            atomic.sync_file(target.fileno())

    def write(self, name: str, data: bytes) -> None:
        with atomic.replacing(safe_join(self._root, name)) as target:
            target.write(data)

    @contextlib.contextmanager
    def _staged(self, name: str, saved_ns: int) -> Iterator[Path]:
        """Yield a temporary path, whose file then replaces `name` and has the time `saved_ns`."""
        path = safe_join(self._root, name)
        with atomic.staged(path) as temporary:
            yield temporary
            has_time = atomic.set_mtime(temporary, saved_ns)  # closing can change it on a mount
            needs_note = not has_time and not layout.is_history(name)
            if needs_note:
                self._note_save_time(name, temporary, saved_ns)
        if not needs_note:
            self._time_note(name).unlink(missing_ok=True)
        atomic.sync_folder(path.parent)

    def _time_note(self, name: str) -> Path:
        """Holds a file's time by its contents, on a mount that cannot set times.

        By the time of its upload, an older checkpoint could pass for newer than the local one.
        """
        return self._root / layout.SAVE_TIMES / f"{layout.slug(name)}.json"

    def _note_save_time(self, name: str, new: Path, saved_ns: int) -> None:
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
        with safe_join(self._root, name).open("rb") as source:
            while chunk := source.read(2**20):
                on_bytes(target.write(chunk))

    def copy(self, name: str, new_name: str) -> None:
        path = safe_join(self._root, name)
        if (saved_ns := self.saved_ns(name)) is None:
            raise FileNotFoundError(path)
        try:
            with self._staged(new_name, saved_ns) as temporary:
                os.link(path, temporary)  # safe, since no file is ever changed in place
        except OSError:  # many mounts have no links
            with FrozenFile(path, may_grow=False) as source:
                self.put(new_name, source, saved_ns, ignore_bytes)

    def abort_unfinished_uploads(self) -> None:
        """`check` has removed the temporary files of a killed process."""

    def delete(self, name: str) -> None:
        path = safe_join(self._root, name)
        path.unlink(missing_ok=True)
        self._time_note(name).unlink(missing_ok=True)
        for folder in path.parents[: name.count("/")]:
            with contextlib.suppress(OSError):  # it is not empty
                folder.rmdir()


def _fingerprint(path: Path) -> str:
    return "{bytes}-{digest}".format(**fingerprint.describe(path))
