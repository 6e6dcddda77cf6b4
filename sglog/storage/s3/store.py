"""`S3Store`, a prefix in a bucket."""

from __future__ import annotations

import contextlib
import functools
import mimetypes
import os
import time
from collections.abc import Mapping
from typing import Any, BinaryIO

from botocore import exceptions

from sglog._util import LoggerError, describe_error
from sglog.storage import ranges
from sglog.storage.bookkeeping import UPLOAD_MARKERS, is_bookkeeping
from sglog.storage.frozen_file import FileChangedError, FrozenFile
from sglog.storage.pool import in_parallel
from sglog.storage.s3 import body, errors, multipart
from sglog.storage.s3.client import BucketClient, check_options
from sglog.storage.s3.download import download
from sglog.storage.store import OnBytes, Store, StoredFile, ignore_bytes

_SAVED_NS = "sglog-saved-ns"
_COPY_PART = 256 * 2**20
_MAX_COPY_OBJECT = 5 * 10**9

_Uploads = dict[tuple[int, str], multipart.MultipartUpload]
"""The unfinished uploads of a store and its children, by process id and key."""


class S3Store(Store):
    """The objects under a prefix. Large ones move in parts, over many connections."""

    def __init__(self, client: BucketClient, prefix: str, uploads: _Uploads) -> None:
        self._client, self._prefix, self._uploads = client, prefix, uploads
        self.url = f"s3://{client.bucket}/{prefix}".rstrip("/")

    @classmethod
    def at(cls, url: str, options: Mapping[str, Any]) -> S3Store:
        """Return the store at `s3://bucket/prefix`."""
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        check_options(options)
        try:
            return cls(BucketClient(bucket, options), f"{prefix}/" if prefix else "", {})
        except (exceptions.BotoCoreError, ValueError) as error:
            raise LoggerError(f"cannot use {url}: {describe_error(error)}") from error

    def child(self, name: str) -> Store:
        return S3Store(self._client, f"{self._prefix}{name}/", self._uploads)

    def check(self) -> None:
        try:
            self._client.probe(self._prefix)
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            if not errors.is_outage(error):
                raise LoggerError(f"cannot use {self.url}: {describe_error(error)}") from error

    def is_refusal(self, error: BaseException) -> bool:
        return errors.is_refusal(error)

    def files(self) -> dict[str, StoredFile]:
        files = {}
        for page in self._client.pages(self._prefix):
            for item in page.get("Contents", ()):
                name = item["Key"].removeprefix(self._prefix)
                if not item["Key"].endswith("/") and not is_bookkeeping(name):
                    stamp = f"{item.get('ETag')} {item['LastModified'].timestamp()}"
                    files[name] = StoredFile(item["Size"], stamp)
        return files

    def listing(self) -> tuple[dict[str, int], list[str]]:
        files: dict[str, int] = {}
        folders: list[str] = []
        start = len(self._prefix)
        for page in self._client.pages(self._prefix, Delimiter="/"):
            files.update((item["Key"][start:], item["Size"]) for item in page.get("Contents", ()))
            folders += (item["Prefix"][start:-1] for item in page.get("CommonPrefixes", ()))
        files.pop("", None)  # how some tools mark a folder
        return files, folders

    def put(self, name: str, source: FrozenFile, saved_ns: int, on_bytes: OnBytes) -> None:
        key, attributes = self._prefix + name, _attributes(name, saved_ns)
        upload = earlier = self._uploads.get((os.getpid(), key))
        if not (isinstance(upload, multipart.FileUpload) and upload.is_of(source, saved_ns)):
            self._abort_upload(key)
            if source.size <= multipart.ONE_REQUEST:
                whole = range(source.size)
                body.send(
                    self._client, "put_object", source, whole, on_bytes, Key=key, **attributes
                )
                return
            upload = multipart.FileUpload(self._client, self._prefix, name, source, saved_ns)
            if earlier is not None:  # the link is still the same
                upload.connections = earlier.connections
            self._uploads[os.getpid(), key] = upload
        upload.send(source, attributes, on_bytes)
        self._uploads.pop((os.getpid(), key), None)

    def write(self, name: str, data: bytes) -> None:
        attributes = _attributes(name, time.time_ns())
        self._client.call("put_object", Key=self._prefix + name, Body=data, **attributes)

    def saved_ns(self, name: str) -> int | None:
        try:
            return _saved_ns(self._call_on(name, "head_object"))
        except FileNotFoundError:
            return None

    def get(self, name: str, target: BinaryIO, on_bytes: OnBytes = ignore_bytes) -> None:
        get_object = functools.partial(self._call_on, name, "get_object")
        for _ in range(2):
            with contextlib.suppress(FileChangedError):
                return download(get_object, target, on_bytes, in_parts=True)
        # One request gives one version, however often the object is replaced.
        download(get_object, target, on_bytes, in_parts=False)

    def copy(self, name: str, new_name: str) -> None:
        head = self._call_on(name, "head_object")
        size, attributes = head["ContentLength"], _attributes(new_name, _saved_ns(head))
        source = {
            "CopySource": {"Bucket": self._client.bucket, "Key": self._prefix + name},
            "CopySourceIfMatch": head["ETag"],
        }
        if size > _COPY_PART:
            with errors.unless_refused():
                return self._copy_parts(source, size, new_name, attributes)
        if size <= _MAX_COPY_OBJECT:
            with errors.unless_refused():
                attributes.update(self._client.checksum, MetadataDirective="REPLACE")
                self._call_on(new_name, "copy_object", **source, **attributes)
                return None
        self._copy_through_disk(name, new_name)

    def _copy_parts(
        self, source: dict[str, Any], size: int, name: str, attributes: dict[str, Any]
    ) -> None:
        def copy_part(part: range, **names: Any) -> Any:
            span = f"bytes={part.start}-{part.stop - 1}"
            answer = self._client.call("upload_part_copy", CopySourceRange=span, **source, **names)
            return answer["CopyPartResult"]

        parts = ranges.split(size, max(_COPY_PART, multipart.part_size(size)))
        upload = multipart.MultipartUpload(self._client, self._prefix, name, parts)
        self._abort_upload(upload.key)
        self._uploads[os.getpid(), upload.key] = upload
        try:
            upload.finish(attributes, copy_part)
        except Exception:
            upload.abort()
            raise
        finally:
            self._uploads.pop((os.getpid(), upload.key), None)

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):  # from some servers, though not from S3
            self._call_on(name, "delete_object")

    def abort_unfinished_uploads(self) -> None:
        pages = self._client.pages(folder := f"{self._prefix}{UPLOAD_MARKERS}/")
        markers = {item["Key"] for page in pages for item in page.get("Contents", ())}
        for (pid, key), upload in self._uploads.copy().items():
            if pid == os.getpid() and upload.marker.startswith(folder):
                markers.discard(upload.marker)
                if not upload.can_go_on():
                    self._abort_upload(key)
        in_parallel(lambda key: multipart.abort_marked(self._client, self._prefix, key), markers)

    def _abort_upload(self, key: str) -> None:
        if (upload := self._uploads.get((os.getpid(), key))) is not None:
            upload.abort()
            self._uploads.pop((os.getpid(), key), None)

    def _call_on(self, name: str, method: str, **parameters: Any) -> Any:
        """Make a call on one object. Raises FileNotFoundError if S3 does not find what it needs."""
        try:
            return self._client.call(method, Key=self._prefix + name, **parameters)
        except exceptions.ClientError as error:
            if errors.is_missing(error):
                raise FileNotFoundError(f"{self.url}/{name}") from None
            raise


def _attributes(name: str, saved_ns: int) -> dict[str, Any]:
    """Return the parameters that describe a new object."""
    attributes: dict[str, Any] = {"Metadata": {_SAVED_NS: str(saved_ns)}}
    content_type, encoding = mimetypes.guess_type(name)
    if content_type and not encoding:
        attributes["ContentType"] = content_type
    return attributes


def _saved_ns(head: dict[str, Any]) -> int:
    metadata = {key.lower(): value for key, value in head["Metadata"].items()}
    return int(metadata.get(_SAVED_NS) or head["LastModified"].timestamp() * 1e9)
