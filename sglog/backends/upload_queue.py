"""Holds files and media back until a flush, so that a backend can send its numbers first."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
from pathlib import Path

from sglog._util import safe_join
from sglog.backends.access import RefusedError
from sglog.backends.base import RunInfo
from sglog.format import Record, all_files, layout

_MAX_WAITING = 2000  # records, where a long text counts as one for each 32 KiB


class UploadQueue:
    """The uploads that wait for the next flush.

    One that fails stays in the queue. One that raises `RefusedError`, or whose file is gone, can
    never arrive: it is left out, so that it holds up no other.
    """

    def __init__(self, run: RunInfo, send_file: Callable[[str, Path], None]) -> None:
        """`send_file` is given a file's name within the run folder, and its path."""
        self._run, self._send_file = run, send_file
        self._names: dict[str, None] = {}
        self._media: collections.deque[tuple[Record, Callable[[], None]]] = collections.deque()
        self._weight = 0

    @property
    def is_pending(self) -> bool:
        return bool(self._media or self._names)

    @property
    def is_full(self) -> bool:
        """Whether so much waits that it should be sent before more is added."""
        return self._weight + len(self._names) >= _MAX_WAITING

    def add_file(self, name: str) -> None:
        """Queue a file of the run folder. One that already waits only moves to the end."""
        self._names.pop(name, None)
        self._names[name] = None

    def add_logs(self, paths: Iterable[Path], stored_size: Callable[[str], int | None]) -> None:
        """Queue the event files and logs that the service lacks. They only grow, so sizes tell."""
        for path in paths:
            if layout.grows(path.name) and stored_size(path.name) != path.stat().st_size:
                self.add_file(path.name)

    def add_media(self, record: Record, send: Callable[[], None]) -> None:
        """Queue a record, with the function that sends it."""
        self._media.append((record, send))
        self._weight += _weight(record)

    def send(self) -> None:
        """Send all that waits: first the files, because a checkpoint is worth the most."""
        for name in list(self._names):
            path = safe_join(self._run.folder, name)
            try:
                self._send_file(name, path)
            except RefusedError as error:
                self._run.report_refusal(f"file {name!r}", error)
            except FileNotFoundError:
                if path.exists():  # else it was rotated out
                    raise
            del self._names[name]
        while self._media:
            record, send = self._media[0]
            try:
                send()
            except (RefusedError, FileNotFoundError) as error:
                if isinstance(error, FileNotFoundError) and _exist(all_files(record)):
                    raise
                self._run.report_refusal(f"{record.kind} {record.tag!r}", error)
            self._weight -= _weight(self._media.popleft()[0])


def _exist(paths: Iterable[Path]) -> bool:
    return all(path.is_file() for path in paths)


def _weight(record: Record) -> int:
    return 1 + (len(record.value) // 2**15 if isinstance(record.value, str) else 0)
