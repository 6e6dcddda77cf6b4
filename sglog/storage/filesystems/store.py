"""`FsspecStore`: what the stores of all fsspec file systems have in common."""

from __future__ import annotations

import abc
import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, BinaryIO, ClassVar

from sglog._util import LoggerError, call_within, describe_error
from sglog.storage import ranges
from sglog.storage.bookkeeping import is_bookkeeping
from sglog.storage.frozen_file import FileChangedError, FrozenFile
from sglog.storage.store import OnBytes, Store, StoredFile, ignore_bytes

Info = dict[str, Any]
"""What fsspec says about a file. Beyond name, size and type, each file system has its own keys."""

ReadAt = Callable[[int, int], bytes]
"""Returns up to a count of bytes from an offset on."""

_TIMES = ("mtime", "last_modified", "LastModified", "created")
_VERSIONS = ("generation", "etag", "ETag", "modify")
_CHECK_SECONDS = 10.0
_DOWNLOAD_ATTEMPTS = 5


class Connection:
    """A file system that is made at its first use in each process, for a store and its children."""

    def __init__(self, create: Callable[[], Any]) -> None:
        self._create = create
        self._filesystems: dict[int, Any] = {}
        self._locks: dict[int, threading.RLock] = {}

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Any]:
        """Yield the file system. One that is not asynchronous serves one thread at a time."""
        pid = os.getpid()
        with self._locks.setdefault(pid, threading.RLock()):
            if pid not in self._filesystems:
                self._filesystems[pid] = self._create()
            if not (filesystem := self._filesystems[pid]).async_impl:
                filesystem.dircache.clear()  # other machines write too
                try:
                    yield filesystem
                except (FileNotFoundError, PermissionError):
                    raise
                except Exception:  # such as SFTP's, which never connects again by itself
                    self._filesystems.pop(pid, None)
                    raise
                return
        yield filesystem


class FsspecStore(Store):
    """A folder in an fsspec file system. Subclasses say how a file is replaced atomically."""

    protocol: ClassVar[str | None] = None
    """fsspec's name for the file system, if it is not the URL's scheme."""
    extra: ClassVar[str | None] = None
    """The extra of sglog's that installs it."""

    def __init__(self, connection: Connection, root: str, url: str) -> None:
        self._connection, self._root, self.url = connection, root, url

    @classmethod
    def at(cls, url: str, filesystem: Any, options: Mapping[str, Any]) -> FsspecStore:
        """Return the store at `url`, in an instance of the class `filesystem`."""
        scheme, _, rest = url.partition("://")
        host, slash, path = rest.partition("/")
        origin = f"{scheme}://{host}"  # fsspec would cut the path short at a "#"
        root = filesystem._strip_protocol(origin).rstrip("/") + slash + path
        settings = {
            **filesystem._get_kwargs_from_urls(origin),
            **options,
            "skip_instance_cache": True,
        }
        if filesystem.async_impl:  # some of the others refuse this, or fail without their cache
            settings["use_listings_cache"] = False
        return cls(Connection(lambda: cls._connect(filesystem, settings)), root, url)

    @classmethod
    def _connect(cls, filesystem: Any, settings: dict[str, Any]) -> Any:
        return filesystem(**settings)

    @abc.abstractmethod
    def _probe(self) -> None:
        """Make a quick call that fails if the store cannot be used."""

    @abc.abstractmethod
    def _upload(self, name: str, read: ReadAt, size: int, saved_ns: int, on_bytes: OnBytes) -> None:
        """Replace a file by `size` bytes, or else leave what was there."""

    @abc.abstractmethod
    def _ranges(self, size: int) -> list[range]:
        """Return the ranges in which to download a file."""

    @abc.abstractmethod
    def _read(self, name: str, wanted: range) -> Iterator[bytes]:
        """Yield the bytes of a range of a file."""

    def child(self, name: str) -> Store:
        return type(self)(self._connection, self._path(name), f"{self.url}/{name}")

    def check(self) -> None:
        try:
            call_within(_CHECK_SECONDS, self._probe)  # the clients retry an outage for a minute
        except Exception as error:  # each file system has exceptions of its own
            if not self._is_outage(error):
                raise LoggerError(f"cannot use {self.url}: {describe_error(error)}") from error

    def _is_outage(self, error: Exception) -> bool:
        is_answer = self.is_refusal(error) or isinstance(error, FileNotFoundError)
        return isinstance(error, OSError) and not is_answer

    def is_refusal(self, error: BaseException) -> bool:
        return isinstance(error, PermissionError)

    def files(self) -> dict[str, StoredFile]:
        return {
            name: StoredFile(info["size"], stamp_of(info))
            for name, info in self._infos().items()
            if info["type"] == "file" and not is_bookkeeping(name)
        }

    def _infos(self) -> dict[str, Info]:
        found = self._call("find", self._root, detail=True)
        return self._by_name(found.values() if isinstance(found, dict) else ())  # else it is a file

    def listing(self) -> tuple[dict[str, int], list[str]]:
        try:
            infos = self._by_name(self._call("ls", self._root, detail=True))
        except FileNotFoundError:
            self._probe()  # a missing bucket is an error, but a missing prefix is only empty
            return {}, []
        files = {name: info["size"] for name, info in infos.items() if info["type"] == "file"}
        return files, [name for name, info in infos.items() if info["type"] == "directory"]

    def _by_name(self, infos: Iterable[Info]) -> dict[str, Info]:
        """Return those that lie in this folder, without the objects that only mark a folder."""
        start = f"{self._root.strip('/')}/".lstrip("/")
        paths = {info["name"].lstrip("/"): info for info in infos}
        return {
            name: info
            for path, info in paths.items()
            if path.startswith(start) and (name := path.removeprefix(start).rstrip("/"))
            if not (info["type"] == "file" and path.endswith("/"))
        }

    def put(self, name: str, source: FrozenFile, saved_ns: int, on_bytes: OnBytes) -> None:
        self._upload(name, source.read_at, source.size, saved_ns, on_bytes)

    def write(self, name: str, data: bytes) -> None:
        def read(offset: int, count: int) -> bytes:
            return data[offset : offset + count]

        self._upload(name, read, len(data), time.time_ns(), ignore_bytes)

    def get(self, name: str, target: BinaryIO, on_bytes: OnBytes = ignore_bytes) -> None:
        for _ in range(_DOWNLOAD_ATTEMPTS - 1):
            with contextlib.suppress(FileChangedError):
                return self._get_version(name, target, on_bytes)
        self._get_version(name, target, on_bytes)

    def _get_version(self, name: str, target: BinaryIO, on_bytes: OnBytes) -> None:
        """Download a file. fsspec cannot ask for one version, so its stamp is compared after."""
        before = self._info(name)

        def check_version() -> None:
            if stamp_of(self._info(name)) != stamp_of(before):
                raise FileChangedError(f"{self.url}/{name} was replaced during its download")

        def read(wanted: range) -> Iterator[bytes]:
            left = len(wanted)
            with self._retrying():
                try:
                    for chunk in self._read(name, wanted) if wanted else ():
                        left -= len(chunk)
                        yield chunk
                except Exception:
                    check_version()  # a shorter file lacks the range
                    raise
                if left:
                    check_version()

        ranges.download_ranges(self._ranges(before["size"]), read, target, on_bytes)
        check_version()

    @contextlib.contextmanager
    def _retrying(self) -> Iterator[None]:
        """Mark the errors that another attempt may get past, of whatever class they are."""
        try:
            yield
        except Exception as error:
            if isinstance(error, FileChangedError | FileNotFoundError) or self.is_refusal(error):
                raise
            raise ranges.DroppedError(describe_error(error)) from error

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._call("rm_file", self._path(name))

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        with self._connection.borrowed() as filesystem:
            return getattr(filesystem, method)(*args, **kwargs)

    def _info(self, name: str) -> Info:
        """Describe a file. Raises FileNotFoundError if there is none, or only a folder."""
        info: Info = self._call("info", self._path(name))
        if info["type"] != "file":
            raise FileNotFoundError(f"{self.url}/{name}")
        return info


def modified_ns(info: Info) -> int:
    """Return when a file was stored, or 0 if its file system does not say."""
    for value in map(info.get, _TIMES):
        if isinstance(value, datetime | float | int):
            return round((value.timestamp() if isinstance(value, datetime) else value) * 1e6) * 1000
    return 0


def stamp_of(info: Info) -> str:
    """Return a `StoredFile.stamp`, from the best that a file system says about a file."""
    versions = (str(info[key]).strip('"') for key in _VERSIONS if info.get(key))
    return f"{info['size']} {next(versions, None) or modified_ns(info)}"
