"""Calls to one bucket, with the user's `storage_options` and with current credentials."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config
from s3transfer.utils import signal_not_transferring, signal_transferring

from sglog._util import unknown_name_message
from sglog.storage.pool import THREADS
from sglog.storage.s3 import errors

_SESSION_OPTIONS = (
    "aws_access_key_id",
    "aws_secret_access_key",
    "aws_session_token",
    "profile_name",
    "region_name",
)
_CLIENT_OPTIONS = ("endpoint_url", "verify")
_HEADERS = (
    "ACL",
    "BucketKeyEnabled",
    "CacheControl",
    "ExpectedBucketOwner",
    "GrantFullControl",
    "GrantRead",
    "GrantReadACP",
    "GrantWriteACP",
    "RequestPayer",
    "SSECustomerAlgorithm",
    "SSECustomerKey",
    "SSEKMSEncryptionContext",
    "SSEKMSKeyId",
    "ServerSideEncryption",
    "StorageClass",
    "Tagging",
)

# By default a frozen server holds a call for three minutes.
_PATIENT = Config(
    connect_timeout=5,
    read_timeout=30,
    retries={"mode": "standard", "max_attempts": 2},
    max_pool_connections=2 * THREADS,
)
_PROBE = Config(connect_timeout=3, read_timeout=3, retries={"total_max_attempts": 1})


def check_options(options: Mapping[str, Any]) -> None:
    """Raise ValueError if one of the `storage_options` means nothing to S3."""
    valid = (*_SESSION_OPTIONS, *_CLIENT_OPTIONS, *_HEADERS)
    if unknown := options.keys() - set(valid):
        message = unknown_name_message("option for S3", min(unknown), valid)
        raise ValueError(f"storage_options: {message}")


class BucketClient:
    """Makes boto3's calls on one bucket. It is thread-safe, and connects anew after a fork."""

    def __init__(self, bucket: str, options: Mapping[str, Any]) -> None:
        self.bucket, self._options = bucket, options
        self._headers = {name: options[name] for name in _HEADERS if name in options}
        for name in ("SSECustomerAlgorithm", "SSECustomerKey"):
            if name in options:
                self._headers[f"CopySource{name}"] = options[name]
        self._connect()

    def _connect(self) -> None:
        def chosen(names: tuple[str, ...]) -> dict[str, Any]:
            return {name: self._options[name] for name in names if name in self._options}

        core = botocore.session.get_session()  # the default one is shared, and not thread-safe
        files = [core.get_config_variable(name) for name in ("credentials_file", "config_file")]
        settings = _settings(files)
        session = boto3.session.Session(botocore_session=core, **chosen(_SESSION_OPTIONS))
        client, self._probe = (
            session.client("s3", config=config, **chosen(_CLIENT_OPTIONS))
            for config in (_PATIENT, _PROBE)
        )
        # These tell a body when it is read to be sent, and not for its checksum.
        client.meta.events.register_first("request-created.s3", signal_not_transferring)
        client.meta.events.register_last("request-created.s3", signal_transferring)
        self._client, self._pid = client, os.getpid()
        self._files, self._settings = files, settings

    @property
    def checksum(self) -> dict[str, str]:
        """The parameter that asks for a checksum, unless the user has turned those off."""
        is_wanted = self._client.meta.config.request_checksum_calculation == "when_supported"
        return {"ChecksumAlgorithm": "CRC32"} if is_wanted else {}

    def call(self, method: str, **parameters: Any) -> Any:
        """Call a method of boto3's client, with the bucket and the headers that it takes."""
        if self._pid != os.getpid():  # shared connections would mix up the answers
            self._connect()
        client = self._client
        try:
            return self._call(client, method, parameters)
        except (exceptions.ClientError, exceptions.NoCredentialsError) as error:
            if errors.status(error) not in (0, 400, 401, 403):
                raise
            # boto3 reads a credentials file only once, but a job can outlive its token.
            if _settings(self._files) != self._settings:
                self._connect()
            if self._client is client:
                raise
        if hasattr(parameters.get("Body"), "seek"):
            parameters["Body"].seek(0)
        return self._call(self._client, method, parameters)

    def probe(self, prefix: str) -> None:
        """Ask for one key, in a single attempt of 3 s."""
        self._call(self._probe, "list_objects_v2", {"Prefix": prefix, "MaxKeys": 1})

    def pages(self, prefix: str, **parameters: Any) -> Iterator[dict[str, Any]]:
        """Yield the pages of the list of the objects under `prefix`."""
        while True:
            yield (page := self.call("list_objects_v2", Prefix=prefix, **parameters))
            if not page.get("IsTruncated"):
                return
            parameters["ContinuationToken"] = page["NextContinuationToken"]

    def _call(self, client: Any, method: str, parameters: dict[str, Any]) -> Any:
        model = client.meta.service_model.operation_model(client.meta.method_to_api_mapping[method])
        headers = {n: value for n, value in self._headers.items() if n in model.input_shape.members}
        return getattr(client, method)(Bucket=self.bucket, **headers, **parameters)


def _settings(files: list[str]) -> list[object]:
    """Return a value that changes when boto3's files or variables do."""
    state: list[object] = [item for item in os.environ.copy().items() if item[0].startswith("AWS_")]
    for file in files:
        with contextlib.suppress(OSError):
            stat = os.stat(os.path.expanduser(file))
            state.append((stat.st_ino, stat.st_size, stat.st_mtime_ns))
    return state
