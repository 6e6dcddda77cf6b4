"""Writes records to a backend in such a way that one which it will not take holds up no other.

In an outage everything fails, and waiting is right. A bad record fails alone. Where the error does
not say which it is, a later record decides: if that gets through, the first is set aside.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.error import HTTPError

from sglog._util import ErrorReporter, LoggerError, describe_error
from sglog.backends import Backend, StartOver
from sglog.format import Position, Record, all_files, journal, with_fallback
from sglog.sync.mirror_state import MirrorState

_ATTEMPTS = 5  # about 4 s with the worker's pauses
_LOOKAHEAD = 100  # records
_MAX_NAMED = 100
_ABOUT_THE_REQUEST = (400, 413, 415, 422)  # HTTP statuses that another request may not get


class RecordDispatcher:
    """Writes records to a backend, and keeps the list of those that were set aside."""

    def __init__(
        self,
        name: str,
        backend: Backend,
        folder: Path,
        state: MirrorState | None,
        reporter: ErrorReporter,
    ) -> None:
        self.refused = state.refused if state else ()
        """What the backend said it will never take, in words."""
        self.retry_queue = state.retry_queue if state else ()
        """The records that kept failing: a position before each, and its own."""
        self._name, self._backend, self._folder, self._reporter = name, backend, folder, reporter
        self._failing, self._failures = Position(), 0
        self._known_failures: set[tuple[str, type]] = set()
        self._written_early: Position | None = None

    def write(self, record: Record, after: Position, end: Position) -> None:
        """Write the first record past `after`, or set it aside. Raises in an outage.

        The records up to `end` are on disk.
        """
        if record.position == self._written_early:
            self._written_early = None
            return
        try:
            self._write(record)
        except Exception as error:
            if not (self._keeps_failing(record, error) and self._another_arrives(record, end)):
                raise
            self._known_failures.add((record.kind, type(error)))
            if all(position != record.position for _, position in self.retry_queue):
                self.retry_queue += ((after, record.position),)
            self._warn(_describe(record), error, "and tried again at close and by `sglog sync`")

    def _write(self, record: Record) -> None:
        try:
            self._write_to_backend(record)
        except (TypeError, ValueError) as error:
            self.report(_describe(record), error)
        except FileNotFoundError as error:
            # Records can reach storage ahead of their media, which a lost disk then takes with it.
            if all(path.exists() for path in all_files(record)):
                raise
            self.report(_describe(record), error)

    def _write_to_backend(self, record: Record) -> None:
        """Every record goes through here, so that the backend gets only kinds that it knows."""
        if record.kind != "tensorboard":  # an event, which means nothing to a backend
            self._backend.write(with_fallback(record, self._backend.native_kinds, self._folder))

    def report(self, what: str, error: Exception) -> None:
        """Warn of something that the backend has refused for good, and keep it in `refused`."""
        if what not in self.refused and len(self.refused) < _MAX_NAMED:
            self.refused += (what,)
        self._warn(what, error, "and the rest is sent")

    def _warn(self, what: str, error: Exception, outlook: str) -> None:
        message = (
            f"{self._name} cannot take {what} ({describe_error(error)}). "
            f"It is kept in the run folder, {outlook}."
        )
        self._reporter.fail(f"{self._name} refused {what}", message, error)

    def _keeps_failing(self, record: Record, error: Exception) -> bool:
        if isinstance(error, StartOver) or is_outage(error):
            return False
        self._failures = self._failures + 1 if record.position == self._failing else 1
        self._failing = record.position
        return self._failures >= _ATTEMPTS or (record.kind, type(error)) in self._known_failures

    def _another_arrives(self, record: Record, end: Position) -> bool:
        """Write one later record out of turn, and return whether it got through.

        It is a scalar or of the same kind, because the backend may ignore most kinds.
        """
        later = itertools.islice(journal.read(self._folder, record.position), _LOOKAHEAD)
        for other in itertools.takewhile(lambda other: other.position <= end, later):
            if self._written_early is not None:
                break
            if other.kind in ("scalar", record.kind):
                try:
                    self._write_to_backend(other)
                except StartOver:
                    raise
                except Exception as error:
                    if is_outage(error):
                        return False
                else:
                    self._written_early = other.position
        if self._written_early is None:
            return False
        self._backend.flush()
        return True

    def retry_failed(self) -> None:
        """Give each record that kept failing one more try: its cause may have been fixed."""
        written = set()
        for record in _records_at(self._folder, self.retry_queue):
            try:
                self._write(record)
                written.add(record.position)
            except Exception as error:
                if isinstance(error, StartOver) or is_outage(error):
                    raise
        if written:
            self._backend.flush()
            self.retry_queue = tuple(pair for pair in self.retry_queue if pair[1] not in written)

    def start_over(self) -> None:
        """Forget the record that was written out of turn: all are about to be written again."""
        self._written_early = None


def describe_set_aside(folder: Path, state: MirrorState) -> list[str]:
    """Return a line for each thing that the mirror's backend has refused or keeps failing on."""
    failing = _records_at(folder, state.retry_queue[:_MAX_NAMED])
    return [
        *(f"{state.name} cannot take {what}" for what in state.refused),
        *dict.fromkeys(f"{state.name} keeps failing on {_describe(record)}" for record in failing),
    ]


def _records_at(folder: Path, places: Iterable[tuple[Position, Position]]) -> Iterator[Record]:
    for after, position in places:
        for record in journal.read(folder, after):
            if record.position == position:
                yield record
            if record.position >= position:
                break


def _describe(record: Record) -> str:
    return f"{record.kind} {record.tag!r}"


def is_outage(error: Exception) -> bool:
    """Whether an error is about the service or the way to it, and not about one record."""
    if isinstance(error, HTTPError):
        return error.code not in _ABOUT_THE_REQUEST
    response = getattr(error, "response", None)  # as requests and httpx raise them
    if isinstance(status := getattr(response, "status_code", None), int):
        return status not in _ABOUT_THE_REQUEST
    return isinstance(error, OSError | LoggerError)
