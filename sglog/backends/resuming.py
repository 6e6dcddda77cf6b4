"""A backend and a sender for a service that keeps two cursors with each run.

One cursor says how far in the records the numbers have arrived, and the other how far the files
have. Numbers go first, so that they never wait behind a slow or failing upload.
"""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

from sglog._util import LoggerError, describe_error
from sglog.backends.access import AccessProbe
from sglog.backends.base import Backend, RunInfo, StartOver
from sglog.backends.id_file import read_ids, write_id
from sglog.backends.remote_cursor import ResumedRecords, format_cursor, parse_cursor
from sglog.backends.sender import Converter, RecordSender, Route
from sglog.backends.upload_queue import UploadQueue
from sglog.format import Position, Record


class ResumingSender(RecordSender[Converter]):
    """Routes each record past the service's cursors once, and sends in batches."""

    numbers_include_alerts_and_summary = True

    def __init__(
        self,
        run: RunInfo,
        kind_table: Mapping[str, Route | Converter],
        cursors: Iterable[object],
        uploads: UploadQueue,
    ) -> None:
        """`cursors` are the two that the service has stored: of the numbers, and of the files."""
        numbers, files = (parse_cursor(cursor, run.id) for cursor in cursors)
        self.service_end = numbers
        """How far the service holds the run. That is past this folder's end if it is stale."""
        numbers, files = min(numbers, run.launch_start), min(files, run.launch_start)
        super().__init__(run, kind_table, numbers_sent_until=numbers, files_sent_until=files)
        self.records = ResumedRecords(run, min(numbers, files), kind_table, self._take)
        self.uploads = uploads

    def write(self, record: Record) -> None:
        """Gather a record for `flush`, after any earlier ones that the service lacks."""
        self.records.write(record)

    def flush(self) -> None:
        """Send all that waits: first the numbers, then the files."""
        self.send_numbers()
        self.send_files()

    def finish(self) -> None:
        """Send all that the service still lacks, before its run is ended."""
        self.records.finish()
        self.flush()

    def numbers_cursor(self) -> str:
        """Return the cursor to store once all gathered numbers have arrived."""
        return format_cursor(self.run.id, max(self.records.end, self.numbers_sent_until))

    def files_cursor(self) -> str:
        """Return the cursor to store once all gathered files have arrived."""
        return format_cursor(self.run.id, max(self.records.end, self.files_sent_until))

    def add_file(self, name: str, record: Record) -> None:
        self.uploads.add_file(name)

    def _take(self, record: Record) -> None:
        if self.uploads.is_full:  # first: if the sending fails, nothing piles up
            self.flush()
        elif self.is_batch_too_full_for(record):
            self.send_numbers()
        self.route(record)

    @abc.abstractmethod
    def is_batch_too_full_for(self, record: Record) -> bool:
        """Return whether the gathered numbers must be sent before this record is added."""

    @abc.abstractmethod
    def send_numbers(self) -> None:
        """Send the numbers and all else that is small, with their cursor."""

    @abc.abstractmethod
    def send_files(self) -> None:
        """Upload the files, and then move their cursor on."""

    @abc.abstractmethod
    def download(self, name: str, target: Path) -> bool:
        """Fetch a file of the service's run, as `Backend.download` does."""

    @abc.abstractmethod
    def progress(self) -> object:
        """Return a value that changes whenever the sending gets further."""


Sender = TypeVar("Sender", bound=ResumingSender[Any])


class ResumingBackend(Backend, Generic[Sender]):
    """A backend whose `open` makes a `ResumingSender`, which then gets the records."""

    flush_waits_for_network = True
    _service: str
    """What messages call the service."""
    _id_prefix: str
    """How the name of its id file begins."""

    def __init__(self) -> None:
        self._is_sync = self._is_new = False
        self._probe = AccessProbe()
        self._sender: Sender | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.options()  # which has no secret: pickles end up in shared checkpoints

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        type(self).__init__(self, **state)

    def insist(self) -> None:
        self._is_sync = True

    def open(self, run: RunInfo) -> None:
        self._info = run
        may_exist = self._prepare()
        self._is_new = run.launch_start == Position() and not may_exist
        if outage := self._probe.take_outage():
            raise outage
        self._connect()

    @abc.abstractmethod
    def _prepare(self) -> bool:
        """Do what needs no server. Returns whether an id names a run that the service may have."""

    @abc.abstractmethod
    def _connect(self) -> None:
        """Find or create the service's run, mark it as running, and set `_sender`."""

    def _stored_ids(self) -> list[str]:
        return read_ids(self._info.folder, self._id_prefix)

    def _store_id(self, run_id: str) -> None:
        write_id(self._info.folder, self._id_prefix, run_id)

    def write(self, record: Record) -> None:
        try:  # not `with`, which would cost more than the record itself
            self._open_sender().write(record)
        except Exception as error:
            raise self._for_mirror(error) from None

    def flush(self) -> None:
        with self._mirror_errors():
            self._open_sender().flush()

    def download(self, name: str, target: Path) -> bool:
        if self._sender is None and not self._is_new:
            raise ConnectionError(f"{self._service} cannot be reached")
        return self._sender is not None and self._sender.download(name, target)

    def progress(self) -> object:
        return self._sender and self._sender.progress()

    def _for_mirror(self, error: Exception) -> Exception:
        """Return the error as an outage, unless it is one already or asks to start over.

        For other errors the mirror drops the record, or writes a later one out of turn. But it is
        the batch before the record that has failed, and a cursor can skip nothing.
        """
        is_known = isinstance(error, OSError | LoggerError | StartOver)
        return error if is_known else ConnectionError(describe_error(error))

    @contextlib.contextmanager
    def _mirror_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._for_mirror(error) from None

    def _open_sender(self) -> Sender:
        assert self._sender is not None, "open() comes first"
        return self._sender
