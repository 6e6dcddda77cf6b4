"""Any other fsspec file system, such as SFTP or HDFS, which may offer no more than files."""

from __future__ import annotations

import contextlib
import json
import posixpath
import uuid
from collections.abc import Iterator
from typing import Any

from fsspec import AbstractFileSystem

from sglog._util import TEMPORARY_PREFIX
from sglog.format import layout
from sglog.storage.bookkeeping import leftovers, temporaries_in_use, time_note
from sglog.storage.filesystems.store import FsspecStore, ReadAt, modified_ns, stamp_of
from sglog.storage.store import OnBytes

_CHUNK = 2**20


class PlainStore(FsspecStore):
    """Writes a file under a temporary name and renames it. A save's time is noted in a file."""

    def _probe(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._call("info", self._root)

    def _upload(self, name: str, read: ReadAt, size: int, saved_ns: int, on_bytes: OnBytes) -> None:
        folder, own = posixpath.dirname(name), TEMPORARY_PREFIX + uuid.uuid4().hex
        temporary = posixpath.join(folder, own)
        temporaries_in_use.add(own)
        try:
            self._call("makedirs", posixpath.dirname(self._path(name)), exist_ok=True)
            with self._opened(temporary, "wb") as file:
                for offset in range(0, size, _CHUNK):
                    chunk = read(offset, _CHUNK)
                    with self._connection.borrowed():
                        file.write(chunk)
                    on_bytes(len(chunk))
            if has_note := not layout.is_history(name):
                stamp = self._note_save_time(name, temporary, saved_ns)
            self._rename(self._path(temporary), self._path(name))
            if has_note and stamp != stamp_of(self._info(name)):  # its rename is a copy
                self._note_save_time(name, name, saved_ns)
        except Exception:
            with contextlib.suppress(Exception):  # `abort_unfinished_uploads` tries again
                super().delete(temporary)
            raise
        finally:
            temporaries_in_use.discard(own)

    def _rename(self, path: str, new_path: str) -> None:
        with self._connection.borrowed() as filesystem:
            if type(filesystem).mv is not AbstractFileSystem.mv:
                filesystem.mv(path, new_path)
            else:  # fsspec's stand-in does this too, but takes the paths for patterns
                filesystem.cp_file(path, new_path)
                filesystem.rm_file(path)

    def _note_save_time(self, name: str, new: str, saved_ns: int) -> str:
        """Note the time of the file `new` by its stamp, which is returned."""
        times = {}
        if (current_ns := self.saved_ns(name)) is not None:  # a kill can leave that file in place
            times[stamp_of(self._info(name))] = current_ns
        times[stamp := stamp_of(self._info(new))] = saved_ns
        self._call("makedirs", self._path(layout.SAVE_TIMES), exist_ok=True)
        self._call("pipe_file", self._path(time_note(name)), json.dumps(times).encode())
        return stamp

    def saved_ns(self, name: str) -> int | None:
        try:
            info = self._info(name)
        except FileNotFoundError:
            return None
        with contextlib.suppress(FileNotFoundError, LookupError, TypeError, ValueError):
            times = json.loads(self._call("cat_file", self._path(time_note(name))))
            return int(times[stamp_of(info)])
        return modified_ns(info)

    def _ranges(self, size: int) -> list[range]:
        return [range(size)]

    def _read(self, name: str, wanted: range) -> Iterator[bytes]:
        with self._opened(name, "rb") as file:
            while wanted:
                with self._connection.borrowed():
                    file.seek(wanted.start)
                    chunk = file.read(min(len(wanted), _CHUNK))
                if not chunk:
                    return
                wanted = wanted[len(chunk) :]
                yield chunk

    @contextlib.contextmanager
    def _opened(self, name: str, mode: str) -> Iterator[Any]:
        """Open a file without holding the connection, which other threads need between chunks."""
        file = self._call("open", self._path(name), mode)
        try:
            yield file
        finally:
            with self._connection.borrowed():
                file.close()

    def copy(self, name: str, new_name: str) -> None:
        self._copy_through_disk(name, new_name)  # few of them can copy, and none atomically

    def delete(self, name: str) -> None:
        super().delete(name)
        if not layout.is_history(name):
            super().delete(time_note(name))

    def abort_unfinished_uploads(self) -> None:
        for name in leftovers(self._infos()):
            super().delete(name)
