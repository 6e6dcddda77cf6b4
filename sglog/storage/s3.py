"""A store in S3, or in anything that speaks its protocol."""

from __future__ import annotations

import io
import mimetypes
from typing import Any, BinaryIO

import boto3
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config

from sglog._util import LoggerError, describe_error
from sglog.storage.frozen_file import FrozenFile
from sglog.storage.store import OnBytes, Store, StoredFile, ignore_bytes

# Thread pools, and the CRT client's, refuse work once the main thread has ended: just when a
# logger that was never closed has its last files to send.
_TRANSFER = TransferConfig(use_threads=False, multipart_chunksize=16 * 2**20)
_TRANSFER.preferred_transfer_client = "classic"
# By default a frozen server holds a call for three minutes.
_PATIENT = Config(
    connect_timeout=5, read_timeout=30, retries={"mode": "standard", "max_attempts": 2}
)
_PROBE = Config(connect_timeout=3, read_timeout=3, retries={"total_max_attempts": 1})
_SAVED_NS = "sglog-saved-ns"
_TRANSIENT_CODES = ("RequestTimeout", "SlowDown", "Throttling", "TooManyRequests")


class S3Store(Store):
    def __init__(self, client: Any, probe: Any, bucket: str, prefix: str) -> None:
        self._client, self._probe = client, probe
        self._bucket, self._prefix = bucket, prefix
        self.url = f"s3://{bucket}/{prefix}".rstrip("/")

    @classmethod
    def at(cls, location: str) -> S3Store:
        bucket, _, prefix = location.removeprefix("s3://").partition("/")
        try:
            session = boto3.session.Session()  # the default one is shared, and not thread-safe
            client, probe = (session.client("s3", config=config) for config in (_PATIENT, _PROBE))
        except (exceptions.BotoCoreError, ValueError) as error:
            raise LoggerError(f"cannot use {location}: {describe_error(error)}") from error
        return cls(client, probe, bucket, f"{prefix}/" if prefix else "")

    def child(self, name: str) -> Store:
        return S3Store(self._client, self._probe, self._bucket, f"{self._prefix}{name}/")

    def check(self) -> None:
        try:
            self._probe.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)
        except (exceptions.ConnectionError, exceptions.HTTPClientError):
            return
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            if not _is_transient(error):
                raise LoggerError(f"cannot use {self.url}: {describe_error(error)}") from error

    def is_refusal(self, error: BaseException) -> bool:
        return isinstance(error, exceptions.ClientError) and (
            error.response["Error"].get("Code") in ("403", "AccessDenied", "NotImplemented")
        )

    def files(self) -> dict[str, StoredFile]:
        pages = self._client.get_paginator("list_objects_v2")
        return {
            item["Key"].removeprefix(self._prefix): StoredFile(
                item["Size"], f"{item['ETag']} {item['LastModified'].timestamp()}"
            )
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix)
            for item in page.get("Contents", ())
            if not item["Key"].endswith("/")
        }

    def listing(self) -> tuple[dict[str, int], list[str]]:
        files: dict[str, int] = {}
        folders: list[str] = []
        pages, start = self._client.get_paginator("list_objects_v2"), len(self._prefix)
        for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix, Delimiter="/"):
            files.update((item["Key"][start:], item["Size"]) for item in page.get("Contents", ()))
            folders += (item["Prefix"][start:-1] for item in page.get("CommonPrefixes", ()))
        files.pop("", None)  # how some tools mark a folder
        return files, folders

    def put(self, name: str, source: FrozenFile, saved_ns: int, on_bytes: OnBytes) -> None:
        extra: dict[str, Any] = {"Metadata": {_SAVED_NS: str(saved_ns)}}
        content_type, encoding = mimetypes.guess_type(name)
        if content_type and not encoding:
            extra["ContentType"] = content_type
        # Not upload_file: it opens the path anew for each part, and can mix two versions.
        source.seek(0)
        self._client.upload_fileobj(
            _KeptOpen(source), self._bucket, self._prefix + name, extra, on_bytes, _TRANSFER
        )

    def write(self, name: str, data: bytes) -> None:
        self._client.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=data)

    def saved_ns(self, name: str) -> int | None:
        try:
            head = self._client.head_object(Bucket=self._bucket, Key=self._prefix + name)
        except exceptions.ClientError as error:
            if error.response["Error"]["Code"] in ("404", "NoSuchKey"):
                return None
            raise
        metadata = {key.lower(): value for key, value in head["Metadata"].items()}
        return int(metadata.get(_SAVED_NS) or head["LastModified"].timestamp() * 1e9)

    def get(self, name: str, target: BinaryIO, on_bytes: OnBytes = ignore_bytes) -> None:
        # One request, not ranges, so that an object replaced meanwhile still comes whole.
        try:
            body = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)["Body"]
        except self._client.exceptions.NoSuchKey:
            raise FileNotFoundError(f"{self.url}/{name}") from None
        while chunk := body.read(2**20):
            on_bytes(target.write(chunk))

    def copy(self, name: str, new_name: str) -> None:
        source = {"Bucket": self._bucket, "Key": self._prefix + name}
        try:
            self._client.copy(source, self._bucket, self._prefix + new_name, Config=_TRANSFER)
        except exceptions.ClientError:
            self._copy_through_disk(name, new_name)

    def abort_unfinished_uploads(self) -> None:
        """boto3 aborts an upload that fails."""

    def delete(self, name: str) -> None:
        self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name)


class _KeptOpen(io.BufferedReader):
    """A reader that leaves its file open."""

    def close(self) -> None:
        pass


def _is_transient(error: Exception) -> bool:
    response = getattr(error, "response", None) or {}
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    code = response.get("Error", {}).get("Code")
    return status >= 500 or status in (408, 429) or code in _TRANSIENT_CODES
