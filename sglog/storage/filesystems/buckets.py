"""Google Cloud Storage and Azure Blob Storage, where an object appears whole or not at all."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any, ClassVar

from fsspec.asyn import sync

from sglog.storage import ranges
from sglog.storage.filesystems.event_loop import running_loop
from sglog.storage.filesystems.store import Connection, FsspecStore, ReadAt, modified_ns
from sglog.storage.store import OnBytes

_SAVED_NS = "sglog_saved_ns"  # Azure takes no hyphens
_BLOCK = 4 * 2**20
_MAX_BLOCKS = 40_000  # Azure takes 50,000
_UPLOAD_MEMORY = 48 * 2**20  # the clients copy it once or twice
_QUICK_SECONDS = 2.0

_uploading: set[int] = set()  # the open files, which share that memory


class BucketStore(FsspecStore):
    """The objects under a prefix. A save's time is in its object's metadata."""

    _metadata: ClassVar[dict[str, str]] = {}

    def __init__(self, connection: Connection, root: str, url: str) -> None:
        super().__init__(connection, root.lstrip("/"), url)

    @classmethod
    def _connect(cls, filesystem: Any, settings: dict[str, Any]) -> Any:
        return filesystem(**{"loop": running_loop(), **settings})

    def _probe(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            if self._call("info", self._root):
                return
        bucket = self._root.partition("/")[0]
        try:
            self._call("info", bucket)
        except FileNotFoundError:
            raise NoSuchBucketError(f"there is no bucket or container {bucket!r}") from None
        except Exception as error:
            if not self.is_refusal(error):  # access can be limited to the prefix
                raise

    def _upload(self, name: str, read: ReadAt, size: int, saved_ns: int, on_bytes: OnBytes) -> None:
        block = _BLOCK * math.ceil((size or 1) / (_BLOCK * _MAX_BLOCKS))
        metadata = {**self._metadata, _SAVED_NS: str(saved_ns)}
        file = self._call("open", self._path(name), "wb", block_size=block, metadata=metadata)
        _uploading.add(id(file))
        try:
            blocks = 1
            while file.tell() < size:
                # More at once is faster, but on a slow link it would long show no progress.
                started = time.monotonic()
                on_bytes(file.write(read(file.tell(), blocks * block)))
                blocks = 2 * blocks if time.monotonic() - started < _QUICK_SECONDS else blocks // 2
                blocks = max(1, min(blocks, _UPLOAD_MEMORY // block // len(_uploading)))
            file.close()
        finally:
            _uploading.discard(id(file))
            file.closed = True  # or the garbage collector would store a part as the whole

    def _ranges(self, size: int) -> list[range]:
        return ranges.split(size, _BLOCK)

    def _read(self, name: str, wanted: range) -> Iterator[bytes]:
        yield self._call("cat_file", self._path(name), start=wanted.start, end=wanted.stop)

    def saved_ns(self, name: str) -> int | None:
        try:
            info = self._info(name)
        except FileNotFoundError:
            return None
        return int((info.get("metadata") or {}).get(_SAVED_NS) or modified_ns(info))

    def copy(self, name: str, new_name: str) -> None:
        try:
            self._copy_object(self._path(name), self._path(new_name))
        except Exception as error:
            if not self.is_refusal(error):
                raise
            self._copy_through_disk(name, new_name)

    def _copy_object(self, path: str, new_path: str) -> None:
        self._call("cp_file", path, new_path)

    def abort_unfinished_uploads(self) -> None:
        """Do nothing: both services discard an unfinished upload after a week."""


class NoSuchBucketError(LookupError):
    """Raised for a bucket or a container that does not exist."""


class GcsStore(BucketStore):
    """A prefix in Google Cloud Storage, through gcsfs."""

    protocol, extra = "gs", "gcs"

    def is_refusal(self, error: BaseException) -> bool:
        # gcsfs has no class of its own for status 403.
        return isinstance(error, OSError) and str(error).startswith("Forbidden")


class AzureStore(BucketStore):
    """A prefix in Azure Blob Storage, through adlfs."""

    protocol, extra = "abfs", "azure"
    _metadata: ClassVar[dict[str, str]] = {"is_directory": "false"}  # as adlfs itself marks files

    @classmethod
    def _connect(cls, filesystem: Any, settings: dict[str, Any]) -> Any:
        class WithPlainPaths(filesystem):  # type: ignore[misc]
            """Takes paths as they are. adlfs parses each as a URL, and so cuts it at a "#"."""

            @classmethod
            def _strip_protocol(cls, path: str) -> str:
                return path

        return super()._connect(WithPlainPaths, settings)

    def is_refusal(self, error: BaseException) -> bool:
        from azure.core.exceptions import HttpResponseError

        for answer in (error, error.__cause__):  # adlfs wraps the errors of an upload
            if isinstance(answer, HttpResponseError) and answer.response is not None:
                code = answer.response.headers.get("x-ms-error-code", "")
                is_denied = answer.status_code == 403 and code != "AuthenticationFailed"
                return is_denied or code == "CannotVerifyCopySource" or "Immutable" in code
        return False

    def _copy_object(self, path: str, new_path: str) -> None:
        """Also wait for the copy, which adlfs only starts: its source may be deleted next."""
        super()._copy_object(path, new_path)
        with self._connection.borrowed() as filesystem:
            blob = filesystem.service_client.get_blob_client(*new_path.split("/", 1))
            while (
                copy := sync(filesystem.loop, blob.get_blob_properties).copy
            ).status == "pending":
                time.sleep(0.5)
        if copy.status in ("aborted", "failed"):
            raise OSError(f"the copy of {path} has {copy.status}: {copy.status_description}")
