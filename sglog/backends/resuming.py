"""A backend and a sender for a service that keeps two cursors with each run.

One cursor says how far in the records the numbers have arrived, and the other how far the files
have. Numbers go first, so that they never wait behind a slow or failing upload.
"""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from sglog._util import LoggerError, describe_error
from sglog.backends.access import AccessProbe
from sglog.backends.base import Backend, RunInfo, StartOver
from sglog.backends.remote_cursor import ResumedRecords, format_cursor
from sglog.backends.sender import Converter, RecordSender, Route
from sglog.format import Position, Record


class ResumingSender(RecordSender[Converter]):
    """Routes each record past the service's cursors once, and sends in batches."""

    def __init__(
        self,
        run: RunInfo,
        kind_table: Mapping[str, Route | Converter],
        held_scalars: Position,
        held_files: Position,
    ) -> None:
        """The two positions are those of the service's cursors."""
        self.held = held_scalars
        """How far the service holds the run. That is past this folder's end if it is stale."""
        scalars, files = min(held_scalars, run.launch_start), min(held_files, run.launch_start)
        super().__init__(run, kind_table, held_scalars=scalars, held_files=files)
        self.records = ResumedRecords(run, min(scalars, files), kind_table, self._take)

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

    def cursor(self, held: Position) -> str:
        """Return the cursor for all that has been gathered, or for `held` if that is further."""
        return format_cursor(self.run.id, max(self.records.end, held))

    def _take(self, record: Record) -> None:
        self.make_room(record)  # first: if it fails, nothing piles up
        self.route(record)

    @abc.abstractmethod
    def make_room(self, record: Record) -> None:
        """Send what has been gathered, if it is too much to add this record to."""

    @abc.abstractmethod
    def send_numbers(self) -> None:
        """Send the numbers and all else that is small, with their cursor."""

    @abc.abstractmethod
    def send_files(self) -> None:
        """Upload the files, and then move their cursor on."""

    @abc.abstractmethod
    def progress(self) -> object:
        """Return a value that changes whenever the sending gets further."""


Sender = TypeVar("Sender", bound=ResumingSender[Any])


class ResumingBackend(Backend, Generic[Sender]):
    """A backend whose `open` makes a `ResumingSender`, which then gets the records."""

    flush_waits_for_network = True

    def __init__(self) -> None:
        self._is_sync = False
        self._probe = AccessProbe()
        self._sender: Sender | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.options()  # which has no secret: pickles end up in shared checkpoints

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        type(self).__init__(self, **state)

    def insist(self) -> None:
        self._is_sync = True

    def write(self, record: Record) -> None:
        try:  # not `with`, which would cost more than the record itself
            self._open_sender().write(record)
        except Exception as error:
            raise self._for_mirror(error) from None

    def flush(self) -> None:
        try:
            self._open_sender().flush()
        except Exception as error:
            raise self._for_mirror(error) from None

    def progress(self) -> object:
        return self._sender and self._sender.progress()

    def _for_mirror(self, error: Exception) -> Exception:
        """Return the error as an outage, unless it is one already or asks to start over.

        For other errors the mirror drops the record, or writes a later one out of turn. But it is
        the batch before the record that has failed, and a cursor can skip nothing.
        """
        is_known = isinstance(error, OSError | LoggerError | StartOver)
        return error if is_known else ConnectionError(describe_error(error))

    def _open_sender(self) -> Sender:
        assert self._sender is not None, "open() comes first"
        return self._sender
