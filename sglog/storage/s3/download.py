"""Downloading one version of an object, over as many connections as its link needs."""

from __future__ import annotations

import contextlib
import io
import time
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from sglog._util import describe_error
from sglog.storage import ranges
from sglog.storage.frozen_file import FileChangedError
from sglog.storage.s3 import errors, multipart
from sglog.storage.store import OnBytes

_CHUNK = 2**20
_REPLACED = "the object was replaced during its download"
# A connection that brings this much so soon is about as fast as Python can receive.
_SAMPLE_BYTES, _SAMPLE_SECONDS = 16 * 2**20, 0.04


def download(
    get_object: Callable[..., Any], target: BinaryIO, on_bytes: OnBytes, in_parts: bool
) -> None:
    """Write the version that the first answer has. Raises FileChangedError if it is replaced."""
    deadline = time.monotonic() + _SAMPLE_SECONDS
    first = get_object()  # it tells the size, and serves the first bytes
    size, body = first["ContentLength"], first["Body"]
    unread: dict[int, Any] = {}  # the open streams, by their offsets

    def open_range(wanted: range) -> Any:
        answer = get_object(Range=f"bytes={wanted.start}-{wanted.stop - 1}", IfMatch=first["ETag"])
        if answer["ETag"] != first["ETag"]:  # a server that ignores IfMatch
            raise FileChangedError(_REPLACED)
        return answer["Body"]

    def read(wanted: range) -> Iterator[bytes]:
        with _explaining_errors():
            stream = unread.pop(wanted.start) if wanted.start in unread else open_range(wanted)
            with contextlib.closing(stream):
                left = len(wanted)
                while left and (chunk := stream.read(min(left, _CHUNK))):
                    left -= len(chunk)
                    yield chunk
                if wanted.stop == size:
                    stream.read()  # at the end, boto3 compares the checksum

    with contextlib.closing(body):
        in_parts = in_parts and size > multipart.ONE_REQUEST
        sample = io.BytesIO()
        with contextlib.suppress(ranges.DroppedError), _explaining_errors():
            while in_parts and size > 2 * _SAMPLE_BYTES and time.monotonic() < deadline:
                sample.write(body.read(_CHUNK // 8))
                in_parts = sample.tell() < _SAMPLE_BYTES or time.monotonic() >= deadline
            unread[sample.tell()] = body
        rest = range(sample.tell(), size)
        length = multipart.part_size(size) if in_parts else size or 1
        parts = [rest[part.start : part.stop] for part in ranges.split(len(rest), length)]
        if rest.start:  # the sample is a range too, which comes from memory
            sample.seek(0)
            unread[0], parts = sample, [range(rest.start), *parts]
        ranges.download_ranges(parts, read, target, on_bytes)


@contextlib.contextmanager
def _explaining_errors() -> Iterator[None]:
    """Turn boto3's errors into those that say whether to go on, or to start over."""
    try:
        yield
    except Exception as error:
        if errors.status(error) in (412, 416):
            raise FileChangedError(_REPLACED) from error
        if errors.is_outage(error):
            raise ranges.DroppedError(describe_error(error)) from error
        raise
