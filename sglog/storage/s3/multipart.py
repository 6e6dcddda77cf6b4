"""Uploads in parts, which go in parallel and are kept when the rest fails.

S3 charges for the parts of an unfinished upload, and its list of them does not say who began one.
So each has a small marker object in its store, by which a later process finds and aborts it.
"""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Callable
from typing import Any

from botocore.exceptions import ClientError

from sglog.format import layout
from sglog.storage import ranges
from sglog.storage.bookkeeping import UPLOAD_MARKERS
from sglog.storage.frozen_file import FrozenFile
from sglog.storage.pool import THREADS, in_parallel
from sglog.storage.s3 import body, errors
from sglog.storage.s3.client import BucketClient
from sglog.storage.store import OnBytes

ONE_REQUEST = 8 * 2**20
"""A file of up to this size moves whole."""

_MIN_PART = 5 * 2**20  # S3's limit, as is the next
_MAX_PARTS = 10_000
_USUAL_PART = 16 * 2**20


def part_size(size: int) -> int:
    """Return the size of a file's parts: enough for every thread, and none costly to repeat."""
    for_all_threads = min(math.ceil(size / THREADS), _USUAL_PART)
    return max(_MIN_PART, for_all_threads, math.ceil(size / _MAX_PARTS))


class MultipartUpload:
    """One upload of an object in parts, and the parts that have arrived."""

    def __init__(self, client: BucketClient, prefix: str, name: str, parts: list[range]) -> None:
        self._client, self._name = client, name
        self.key, self.marker = prefix + name, f"{prefix}{UPLOAD_MARKERS}/{layout.slug(name)}.json"
        self.parts = parts
        self.connections = THREADS
        self._id: str | None = None
        self._is_marked = False
        self._arrived: dict[int, dict[str, Any]] = {}

    @property
    def bytes_arrived(self) -> int:
        """The size of the parts that S3 has confirmed."""
        return sum(len(self.parts[number - 1]) for number in self._arrived)

    def finish(self, attributes: dict[str, Any], send: Callable[..., dict[str, Any]]) -> None:
        """Send the parts that are missing, and join them into an object with `attributes`.

        `send` is given a range and the keywords that name its part, and returns S3's receipt.
        """
        if self._id is None:
            created = self._client.call("create_multipart_upload", Key=self.key, **attributes)
            self._id = created["UploadId"]
        if not self._is_marked:
            marker = json.dumps({"name": self._name, "upload_id": self._id}).encode()
            with errors.unless_refused():
                self._client.call("put_object", Key=self.marker, Body=marker)
            self._is_marked = True
        upload = {"Key": self.key, "UploadId": self._id}
        has_failed = False

        def send_part(number: int) -> None:
            nonlocal has_failed
            try:
                if not has_failed:
                    receipt = send(self.parts[number - 1], PartNumber=number, **upload)
                    self._arrived[number] = {"PartNumber": number, "ETag": receipt["ETag"]}
                    if "ChecksumAlgorithm" in attributes and "ChecksumCRC32" in receipt:
                        self._arrived[number]["ChecksumCRC32"] = receipt["ChecksumCRC32"]
            except BaseException:
                has_failed = True
                raise

        numbers = range(1, len(self.parts) + 1)
        in_parallel(send_part, [n for n in numbers if n not in self._arrived], self.connections)
        parts = {"Parts": [self._arrived[number] for number in numbers]}
        self._client.call("complete_multipart_upload", MultipartUpload=parts, **upload)
        with contextlib.suppress(Exception):  # the object is stored; `abort_marked` will tidy up
            self._client.call("delete_object", Key=self.marker)

    def can_go_on(self) -> bool:
        """Return whether this process may still finish the upload."""
        return True

    def abort(self) -> None:
        """Delete the parts that have arrived. A later `finish` starts over."""
        if self._id is not None:
            _abort(self._client, self.key, self._id, self.marker)
        self._id, self._is_marked, self._arrived = None, False, {}


class FileUpload(MultipartUpload):
    """The upload of one version of a local file."""

    def __init__(
        self, client: BucketClient, prefix: str, name: str, source: FrozenFile, saved_ns: int
    ) -> None:
        super().__init__(client, prefix, name, ranges.split(source.size, part_size(source.size)))
        self._source, self._saved_ns = source, saved_ns

    def is_of(self, source: FrozenFile, saved_ns: int) -> bool:
        """Return whether this is the upload of that version of that file."""
        own = self._source.path, self._source.version, self._saved_ns
        return own == (source.path, source.version, saved_ns)

    def can_go_on(self) -> bool:
        return self._source.can_be_read_again()

    def send(self, source: FrozenFile, attributes: dict[str, Any], on_bytes: OnBytes) -> None:
        """Begin or continue the upload. `on_bytes` first hears of the parts that were kept."""
        self._source, kept, sent = source, self.bytes_arrived, 0
        checksum = self._client.checksum

        def count(size: int) -> None:
            nonlocal sent
            sent += size  # an estimate will do, so threads may race
            on_bytes(size)

        def send_part(part: range, **names: Any) -> Any:
            return body.send(self._client, "upload_part", source, part, count, **names, **checksum)

        on_bytes(kept)
        try:
            self.finish({**attributes, **checksum}, send_part)
        except Exception as error:
            if errors.code(error) in ("InvalidPart", "NoSuchUpload"):  # as after a lifecycle rule
                self.abort()
            # Many connections can share a slow link so thinly that no part ends before it drops.
            elif errors.is_outage(error) and sent > 2 * (self.bytes_arrived - kept):
                self.connections = max(1, self.connections // 4)
            raise


def abort_marked(client: BucketClient, prefix: str, marker: str) -> None:
    """Abort the upload that a marker under `prefix` stands for."""
    try:
        fields = json.loads(client.call("get_object", Key=marker)["Body"].read())
        key, upload_id = prefix + fields["name"], fields["upload_id"]
    except (KeyError, TypeError, ValueError):  # no marker of sglog's
        return
    except ClientError as error:
        if errors.is_missing(error):  # the upload has just ended
            return
        raise
    _abort(client, key, upload_id, marker)


def _abort(client: BucketClient, key: str, upload_id: str, marker: str) -> None:
    calls = {
        "abort_multipart_upload": {"Key": key, "UploadId": upload_id},
        "delete_object": {"Key": marker},
    }
    for method, parameters in calls.items():
        try:
            client.call(method, **parameters)
        except ClientError as error:
            if not errors.is_refusal(error) and errors.status(error) != 404:
                raise
