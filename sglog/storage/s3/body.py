"""A range of a local file as the body of a request, read from the disk while it is sent."""

from __future__ import annotations

import os
from typing import Any

from sglog.storage.frozen_file import FrozenFile
from sglog.storage.s3.client import BucketClient
from sglog.storage.store import OnBytes


class _Abandon(BaseException):
    """Carries an error out of a request. boto3 would take an `Exception` for the network's."""


class _Body:
    """The file-like object that boto3 reads: for a checksum, to send it, and again to retry."""

    def __init__(self, source: FrozenFile, part: range, on_bytes: OnBytes) -> None:
        self._source, self._part, self._on_bytes = source, part, on_bytes
        self._position = self._reported = 0
        self._is_sending = False

    def __len__(self) -> int:
        return len(self._part)

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = (0, self._position, len(self))[whence] + offset
        return self._position

    def read(self, count: int | None = -1) -> bytes:
        wanted = self._part[self._position :][: None if count is None or count < 0 else count]
        try:
            data = self._source.read_at(wanted.start, len(wanted))
            self._position += len(data)
            if self._is_sending:
                self._on_bytes(max(0, self._position - self._reported))
                self._reported = max(self._reported, self._position)
        except Exception as error:
            raise _Abandon(error) from None
        return data

    def signal_transferring(self) -> None:
        self._is_sending = True

    def signal_not_transferring(self) -> None:
        self._is_sending = False


def send(
    client: BucketClient,
    method: str,
    source: FrozenFile,
    part: range,
    on_bytes: OnBytes,
    **parameters: Any,
) -> Any:
    """Make a call whose body is a range of `source`. Raises what reading or `on_bytes` raises."""
    try:
        return client.call(method, Body=_Body(source, part, on_bytes), **parameters)
    except _Abandon as abandon:
        raise abandon.args[0] from None
